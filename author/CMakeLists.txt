rw_library(rw_author)
target_link_libraries(rw_author PUBLIC rw_api rw_verify PRIVATE nlohmann_json::nlohmann_json)
