# Writes embedded.inc, which holds {"FOLDER", "NAME", text} for each FOLDER/NAME.EXTENSION under ROOT.

file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.${EXTENSION})
set(entries "")
foreach(path IN LISTS paths)
  string(REGEX MATCH "^([^/]+)/(.+)\\.${EXTENSION}$" _ ${path})
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "{\"${CMAKE_MATCH_1}\", \"${CMAKE_MATCH_2}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE embedded.inc "${entries}")
