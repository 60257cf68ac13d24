#include "engine/eval/flow.h"

#include <absl/container/inlined_vector.h>

#include "engine/graph/walk.h"

namespace rw {
namespace {

// What a node with subgraphs reads, or gets back from one, may reach any of their inputs, since it may be a loop.
void for_each_value_after(const Graph& graph, NodeId node, absl::FunctionRef<void(ValueId)> visit) {
  for (const ValueId result : graph[node].results) visit(result);
  for (const ScopeId called : graph.scopes_of(node)) {
    for (const NodeId input : graph[called].inputs) visit(graph.boundary_value(input));
  }
}

}  // namespace

// Paths may have cycles, so it first finds all new places downstream, and then carries each yes back up.
bool Flow::feeds(ValueId value, const std::vector<OpId>& ops) {
  absl::flat_hash_map<Place, bool>& answers = answers_[ops];
  absl::flat_hash_map<Place, absl::InlinedVector<Place, 1>> sources;
  std::vector<Place> pending = {{value, 0}};
  std::vector<Place> arrived;
  std::optional<Callers> callers;

  // The nodes whose results may hold what this one reads.
  const auto receivers = [&](const NodeId& user) -> std::span<const NodeId> {
    const Scope& scope = graph_[graph_[user].scope];
    if (graph_[user].role != Node::Role::Output || scope.kind == Scope::Kind::Entry) return {&user, 1};
    if (scope.owner != NodeId::None) return {&scope.owner, 1};
    if (!callers) {
      // Finding them takes a walk over the whole graph, so this answers for all functions at once.
      callers = callers_in(graph_);
      for (const ScopeId called : graph_.scope_ids()) {
        if (!callers->contains(called)) continue;
        for (const NodeId output : graph_[called].outputs) pending.emplace_back(graph_.boundary_value(output), 0);
      }
    }
    return (*callers)[graph_[user].scope];
  };

  while (!pending.empty()) {
    const Place place = pending.back();
    pending.pop_back();
    const auto [answer, is_new] = answers.try_emplace(place, place.second == ops.size());
    if (answer->second) arrived.push_back(place);
    const DType dtype = graph_[place.first].type->dtype;
    if (answer->second || !is_new || (dtype != DType::Unknown && !is_float(dtype))) continue;
    for (const UseId use : graph_.uses(place.first)) {
      const NodeId user = graph_[use].user;
      const size_t passed = place.second + (graph_[user].op == ops[place.second] ? 1 : 0);
      for (const NodeId node : receivers(user)) {
        for_each_value_after(graph_, node,
                             [&](ValueId next) { sources[pending.emplace_back(next, passed)].push_back(place); });
      }
    }
  }
  while (!arrived.empty()) {
    const auto found = sources.extract(arrived.back());
    arrived.pop_back();
    if (found.empty()) continue;
    for (const Place& source : found.mapped()) {
      answers[source] = true;
      arrived.push_back(source);
    }
  }
  return answers[{value, 0}];
}

}  // namespace rw
