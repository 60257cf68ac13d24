#include "engine/match/search.h"

namespace rw {

void find_matches(Evaluator& evaluator, Matcher& matcher, const Rule& rule, const std::function<void(Datum)>& found,
                  const std::function<void(Datum, std::string_view)>& maybe) {
  const Graph& graph = evaluator.graph;
  const auto try_roots = [&](auto root_at, size_t count) {
    std::optional<std::pair<Datum, std::string>> undecided;
    for (size_t i = 0; i < count; ++i) {
      const Datum root = root_at(i);
      if (matcher.search(rule.plan, root, {.lenient = true}, [&] { return found(root), true; })) return;
      if (!maybe || !matcher.undecided()) continue;
      const std::string reason(*matcher.undecided());
      if (matcher.search(rule.plan, root, {.lenient = true, .optimistic = true}, [] { return true; })) {
        undecided = {root, reason};
      }
    }
    if (undecided) maybe(undecided->first, undecided->second);
  };

  for (const ValueId value : rule.matches_constants ? graph.value_ids() : IdRange<ValueId>()) {
    const bool stored = graph[value].producer == NodeId::None && graph[value].use_count > 0;
    if (stored) try_roots([&](size_t) { return Datum::of(value); }, 1);
  }
  DecisionTree tree;
  for (const ProbePath& path : rule.paths) tree.add(path, 0);
  std::vector<uint32_t> candidates;
  for (const ScopeId scope : graph.scope_ids()) {
    for (const NodeId node : graph.nodes(scope)) {
      tree.find(evaluator, node, candidates);
      if (candidates.empty()) continue;
      const IdRange<ValueId> results = graph[node].results;
      try_roots([&](size_t i) { return results.empty() ? Datum::of(node) : Datum::of(results[i]); },
                std::max<size_t>(results.size(), 1));
    }
  }
}

}  // namespace rw
