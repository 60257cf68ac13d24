file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE rw_engine doctest::doctest)
target_compile_options(unit_tests PRIVATE -O1)  # they take longer to compile than to run
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME unit_tests COMMAND unit_tests)
