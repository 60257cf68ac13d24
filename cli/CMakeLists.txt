file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(rewrite ${sources})
# Linking the libraries in saves loading them at each start.
target_link_libraries(rewrite PRIVATE -Wl,--as-needed,--start-group rw_author rw_verify rw_api ${rw_parts} ${rw_archives}
                      -Wl,--end-group CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS REWRITE_VERSION="${PROJECT_VERSION}")
set_target_properties(rewrite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
