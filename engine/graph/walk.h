// Walks over a model's nodes.
#pragma once

#include "engine/graph/graph.h"

namespace rw {

// In running order, `enter` sees a node before its nested graphs, and `leave` after them. Both may edit the graph; what
// they add is not visited. The recursion is only as deep as graphs nest, which readers limit.
void walk(const Graph& graph, ScopeId scope, const auto& enter, const auto& leave) {
  std::vector<NodeId> nodes;
  if (scope == kMain) nodes.reserve(graph.node_ids().size());
  for (const NodeId node : graph.nodes(scope)) nodes.push_back(node);
  for (const NodeId node : nodes) {
    if (graph[node].erased) continue;
    enter(node);
    for (const ScopeId nested : graph.scopes_of(node)) {
      if (graph[nested].kind == Scope::Kind::Nested) walk(graph, nested, enter, leave);
    }
    if (!graph[node].erased) leave(node);
  }
}

void walk(const Graph& graph, const auto& enter, const auto& leave) {
  for (const ScopeId scope : graph.scope_ids()) {
    if (graph[scope].kind != Scope::Kind::Nested) walk(graph, scope, enter, leave);
  }
}

void walk(const Graph& graph, const auto& visit) {
  walk(graph, [](NodeId) {}, visit);
}

// For each scope, the nodes that refer to it.
using Callers = absl::flat_hash_map<ScopeId, std::vector<NodeId>>;

inline Callers callers_in(const Graph& graph) {
  Callers callers;
  for (const NodeId node : graph.node_ids()) {
    if (graph[node].erased) continue;
    for (const ScopeId called : graph.scopes_of(node)) callers[called].push_back(node);
  }
  return callers;
}

// Puts `answer(node)` into the map `answers`, after doing so for all that the node waits for. It does not recurse.
void settle_upstream(const Graph& graph, NodeId node, auto& answers, const auto& answer) {
  if (answers.contains(node)) return;
  for (std::vector<NodeId> pending = {node}; !pending.empty();) {
    const NodeId next = pending.back();
    const size_t count = pending.size();
    if (!answers.contains(next)) {
      graph.for_each_predecessor(next, [&](NodeId earlier) {
        if (!answers.contains(earlier)) pending.push_back(earlier);
      });
      if (pending.size() > count) continue;
      answers.emplace(next, answer(next));
    }
    pending.pop_back();
  }
}

}  // namespace rw
