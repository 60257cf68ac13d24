# Writes builtin.cpp, which holds each DIALECT/NAME.rw under the folder RULES as a string.

file(GLOB_RECURSE paths RELATIVE ${RULES} ${RULES}/*.rw)
set(entries "")
foreach(path IN LISTS paths)
  string(REGEX MATCH "^([^/]+)/(.+)\\.rw$" _ ${path})
  file(READ ${RULES}/${path} text)
  string(APPEND entries "    {\"${CMAKE_MATCH_1}\", \"${CMAKE_MATCH_2}\", R\"rule_file(${text})rule_file\"sv},\n")
endforeach()

file(WRITE builtin.cpp "#include \"rules/builtin.h\"

using namespace std::string_view_literals;

std::span<const rw::StandardLibrary::File> rw::builtin_rule_files() {
  static constexpr StandardLibrary::File kFiles[] = {
${entries}  };
  return kFiles;
}
")
