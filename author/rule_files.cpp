#include "author/rule_files.h"

#include <fmt/format.h>

#include <set>

#include "adapters/formats.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/rules.h"

namespace rw::author {

std::vector<std::string> rule_files(std::span<const std::string> given) {
  std::vector<std::string> all;
  for (const std::string& file : given) {
    require_rule_file(file);
    std::set<std::string> named;
    if (file != "std") named.insert(file);
    for (const StandardLibrary::File& standard : standard_library().files) {
      // What all dialects share is compiled as part of each.
      const std::string name = fmt::format("std/{}", standard.name);
      if (standard.dialect != StandardLibrary::kCommon && name.starts_with(file + "/")) named.insert(name);
    }
    all.insert(all.end(), named.begin(), named.end());
  }
  return all;
}

std::vector<Section> sections_of(std::span<const std::string> given, const std::string& dialect) {
  std::vector<Section> sections;
  for (const std::string& file : rule_files(given)) {
    for (const std::string& own : dialects_of({RuleSource::Kind::File, file}, standard_library())) {
      if (dialect.empty() || own == dialect) sections.push_back({file, own});
    }
  }
  if (sections.empty() && !dialect.empty()) throw Error(fmt::format("no file has rules for `{}`", printable(dialect)));
  return sections;
}

}  // namespace rw::author
