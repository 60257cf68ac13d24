#include "engine/graph/graph.h"

#include <algorithm>

#include "engine/io/large_pages.h"

namespace rw {
namespace {

void reserve_in_large_pages(auto& items, size_t count) {
  items.reserve(count);
  prefer_large_pages(items.data(), count * sizeof(*items.data()));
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

bool Graph::is_followed(NodeId node) const {
  for (const ValueId result : nodes_[node].results) {
    if (values_[result].use_count > 0) return true;
  }
  return is_awaited(node);
}

void Graph::for_each_predecessor(NodeId node, absl::FunctionRef<void(NodeId)> visit) const {
  for (const UseId use : nodes_[node].operands) {
    const NodeId producer = producer_behind(use);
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
    std::vector<NodeId>& interface = interface_of(node);
    const uint32_t next_rank = interface.empty() ? 0 : ranks_.at(interface.back()) + 1;
    ranks_[id] = next_rank;
    interface.push_back(id);
  }
  return id;
}

void Graph::expose_unused_results(ScopeId scope) {
  std::vector<ValueId> unused;
  for (const NodeId id : nodes(scope)) {
    if (nodes_[id].role != Node::Role::Compute || is_followed(id)) continue;
    for (const ValueId result : nodes_[id].results) unused.push_back(result);
  }
  for (const ValueId value : unused) add_boundary(Node::Role::Output, scope, value);
}

size_t Graph::place_in_interface(NodeId node) const {
  const Scope& scope = scopes_[nodes_[node].scope];
  const std::vector<NodeId>& interface = nodes_[node].role == Node::Role::Input ? scope.inputs : scope.outputs;
  const auto own = ranks_.find(node);
  if (own == ranks_.end()) return interface.size();
  return std::ranges::lower_bound(interface, own->second, {}, [&](NodeId id) { return ranks_.at(id); }) -
         interface.begin();
}

void Graph::rank(std::span<const NodeId> interface) {
  for (uint32_t i = 0; i < interface.size(); ++i) ranks_[interface[i]] = i;
}

void Graph::take_place_of(NodeId old) {
  std::vector<NodeId>& interface = interface_of(nodes_[old]);
  nodes_[interface.back()].origin = nodes_[old].origin;
  const NodeId heir = interface.back();
  interface[place_in_interface(old)] = heir;
  interface.pop_back();
  const uint32_t old_rank = ranks_.extract(old).mapped();
  ranks_[heir] = old_rank;
}

void Graph::move_in_interface(NodeId node, size_t index) {
  std::vector<NodeId>& interface = interface_of(nodes_[node]);
  if (index < interface.size() && interface[index] == node) return;
  ++revision_;
  std::erase(interface, node);
  interface.insert(interface.begin() + static_cast<ptrdiff_t>(std::min(index, interface.size())), node);
  rank(interface);
}

void Graph::put_first(std::span<const NodeId> boundary) {
  if (boundary.empty()) return;
  std::vector<NodeId>& interface = interface_of(nodes_[boundary[0]]);
  std::vector<NodeId> ordered;
  for (const std::span<const NodeId> part : {boundary, std::span<const NodeId>(interface)}) {
    std::ranges::copy_if(part, std::back_inserter(ordered), [&](NodeId node) { return ranks_.erase(node) > 0; });
  }
  revision_ += ordered == interface ? 0 : 1;
  interface = std::move(ordered);
  rank(interface);
}

void Graph::take_out_of_interface(std::span<const NodeId> nodes) {
  if (nodes.empty()) return;
  for (const NodeId node : nodes) ranks_.erase(node);
  Scope& scope = scopes_[nodes_[nodes[0]].scope];
  for (std::vector<NodeId>* interface : {&scope.inputs, &scope.outputs}) {
    std::erase_if(*interface, [&](NodeId node) { return !ranks_.contains(node); });
  }
}

void Graph::add_control_edge(NodeId before, NodeId after) {
  std::vector<NodeId>& earlier = control_edges_[after].before;
  if (!control_places_.try_emplace({after, before, true}, earlier.size()).second) return;
  earlier.push_back(before);
  std::vector<NodeId>& later = control_edges_[before].after;
  control_places_[{before, after, false}] = later.size();
  later.push_back(after);
  nodes_[before].has_control_edges = nodes_[after].has_control_edges = true;
}

// The last of the list fills the gap. After a rewrite, that is the edge which replaces this one.
void Graph::unlist_control_edge(NodeId owner, NodeId other, bool is_before) {
  std::vector<NodeId>& list = is_before ? control_edges_[owner].before : control_edges_[owner].after;
  const uint32_t place = control_places_.at({owner, other, is_before});
  list[place] = list.back();
  list.pop_back();
  if (place < list.size()) control_places_.at({owner, list[place], is_before}) = place;
  control_places_.erase({owner, other, is_before});
  control_places_.erase({other, owner, !is_before});
  nodes_[owner].has_control_edges = !control_edges_[owner].before.empty() || !control_edges_[owner].after.empty();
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
    for (const NodeId other : edges.before) unlist_control_edge(other, id, /*is_before=*/false);
    for (const NodeId other : edges.after) unlist_control_edge(other, id, /*is_before=*/true);
    node.has_control_edges = false;
  }
  if (node.role != Node::Role::Compute) {
    std::vector<NodeId>& interface = interface_of(node);
    const auto place = interface.begin() + static_cast<ptrdiff_t>(place_in_interface(id));
    if (place != interface.end()) interface.erase(place);
    ranks_.erase(id);
  }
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
  // The newest use comes first, but an output stays ahead of it, and so is found at once.
  const bool follows = value.boundary_uses > 0 && nodes_[use.user].role == Node::Role::Compute &&
                       nodes_[uses_[value.first_use].user].role != Node::Role::Compute;
  use.previous = follows ? value.first_use : UseId::None;
  use.next = std::exchange(follows ? uses_[use.previous].next : value.first_use, id);
  if (use.next != UseId::None) uses_[use.next].previous = id;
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
