#include "engine/rewrite/inference.h"

#include <fmt/format.h>

#include "dsl/error.h"
#include "engine/graph/walk.h"
#include "engine/ops/op_frame.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

std::span<const Datum> types_from(Evaluator& evaluator, NodeId node, Datum (OpFrame::*ask)()) {
  evaluator.reset(0);
  evaluator.scope = evaluator.graph[node].scope;
  try {
    OpFrame frame(evaluator, node);
    const Datum types = frame.has_unknown_attribute() ? Datum() : (frame.*ask)();
    if (types.is(Datum::Kind::List)) return types.list();
  } catch (const Undefined&) {
    return {};  // a model may hold nodes that its ops' definitions would refuse
  } catch (const Misuse& cause) {
    throw Error(fmt::format("{} does not fit its op: {}", describe(evaluator.graph, node), cause.what()));
  } catch (const Error& error) {
    // A user's own definition is likelier to be wrong than the model.
    if (!error.location() || !error.location()->file.starts_with("std/")) throw;
    throw Error(fmt::format("{} does not fit its op: {}", describe(evaluator.graph, node), error.message()),
                "see " + error.location()->str());
  }
  return {};
}

[[gnu::always_inline]] inline std::optional<TypeMemo::Key> key_of(Evaluator& evaluator, NodeId id) {
  const Graph& graph = evaluator.graph;
  const Node& node = graph[id];
  if (node.results.size() != 1 || node.operands.size() > TypeMemo::kMostOperands) return std::nullopt;
  TypeMemo::Key key{&evaluator.op_of(id), node.attributes, graph[node.scope].opset, graph[node.results.first].type};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (const ValueId operand = graph.operand(id, i); operand != ValueId::None) key.operands[i] = graph[operand].type;
  }
  return key;
}

// Where the types in a file are hints, the definitions decide. Scripts that change an input's shape leave all other
// shapes stale, so a stated one is taken only for an op that nothing declares, and only if nothing speaks against it.
class Reconciler {
 public:
  explicit Reconciler(Graph& graph) : graph_(graph) {
    for (const NodeId input : graph[kMain].inputs) {
      is_dynamic_ = is_dynamic_ || !graph[graph.boundary_value(input)].type->is_static();
    }
  }

  // The tools that write hints give a choice between graphs the rank of one of them, if they know no other.
  void note_choice(ValueId result, const Type& given) {
    doubts_ranks_ = doubts_ranks_ || (!given.ranked && graph_[result].type->ranked);
  }

  // `given` is interned.
  void settle(ValueId value, const Type& given, bool is_declared) {
    const Type& stated = *graph_[value].type;
    is_stale_ = is_stale_ || (stated.ranked && &stated != &given && !merged(stated.shape_only(), given.shape_only()));
    if (given.has_settled_elements() && !given.is_vague()) return graph_.set_type(value, &given);
    Type inferred = given;
    inferred.scaling = Type::Scaling::Settled;
    if (inferred.dtype == DType::Unknown) inferred.dtype = stated.dtype;
    const bool is_promised = graph_[value].scope == kMain && graph_[value].boundary_uses > 0;
    const bool is_doubted = doubts_ranks_ && is_declared && !is_promised;
    if (!inferred.ranked && !stated.shape.empty() && inferred.dtype != DType::Variant && !is_doubted) {
      const bool trusted = !is_declared && !is_stale_ && (!is_dynamic_ || !stated.is_static());
      inferred.ranked = true;
      inferred.shape = trusted ? stated.shape : Shape(stated.shape.size(), kAnyExtent);
    }
    graph_.set_type(value, graph_.interner.with_symbols(inferred));
  }

 private:
  Graph& graph_;
  bool is_dynamic_ = false;
  bool is_stale_ = false;
  bool doubts_ranks_ = false;
};

void complete_stated_types(Evaluator& evaluator, NodeId node) {
  Graph& graph = evaluator.graph;
  const IdRange<ValueId> results = graph[node].results;
  std::optional<std::span<const Datum>> inferred;
  for (size_t i = 0; i < results.size(); ++i) {
    Type type = *graph[results[i]].type;
    if (!type.is_vague() && type.dtype != DType::Unknown) continue;
    if (!inferred) inferred = inferred_types(evaluator, node);
    if (i < inferred->size() && type.dtype == DType::Unknown) type.dtype = (*inferred)[i].type->dtype;
    if (i < inferred->size()) type = merged(type, (*inferred)[i].type->shape_only()).value_or(type);
    graph.set_type(results[i], graph.interner.with_symbols(type));
  }
}

// A function's inputs have no types of their own, so they get the element types on which all its calls agree.
void learn_from_calls(Graph& graph, ScopeId function, std::span<const NodeId> calls) {
  for (size_t i = 0; !calls.empty() && i < graph[function].inputs.size(); ++i) {
    const auto passed_by = [&](NodeId call) {
      const bool is_given = i < graph[call].operands.size() && graph.operand(call, i) != ValueId::None;
      return is_given ? graph[graph.operand(call, i)].type->dtype : DType::Unknown;
    };
    if (std::ranges::all_of(calls, [&](NodeId call) { return passed_by(call) == passed_by(calls[0]); })) {
      update_type(graph, graph.boundary_value(graph[function].inputs[i]), {passed_by(calls[0])});
    }
  }
}

}  // namespace

void walk_callers_first(Graph& graph, absl::FunctionRef<void(NodeId)> enter, absl::FunctionRef<void(NodeId)> leave) {
  IdVector<ScopeId, std::vector<NodeId>> calls(graph.scope_ids().size());
  IdVector<ScopeId, size_t> unseen(calls.size());
  for (const NodeId node : calls.size() > 1 ? graph.node_ids() : IdRange<NodeId>()) {
    for (const ScopeId function : graph[node].erased ? std::span<const ScopeId>() : graph.function_of(graph[node].op)) {
      calls[function].push_back(node);
      ++unseen[function];
    }
  }
  std::vector<ScopeId> ready;
  for (const ScopeId scope : graph.scope_ids()) {
    if (graph[scope].kind != Scope::Kind::Nested && unseen[scope] == 0) ready.push_back(scope);
  }
  for (size_t next = 0; next < ready.size(); ++next) {
    learn_from_calls(graph, ready[next], calls[ready[next]]);
    walk(graph, ready[next], enter, [&](NodeId node) {
      leave(node);
      for (const ScopeId function : graph.function_of(graph[node].op)) {
        if (--unseen[function] == 0) ready.push_back(function);
      }
    });
  }
  for (const ScopeId scope : graph.scope_ids()) {
    if (unseen[scope] > 0) walk(graph, scope, enter, leave);
  }
}

std::span<const Datum> inferred_types(Evaluator& evaluator, NodeId node) {
  const Graph& graph = evaluator.graph;
  const std::optional<TypeMemo::Key> key = key_of(evaluator, node);
  if (const TypeMemo::Answer* known = key ? evaluator.type_memo.find(*key) : nullptr) return {&known->type, 1};
  const uint64_t looks = evaluator.close_looks;
  const std::span<const Datum> types = types_from(evaluator, node, &OpFrame::result_types);
  if (types.size() != graph[node].results.size()) return {};
  if (key && looks == evaluator.close_looks) evaluator.type_memo.keep(*key, {types[0]});
  return types;
}

void for_each_passed_type(Evaluator& evaluator, NodeId node, absl::FunctionRef<void(ValueId, const Type&)> action) {
  const Graph& graph = evaluator.graph;
  for (const ScopeId scope : graph.scopes_of(node)) {
    if (graph[scope].kind != Scope::Kind::Nested) continue;
    const Type* open = evaluator.graph.interner.type(Type::open());
    const std::span<const Datum> types = types_from(evaluator, node, &OpFrame::passed_types);
    const std::vector<NodeId>& inputs = graph[scope].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      action(graph.boundary_value(inputs[i]), *(types.size() == inputs.size() ? types[i].type : open));
    }
  }
}

bool update_type(Graph& graph, ValueId value, const Type& inferred) {
  const Type* before = graph[value].type;
  if (before == &inferred) return false;
  Type type = *before;
  if (type.dtype == DType::Unknown) type.dtype = inferred.dtype;
  if (inferred.ranked) {
    if (!type.ranked || type.shape.size() != inferred.shape.size()) type.shape = inferred.shape;
    type.ranked = true;
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (inferred.shape[axis] != kAnyExtent && type.shape[axis] < 0) type.shape[axis] = inferred.shape[axis];
    }
  }
  graph.set_type(value, graph.interner.with_symbols(type));
  return graph[value].type != before;
}

void pass_on_declaration(Evaluator& evaluator, ValueId output, ValueId heir) {
  Graph& graph = evaluator.graph;
  if (!evaluator.conventions.types_are_hints || graph[output].boundary_uses == 0) return;
  const NodeId producer = graph[heir].producer;
  const bool is_in_reach = producer != NodeId::None && graph[producer].role == Node::Role::Compute;
  // What a branch declares holds only if it runs.
  if (!is_in_reach || graph[heir].scope != graph[output].scope) return;
  Type declared = *graph[output].type;
  declared.ranked = declared.ranked && !graph[heir].type->ranked;
  std::ranges::fill(declared.shape, kAnyExtent);
  update_type(graph, heir, declared);
}

void prepare(Evaluator& evaluator, Forms& forms) {
  Graph& graph = evaluator.graph;
  if (!evaluator.conventions.types_are_hints) {
    if (graph.interner.has_vague_types()) walk(graph, [&](NodeId node) { complete_stated_types(evaluator, node); });
    return;
  }
  Reconciler reconciler(graph);
  const Type& open = *graph.interner.type(Type::open());
  const auto enter = [&](NodeId node) {
    evaluator.pulse.beat();
    if (graph[graph[node].scope].opset < evaluator.op_of(node).definition().last_change) forms.raise(node);
    if (graph.scopes_of(node).empty()) return;
    for_each_passed_type(evaluator, node, [&](ValueId input, const Type& type) {
      reconciler.settle(input, type, evaluator.op_of(node).is_declared());
    });
  };
  walk_callers_first(graph, enter, [&](NodeId node) {
    const IdRange<ValueId> results = graph[node].results;
    if (graph[node].role != Node::Role::Compute) {
      for (const ValueId input : results) graph.set_type(input, graph.interner.with_symbols(*graph[input].type));
      return;
    }
    const std::span<const Datum> types = inferred_types(evaluator, node);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!types.empty() && graph.scopes_of(node).size() > 1) reconciler.note_choice(results[i], *types[i].type);
      reconciler.settle(results[i], types.empty() ? open : *types[i].type, evaluator.op_of(node).is_declared());
    }
  });
}

void look_at(const OpTable& ops, Graph& graph, absl::FunctionRef<void(Evaluator&)> action) {
  Evaluator evaluator(ops, graph);
  Forms forms(evaluator);
  std::exception_ptr failure;
  try {
    prepare(evaluator, forms);
    action(evaluator);
  } catch (...) {
    failure = std::current_exception();
  }
  evaluator.pulse = Pulse();
  forms.lower_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rw
