#include "engine/graph/names.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "dsl/error.h"
#include "dsl/text.h"

namespace rw {

absl::InlinedVector<ValueId, 1> Names::find(std::string_view name) {
  const auto has_a_name = [&](ValueId value) { return !graph_[value].erased && !graph_[value].unnamed; };
  if (!std::exchange(indexed_, true)) {
    for (const ValueId value : graph_.value_ids()) {
      if (has_a_name(value) && !graph_[value].name.empty()) holders_[graph_[value].name].push_back(value);
    }
  }
  absl::InlinedVector<ValueId, 1> found;
  const auto holders = holders_.find(name);
  if (holders == holders_.end()) return found;
  for (const ValueId value : holders->second) {
    if (has_a_name(value) && graph_[value].name == name) found.push_back(value);
  }
  return found;
}

absl::InlinedVector<ValueId, 1> Names::require(std::string_view name) {
  absl::InlinedVector<ValueId, 1> found = find(name);
  if (!found.empty()) return found;
  std::vector<std::string> known;
  for (const ValueId value : graph_.value_ids()) {
    if (!graph_[value].erased) known.emplace_back(graph_[value].name);
  }
  std::string hint = suggestion(name, known);
  if (hint.empty()) {
    known.clear();
    for (const NodeId input : graph_[ScopeId{}].inputs) known.emplace_back(graph_.node_name(input));
    hint = suggestion_or_list(name, known, "inputs");
  }
  throw Error(fmt::format("the model has no value named {}", quote(name)), hint);
}

void Names::rename(ValueId value, std::string_view name) {
  graph_.rename(value, name);
  if (!indexed_ || name.empty()) return;
  auto& holders = holders_[name];
  if (std::ranges::find(holders, value) == holders.end()) holders.push_back(value);
}

void Names::name_later(ValueId value, std::string_view stem) {
  graph_.rename(value, stem, /*only_a_stem=*/true);
  waiting_.push_back(value);
}

void Names::name_the_rest() {
  for (const ValueId value : std::exchange(waiting_, {})) {
    const Value& waiting = graph_[value];
    if (waiting.erased || !waiting.unnamed) continue;
    const std::string_view op = waiting.producer == NodeId::None ? "const" : graph_.op_name(waiting.producer);
    const std::string base = fmt::format("{}{}{}", waiting.name, waiting.name.empty() ? "" : "/",
                                         absl::AsciiStrToLower(std::string(op.substr(op.rfind('.') + 1))));
    std::string name = base;
    while (!find(name).empty()) name = fmt::format("{}_{}", base, ++last_suffix_[base]);
    rename(value, graph_.interner.text(name));
  }
}

}  // namespace rw
