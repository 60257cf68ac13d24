// `run fold`: replaces what is known before the model runs by constants, and learns what that tells of shapes.

#include "engine/eval/operators.h"
#include "engine/graph/walk.h"
#include "engine/passes/passes.h"
#include "engine/rewrite/driver.h"
#include "engine/rewrite/inference.h"

namespace rw {
namespace {

constexpr int64_t kUsualLimit = 4096;

// Only constants and shapes can be known, so nothing else is worth asking.
bool may_be_known(Evaluator& evaluator, NodeId node) {
  const Graph& graph = evaluator.graph;
  if (!evaluator.op_of(node).definition().value) return false;
  const Type& type = *graph[graph[node].results.first].type;
  if (type.ranked && type.shape.size() <= 1 && !is_float(type.dtype)) return true;
  for (const UseId use : graph[node].operands) {
    if (graph[use].value != ValueId::None && evaluator.stored_constant(graph[use].value) == ValueId::None) {
      // The other operands may only lend their types.
      return use != graph[node].operands.first && graph[node].operands.size() == 2 && !evaluator.op_of(node).is(Trait::Elementwise);
    }
  }
  return true;
}

// What the file loses with the node: the constants that only it reads.
int64_t freed_bytes(const Graph& graph, NodeId node) {
  int64_t bytes = 0;
  for (const UseId use : graph[node].operands) {
    const ValueId value = graph[use].value;
    if (value == ValueId::None || graph[value].storage != Value::Storage::Dense || graph[value].use_count > 1) continue;
    bytes += static_cast<int64_t>(graph.constant(value).byte_size());
  }
  return bytes;
}

bool reads_quantized(const Graph& graph, NodeId node) {
  const ValueId first = graph[node].operands.empty() ? ValueId::None : graph.operand(node, 0);
  return first != ValueId::None && graph[first].type->quantization && graph[first].producer == NodeId::None;
}

void fold_node(Driver& driver, NodeId node, int64_t limit) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  const IdRange<ValueId> results = graph[node].results;
  if (results.empty() || !may_be_known(evaluator, node)) return;
  // The size is known before anything is computed.
  int64_t added = -freed_bytes(graph, node);
  for (const ValueId result : results) {
    const Type& type = *graph[result].type;
    if (!type.is_static() || (reads_quantized(graph, node) && is_float(type.dtype))) return;
    added += static_cast<int64_t>(byte_count(type.dtype, element_count(type.shape)));
  }
  if (added > limit) return;
  std::vector<Datum> values;
  for (const ValueId result : results) {
    if (!values.emplace_back(evaluator.known_value(result)).is(Datum::Kind::Tensor)) return;
  }
  driver.replace(results, [&] { return Datum::of(values); });
}

}  // namespace

void fold(Driver& driver, Arguments arguments) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  const int64_t limit = arguments[0].is_none() ? kUsualLimit : as_int(evaluator, arguments[0]);
  const auto learn = [&](ValueId value, const Type& type) {
    if (update_type(graph, value, type)) driver.count_insight();
  };
  walk(graph, [&](NodeId node) { for_each_passed_type(evaluator, node, learn); }, [&](NodeId node) {
    if (graph[node].role != Node::Role::Compute) return;
    const IdRange<ValueId> results = graph[node].results;
    evaluator.reset(0);
    evaluator.scope = graph[node].scope;
    if (results.size() != 1 || !graph[results.first].type->is_static() || graph[results.first].type->dtype == DType::Unknown) {
      const std::span<const Datum> types = inferred_types(evaluator, node);
      for (size_t i = 0; i < types.size(); ++i) learn(results[i], *types[i].type);
    }
    try {
      fold_node(driver, node, limit);
    } catch (const Undefined&) {
      return;  // such as a division by zero, which is left to the runtime
    }
  });
}

}  // namespace rw
