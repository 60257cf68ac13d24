# Any build compiles it, and tools/fuzz links it.
add_library(fuzz_targets OBJECT expressions.cpp targets.cpp)
target_link_libraries(fuzz_targets PUBLIC rw_author nlohmann_json::nlohmann_json)
target_compile_definitions(fuzz_targets PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples/")
if(REWRITE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
