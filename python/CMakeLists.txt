find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NB_DOMAIN nnrewrite module.cpp data.cpp)
target_link_libraries(_core PRIVATE rw_api)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL -Wl,--as-needed)

# The tests import the package from the build folder.
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY nnrewrite)
file(GLOB sources CONFIGURE_DEPENDS nnrewrite/*.py)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  configure_file(${source} nnrewrite/${name} COPYONLY)
endforeach()

# Installs a target into the wheel with the shared libraries that it needs, but for those of C and C++.
function(rw_bundle target destination libraries rpath)
  # Unlike a RUNPATH, an RPATH also serves what those libraries need.
  target_link_options(${target} PRIVATE -Wl,--disable-new-dtags)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${rpath})
  install(TARGETS ${target} RUNTIME_DEPENDENCY_SET ${target}_libraries DESTINATION ${destination})
  install(RUNTIME_DEPENDENCY_SET ${target}_libraries DESTINATION ${libraries}
          PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  # A wheel has no links, and would hold each library twice.
  install(CODE "set(folder [[${libraries}]])")
  install(CODE [[
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    file(GLOB libraries ${folder}/*)
    foreach(library IN LISTS libraries)
      if(IS_SYMLINK ${library})
        file(REAL_PATH ${library} real)
        file(RENAME ${real} ${library})
      endif()
    endforeach()
  ]])
endfunction()

if(SKBUILD)
  rw_bundle(_core nnrewrite nnrewrite/lib "$ORIGIN/lib")
  rw_bundle(rewrite ${SKBUILD_SCRIPTS_DIR} ${SKBUILD_DATA_DIR}/lib/nnrewrite "$ORIGIN/../lib/nnrewrite")
endif()
