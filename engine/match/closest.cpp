// The node at which a rule that never fired came closest to matching.
#include <absl/container/flat_hash_set.h>
#include <fmt/ranges.h>

#include "engine/match/mismatch.h"
#include "engine/match/search.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

// The sentence is about the root, unless it starts by naming another node.
std::string about_root(std::string_view root, std::string reason) {
  if (reason.starts_with(root)) return reason.substr(root.size() + 1);
  const bool has_verb_first = reason[0] >= 'a' && reason[0] <= 'z' && reason.find('.') > reason.find(' ');
  return has_verb_first ? reason : "matches until " + reason;
}

}  // namespace

std::vector<std::optional<Miss>> closest_misses(Evaluator& evaluator, Matcher& matcher,
                                                std::span<const Rule* const> rules) {
  const Graph& graph = evaluator.graph;
  // A sample bounds the cost: explaining must not take longer than rewriting did.
  const size_t most_tries = std::max<size_t>(4096 / std::max<size_t>(rules.size(), 1), 2);
  std::vector<std::optional<Miss>> misses(rules.size());
  if (rules.empty()) return misses;
  absl::flat_hash_map<const Op*, std::vector<NodeId>> nodes_by_op;
  std::vector<NodeId> of_any_op;
  for (const ScopeId scope : graph.scope_ids()) {
    for (const NodeId node : graph.nodes(scope)) {
      if (graph[node].role == Node::Role::Keep) continue;
      for (std::vector<NodeId>* sample : {&nodes_by_op[&evaluator.op_of(node)], &of_any_op}) {
        if (sample->size() < most_tries && (sample != &of_any_op || graph[node].role == Node::Role::Compute)) {
          sample->push_back(node);
        }
      }
    }
  }

  absl::flat_hash_set<const Op*> gone;
  for (const NodeId node : graph.node_ids()) {
    if (graph[node].erased && graph[node].role == Node::Role::Compute) gone.insert(&evaluator.op_of(node));
  }

  const auto absent = [&](const Rule& rule, std::span<const Op* const> wanted) -> std::optional<Miss> {
    if (rule.matches_constants || wanted.empty() || std::ranges::count(wanted, nullptr) > 0) return std::nullopt;
    std::vector<std::string> names;
    for (const Op* op : wanted) names.push_back(op_notation(graph.dialect(), op->name()));
    const bool had_one = std::ranges::any_of(wanted, [&](const Op* op) { return gone.contains(op); });
    return Miss{"", fmt::format("the model has no {}{}", fmt::join(names, " or "), had_one ? " any more" : ""),
                rule.span.location()};
  };
  const auto closest = [&](const Rule& rule) -> std::optional<Miss> {
    std::vector<const Op*> tried;
    NodeId root = NodeId::None;
    Failure farthest;
    for (const ProbePath& path : rule.paths) {
      if (std::ranges::find(tried, path[0].op) != tried.end()) continue;
      tried.push_back(path[0].op);
      for (const NodeId node : path[0].op == nullptr ? of_any_op : nodes_by_op[path[0].op]) {
        const std::optional<Failure> failure = farthest_failure(evaluator, matcher, rule, evaluator.handle(node));
        if (!failure) {
          return Miss{describe(graph, node), "matches, but the replacement is what is there already",
                      rule.span.location()};
        }
        if (failure->reach > farthest.reach) std::tie(root, farthest) = std::pair(node, *failure);
      }
    }
    if (root == NodeId::None) return absent(rule, tried);
    const Mismatch mismatch = diagnose(evaluator, matcher, rule, evaluator.handle(root), farthest);
    const std::string node = describe(graph, root);
    return Miss{node, about_root(node, mismatch.sentence), mismatch.span.location()};
  };
  std::ranges::transform(rules, misses.begin(), [&](const Rule* rule) { return closest(*rule); });
  return misses;
}

}  // namespace rw
