#include "author/rule_files.h"

#include <fmt/format.h>

#include <set>

#include "adapters/formats.h"

namespace rw::author {

std::vector<std::string> rule_files(std::span<const std::string> given) {
  std::vector<std::string> all;
  for (const std::string& file : given) {
    require_rule_file(file);
    std::set<std::string> named;
    for (const StandardLibrary::File& standard : standard_library().files) {
      // What all dialects share is compiled as part of each.
      if (file == "std" && standard.dialect == StandardLibrary::kCommon) continue;
      named.insert(file == "std" ? fmt::format("std/{}", standard.name) : file);
    }
    all.insert(all.end(), named.begin(), named.end());
  }
  return all;
}

}  // namespace rw::author
