rw_library(rw_adapters)
target_include_directories(rw_adapters SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
target_compile_definitions(rw_adapters PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)  # which would need its library
target_link_libraries(rw_adapters PUBLIC rw_engine PRIVATE rw_rules protobuf::libprotobuf Snappy::snappy taocpp::pegtl
                      nlohmann_json::nlohmann_json)
