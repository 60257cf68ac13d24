#include "adapters/mxnet/naming.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

namespace rw::mxnet {

bool is_variable(const Graph& graph, ValueId value) {
  const NodeId producer = graph[value].producer;
  return producer == NodeId::None || (graph[producer].role == Node::Role::Input && graph[value].scope == kMain);
}

Naming::Naming(const Source& source, const Graph& graph) : source_(source), graph_(graph) {
  for (const NodeId node : graph.nodes(kMain)) {
    const Node::Role role = graph[node].role;
    if (role == Node::Role::Output || role == Node::Role::Keep) name_interface(graph.boundary_value(node));
  }
  name_variables();
}

std::string_view Naming::of_node(NodeId node) const {
  const auto found = nodes_.find(node);
  if (found != nodes_.end()) return found->second;
  return graph_[node].results.empty() ? graph_.op_name(node) : label_of(graph_[node].results.first).node;
}

const Label* Naming::carrier_of(ValueId value) const {
  const auto found = carriers_.find(value);
  return found == carriers_.end() ? nullptr : &found->second;
}

Label Naming::label_of(ValueId value) const {
  const auto found = source_.labels.find(graph_[value].name);
  return found == source_.labels.end() ? Label{graph_[value].name} : found->second;
}

void Naming::name_interface(ValueId value) {
  Label label = label_of(value);
  const NodeId node = graph_[value].producer;
  if (is_variable(graph_, value)) {
    // A variable goes by its bare name, but a constant may have taken the place of an op.
    if (node == NodeId::None && graph_[value].origin == kNoOrigin) carriers_[value] = std::move(label);
    return;
  }
  const OpInfo* op = find_op(graph_.op_name(node));
  const size_t index = index_of(value) - index_of(graph_[node].results.first);
  if (result_suffix(op, index, total_results(graph_, node)) != label.suffix ||
      nodes_.try_emplace(node, label.node).first->second != label.node) {
    carriers_[value] = std::move(label);
  }
}

// Tools find a layer's weights by its name, so one that the engine named gets the name that MXNet would give it.
std::string Naming::wanted_name(ValueId constant) const {
  const Value& value = graph_[constant];
  if (carriers_.contains(constant)) return fmt::format("{}_value", value.name);
  const std::string_view last = value.name.substr(value.name.rfind('/') + 1);
  const bool is_made_up = last.empty() || last == "const" || last.starts_with("const_");
  if (!is_made_up || value.origin != kNoOrigin || value.use_count == 0 || graph_.is_interface(constant)) {
    return std::string(value.name);
  }
  const OperandInfo operand = operand_info(graph_, value.first_use);
  return fmt::format("{}_{}", of_node(graph_[value.first_use].user), operand.is_learned() ? operand.name : "const");
}

// Inputs have the first right to their names, and then old constants.
void Naming::name_variables() {
  absl::flat_hash_set<std::string_view> taken;
  absl::flat_hash_map<std::string, uint32_t> last_suffixes;
  const auto give = [&](ValueId value, const std::string& stem) {
    std::string& name = made_.emplace_back(stem);
    while (taken.contains(name)) name = fmt::format("{}_{}", stem, ++last_suffixes[stem]);
    taken.insert(variables_[value] = name);
  };
  for (const NodeId input : graph_[kMain].inputs) {
    give(graph_.boundary_value(input), std::string(graph_.node_name(input)));
  }
  for (const bool is_old : {true, false}) {
    for (const ValueId value : graph_.value_ids()) {
      const Value& constant = graph_[value];
      if (!constant.erased && constant.is_constant() && is_old == (constant.origin != kNoOrigin)) {
        give(value, wanted_name(value));
      }
    }
    for (const uint32_t stray : source_.strays) taken.insert(source_.params.arrays[stray].name());
  }
}

}  // namespace rw::mxnet
