rw_library(rw_verify)
rw_embed(rw_verify py)
target_link_libraries(rw_verify PRIVATE rw_engine nlohmann_json::nlohmann_json)
