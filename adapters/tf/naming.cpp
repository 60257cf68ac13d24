#include "adapters/tf/naming.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "dsl/text.h"

namespace rw::tf {
namespace {

bool may_start(char c) { return absl::ascii_isalnum(c) || c == '.'; }
bool may_follow(char c) { return may_start(c) || c == '_' || c == '/' || c == '-' || c == '>'; }
bool is_valid(std::string_view name) {
  return !name.empty() && may_start(name[0]) && std::ranges::all_of(name, may_follow);
}

// A name that the file has may stay, valid or not.
bool is_stored(const Source& source, const Value& value, std::string_view name) {
  return source.file.holds(name) ||
         (value.origin != kNoOrigin && bytes_of(source.values[value.origin].node, NodeFields::kName) == name);
}

}  // namespace

Naming::Naming(const Source& source, const Graph& graph, ScopeId scope, std::span<const ValueId> constants)
    : source_(source), graph_(graph), scope_(scope) {
  if (scope == kMain) name_interface();
  for (const NodeId input : graph[scope].inputs) {
    const bool is_old_argument = scope != kMain && graph[input].origin != kNoOrigin;
    if (is_old_argument) {
      taken_.insert(nodes_[input] = bytes_of(source.boundaries[graph[input].origin], ArgumentFields::kName));
    }
  }
  // Old nodes have the first right to their names.
  for (const bool is_old : {true, false}) {
    for (const NodeId node : graph.nodes(scope)) {
      const Node::Role role = graph[node].role;
      const bool is_old_op = role == Node::Role::Compute && index_of(node) < source.node_count;
      if (role == Node::Role::Output || role == Node::Role::Keep || is_old != is_old_op || nodes_.contains(node) ||
          is_spared(node)) {
        continue;
      }
      const std::string_view name =
          graph[node].results.empty() ? graph.node_name(node) : graph[graph[node].results.first].name;
      nodes_[node] = fresh(name.empty()                                  ? graph.op_name(node)
                           : scope != kMain && role == Node::Role::Input ? "argument"
                                                                         : name);
    }
  }
  for (const ValueId value : constants) {
    if (!constants_.contains(value)) constants_[value] = fresh(graph[value].name.empty() ? "Const" : graph[value].name);
  }
}

std::string_view Naming::of(ValueId value) const {
  return graph_[value].producer == NodeId::None ? constants_.at(value) : of(graph_[value].producer);
}

std::string_view Naming::fresh(std::string_view name) {
  if (is_valid(name) && taken_.insert(name).second) return name;
  std::string stem = may_start(name[0]) ? std::string(name) : fmt::format("n{}", name);
  std::ranges::replace_if(stem, std::not_fn(may_follow), '_');
  std::string& made = made_.emplace_back(stem);
  while (taken_.contains(made)) made = fmt::format("{}_{}", stem, ++last_suffixes_[stem]);
  return *taken_.insert(made).first;
}

bool Naming::take(ValueId value, std::string_view name) {
  const NodeId producer = graph_[value].producer;
  return producer == NodeId::None ? constants_.try_emplace(value, name).second
                                  : nodes_.try_emplace(producer, name).second;
}

// Gives what the shim may read in place of `value`.
ValueId Naming::spare_identity(ValueId value, Shim& shim) {
  const NodeId node = graph_[value].producer;
  const auto is_plain = [](const Attribute& given) { return given.name == "T" || given.value.has(Datum::kHint); };
  if (node == NodeId::None || graph_.op_name(node) != "Identity" || graph_[value].use_count > 1 ||
      graph_.is_awaited(node) || !std::ranges::all_of(graph_.attributes(node), is_plain)) {
    return value;
  }
  for (const NodeId earlier : graph_.control_inputs(node)) shim.awaited.insert(earlier);
  spared_.insert(node);
  return graph_.operand(node, 0);
}

void Naming::name_interface() {
  std::map<std::string_view, std::map<uint32_t, ValueId>> groups;
  for (const NodeId node : graph_.nodes(scope_)) {
    if (graph_[node].role == Node::Role::Compute) continue;
    const ValueId value = graph_.boundary_value(node);
    const NodeId producer = graph_[value].producer;
    const TensorName name(graph_[value].name);
    constexpr uint32_t kMostPorts = 1 << 16;
    if (name.port > kMostPorts || (!is_valid(name.node) && !is_stored(source_, graph_[value], name.node))) {
      throw FormatError(fmt::format("no node can be named {}: a name is letters, digits and any of `._/-`",
                                    quote(graph_[value].name)));
    }
    const bool is_input = producer != NodeId::None && graph_[producer].role == Node::Role::Input;
    if (!is_input || name.port == 0) groups[name.node][name.port] = value;
  }
  for (const auto& [name, values] : groups) {
    taken_.insert(name);
    const ValueId first = values.begin()->second;
    const NodeId producer = graph_[first].producer;
    const IdRange<ValueId> results = producer == NodeId::None ? IdRange<ValueId>{first, 1} : graph_[producer].results;
    const auto is_in_place = [&](const auto& port) {
      return port.first < results.size() && results[port.first] == port.second;
    };
    if (std::ranges::all_of(values, is_in_place) && take(first, name)) continue;
    Shim& shim = shims_.emplace_back(Shim{name});
    shim.values.assign(values.rbegin()->first + 1, spare_identity(first, shim));
    for (const auto& [port, value] : values) shim.values[port] = spare_identity(value, shim);
  }
}

}  // namespace rw::tf
