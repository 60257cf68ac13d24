#include <fmt/format.h>

#include "engine/graph/graph.h"

namespace rw {
namespace {

void require(bool holds, std::string_view what, auto id) {
  if (!holds) throw std::logic_error(fmt::format("broken graph: {} (id {})", what, index_of(id)));
}

void validate_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  require(!node.erased, "an erased node is listed", id);
  require(node.next == NodeId::None || (graph[node.next].previous == id && graph[node.next].order > node.order),
          "the order labels disagree with the list", id);
  for (const ValueId result : node.results) {
    require(graph[result].producer == id && !graph[result].erased && graph[result].scope == node.scope,
            "a result does not belong to its node", id);
    require(graph[result].type->scaling == Type::Scaling::Settled, "a result's quantization is open", id);
  }
  for (const UseId use : node.operands) {
    const ValueId value = graph[use].value;
    if (value == ValueId::None) continue;
    require(!graph[value].erased && graph.is_visible(value, node.scope), "an operand is out of reach", id);
    require(graph.has_loops || !graph.is_back_edge(use), "an operand is read before it is made", id);
  }
  for (const NodeId earlier : graph.control_inputs(id)) {
    require(!graph[earlier].erased && (graph.has_loops || graph[earlier].order < node.order),
            "a control edge points backwards", id);
  }
}

}  // namespace

void validate(const Graph& graph) {
  IdVector<ValueId, uint32_t> use_counts(graph.value_ids().size());
  for (const ScopeId scope : graph.scope_ids()) {
    for (const std::vector<NodeId>* interface : {&graph[scope].inputs, &graph[scope].outputs}) {
      for (size_t place = 0; place < interface->size(); ++place) {
        const NodeId id = (*interface)[place];
        require(!graph[id].erased && graph.place_in_interface(id) == place, "an input or output is out of place", id);
      }
    }
    for (const NodeId id : graph.nodes(scope)) {
      require(graph[id].scope == scope, "a node is listed in another scope", id);
      validate_node(graph, id);
      for (const UseId use : graph[id].operands) {
        if (graph[use].value != ValueId::None) ++use_counts[graph[use].value];
      }
    }
  }
  for (const ValueId value : graph.value_ids()) {
    uint32_t listed = 0;
    for (const UseId use : graph.uses(value)) listed += graph[use].value == value ? 1 : 0;
    require(listed == use_counts[value] && listed == graph[value].use_count, "a use list is wrong", value);
  }
}

}  // namespace rw
