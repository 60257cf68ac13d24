rw_library(rw_adapters)
target_include_directories(rw_adapters SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(rw_adapters PUBLIC rw_engine PRIVATE rw_rules ${FLATBUFFERS_LIBRARY} protobuf::libprotobuf-lite
  nlohmann_json::nlohmann_json)
