file(GLOB_RECURSE rule_files CONFIGURE_DEPENDS *.rw)
add_custom_command(
  OUTPUT builtin.cpp
  COMMAND ${CMAKE_COMMAND} -DRULES=${CMAKE_CURRENT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/embed_rules.cmake
  DEPENDS ${rule_files} ${PROJECT_SOURCE_DIR}/cmake/embed_rules.cmake
  COMMENT "Embedding the standard rules")
add_library(rw_rules STATIC builtin.cpp)
target_link_libraries(rw_rules PRIVATE rw_common)
