#include "engine/passes/dead_cycles.h"

#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"

namespace rw {
namespace {

// A node that nothing follows is there on purpose, or it would have gone with its last use.
bool is_an_end(Driver& driver, NodeId id) {
  const Graph& graph = driver.evaluator().graph;
  return !graph.is_followed(id) || graph[id].role != Node::Role::Compute || driver.effect_of(id) == Effect::Writes;
}

}  // namespace

bool erase_dead_cycles(Driver& driver) {
  Graph& graph = driver.evaluator().graph;
  std::vector<ValueId> released;
  for (const ScopeId scope : graph.has_loops ? graph.scope_ids() : IdRange<ScopeId>()) {
    Region needed(graph, {});
    for (const NodeId node : graph.nodes(scope)) {
      if (is_an_end(driver, node)) needed.add(node);
    }
    for (NodeId node = graph[scope].last; node != NodeId::None;) {
      const NodeId previous = graph[node].previous;
      if (!needed.contains(node)) graph.erase_node(node, released);
      node = previous;
    }
  }
  driver.erase_if_unused(released, /*counts=*/false);
  return !released.empty();
}

}  // namespace rw
