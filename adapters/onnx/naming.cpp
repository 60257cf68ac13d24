#include "adapters/onnx/naming.h"

#include <fmt/format.h>

namespace rw::onnx {

Naming::Naming(const Graph& graph) : graph_(graph), by_scope_(graph.scope_ids().size()) {
  for (const ValueId value : graph.value_ids()) {
    if (!graph[value].erased) by_scope_[graph[value].scope].push_back(value);
  }
  for (const ScopeId scope : graph.scope_ids()) {
    NameSet visible(graph);
    if (graph[scope].kind != Scope::Kind::Nested) name_scope(scope, visible);
  }
}

std::string_view Naming::suffixed(std::string_view name, absl::FunctionRef<bool(std::string_view)> is_free) {
  std::string& made = made_.emplace_back();
  while (made.empty() || !is_free(made)) made = fmt::format("{}_{}", name, ++last_suffix_);
  return made;
}

void Naming::name_scope(ScopeId scope, NameSet& visible) {
  visible.reserve_more(by_scope_[scope].size());
  for (const bool at_boundary : {true, false}) {
    for (const ValueId id : by_scope_[scope]) {
      const Value& value = graph_[id];
      const bool is_left_out = value.name.empty() && value.use_count == 0 && !at_boundary;
      if (graph_.is_interface(id) != at_boundary || is_left_out) continue;
      if (!value.name.empty() && visible.insert(id)) continue;
      for (const ValueId other : all_.empty() ? graph_.value_ids() : IdRange<ValueId>()) {
        all_.insert(graph_[other].name);
      }
      renamed_[id] = suffixed(value.name.empty() ? "value" : value.name,
                              [&](std::string_view name) { return !all_.contains(name); });
    }
  }
  name_nodes(scope);
  for (const NodeId node : graph_.nodes(scope)) {
    for (const ScopeId nested : graph_.scopes_of(node)) {
      if (graph_[nested].kind == Scope::Kind::Nested) name_scope(nested, visible);
    }
  }
  for (const ValueId id : graph_[scope].kind == Scope::Kind::Nested ? values_of(scope) : std::span<const ValueId>()) {
    if (!renamed_.contains(id)) visible.erase(graph_[id].name);
  }
}

// ONNX Runtime refuses two nodes of one name in a graph. Where old nodes have names, new ones get that of their result.
void Naming::name_nodes(ScopeId scope) {
  Names taken;
  for (const bool has_own : {true, false}) {
    if (!graph_.has_node_names() || (!has_own && taken.empty())) return;
    nodes_.resize(graph_.node_ids().size());
    for (const NodeId node : graph_.nodes(scope)) {
      if (graph_[node].role != Node::Role::Compute || graph_.has_own_name(node) != has_own) continue;
      if (!has_own && graph_[node].origin != kNoOrigin) continue;
      const std::string_view name = graph_.node_name(node);
      nodes_[node] = taken.insert(name).second
                         ? name
                         : suffixed(name, [&](std::string_view other) { return !taken.contains(other); });
      taken.insert(nodes_[node]);
    }
  }
}

}  // namespace rw::onnx
