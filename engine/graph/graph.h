// One model: nodes and values in scopes. A scope is the main graph, a function, or a graph nested in a node.
//
// Invariants, which `validate` checks:
// - A scope lists its nodes in an order in which they can run, and `Node::order` grows along that list. The only
//   edges that point backwards are those marked so, which close a format's loops.
// - A value lists all its uses. A use inside a nested scope (a capture) is a use like any other.
// - A scope's inputs and outputs are nodes too, so an output is a use.
//
// Ids are never reused. Every edit costs O(1) amortised, plus the operands or uses that it touches.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <deque>
#include <map>
#include <string>

#include "engine/graph/interner.h"

namespace rw {

struct Node {
  enum class Role : uint8_t {
    Compute,
    Input,   // one result
    Output,  // one operand
    Keep,    // holds its operand and that value's name as an output does, but is no part of the interface
  };

  OpId op = OpId::Input;
  AttributesId attributes = AttributesId::Empty;
  IdRange<UseId> operands;
  IdRange<ValueId> results;
  ScopeId scope = ScopeId::None;
  NodeId previous = NodeId::None;
  NodeId next = NodeId::None;
  Origin origin = kNoOrigin;
  uint64_t order = 0;
  uint16_t version = 1;  // of the op, where the format has one for each node
  Role role = Role::Compute;
  bool erased = false;
  bool has_control_edges = false;
};

struct Value {
  enum class Storage : uint8_t {
    None,     // computed by its producer, or given by the format in a way that rules cannot see
    Dense,    // a constant
    Sparse,   // a constant that reads as dense, but that few ops accept as it is stored
    State,    // a variable, which the ops that read it change in place
    Default,  // an input, and what it holds unless the caller says otherwise
    Missing,  // an input that stands for weights which the model came without
  };

  std::string_view name;
  const Type* type = nullptr;
  NodeId producer = NodeId::None;
  UseId first_use = UseId::None;
  uint32_t use_count = 0;
  uint32_t boundary_uses = 0;  // those by Output and Keep nodes
  ScopeId scope = ScopeId::None;
  Origin origin = kNoOrigin;
  uint32_t constant = 0;
  Storage storage = Storage::None;
  bool erased : 1 = false;
  bool unnamed : 1 = false;       // `name` is only the stem of the name that it will get
  bool retyped : 1 = false;       // the model gives it another type than the file did
  bool is_attribute : 1 = false;  // a constant that the file will hold as an attribute of its users
  bool shares_bytes : 1 = false;  // with a constant of another graph, so they stay in the file if this one goes

  bool is_constant() const { return storage == Storage::Dense || storage == Storage::Sparse; }
};

struct Use {
  ValueId value = ValueId::None;  // None: an optional operand that is left out
  NodeId user = NodeId::None;
  UseId previous = UseId::None;
  UseId next = UseId::None;
};

struct Scope {
  enum class Kind : uint8_t {
    Entry,     // callers of the model see its inputs and outputs
    Function,  // nodes refer to it, and it sees no value of theirs
    Nested,    // one node owns it, and it may capture the values that this node sees
  };

  Kind kind = Kind::Entry;
  std::string_view name;
  Origin origin = kNoOrigin;
  NodeId owner = NodeId::None;
  NodeId first = NodeId::None;
  NodeId last = NodeId::None;
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
  uint32_t references = 0;
  int opset = 0;  // where a format versions all its ops at once
  bool erased = false;
};

struct ControlEdges {
  std::vector<NodeId> before;  // must run before the node
  std::vector<NodeId> after;
};

struct Redirect {
  ValueId old;
  ValueId replacement;
  ValueId at_boundary;  // what Output and Keep nodes read instead, since it must carry the old name
};

// All of a graph that edits change. What it has interned only grows.
class GraphState {
 public:
  std::multimap<std::string_view, ValueId> aliases;  // other names that users know values by, as those in signatures
  bool has_portable_origins = false;                 // whether an origin stays valid in another scope
  bool has_loops = false;                            // whether the format lets edges point backwards
  // Whether a caller may fetch any value, as `node` or `node:1`, and only what that needs runs.
  bool is_open = false;
  std::vector<NodeId> loaders;  // what a runtime runs to load the model, and so even a cut keeps
  std::vector<NodeId> keepers;  // the Keep nodes that the latest run of rules was asked for

 protected:
  IdVector<NodeId, Node> nodes_;
  IdVector<ValueId, Value> values_;
  IdVector<UseId, Use> uses_;
  IdVector<ScopeId, Scope> scopes_;
  std::deque<Tensor> constants_;
  std::map<NodeId, ControlEdges> control_edges_;
  // Where a node lists another: among those before it, or else after it.
  absl::flat_hash_map<std::tuple<NodeId, NodeId, bool>, uint32_t> control_places_;
  absl::flat_hash_map<NodeId, uint32_t> ranks_;  // they grow along each list of inputs or outputs
  IdVector<NodeId, std::string_view> node_names_;
  IdVector<OpId, ScopeId> functions_;
  size_t op_count_ = 0;
  uint64_t revision_ = 0;
  uint64_t quiet_revisions_ = 0;  // those that left the model as it was
};

class Graph : public GraphState {
 public:
  explicit Graph(std::string dialect) : dialect_(std::move(dialect)) {}

  // Reading

  const std::string& dialect() const { return dialect_; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const Value& operator[](ValueId id) const { return values_[id]; }
  const Use& operator[](UseId id) const { return uses_[id]; }
  const Scope& operator[](ScopeId id) const { return scopes_[id]; }

  // These ranges include what is erased.
  IdRange<NodeId> node_ids() const { return {NodeId{}, static_cast<uint32_t>(nodes_.size())}; }
  IdRange<ValueId> value_ids() const { return {ValueId{}, static_cast<uint32_t>(values_.size())}; }
  IdRange<ScopeId> scope_ids() const { return {ScopeId{}, static_cast<uint32_t>(scopes_.size())}; }
  size_t use_count() const { return uses_.size(); }
  // Nodes that compute, in all scopes.
  size_t op_count() const { return op_count_; }

  template <typename Id>
  struct Chain {
    const Graph* graph;
    Id id;
    Chain begin() const { return *this; }
    Chain end() const { return {graph, Id::None}; }
    Id operator*() const { return id; }
    void operator++() { id = (*graph)[id].next; }
    bool operator==(const Chain&) const = default;
  };
  Chain<NodeId> nodes(ScopeId scope) const { return {this, scopes_[scope].first}; }
  Chain<UseId> uses(ValueId value) const { return {this, values_[value].first_use}; }

  ValueId operand(NodeId node, size_t index) const { return uses_[nodes_[node].operands[index]].value; }
  // None for a constant, and for an operand that is left out.
  NodeId producer_behind(UseId use) const {
    return uses_[use].value == ValueId::None ? NodeId::None : values_[uses_[use].value].producer;
  }
  // The value that an Input, Output or Keep node stands for.
  ValueId boundary_value(NodeId node) const {
    return nodes_[node].role == Node::Role::Input ? nodes_[node].results.first : operand(node, 0);
  }
  std::string_view op_name(NodeId node) const { return interner.op_name(nodes_[node].op); }
  std::span<const Attribute> attributes(NodeId node) const { return interner.attributes(nodes_[node].attributes); }
  // The graphs that its attributes name, or else the function that its op names.
  std::span<const ScopeId> scopes_of(NodeId node) const {
    const std::span<const ScopeId> named = interner.scopes_in(nodes_[node].attributes);
    return named.empty() ? function_of(nodes_[node].op) : named;
  }
  // One scope, or none.
  std::span<const ScopeId> function_of(OpId op) const {
    const bool is_call = index_of(op) < functions_.size() && functions_[op] != ScopeId::None;
    return {is_call ? &functions_[op] : nullptr, is_call ? 1U : 0U};
  }
  const Tensor& constant(ValueId value) const { return constants_[values_[value].constant]; }
  const ControlEdges& control_edges(NodeId node) const { return control_edges_.at(node); }
  std::span<const NodeId> control_inputs(NodeId node) const {
    return nodes_[node].has_control_edges ? control_edges(node).before : std::span<const NodeId>();
  }
  bool is_awaited(NodeId node) const { return nodes_[node].has_control_edges && !control_edges(node).after.empty(); }
  // Whether another node reads it or waits for it.
  bool is_followed(NodeId node) const;
  bool has_control_edges() const { return !control_edges_.empty(); }
  // The producers of its operands, but for those behind a back edge, and its control inputs.
  void for_each_predecessor(NodeId node, absl::FunctionRef<void(NodeId)> visit) const;
  // Where nodes have no names of their own, that of the first result.
  std::string_view node_name(NodeId node) const;
  bool has_node_names() const { return !node_names_.empty(); }
  bool has_own_name(NodeId node) const { return index_of(node) < node_names_.size() && !node_names_[node].empty(); }
  // `node`, or the node around it that lies in `scope`; None if there is none.
  NodeId ancestor_in(ScopeId scope, NodeId node) const {
    while (node != NodeId::None && nodes_[node].scope != scope) node = scopes_[nodes_[node].scope].owner;
    return node;
  }
  bool is_visible(ValueId value, ScopeId from) const;
  bool is_back_edge(UseId use) const {
    const NodeId producer = values_[uses_[use].value].producer;
    if (producer == NodeId::None) return false;
    return nodes_[ancestor_in(nodes_[producer].scope, uses_[use].user)].order <= nodes_[producer].order;
  }
  std::vector<ValueId> operands_of(NodeId node) const;
  // In an open graph, `node:0` is `node`.
  std::string_view plain_name(std::string_view name) const {
    return is_open && name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  }
  // Of an Input among its scope's inputs, or of an Output among its outputs. Any other lies past the end.
  size_t place_in_interface(NodeId node) const;
  // Whether an Input, Output or Keep node fixes the value's name.
  bool is_interface(ValueId value) const {
    const NodeId producer = values_[value].producer;
    return values_[value].boundary_uses > 0 || (producer != NodeId::None && nodes_[producer].role == Node::Role::Input);
  }

  // Editing. Names must live as long as the graph: pass views of the file, or of `interner.text`.

  void reserve(size_t nodes, size_t values, size_t uses);
  ScopeId add_scope(Scope::Kind kind, std::string_view name = {}, Origin origin = kNoOrigin);
  void set_opset(ScopeId scope, int opset);
  // Nodes with this op call that scope.
  void define_function(OpId op, ScopeId scope);
  // Values made one after another have consecutive ids.
  ValueId add_value(ScopeId scope, const Type* type, std::string_view name = {}, Origin origin = kNoOrigin);
  // Another value like this one, with no producer and no use.
  ValueId copy_value(const Graph& from, ValueId value, ScopeId scope, const Type* type, Origin origin);
  ValueId copy_value(ValueId value, ScopeId scope) {
    return copy_value(*this, value, scope, values_[value].type,
                      has_portable_origins ? values_[value].origin : kNoOrigin);
  }
  void set_constant(ValueId value, Tensor tensor, Value::Storage storage = Value::Storage::Dense);
  void set_state(ValueId value) { values_[value].storage = Value::Storage::State; }
  void set_type(ValueId value, const Type* type) {
    if (values_[value].type == type) return;
    values_[value].type = type;
    ++revision_;
    ++quiet_revisions_;
  }
  // Unlike `set_type`, which says what is known of the model, this changes the model.
  void retype(ValueId value, const Type* type);
  void set_scope(ValueId value, ScopeId scope) { values_[value].scope = scope; }
  void mark_as_attribute(ValueId value) { values_[value].is_attribute = true; }
  void mark_as_sharing(ValueId value) { values_[value].shares_bytes = true; }
  void set_origin(ValueId value, Origin origin) { values_[value].origin = origin; }
  void rename(ValueId value, std::string_view name, bool only_a_stem = false);
  // Takes back the newest values, which nothing may use or produce.
  void truncate_values(ValueId first);

  // `node` gives the op, attributes, results, scope, origin and version. It goes before `before`, or last.
  NodeId add_node(const Node& node, std::span<const ValueId> operands, NodeId before = NodeId::None);
  // Spells the node in another way. Its results and its nested graphs stay.
  void reform(NodeId node, OpId op, std::span<const ValueId> operands, AttributesId attributes);
  void set_version(NodeId node, uint16_t version);
  // The input goes, and its default becomes a constant.
  void freeze(NodeId input);
  // An Input or Output goes last in its scope's interface.
  NodeId add_boundary(Node::Role role, ScopeId scope, ValueId value, Origin origin = kNoOrigin);
  // For formats that declare no outputs: each result that nothing uses becomes one.
  void expose_unused_results(ScopeId scope);
  // The newest Input or Output takes the place of `old`, which stays in the graph until it is erased.
  void take_place_of(NodeId old);
  // These three cost the length of the interface.
  void move_in_interface(NodeId node, size_t index);
  // Gives one scope's inputs, or its outputs, this order; those that are not listed follow.
  void put_first(std::span<const NodeId> boundary);
  // For nodes of one scope that are about to be erased, each of which would shift the inputs or outputs after it.
  void take_out_of_interface(std::span<const NodeId> nodes);
  void set_node_name(NodeId node, std::string_view name);
  void add_control_edge(NodeId before, NodeId after);
  void move_before(NodeId node, NodeId before);
  // Moves all uses at once, except those of nodes from `first_exempt` on, and appends them to `moved`.
  void redirect(std::span<const Redirect> redirects, NodeId first_exempt, std::vector<UseId>& moved);
  // Its results must be unused. Scopes that no other node refers to go with it. Appends to `released` each value
  // that loses a use.
  void erase_node(NodeId node, std::vector<ValueId>& released);
  // Also those that only these call.
  void erase_uncalled_functions();
  // It must have no use and no producer.
  void erase_value(ValueId value);

  // Edits after this call are changes to the model.
  void finish_loading() { quiet_revisions_ = revision_; }
  bool changed() const { return revision_ != quiet_revisions_; }
  // It grows with each edit, and with all that is learnt of types.
  uint64_t revision() const { return revision_; }

  // Edits within `action` are no changes to the model.
  void quietly(absl::FunctionRef<void()> action);

  GraphState snapshot() const { return *this; }
  void restore(GraphState snapshot) { GraphState::operator=(std::move(snapshot)); }

  Interner interner;

 private:
  void link_use(UseId use);
  void unlink_use(UseId use);
  void link_node(NodeId node, NodeId before);
  void unlink_node(NodeId node);
  void make_room_after(NodeId node);
  void erase_scopes(std::vector<ScopeId>& unreferenced, std::vector<ValueId>& released);
  void detach(NodeId node, std::vector<ValueId>& released, std::vector<ScopeId>& unreferenced);
  std::vector<NodeId>& interface_of(const Node& node);
  void rank(std::span<const NodeId> interface);
  void unlist_control_edge(NodeId owner, NodeId other, bool is_before);

  std::string dialect_;
};

// The node that a datum names or that makes it; None if there is none.
inline NodeId node_behind(const Graph& graph, const Datum& datum) {
  if (datum.is(Datum::Kind::Node)) return datum.node();
  return datum.is(Datum::Kind::Value) ? graph[datum.value()].producer : NodeId::None;
}

// A node's operands, less the absent ones at the end.
inline size_t present_operand_count(const Graph& graph, NodeId node) {
  size_t count = graph[node].operands.size();
  while (count > 0 && graph.operand(node, count - 1) == ValueId::None) --count;
  return count;
}

// Gives a node that lies on a cycle, or else None. Edges from a node that `closes_loop` may point backwards. Takes
// time linear in the graph.
NodeId sort_nodes(Graph& graph, absl::FunctionRef<bool(NodeId)> closes_loop = [](NodeId) { return false; });

// Throws std::logic_error if an invariant is broken. Takes time linear in the graph.
void validate(const Graph& graph);

}  // namespace rw
