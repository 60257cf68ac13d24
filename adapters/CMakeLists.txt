rw_library(rw_adapters)
target_include_directories(rw_adapters SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${SNAPPY_INCLUDE_DIR})
target_link_libraries(rw_adapters PUBLIC rw_engine PRIVATE rw_rules ${FLATBUFFERS_LIBRARY} protobuf::libprotobuf
                      ${SNAPPY_LIBRARY} nlohmann_json::nlohmann_json)
