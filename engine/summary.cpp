#include "engine/summary.h"

#include <absl/container/flat_hash_set.h>

#include <utility>

#include "engine/compile/library.h"
#include "engine/graph/names.h"
#include "engine/rewrite/inference.h"

namespace rw {
namespace {

// The nodes that the values depend on, with all of each graph that those call.
IdVector<NodeId, uint8_t> needed_nodes(const Graph& graph, std::span<const ValueId> values) {
  IdVector<NodeId, uint8_t> needed(graph.node_ids().size());
  IdVector<ScopeId, uint8_t> called(graph.scope_ids().size());
  std::vector<NodeId> pending;
  const auto need = [&](NodeId node) {
    if (node != NodeId::None && std::exchange(needed[node], 1) == 0) pending.push_back(node);
  };
  for (const ValueId value : values) need(graph[value].producer);
  while (!pending.empty()) {
    const NodeId node = pending.back();
    pending.pop_back();
    for (const UseId use : graph[node].operands) need(graph.producer_behind(use));
    std::ranges::for_each(graph.control_inputs(node), need);
    for (const ScopeId scope : graph.scopes_of(node)) {
      if (std::exchange(called[scope], 1) != 0) continue;
      for (const NodeId inner : graph.nodes(scope)) need(inner);
    }
  }
  return needed;
}

}  // namespace

void infer_types(Graph& graph, const StandardLibrary& standard) {
  look_at(Library(graph.dialect(), standard, {}), graph, [](Evaluator&) {});
}

Summary summarize(Graph& graph, std::span<const std::string> targets) {
  Summary summary;
  Names names(graph);
  for (const std::string& name : targets) std::ranges::copy(names.require(name), std::back_inserter(summary.outputs));
  const IdVector<NodeId, uint8_t> needed = needed_nodes(graph, summary.outputs);
  const auto counts = [&](NodeId node) { return !graph[node].erased && (targets.empty() || needed[node] != 0); };

  const Scope& main = graph[summary.outputs.empty() ? ScopeId{} : graph[summary.outputs[0]].scope];
  for (const NodeId input : main.inputs) {
    if (counts(input)) summary.inputs.push_back(graph.boundary_value(input));
  }
  for (size_t i = 0; targets.empty() && i < main.outputs.size(); ++i) {
    summary.outputs.push_back(graph.boundary_value(main.outputs[i]));
  }

  IdVector<OpId, size_t> by_op(graph.interner.op_count());
  IdVector<ValueId, uint8_t> seen(graph.value_ids().size());
  absl::flat_hash_set<const char*> stored;
  for (const NodeId node : graph.node_ids()) {
    if (!counts(node) || graph[node].role != Node::Role::Compute) continue;
    ++by_op[graph[node].op];
    ++summary.op_count;
    for (const UseId use : graph[node].operands) {
      const ValueId value = graph[use].value;
      if (value == ValueId::None || !graph[value].is_constant() || std::exchange(seen[value], 1) != 0) continue;
      const Tensor& constant = graph.constant(value);
      ++summary.constant_count;
      if (constant.cost() > 0 || stored.insert(constant.bytes().view.data()).second) {
        summary.constant_bytes += constant.byte_size();
      }
    }
  }
  for (uint32_t op = 0; op < by_op.size(); ++op) {
    if (const size_t count = by_op[OpId{op}]; count > 0) summary.ops[graph.interner.op_name(OpId{op})] = count;
  }
  return summary;
}

}  // namespace rw
