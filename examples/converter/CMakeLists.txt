# A converter with a graph of its own, built against an installed copy of the library:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(converter LANGUAGES CXX)

if(NOT TARGET rewrite::rewrite)
  find_package(rewrite 0.2 REQUIRED)
endif()

add_executable(converter main.cpp network.cpp network_adapter.cpp)
target_link_libraries(converter PRIVATE rewrite::rewrite)

enable_testing()
add_test(NAME converter COMMAND converter ${CMAKE_CURRENT_SOURCE_DIR}/lower.rw)
