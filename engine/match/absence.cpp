// What a model has in place of an op that it lacks.
#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/match/explainer.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

// Without its domain, in lower case.
std::string stem(const Op& op) {
  return absl::AsciiStrToLower(std::string(op.name().substr(op.name().rfind('.') + 1)));
}

// By name, or by a tag that only rules ask about, such as that of activations.
bool are_similar(const Op& a, const Op& b) {
  const auto has_name_like = [](const Op& one, const Op& other) {
    return !suggestion(stem(one), std::array{stem(other)}).empty();
  };
  const auto is_shared_kind = [&](std::string_view tag) {
    return std::ranges::count(kTraitNames, tag) == 0 && b.has_tag(tag);
  };
  return has_name_like(a, b) || has_name_like(b, a) || std::ranges::any_of(a.tags(), is_shared_kind);
}

// The most frequent first, as in `ADD (3), MUL (1)`.
std::vector<std::string> by_frequency(const std::map<std::string, size_t>& counts) {
  constexpr size_t kMostListed = 8;
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min(sorted.size(), kMostListed); ++i) {
    listed.push_back(fmt::format("{} ({})", sorted[i].first, sorted[i].second));
  }
  if (sorted.size() > kMostListed) listed.emplace_back("...");
  return listed;
}

}  // namespace

Mismatch diagnose_absence(Evaluator& evaluator, const Rule& rule) {
  const Graph& graph = evaluator.graph;
  std::vector<const Op*> wanted;
  std::vector<std::string> names;
  for (const ProbePath& path : rule.paths) {
    if (path[0].op == nullptr || std::ranges::count(wanted, path[0].op) > 0) continue;
    wanted.push_back(path[0].op);
    names.push_back(op_notation(graph.dialect(), path[0].op->name()));
  }

  std::map<OpId, size_t> op_counts;
  std::map<std::string, size_t> similar;
  for (const NodeId node : graph.node_ids()) {
    if (graph[node].erased || graph[node].role != Node::Role::Compute) continue;
    ++op_counts[graph[node].op];
    // A format may fuse an op into another, as an attribute that names it.
    for (const auto& [name, value] : graph.attributes(node)) {
      if (value.is(Datum::Kind::String) && std::ranges::count(names, value.text()) > 0) {
        ++similar[fmt::format("{} with {}={}", op_notation(graph.dialect(), graph.op_name(node)), printable(name),
                              value.text())];
      }
    }
  }
  std::map<std::string, size_t> all;
  for (const auto& [id, count] : op_counts) {
    const Op& op = evaluator.op_of(id);
    all[op_notation(graph.dialect(), op.name())] = count;
    if (std::ranges::any_of(wanted, [&](const Op* other) { return are_similar(*other, op); })) {
      similar[op_notation(graph.dialect(), op.name())] = count;
    }
  }

  const auto first_op = std::ranges::find(rule.plan.steps, Step::Kind::Producer, &Step::kind);
  return {.span = first_op != rule.plan.steps.end() && first_op->in == rule.plan.subject ? first_op->span : rule.span,
          .title = "the model has no such op when the rule runs",
          .expected = names.empty() ? "an op" : fmt::format("{}", fmt::join(names, " or ")),
          .found = all.empty()       ? "no op at all"
                   : similar.empty() ? fmt::format("nothing similar among {}", fmt::join(by_frequency(all), ", "))
                                     : fmt::format("the similar {}", fmt::join(by_frequency(similar), ", ")),
          .edit = "start the pattern with an op that the model has; `rewrite print` shows how each is spelled"};
}

}  // namespace rw
