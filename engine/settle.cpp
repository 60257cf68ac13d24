#include "engine/settle.h"

#include <fmt/ranges.h>

#include <queue>

#include "engine/compile/library.h"
#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"
#include "engine/rewrite/inference.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

// Each node that still waits has a producer that does, so a long enough walk ends on a cycle.
NodeId node_on_cycle(const Graph& graph, NodeId node, const IdVector<NodeId, int64_t>& waits) {
  for (IdVector<NodeId, uint8_t> seen(waits.size()); std::exchange(seen[node], 1) == 0;) {
    for (const UseId use : graph[node].operands) {
      const NodeId producer = graph.producer_behind(use);
      if (producer != NodeId::None && waits[producer] > 0) node = producer;
    }
  }
  return node;
}

// Takes the earliest node that waits for nothing, and if there is none, the earliest that delays.
void sort_with_delays(Evaluator& evaluator) {
  Graph& graph = evaluator.graph;
  IdVector<NodeId, int64_t> waits(graph.node_ids().size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (const NodeId node : graph.node_ids()) {
    for (const UseId use : graph[node].operands) waits[node] += graph.producer_behind(use) == NodeId::None ? 0 : 1;
    if (waits[node] == 0) ready.push(node);
  }
  uint32_t next_delay = 0;
  for (size_t placed = 0; placed < waits.size(); ++placed) {
    for (; ready.empty(); ++next_delay) {
      if (next_delay == waits.size()) {
        const NodeId waiting = node_on_cycle(graph, graph[kMain].first, waits);
        throw Undefined(fmt::format("{} depends on its own result, without a delay", describe(graph, waiting)));
      }
      const NodeId node{next_delay};
      if (waits[node] <= 0 || !evaluator.op_of(node).is(Trait::Delays)) continue;
      waits[node] = 0;
      ready.push(node);
      graph.has_loops = true;
    }
    const NodeId node = ready.top();
    ready.pop();
    graph.move_before(node, NodeId::None);
    for (const ValueId result : graph[node].results) {
      for (const UseId use : graph.uses(result)) {
        if (--waits[graph[use].user] == 0) ready.push(graph[use].user);
      }
    }
  }
}

bool learn_extents(Graph& graph, ValueId value, const Type& inferred) {
  Type type = *graph[value].type;
  for (size_t axis = 0; axis < type.shape.size() && inferred.shape.size() == type.shape.size(); ++axis) {
    if (type.shape[axis] == kAnyExtent) type.shape[axis] = inferred.shape[axis];
  }
  if (type == *graph[value].type) return false;
  graph.set_type(value, graph.interner.type(type));
  return true;
}

// What is learnt of a value behind a back edge sends its readers round again. An extent is only learnt once.
void spread_extents(Evaluator& evaluator) {
  Graph& graph = evaluator.graph;
  std::queue<NodeId> pending;
  IdVector<NodeId, uint8_t> listed(graph.node_ids().size(), 1);
  for (const NodeId node : graph.nodes(kMain)) pending.push(node);
  for (; !pending.empty(); pending.pop()) {
    const NodeId node = pending.front();
    listed[node] = 0;
    if (graph[node].role != Node::Role::Compute) continue;
    const std::span<const Datum> types = inferred_types(evaluator, node);
    for (size_t i = 0; i < types.size(); ++i) {
      if (!learn_extents(graph, graph[node].results[i], *types[i].type)) continue;
      for (const UseId use : graph.uses(graph[node].results[i])) {
        if (std::exchange(listed[graph[use].user], 1) == 0) pending.push(graph[use].user);
      }
    }
  }
}

void check_against_definition(Evaluator& evaluator, NodeId node) {
  const Graph& graph = evaluator.graph;
  evaluator.reset(0);
  OpFrame frame(evaluator, node);
  const OpDefinition& definition = frame.definition();
  for (size_t i = 0; i < definition.fewest_operands(); ++i) {
    if (i >= graph[node].operands.size() || graph.operand(node, i) == ValueId::None) {
      throw Undefined(fmt::format("its operand `{}` is absent", definition.operands[i].name));
    }
  }
  for (const AttributeDefinition& attribute : definition.attributes) {
    const Datum* stated = find_attribute(graph.attributes(node), attribute.name);
    if (stated == nullptr && !attribute.derived && !attribute.default_value) {
      throw Undefined(fmt::format("it lacks `{}`", attribute.name));
    }
    if (stated == nullptr || !attribute.derived) continue;
    if (const Datum derived = frame.attribute(attribute.name); equal(evaluator, *stated, derived).is_false()) {
      throw Undefined(fmt::format("its `{}` is {}, but its operands give {}", attribute.name, notation(graph, *stated),
                                  notation(graph, derived)));
    }
  }
  frame.run_lets();
  for (const Requirement& requirement : definition.requirements) {
    const Datum holds = frame.test(requirement.condition);
    if (holds.is_false() || holds.is_fault()) throw Undefined(std::string(requirement.message));
  }
  const Datum types = frame.result_types();
  if (types.is_fault()) throw_unknown(types);
  for (size_t i = 0; !types.is_unknown() && i < std::min<size_t>(types.size, graph[node].results.size()); ++i) {
    const Type* stated = graph[graph[node].results[i]].type;
    if (merged(*stated, *types.items[i].type)) continue;
    throw Undefined(fmt::format("it gives {}, not {}", notation(graph, types.items[i]), notation(graph, stated)));
  }
}

}  // namespace

void settle(Graph& graph, const StandardLibrary& standard) {
  const Library library(graph.dialect(), standard, {});
  Evaluator evaluator(library, graph);
  sort_with_delays(evaluator);
  spread_extents(evaluator);
  for (const NodeId node : graph.nodes(kMain)) {
    try {
      if (graph[node].role == Node::Role::Compute) check_against_definition(evaluator, node);
    } catch (const Undefined& cause) {
      std::vector<std::string> types;
      for (const UseId use : graph[node].operands) {
        types.push_back(graph[use].value == ValueId::None ? "none" : notation(graph, graph[graph[use].value].type));
      }
      throw Undefined(fmt::format("{} does not fit: {}\n  its operands are {}", describe(graph, node), cause.what(),
                                  fmt::join(types, ", ")));
    }
  }
}

}  // namespace rw
