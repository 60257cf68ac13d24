// Puts the nodes of a file that lists them in any order into one in which they can run.

#include <algorithm>

#include "engine/graph/graph.h"

namespace rw {

// A depth-first search over producers, which moves each node to the end once all that it needs is there.
NodeId sort_nodes(Graph& graph, absl::FunctionRef<bool(NodeId)> closes_loop) {
  bool is_sorted = true;
  for (const NodeId node : graph.node_ids()) {
    for (const UseId use : graph[node].operands) {
      is_sorted = is_sorted && (graph[use].value == ValueId::None || !graph.is_back_edge(use));
    }
    for (const NodeId earlier : graph.control_inputs(node)) {
      is_sorted = is_sorted && graph[earlier].order < graph[node].order;
    }
  }
  if (is_sorted) return NodeId::None;
  enum State : uint8_t { kWaiting, kEntered, kPlaced };
  IdVector<NodeId, std::vector<NodeId>> needs(graph.node_ids().size());
  for (const NodeId node : graph.node_ids()) {
    for (const UseId use : graph[node].operands) {
      const NodeId producer = graph.producer_behind(use);
      if (producer != NodeId::None && !closes_loop(producer)) {
        needs[graph.ancestor_in(graph[producer].scope, node)].push_back(producer);
      }
    }
    std::ranges::copy(graph.control_inputs(node), std::back_inserter(needs[node]));
  }
  IdVector<NodeId, State> states(needs.size());
  for (const ScopeId scope : graph.scope_ids()) {
    std::vector<NodeId> pending;
    for (NodeId node = graph[scope].last; node != NodeId::None; node = graph[node].previous) pending.push_back(node);
    while (!pending.empty()) {
      const NodeId node = pending.back();
      if (states[node] != kWaiting) {
        if (std::exchange(states[node], kPlaced) == kEntered) graph.move_before(node, NodeId::None);
        pending.pop_back();
        continue;
      }
      states[node] = kEntered;
      std::ranges::reverse(needs[node]);
      for (const NodeId needed : needs[node]) {
        if (states[needed] == kEntered) return needed;
        if (states[needed] == kWaiting) pending.push_back(needed);
      }
    }
  }
  return NodeId::None;
}

}  // namespace rw
