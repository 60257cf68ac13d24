#include "engine/graph/copy.h"

namespace rw {

Datum with_scopes(Arena& arena, Datum datum, absl::FunctionRef<ScopeId(const Datum&)> replace) {
  if (datum.is(Datum::Kind::Scope)) return Datum::of(replace(datum));
  if (datum.is(Datum::Kind::List)) {
    datum.items =
        arena.list_of(datum.list(), [&](const Datum& item) { return with_scopes(arena, item, replace); }).items;
  } else if (datum.is(Datum::Kind::Attributes)) {
    const std::span<Attribute> entries = arena.array<Attribute>(datum.size);
    for (size_t i = 0; i < entries.size(); ++i) {
      entries[i] = {datum.entries[i].name, with_scopes(arena, datum.entries[i].value, replace)};
    }
    datum.entries = entries.data();
  }
  return datum;
}

ValueId Copier::copy_value(ValueId value, ScopeId target) { return copies[value] = graph_.copy_value(value, target); }

ValueId Copier::counterpart(ValueId value, ScopeId target) {
  if (value == ValueId::None) return value;
  if (const auto found = copies.find(value); found != copies.end()) return found->second;
  const auto home = targets_.find(graph_[value].scope);
  if (home != targets_.end()) return copy_value(value, home->second);
  const bool is_cut_off = graph_[target].kind != Scope::Kind::Nested && graph_[value].scope != target;
  return is_cut_off ? graph_.copy_value(value, target) : value;  // only a constant can be
}

ScopeId Copier::copy_scope(ScopeId source) {
  const Scope old = graph_[source];
  const ScopeId target = graph_.add_scope(old.kind, old.name, old.origin);
  graph_.set_opset(target, old.opset);
  for (const NodeId input : old.inputs) {
    graph_.add_boundary(Node::Role::Input, target, copy_value(graph_.boundary_value(input), target),
                        graph_[input].origin);
  }
  copy_nodes(source, target, NodeId::None);
  for (const NodeId output : old.outputs) {
    graph_.add_boundary(Node::Role::Output, target, counterpart(graph_.boundary_value(output), target),
                        graph_[output].origin);
  }
  return target;
}

void Copier::copy_nodes(ScopeId source, ScopeId target, NodeId before) {
  targets_[source] = target;
  absl::flat_hash_map<NodeId, NodeId> nodes;
  std::vector<ValueId> operands;
  Arena arena;
  for (const NodeId id : graph_.nodes(source)) {
    const Node old = graph_[id];
    if (old.role != Node::Role::Compute) continue;
    const Datum attributes = with_scopes(arena, Datum::of(graph_.attributes(id)), [&](const Datum& nested) {
      return graph_[nested.scope()].kind == Scope::Kind::Nested ? copy_scope(nested.scope()) : nested.scope();
    });
    operands.clear();
    for (const UseId use : old.operands) operands.push_back(counterpart(graph_[use].value, target));
    const Node node{.op = old.op,
                    .attributes = graph_.interner.attributes(attributes.attributes()),
                    .results = {static_cast<ValueId>(graph_.value_ids().size()), old.results.count},
                    .scope = target,
                    .origin = graph_.has_portable_origins ? old.origin : kNoOrigin,
                    .version = old.version};
    for (const ValueId result : old.results) copy_value(result, target);
    made.push_back(nodes[id] = graph_.add_node(node, operands, before));
    if (graph_.has_own_name(id)) graph_.set_node_name(made.back(), graph_.node_name(id));
    for (const NodeId earlier : old.has_control_edges ? graph_.control_edges(id).before : std::vector<NodeId>()) {
      if (nodes.contains(earlier)) graph_.add_control_edge(nodes[earlier], made.back());
    }
  }
}

}  // namespace rw
