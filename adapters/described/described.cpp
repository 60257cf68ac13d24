// The described nodes and values come first in the graph, and their origins are their ids.
#include "adapters/described/described.h"

#include <fmt/format.h>

#include <deque>

#include "adapters/adapter.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::described {
namespace {

using rewrite::Id;
using rewrite::kAbsent;

class Builder {
 public:
  explicit Builder(const rewrite::Graph& description)
      : description_(description), graph_(description.dialect), values_(description.values.size(), ValueId::None) {}

  Graph build() && {
    graph_.set_opset(graph_.add_scope(Scope::Kind::Entry), description_.opset);
    // A node's results must be made in a row.
    for (const rewrite::Node& node : description_.nodes) {
      for (const Id result : node.results) add_computed(result);
    }
    for (const Id input : description_.inputs) add_computed(input);
    for (Id id = 0; id < values_.size(); ++id) {
      if (values_[id] == ValueId::None) add_value(id);
    }
    for (Id id = 0; id < description_.nodes.size(); ++id) add_node(id);
    for (const Id input : description_.inputs) graph_.add_boundary(Node::Role::Input, kMain, value(input));
    for (const Id output : description_.outputs) graph_.add_boundary(Node::Role::Output, kMain, value(output));
    if (const NodeId looped = sort_nodes(graph_); looped != NodeId::None) {
      throw FormatError(fmt::format("{} lies on a cycle", describe(graph_, looped)));
    }
    graph_.finish_loading();
    return std::move(graph_);
  }

 private:
  ValueId& value(Id id) {
    if (id >= values_.size()) throw FormatError(fmt::format("there is no value {}, of {}", id, values_.size()));
    return values_[id];
  }

  void add_computed(Id id) {
    if (value(id) != ValueId::None || description_.values[id].constant) {
      throw FormatError(fmt::format("the value {} comes from two places", quote(description_.values[id].name)));
    }
    add_value(id);
  }

  void add_value(Id id) try {
    const rewrite::Value& plain = description_.values[id];
    Type type = imported(graph_.interner.symbols, plain.type);
    std::optional<Tensor> tensor;
    if (plain.constant) {
      tensor = view_of(*plain.constant);
      tensor->quantization = type.quantization;
      if (!merged(type, Type::of(*tensor))) throw Undefined("its type is not that of its constant");
      type = Type::of(*tensor);
    }
    require_fitting_quantization(type);
    values_[id] = graph_.add_value(kMain, graph_.interner.type(type), plain.name, id);
    if (tensor) graph_.set_constant(values_[id], *tensor);
  } catch (const Undefined& cause) {
    throw FormatError(fmt::format("the value {}: {}", quote(description_.values[id].name), cause.what()));
  }

  void add_node(Id id) try {
    const rewrite::Node& plain = description_.nodes[id];
    if (plain.op.empty() || plain.op == "Input" || plain.op == "Output") {
      throw Undefined(fmt::format("an op cannot be called {}", quote(plain.op)));
    }
    std::vector<ValueId> operands;
    for (const Id operand : plain.operands) operands.push_back(operand == kAbsent ? ValueId::None : value(operand));
    std::vector<Attribute> attributes;
    const auto keep = [&](Tensor tensor) {
      Datum array = Datum::of(&tensors_.emplace_back(std::move(tensor)));
      array.encoding = 1;  // so that it stays an array on a new node
      return array;
    };
    for (const auto& [name, data] : plain.attributes) attributes.push_back({name, imported(arena_, data, keep)});
    const NodeId node = graph_.add_node({.op = graph_.interner.op(plain.op),
                                         .attributes = graph_.interner.attributes(attributes),
                                         .results = {plain.results.empty() ? ValueId{} : value(plain.results[0]),
                                                     static_cast<uint32_t>(plain.results.size())},
                                         .scope = kMain,
                                         .origin = id},
                                        operands);
    if (!plain.name.empty()) graph_.set_node_name(node, plain.name);
  } catch (const Undefined& cause) {
    throw FormatError(fmt::format("node {}: {}", id, cause.what()));
  }

  const rewrite::Graph& description_;
  Graph graph_;
  std::vector<ValueId> values_;
  Arena arena_;
  std::deque<Tensor> tensors_;
};

class Comparison {
 public:
  Comparison(const rewrite::Graph& description, const Graph& graph, const Owner& owner)
      : description_(description), graph_(graph), owner_(owner), ids_(graph.value_ids().size(), kAbsent) {}

  rewrite::Journal run() && {
    compare_values();
    compare_nodes();
    for (const NodeId input : graph_[kMain].inputs) journal_.inputs.push_back(ids_[graph_.boundary_value(input)]);
    for (const NodeId output : graph_[kMain].outputs) journal_.outputs.push_back(ids_[graph_.boundary_value(output)]);
    return std::move(journal_);
  }

 private:
  // An heir has the origin or the name of the value that it replaces, and takes its id if that is free.
  void compare_values() {
    absl::flat_hash_map<std::string_view, Id> gone;
    std::vector<bool> is_taken(description_.values.size());
    auto next = static_cast<Id>(is_taken.size());
    for (const ValueId value : graph_.value_ids()) {
      Origin origin = graph_[value].origin;
      const bool is_new = index_of(value) >= is_taken.size();
      if (graph_[value].erased) {
        if (!is_new && !graph_[value].is_constant()) gone[description_.values[origin].name] = origin;
        continue;
      }
      if (origin == kNoOrigin && !graph_[value].is_constant() && gone.contains(graph_[value].name)) {
        origin = gone[graph_[value].name];
      }
      if (origin == kNoOrigin || is_taken[origin] || (is_new && graph_[value].is_constant())) {
        journal_.added_values.emplace(ids_[value] = next++, exported(graph_, value, owner_));
        continue;
      }
      is_taken[ids_[value] = origin] = true;
      const rewrite::Value& old = description_.values[origin];
      if (graph_[value].name != old.name || graph_[value].retyped || (is_new && has_other_type(value, old.type))) {
        journal_.changed_values.emplace(origin, exported(graph_, value, owner_));
      }
    }
    for (Id id = 0; id < is_taken.size(); ++id) {
      if (!is_taken[id]) journal_.removed_values.push_back(id);
    }
  }

  bool has_other_type(ValueId value, const rewrite::Type& old) const {
    const auto parts = [](const rewrite::Type& type) {
      return std::tie(type.dtype, type.shape, type.scale, type.zero_point, type.axis);
    };
    return parts(exported(graph_, *graph_[value].type)) != parts(old);
  }

  void compare_nodes() {
    const auto count = static_cast<Id>(description_.nodes.size());
    journal_.opset = description_.opset == 0 ? 0 : graph_[kMain].opset;
    const bool has_moved = journal_.opset != description_.opset;
    std::vector<Id> operands;
    for (const NodeId node : graph_.nodes(kMain)) {
      if (graph_[node].role != Node::Role::Compute) continue;
      if (!graph_.scopes_of(node).empty()) {
        throw FormatError(fmt::format("{} holds a graph, which a description cannot", describe(graph_, node)));
      }
      operands.clear();
      for (const UseId use : graph_[node].operands) {
        operands.push_back(graph_[use].value == ValueId::None ? kAbsent : ids_[graph_[use].value]);
      }
      const bool is_new = index_of(node) >= count;
      const Id id = journal_.order.emplace_back(is_new ? count + journal_.added_nodes.size() : index_of(node));
      if (is_new || has_moved || operands != description_.nodes[id].operands) {
        (is_new ? journal_.added_nodes : journal_.changed_nodes).emplace(id, plain(node, operands));
      }
    }
    for (Id id = 0; id < count; ++id) {
      if (graph_[NodeId{id}].erased) journal_.removed_nodes.push_back(id);
    }
  }

  rewrite::Node plain(NodeId node, const std::vector<Id>& operands) const {
    rewrite::Node plain{std::string(graph_.op_name(node)), operands};
    for (const ValueId result : graph_[node].results) plain.results.push_back(ids_[result]);
    plain.attributes = exported(graph_, Datum::of(graph_.attributes(node)), owner_).as<rewrite::Attributes>();
    if (graph_.has_own_name(node)) plain.name = graph_.node_name(node);
    return plain;
  }

  const rewrite::Graph& description_;
  const Graph& graph_;
  const Owner& owner_;
  IdVector<ValueId, Id> ids_;
  rewrite::Journal journal_;
};

}  // namespace

Graph build(const rewrite::Graph& description) { return Builder(description).build(); }

rewrite::Journal journal(const rewrite::Graph& description, const Graph& graph, const Owner& owner) {
  return Comparison(description, graph, owner).run();
}

}  // namespace rw::described
