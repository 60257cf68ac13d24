#include "engine/graph/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw {

absl::InlinedVector<ValueId, 1> Names::find(std::string_view name, size_t most) {
  const auto has_a_name = [&](ValueId value) { return !graph_[value].erased && !graph_[value].unnamed; };
  if (!std::exchange(indexed_, true)) {
    for (const ValueId value : graph_.value_ids()) {
      if (has_a_name(value) && !graph_[value].name.empty()) holders_[graph_[value].name].push_back(value);
    }
  }
  absl::InlinedVector<ValueId, 1> found;
  const auto holders = holders_.find(name);
  if (holders == holders_.end()) return found;
  auto& listed = holders->second;
  for (; !listed.empty() && found.size() < most; listed.pop_back()) {
    if (has_a_name(listed.back()) && graph_[listed.back()].name == name) found.push_back(listed.back());
  }
  std::ranges::reverse(found);
  listed.insert(listed.end(), found.begin(), found.end());
  return found;
}

absl::InlinedVector<ValueId, 1> Names::require(std::string_view name, bool always_lists_inputs) {
  absl::InlinedVector<ValueId, 1> found = find(graph_.plain_name(name));
  const auto [first, last] = graph_.aliases.equal_range(name);
  for (auto alias = found.empty() ? first : last; alias != last; ++alias) {
    if (!graph_[alias->second].erased && std::ranges::count(found, alias->second) == 0) found.push_back(alias->second);
  }
  if (!found.empty()) return found;
  std::vector<std::string> known;
  for (const ValueId value : graph_.value_ids()) {
    if (!graph_[value].erased) known.emplace_back(graph_[value].name);
  }
  std::string hint = suggestion(name, known);
  if (hint.empty() || always_lists_inputs) {
    known.clear();
    for (const NodeId input : graph_[kMain].inputs) {
      const Value& value = graph_[graph_.boundary_value(input)];
      if (value.storage != Value::Storage::Missing) known.emplace_back(value.name);
    }
    hint += (hint.empty() ? "" : " ") + listing(known, "inputs");
  }
  throw Error(fmt::format("the model has no value named {}", quote(name)), hint);
}

ValueId Names::require_one(std::string_view name, ScopeId preferred) {
  size_t number = 0;
  const size_t mark = name.rfind('#');
  if (mark != std::string_view::npos && find(name).empty() &&
      absl::SimpleAtoi(std::string(name.substr(mark + 1)), &number)) {
    for (const ValueId value : find(name.substr(0, mark))) {
      if (--number == 0) return value;
    }
  }
  const auto found = require(name);
  const auto is_preferred = [&](ValueId value) { return graph_[value].scope == preferred; };
  if (found.size() == 1) return found[0];
  if (std::ranges::count_if(found, is_preferred) == 1) return *std::ranges::find_if(found, is_preferred);
  constexpr size_t kMostListed = 8;
  std::vector<std::string> choices;
  for (const ValueId value : std::span(found.data(), std::min(found.size(), kMostListed))) {
    const NodeId producer = graph_[value].producer;
    choices.push_back(fmt::format("{} for {}", quote(fmt::format("{}#{}", name, choices.size() + 1)),
                                  producer == NodeId::None
                                      ? "the constant"
                                      : "that of " + op_notation(graph_.dialect(), graph_.op_name(producer))));
  }
  throw Error(fmt::format("{} values are named {}", found.size(), quote(name)),
              fmt::format("write {}", fmt::join(choices, ", ")));
}

void Names::rename(ValueId value, std::string_view name) {
  graph_.rename(value, name);
  if (!indexed_ || name.empty()) return;
  auto& holders = holders_[name];
  auto* const place = std::ranges::lower_bound(holders, value);
  if (place == holders.end() || *place != value) holders.insert(place, value);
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
    while (!find(name, 1).empty()) name = fmt::format("{}_{}", base, ++last_suffix_[base]);
    rename(value, graph_.interner.text(name));
  }
}

}  // namespace rw
