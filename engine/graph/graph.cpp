#include "engine/graph/graph.h"

#include <sys/mman.h>

#include <algorithm>

namespace rw {
namespace {

// Faulting in small pages is a fifth of the time that a large graph takes.
void reserve_in_large_pages(auto& items, size_t count) {
  items.reserve(count);
#ifdef MADV_HUGEPAGE
  constexpr size_t kLargePage = size_t{1} << 21;
  void* start = items.data();
  size_t size = count * sizeof(*items.data());
  if (std::align(kLargePage, kLargePage, start, size) != nullptr) {
    madvise(start, size - size % kLargePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

std::string_view Graph::node_name(NodeId node) const {
  if (has_own_name(node)) return node_names_[node];
  if (nodes_[node].role != Node::Role::Compute) return values_[boundary_value(node)].name;
  return nodes_[node].results.empty() ? std::string_view() : values_[nodes_[node].results.first].name;
}

bool Graph::is_visible(ValueId value, ScopeId from) const {
  return values_[value].scope == from || ancestor_in(values_[value].scope, scopes_[from].owner) != NodeId::None;
}

void Graph::for_each_predecessor(NodeId node, absl::FunctionRef<void(NodeId)> visit) const {
  for (const UseId use : nodes_[node].operands) {
    const NodeId producer = uses_[use].value == ValueId::None ? NodeId::None : values_[uses_[use].value].producer;
    if (producer != NodeId::None && !is_back_edge(use)) visit(producer);
  }
  std::ranges::for_each(control_inputs(node), visit);
}

std::vector<ValueId> Graph::operands_of(NodeId node) const {
  std::vector<ValueId> operands;
  for (const UseId use : nodes_[node].operands) operands.push_back(uses_[use].value);
  return operands;
}

void Graph::reserve(size_t nodes, size_t values, size_t uses) {
  reserve_in_large_pages(nodes_, nodes);
  reserve_in_large_pages(values_, values);
  reserve_in_large_pages(uses_, uses);
}

ScopeId Graph::add_scope(Scope::Kind kind, std::string_view name, Origin origin) {
  Scope scope;
  scope.kind = kind;
  scope.name = name;
  scope.origin = origin;
  return scopes_.add(std::move(scope));
}

ValueId Graph::add_value(ScopeId scope, const Type* type, std::string_view name, Origin origin) {
  return values_.add({.name = name, .type = type, .scope = scope, .origin = origin});
}

void Graph::set_opset(ScopeId scope, int opset) {
  if (std::exchange(scopes_[scope].opset, opset) != opset) ++revision_;
}

void Graph::define_function(OpId op, ScopeId scope) {
  functions_.resize(interner.op_count(), ScopeId::None);
  functions_[op] = scope;
}

ValueId Graph::copy_value(const Graph& from, ValueId value, ScopeId scope, const Type* type, Origin origin) {
  const Value old = from[value];
  const ValueId copy = add_value(scope, type, old.name, origin);
  values_[copy].storage = old.storage;
  values_[copy].is_attribute = old.is_attribute;
  // Only its origin tells how a sparse constant is stored.
  const bool is_dense_now = old.storage == Value::Storage::Sparse && origin == kNoOrigin;
  if (old.is_constant() || old.storage == Value::Storage::Default) {
    set_constant(copy, from.constant(value), is_dense_now ? Value::Storage::Dense : old.storage);
  }
  return copy;
}

bool Graph::is_called(ValueId value, std::string_view name) const {
  const auto [first, last] = aliases.equal_range(name);
  return values_[value].name == plain_name(name) ||
         std::any_of(first, last, [&](const auto& alias) { return alias.second == value; });
}

void Graph::set_version(NodeId node, uint16_t version) {
  nodes_[node].version = version;
  ++revision_;
}

void Graph::retype(ValueId value, const Type* type) {
  values_[value].type = type;
  values_[value].retyped = true;
  ++revision_;
}

void Graph::set_node_name(NodeId node, std::string_view name) {
  node_names_.reserve(nodes_.capacity());
  node_names_.resize(nodes_.size());
  node_names_[node] = name;
}

void Graph::reform(NodeId id, OpId op, std::span<const ValueId> operands, AttributesId attributes) {
  for (const UseId use : nodes_[id].operands) unlink_use(use);
  nodes_[id].op = op;
  nodes_[id].attributes = attributes;
  nodes_[id].operands = {uses_.next_id(), static_cast<uint32_t>(operands.size())};
  for (const ValueId operand : operands) link_use(uses_.add({operand, id}));
  ++revision_;
}

void Graph::freeze(NodeId input) {
  Value& value = values_[nodes_[input].results.first];
  std::vector<ValueId> released;
  erase_node(input, released);
  value.erased = false;
  value.producer = NodeId::None;
  value.storage = Value::Storage::Dense;
  value.type = interner.type(Type::of(constants_[value.constant]));
}

void Graph::quietly(absl::FunctionRef<void()> action) {
  const uint64_t changes = revision_ - quiet_revisions_;
  action();
  quiet_revisions_ = revision_ - changes;
}

void Graph::set_constant(ValueId value, Tensor tensor, Value::Storage storage) {
  values_[value].storage = storage;
  values_[value].constant = constants_.size();
  constants_.push_back(std::move(tensor));
}

void Graph::rename(ValueId value, std::string_view name, bool only_a_stem) {
  values_[value].name = name;
  values_[value].unnamed = only_a_stem;
  ++revision_;
}

void Graph::truncate_values(ValueId first) {
  while (values_.next_id() > first) {
    if (values_.back().is_constant()) constants_.pop_back();
    values_.pop_back();
  }
}

NodeId Graph::add_node(const Node& node, std::span<const ValueId> operands, NodeId before) {
  const NodeId id = nodes_.add(node);
  nodes_[id].operands = {uses_.next_id(), static_cast<uint32_t>(operands.size())};
  for (const ValueId operand : operands) link_use(uses_.add({operand, id}));
  for (const ValueId result : node.results) values_[result].producer = id;
  for (const ScopeId scope : scopes_of(id)) {
    ++scopes_[scope].references;
    if (scopes_[scope].kind == Scope::Kind::Nested) scopes_[scope].owner = id;
  }
  link_node(id, before);
  op_count_ += node.role == Node::Role::Compute ? 1 : 0;
  ++revision_;
  return id;
}

std::vector<NodeId>& Graph::interface_of(const Node& node) {
  return node.role == Node::Role::Input ? scopes_[node.scope].inputs : scopes_[node.scope].outputs;
}

NodeId Graph::add_boundary(Node::Role role, ScopeId scope, ValueId value, Origin origin) {
  Node node{.op = OpId::Output, .scope = scope, .origin = origin, .role = role};
  NodeId id = NodeId::None;
  if (role == Node::Role::Input) {
    node.op = OpId::Input;
    node.results = {value, 1};
    id = add_node(node, {}, scopes_[scope].first);
  } else {
    id = add_node(node, {&value, 1});
  }
  if (role == Node::Role::Keep) {
    ++quiet_revisions_;  // no file shows it
  } else {
    interface_of(node).push_back(id);
  }
  return id;
}

void Graph::expose_unused_results(ScopeId scope) {
  std::vector<ValueId> unused;
  for (const NodeId id : nodes(scope)) {
    const Node& node = nodes_[id];
    bool used = node.role != Node::Role::Compute || (node.has_control_edges && !control_edges(id).after.empty());
    for (const ValueId result : node.results) used = used || values_[result].use_count > 0;
    for (const ValueId result : node.results) {
      if (!used) unused.push_back(result);
    }
  }
  for (const ValueId value : unused) add_boundary(Node::Role::Output, scope, value);
}

void Graph::take_place_of(NodeId old) {
  std::vector<NodeId>& interface = interface_of(nodes_[old]);
  nodes_[interface.back()].origin = nodes_[old].origin;
  *std::ranges::find(interface, old) = interface.back();
  interface.pop_back();
}

void Graph::move_in_interface(NodeId node, size_t index) {
  std::vector<NodeId>& interface = interface_of(nodes_[node]);
  if (index < interface.size() && interface[index] == node) return;
  ++revision_;
  std::erase(interface, node);
  interface.insert(interface.begin() + static_cast<ptrdiff_t>(std::min(index, interface.size())), node);
}

void Graph::add_control_edge(NodeId before, NodeId after) {
  std::vector<NodeId>& earlier = control_edges_[after].before;
  if (std::ranges::find(earlier, before) != earlier.end()) return;
  earlier.push_back(before);
  control_edges_[before].after.push_back(after);
  nodes_[before].has_control_edges = nodes_[after].has_control_edges = true;
}

void Graph::move_before(NodeId node, NodeId before) {
  unlink_node(node);
  link_node(node, before);
  ++revision_;
}

void Graph::redirect(std::span<const Redirect> redirects, NodeId first_exempt, std::vector<UseId>& moved) {
  const size_t first_moved = moved.size();
  for (const Redirect& redirect : redirects) {
    for (const UseId id : uses(redirect.old)) {
      Use& use = uses_[id];
      if (use.user >= first_exempt) continue;
      unlink_use(id);
      use.value = nodes_[use.user].role == Node::Role::Compute ? redirect.replacement : redirect.at_boundary;
      moved.push_back(id);
    }
    ++revision_;
  }
  // Only now, or a replacement that is itself redirected would pass these uses on.
  for (size_t i = moved.size(); i > first_moved; --i) link_use(moved[i - 1]);
}

void Graph::detach(NodeId id, std::vector<ValueId>& released, std::vector<ScopeId>& unreferenced) {
  Node& node = nodes_[id];
  for (const UseId use : node.operands) {
    unlink_use(use);
    if (uses_[use].value != ValueId::None) released.push_back(uses_[use].value);
  }
  for (const ValueId result : node.results) values_[result].erased = true;
  for (const ScopeId scope : scopes_of(id)) {
    if (--scopes_[scope].references == 0 && scopes_[scope].kind != Scope::Kind::Entry) unreferenced.push_back(scope);
  }
  if (node.has_control_edges) {
    const ControlEdges edges = std::move(control_edges_.extract(id).mapped());
    for (const NodeId other : edges.before) std::erase(control_edges_[other].after, id);
    for (const NodeId other : edges.after) std::erase(control_edges_[other].before, id);
    node.has_control_edges = false;
  }
  if (node.role != Node::Role::Compute) std::erase(interface_of(node), id);
  op_count_ -= node.role == Node::Role::Compute ? 1 : 0;
  unlink_node(id);
  node.erased = true;
  ++revision_;
}

void Graph::erase_node(NodeId node, std::vector<ValueId>& released) {
  std::vector<ScopeId> unreferenced;
  detach(node, released, unreferenced);
  erase_scopes(unreferenced, released);
}

void Graph::erase_uncalled_functions() {
  std::vector<ScopeId> uncalled;
  for (const ScopeId id : scope_ids()) {
    const Scope& scope = scopes_[id];
    if (scope.kind == Scope::Kind::Function && !scope.erased && scope.references == 0) uncalled.push_back(id);
  }
  std::vector<ValueId> released;
  erase_scopes(uncalled, released);
  for (const ValueId value : released) {
    if (!values_[value].erased && values_[value].use_count == 0) erase_value(value);
  }
}

void Graph::erase_scopes(std::vector<ScopeId>& unreferenced, std::vector<ValueId>& released) {
  while (!unreferenced.empty()) {
    Scope& scope = scopes_[unreferenced.back()];
    unreferenced.pop_back();
    scope.erased = true;
    scope.inputs.clear();
    scope.outputs.clear();
    while (scope.last != NodeId::None) detach(scope.last, released, unreferenced);
  }
}

void Graph::erase_value(ValueId value) {
  ++revision_;
  values_[value].erased = true;
  if (values_[value].is_constant()) constants_[values_[value].constant] = {};
}

void Graph::link_use(UseId id) {
  Use& use = uses_[id];
  if (use.value == ValueId::None) return;
  Value& value = values_[use.value];
  use.previous = UseId::None;
  use.next = value.first_use;
  if (use.next != UseId::None) uses_[use.next].previous = id;
  value.first_use = id;
  ++value.use_count;
  value.boundary_uses += nodes_[use.user].role == Node::Role::Compute ? 0 : 1;
}

void Graph::unlink_use(UseId id) {
  const Use& use = uses_[id];
  if (use.value == ValueId::None) return;
  Value& value = values_[use.value];
  (use.previous == UseId::None ? value.first_use : uses_[use.previous].next) = use.next;
  if (use.next != UseId::None) uses_[use.next].previous = use.previous;
  --value.use_count;
  value.boundary_uses -= nodes_[use.user].role == Node::Role::Compute ? 0 : 1;
}

}  // namespace rw
