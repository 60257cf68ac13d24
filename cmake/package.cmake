# `rewrite::rewrite`, and what `cmake --install` gives. Only the namespace `rewrite` is visible from outside.

include(CMakePackageConfigHelpers)

if(rw_archives AND NOT BUILD_SHARED_LIBS AND NOT rw_wants_pic AND NOT REWRITE_SANITIZE)
  # One object holds our code and the libraries, so that a program may have its own protobuf, RE2 or Abseil.
  list(TRANSFORM rw_parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
  add_custom_command(
    OUTPUT sealed.o
    COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -o sealed.o -Wl,--force-group-allocation
            -Wl,--whole-archive $<TARGET_FILE:rw_api> -Wl,--no-whole-archive
            -Wl,--start-group ${files} ${rw_archives} -Wl,--end-group
    COMMAND ${CMAKE_NM} --defined-only --extern-only --format=just-symbols sealed.o > sealed.txt
    COMMAND ${CMAKE_OBJCOPY} --weaken-symbols=sealed.txt sealed.o  # or GNU's unique symbols would stay global
    COMMAND ${CMAKE_OBJCOPY} --wildcard -G _ZN7rewrite* -G _ZNK7rewrite* -G _ZT?N7rewrite* sealed.o
    DEPENDS rw_api ${rw_parts}
    VERBATIM)
  add_library(rw_library STATIC sealed.o)
  get_target_property(fmt_library fmt::fmt LOCATION)
  target_link_libraries(rw_library INTERFACE ${fmt_library} -pthread)
else()
  add_library(rw_library SHARED $<TARGET_OBJECTS:rw_api>)
  target_link_libraries(rw_library PRIVATE rw_adapters)
  target_link_options(rw_library PRIVATE -Wl,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()
set_target_properties(
  rw_library PROPERTIES OUTPUT_NAME rewrite EXPORT_NAME rewrite LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(rw_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(rw_library INTERFACE cxx_std_17)
add_library(rewrite::rewrite ALIAS rw_library)

if(PROJECT_IS_TOP_LEVEL)
  set(rw_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rewrite)
  set_target_properties(rewrite rw_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  write_basic_package_version_file(rewrite-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(TARGETS rewrite)
  install(TARGETS rw_library EXPORT rewrite)
  install(DIRECTORY include/rewrite TYPE INCLUDE)
  install(EXPORT rewrite NAMESPACE rewrite:: FILE rewrite-config.cmake DESTINATION ${rw_package_folder})
  install(FILES ${PROJECT_BINARY_DIR}/rewrite-config-version.cmake DESTINATION ${rw_package_folder})
endif()
