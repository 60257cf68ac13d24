#include "engine/passes/surgery.h"

#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/walk.h"

namespace rw {

std::vector<ValueId> named_values(Evaluator& evaluator, const Datum& names, std::optional<ScopeId>& scope) {
  const Graph& graph = evaluator.graph;
  std::vector<ValueId> values;
  absl::flat_hash_set<ValueId> seen;
  for (const Datum& name : names.is(Datum::Kind::List) ? names.list() : std::span(&names, names.is_none() ? 0 : 1)) {
    const ValueId value = evaluator.names.require_one(as_text(name), scope.value_or(ScopeId{}));
    if (graph[graph[value].scope].kind != Scope::Kind::Entry) {
      throw Misuse(fmt::format("{} lies inside a loop, a branch or a function", quote(name.text())));
    }
    if (scope.value_or(graph[value].scope) != graph[value].scope) {
      throw Misuse(fmt::format("{} lies in another graph than the other names", quote(name.text())));
    }
    if (!seen.insert(value).second) {
      throw Misuse(fmt::format("{} is named twice", quote(name.text())));
    }
    scope = evaluator.scope = graph[value].scope;
    values.push_back(value);
  }
  return values;
}

std::string quoted_names(const Graph& graph, std::span<const ValueId> values) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> names;
  for (const ValueId value : values.first(std::min(values.size(), kMostListed))) {
    names.push_back(quote(graph[value].name));
  }
  return fmt::format("{}{}", fmt::join(names, ", "),
                     values.size() > kMostListed ? fmt::format(" and {} more", values.size() - kMostListed) : "");
}

void for_each_read(const Graph& graph, NodeId node, absl::FunctionRef<void(ValueId)> visit) {
  const auto visit_operands = [&](NodeId reader) {
    for (const UseId use : graph[reader].operands) {
      const ValueId value = graph[use].value;
      if (value != ValueId::None && graph[value].scope == graph[node].scope) visit(value);
    }
  };
  visit_operands(node);
  for (const ScopeId nested : graph.scopes_of(node)) {
    if (graph[nested].kind == Scope::Kind::Nested) walk(graph, nested, visit_operands, [](NodeId) {});
  }
}

bool is_input(const Graph& graph, ValueId value) {
  return graph[value].producer != NodeId::None && graph[graph[value].producer].role == Node::Role::Input;
}

void Region::add(ValueId value) {
  if (!values_.insert(value).second || bounds_.contains(value) || graph_[value].producer == NodeId::None) return;
  if (!is_input(graph_, value)) return add(graph_[value].producer);
  const Value::Storage storage = graph_[value].storage;
  if (storage != Value::Storage::Default && storage != Value::Storage::Missing) loose_inputs_.push_back(value);
}

void Region::add(NodeId node) {
  for (std::vector<NodeId> pending = {node}; !pending.empty();) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (!nodes_.insert(next).second) continue;
    std::ranges::copy(graph_.control_inputs(next), std::back_inserter(pending));
    for_each_read(graph_, next, [&](ValueId value) {
      const bool is_computed =
          graph_[value].producer != NodeId::None && !is_input(graph_, value) && !bounds_.contains(value);
      if (!is_computed) return add(value);
      values_.insert(value);
      pending.push_back(graph_[value].producer);
    });
  }
}

std::vector<ValueId> Region::missing_bounds(ScopeId scope, std::span<const ValueId> outputs) const {
  absl::flat_hash_set<ValueId> bounded = bounds_;
  absl::flat_hash_set<ValueId> loose(loose_inputs_.begin(), loose_inputs_.end());
  std::vector<ValueId> missing;
  absl::flat_hash_set<ValueId> listed;
  const auto miss = [&](ValueId value) {
    if (!bounded.contains(value) && loose.contains(value) && listed.insert(value).second) {
      missing.push_back(value);
    }
  };
  for (const NodeId node : graph_.nodes(scope)) {
    if (!contains(node)) continue;
    bool follows_bound = false;
    bool follows_loose = false;
    for_each_read(graph_, node, [&](ValueId value) {
      follows_bound = follows_bound || bounded.contains(value);
      follows_loose = follows_loose || loose.contains(value);
    });
    if (follows_bound) for_each_read(graph_, node, miss);
    for (const ValueId result : follows_bound || follows_loose ? graph_[node].results : IdRange<ValueId>()) {
      (follows_bound ? bounded : loose).insert(result);
    }
  }
  const auto is_apart = [&](ValueId output) { return !bounded.contains(output) && loose.contains(output); };
  if (missing.empty() || std::ranges::any_of(outputs, is_apart)) std::ranges::for_each(loose_inputs_, miss);
  return missing;
}

UsualNames usual_names(const Evaluator& evaluator) {
  const auto stated = [&](std::string_view role) {
    const Def* def = evaluator.table.role(role);
    return def == nullptr ? std::string_view() : evaluator.graph.interner.text(def->body.constant.text());
  };
  return {stated("main_input"), stated("main_output")};
}

absl::flat_hash_map<ValueId, NodeId> outputs_by_value(const Graph& graph, ScopeId scope) {
  absl::flat_hash_map<ValueId, NodeId> outputs;
  for (const NodeId output : graph[scope].outputs) outputs.try_emplace(graph.boundary_value(output), output);
  return outputs;
}

void erase_nodes(Graph& graph, std::span<const NodeId> nodes, std::vector<ValueId>& released) {
  graph.take_out_of_interface(nodes);
  for (const NodeId node : nodes) graph.erase_node(node, released);
}

}  // namespace rw
