add_executable(bench_interfaces interfaces.cpp)
target_link_libraries(bench_interfaces PRIVATE rewrite::rewrite)
