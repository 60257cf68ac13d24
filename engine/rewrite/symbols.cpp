#include "engine/rewrite/symbols.h"

#include "engine/ops/op_frame.h"

namespace rw {
namespace {

Datum inferred_types(Evaluator& evaluator, NodeId node) {
  evaluator.reset(0);
  evaluator.scope = evaluator.graph[node].scope;
  try {
    return OpFrame(evaluator, node).result_types();
  } catch (const Undefined&) {
    return Datum::none();  // a model may hold nodes that its ops' definitions would refuse
  }
}

}  // namespace

void name_dynamic_dimensions(Evaluator& evaluator) {
  Graph& graph = evaluator.graph;
  if (!graph.interner.has_vague_types()) return;
  for (const ScopeId scope : graph.scope_ids()) {
    for (const NodeId node : graph.nodes(scope)) {
      const IdRange<ValueId> results = graph[node].results;
      Datum inferred;
      for (size_t i = 0; i < results.size(); ++i) {
        if (!graph[results[i]].type->is_vague()) continue;
        if (inferred.is(Datum::Kind::Unbound)) inferred = inferred_types(evaluator, node);
        Type type = *graph[results[i]].type;
        if (inferred.is(Datum::Kind::List) && inferred.size == results.size()) {
          type = merged(type, inferred.items[i].type->shape_only()).value_or(type);
        }
        graph.set_type(results[i], graph.interner.with_symbols(type));
      }
    }
  }
}

}  // namespace rw
