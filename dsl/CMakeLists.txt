rw_library(rw_dsl)
target_link_libraries(rw_dsl PRIVATE taocpp::pegtl absl::strings)
