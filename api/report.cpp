#include "rewrite/report.h"

#include <fmt/format.h>

#include "dsl/text.h"

namespace rewrite {
namespace {

std::string cause_text(const Cause& cause) {
  std::string text = fmt::format("{}: {}{}\n{}\n", cause.location.str(), cause.title,
                                 cause.count == 0 ? "" : " (" + rw::counted(cause.count, "node") + ")", cause.excerpt);
  const auto row = [&](std::string_view label, std::string_view content) {
    text += fmt::format("  {:<9} {}\n", label, content);
  };
  row("expected", cause.expected);
  for (const Cause::Example& example : cause.examples) {
    row(&example == cause.examples.data() ? "found" : "",
        example.node.empty() ? example.found : fmt::format("at {}: {}", example.node, example.found));
  }
  if (cause.count > cause.examples.size()) row("", fmt::format("and {} more", cause.count - cause.examples.size()));
  row("edit", cause.edit);
  return text;
}

}  // namespace

std::string Explanation::str() const {
  std::string groups;
  size_t missed = 0;
  size_t far = 0;
  for (const Cause& cause : causes) {
    missed += cause.count;
    // A far miss is worth showing only where there is nothing else to go by.
    if (cause.kind == Cause::Kind::Far && (fired > 0 || !groups.empty())) {
      far += cause.count;
    } else {
      groups += "\n" + cause_text(cause);
    }
  }
  if (far > 0) groups += fmt::format("\nonly the root op fits at {}\n", rw::counted(far, "other node"));
  return fmt::format("{} ({}) {}{}\n{}", rule, location.str(),
                     fired == 0   ? "never fired"
                     : fired == 1 ? "fired once"
                                  : "fired " + rw::counted(fired, "time"),
                     missed == 0 ? "" : ", and missed " + rw::counted(missed, "node"), groups);
}

std::string RuleReport::why_not() const {
  if (refused) return fmt::format("refused: {}: {} ({})", refused->node, refused->reason, refused->location.str());
  if (!closest) return "";
  if (closest->node.empty()) return closest->reason;
  return fmt::format("closest: {} {} ({})", closest->node, closest->reason, closest->location.str());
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
