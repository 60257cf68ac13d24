#include "rewrite/report.h"

#include <fmt/format.h>

#include "dsl/text.h"

namespace rewrite {

std::string RuleReport::why_not() const {
  if (refused) return fmt::format("refused: {}: {} ({})", refused->node, refused->reason, refused->location.str());
  return closest ? fmt::format("closest: {} {} ({})", closest->node, closest->reason, closest->location.str()) : "";
}

std::string Violation::str() const {
  return fmt::format("{}{}: {} ({})", node, undecided ? " may break this, but " + *undecided : "",
                     rw::printable(message), location.str());
}

size_t Report::count(std::string_view rule) const {
  std::vector<std::string> names;
  for (const RuleReport& entry : rules) {
    if (entry.name == rule) return entry.count;
    names.push_back(entry.name);
  }
  throw Error(fmt::format("there is no rule `{}`", rw::printable(rule)), rw::suggestion_or_list(rule, names, "rules"));
}

}  // namespace rewrite
