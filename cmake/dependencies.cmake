# Finds the libraries, and names the packages to install for any that is missing.

set(rw_missing "")
macro(rw_find package debian)
  find_package(${package} CONFIG QUIET ${ARGN})
  if(NOT ${package}_FOUND)
    list(APPEND rw_missing ${debian})
  endif()
endmacro()

rw_find(pegtl tao-pegtl-dev)
rw_find(fmt libfmt-dev)
rw_find(absl libabsl-dev)
rw_find(Eigen3 libeigen3-dev)
rw_find(CLI11 libcli11-dev)
rw_find(nlohmann_json nlohmann-json3-dev)
if(REWRITE_TESTS)
  rw_find(doctest doctest-dev)
endif()

# FlatBuffers is used as headers, plus its text-to-number code. Its CMake package needs the schema compiler too.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
find_library(FLATBUFFERS_LIBRARY NAMES libflatbuffers.a flatbuffers)
if(NOT FLATBUFFERS_INCLUDE_DIR OR NOT FLATBUFFERS_LIBRARY)
  list(APPEND rw_missing libflatbuffers-dev)
endif()

find_path(SNAPPY_INCLUDE_DIR snappy.h)
find_library(SNAPPY_LIBRARY NAMES libsnappy.a snappy)
if(NOT SNAPPY_INCLUDE_DIR OR NOT SNAPPY_LIBRARY)
  list(APPEND rw_missing libsnappy-dev)
endif()

# Linking protobuf in saves loading the library at each start.
find_package(protobuf CONFIG QUIET)
if(NOT protobuf_FOUND)
  set(Protobuf_USE_STATIC_LIBS ON)
  find_package(Protobuf QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  list(APPEND rw_missing libprotobuf-dev)
endif()

# Debian 12 ships RE2 without a CMake package.
find_package(re2 CONFIG QUIET)
if(NOT re2_FOUND)
  find_library(RE2_LIBRARY NAMES libre2.a re2)
  if(RE2_LIBRARY)
    add_library(re2::re2 UNKNOWN IMPORTED)
    set_target_properties(re2::re2 PROPERTIES IMPORTED_LOCATION ${RE2_LIBRARY})
  else()
    list(APPEND rw_missing libre2-dev)
  endif()
endif()

if(rw_missing)
  list(JOIN rw_missing " " rw_missing)
  message(FATAL_ERROR "Some libraries are missing. `tools/run` installs them, or on Debian:\n"
                      "  apt-get install ${rw_missing}")
endif()
