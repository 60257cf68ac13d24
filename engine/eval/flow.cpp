#include "engine/eval/flow.h"

#include <absl/container/inlined_vector.h>

namespace rw {

std::span<const NodeId> Flow::callers_of(ScopeId scope) {
  if (graph_[scope].kind == Scope::Kind::Entry) return {};
  if (graph_[scope].owner != NodeId::None) return {&graph_[scope].owner, 1};
  if (callers_.empty()) {
    for (const NodeId node : graph_.node_ids()) {
      if (graph_[node].erased) continue;
      for (const ScopeId called : graph_.scopes_of(node)) callers_[called].push_back(node);
    }
  }
  return callers_[scope];
}

// What a node with subgraphs reads, or gets back from one, may reach any of their inputs, since it may be a loop.
std::vector<Flow::Place> Flow::places_after(Place place, const std::vector<OpId>& ops) {
  std::vector<Place> next;
  for (const UseId use : graph_.uses(place.first)) {
    const NodeId user = graph_[use].user;
    const size_t passed = place.second + (graph_[user].op == ops[place.second] ? 1 : 0);
    const bool returns = graph_[user].role == Node::Role::Output;
    for (const NodeId node : returns ? callers_of(graph_[user].scope) : std::span(&user, 1)) {
      for (const ValueId result : graph_[node].results) next.emplace_back(result, passed);
      for (const ScopeId called : graph_.scopes_of(node)) {
        for (const NodeId input : graph_[called].inputs) next.emplace_back(graph_.boundary_value(input), passed);
      }
    }
  }
  return next;
}

// Paths may have cycles, so it first finds all new places downstream, and then carries each yes back up.
bool Flow::feeds(ValueId value, const std::vector<OpId>& ops) {
  absl::flat_hash_map<Place, bool>& answers = answers_[ops];
  absl::flat_hash_map<Place, absl::InlinedVector<Place, 1>> sources;
  std::vector<Place> arrived;
  for (std::vector<Place> pending = {{value, 0}}; !pending.empty();) {
    const Place place = pending.back();
    pending.pop_back();
    const auto [answer, is_new] = answers.try_emplace(place, place.second == ops.size());
    if (answer->second) arrived.push_back(place);
    const DType dtype = graph_[place.first].type->dtype;
    if (answer->second || !is_new || (dtype != DType::Unknown && !is_float(dtype))) continue;
    for (const Place& next : places_after(place, ops)) {
      sources[next].push_back(place);
      pending.push_back(next);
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
