#include "engine/graph/copy.h"

namespace rw {
namespace {

Origin shifted(Origin origin, Origin shift) {
  return origin == kNoOrigin || shift == kNoOrigin ? kNoOrigin : origin + shift;
}

}  // namespace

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

const Type* Copier::counterpart(const Type* type) {
  if (&from_ == &graph_ && !renews_symbols) return type;
  Type copy = *type;
  for (int64_t& dimension : copy.shape) {
    if (!is_symbol(dimension)) continue;
    const auto [symbol, is_new] = symbols_.try_emplace(dimension);
    const std::string_view name = renews_symbols ? "" : from_.interner.symbols.given_name(dimension);
    if (is_new) symbol->second = name.empty() ? graph_.interner.symbols.fresh() : graph_.interner.symbols.named(name);
    dimension = symbol->second;
  }
  return graph_.interner.type(copy);
}

ValueId Copier::copy_value(ValueId value, ScopeId target) {
  return copies[value] = graph_.copy_value(from_, value, target, counterpart(from_[value].type),
                                           shifted(from_[value].origin, shifts_.values));
}

ValueId Copier::counterpart(ValueId value, ScopeId target) {
  if (value == ValueId::None) return value;
  if (const auto found = copies.find(value); found != copies.end()) return found->second;
  const auto home = targets_.find(from_[value].scope);
  if (home != targets_.end()) return copy_value(value, home->second);
  const bool is_cut_off = graph_[target].kind != Scope::Kind::Nested && graph_[value].scope != target;
  return is_cut_off ? graph_.copy_value(value, target) : value;  // only a constant can be
}

// A function is shared by its callers, and so copied only from another graph, once.
ScopeId Copier::counterpart(ScopeId scope) {
  if (from_[scope].kind == Scope::Kind::Nested) return copy_scope(scope);
  return &from_ == &graph_ ? scope : targets_.contains(scope) ? targets_[scope] : copy_scope(scope);
}

OpId Copier::op_for(NodeId node) {
  std::string_view name = from_.op_name(node);
  if (from_.dialect() != graph_.dialect() && name.starts_with(graph_.dialect() + ".")) {
    name.remove_prefix(graph_.dialect().size() + 1);
  }
  const OpId op = graph_.interner.op(name);
  const std::span<const ScopeId> called = from_.function_of(from_[node].op);
  if (!called.empty() && graph_.function_of(op).empty()) graph_.define_function(op, counterpart(called[0]));
  return op;
}

NodeId Copier::copy_boundary(NodeId node, ScopeId target) {
  const Node old = from_[node];
  return graph_.add_boundary(old.role, target, counterpart(from_.boundary_value(node), target),
                             shifted(old.origin, shifts_.boundaries));
}

ScopeId Copier::copy_scope(ScopeId source) {
  const Scope old = from_[source];
  const ScopeId target = targets_[source] = graph_.add_scope(old.kind, old.name, shifted(old.origin, shifts_.scopes));
  graph_.set_opset(target, old.opset);
  for (const NodeId input : old.inputs) copy_boundary(input, target);
  copy_nodes(source, target, NodeId::None);
  for (const NodeId output : old.outputs) copy_boundary(output, target);
  return target;
}

void Copier::copy_nodes(ScopeId source, ScopeId target, NodeId before, absl::FunctionRef<bool(NodeId)> wanted) {
  targets_[source] = target;
  absl::flat_hash_map<NodeId, NodeId> nodes;
  std::vector<ValueId> operands;
  Arena arena;
  std::vector<NodeId> originals;
  for (const NodeId id : from_.nodes(source)) {
    if (from_[id].role == Node::Role::Compute && wanted(id)) originals.push_back(id);
  }
  // A loop reads a value before it is made.
  for (const NodeId id : originals) {
    for (const ValueId result : from_[id].results) copy_value(result, target);
  }
  graph_.has_loops = graph_.has_loops || from_.has_loops;
  for (const NodeId id : originals) {
    const Node old = from_[id];
    const Datum attributes = with_scopes(arena, Datum::of(from_.attributes(id)),
                                         [&](const Datum& nested) { return counterpart(nested.scope()); });
    const OpId op = op_for(id);
    operands.clear();
    for (const UseId use : old.operands) operands.push_back(counterpart(from_[use].value, target));
    const Node node{.op = op,
                    .attributes = graph_.interner.attributes(attributes.attributes()),
                    .results = {old.results.empty() ? ValueId{} : copies[old.results.first], old.results.count},
                    .scope = target,
                    .origin = shifted(old.origin, shifts_.nodes),
                    .version = old.version};
    made.push_back(nodes[id] = graph_.add_node(node, operands, before));
    if (from_.has_own_name(id)) graph_.set_node_name(made.back(), from_.node_name(id));
    for (const NodeId earlier : old.has_control_edges ? from_.control_edges(id).before : std::vector<NodeId>()) {
      if (nodes.contains(earlier)) graph_.add_control_edge(nodes[earlier], made.back());
    }
  }
}

}  // namespace rw
