cmake_minimum_required(VERSION 3.22)
project(rewrite VERSION 0.2.0 LANGUAGES CXX)

option(REWRITE_TESTS "Build the unit tests" OFF)
option(REWRITE_BENCH "Build what the benchmarks need" OFF)
option(REWRITE_PYTHON "Build the Python package" OFF)
set(REWRITE_SANITIZE "" CACHE STRING "What follows -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${PROJECT_IS_TOP_LEVEL})
# The same objects serve the command, the library and the Python module.
set(rw_wants_pic ${CMAKE_POSITION_INDEPENDENT_CODE})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(REWRITE_SANITIZE)
  add_compile_options(-fsanitize=${REWRITE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${REWRITE_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# What every target shares. Includes are written from the top folder.
add_library(rw_common INTERFACE)
target_include_directories(rw_common INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(rw_common INTERFACE -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
target_link_libraries(rw_common INTERFACE fmt::fmt)

# Each folder is one target, made of all its sources.
function(rw_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC rw_common)
endfunction()

# Lets a target include "embedded.inc", which holds its folder's files of one extension.
function(rw_embed name extension)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.${extension})
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT embedded.inc
    COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} -DEXTENSION=${extension} -P ${script}
    DEPENDS ${files} ${script})
  target_sources(${name} PRIVATE embedded.inc)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_subdirectory(dsl)
add_subdirectory(engine)
add_subdirectory(rules)
add_subdirectory(adapters)
set(rw_parts rw_adapters rw_rules rw_engine rw_dsl)
add_subdirectory(api)
add_subdirectory(verify)
add_subdirectory(author)
add_subdirectory(cli)
if(REWRITE_SANITIZE)
  # This halves the time to build. Other builds are better served by a compiler cache, which it would defeat.
  target_precompile_headers(rw_engine PRIVATE engine/eval/evaluator.h <absl/container/flat_hash_set.h> <filesystem>)
  target_precompile_headers(rw_adapters PRIVATE adapters/adapter.h <absl/container/flat_hash_map.h> <fmt/format.h>)
endif()
if(REWRITE_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  include(cmake/package.cmake)
endif()
if(REWRITE_BENCH OR REWRITE_TESTS)
  add_subdirectory(bench)
endif()
if(REWRITE_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/api)
  add_subdirectory(tests/fuzz)
  add_subdirectory(examples/converter)
endif()
