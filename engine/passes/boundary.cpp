// `run expose`, `run rename` and `run reorder`: small changes to a model's interface.

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/passes/passes.h"
#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"

namespace rw {
namespace {

// As where an output has another name than the node that makes it. In an open graph, values are named after nodes.
bool names_only_its_node(const Graph& graph, ValueId value, std::string_view name) {
  const NodeId node = graph[value].producer;
  return !graph.is_open && node != NodeId::None && graph[value].name != name && graph.has_own_name(node) &&
         graph.node_name(node) == name && graph.aliases.contains(name);
}

}  // namespace

void expose(Driver& driver, Arguments arguments) {
  Graph& graph = driver.evaluator().graph;
  std::optional<ScopeId> scope;
  const std::vector<ValueId> values = named_values(driver.evaluator(), arguments[0], scope);
  const auto outputs = outputs_by_value(graph, scope.value_or(ScopeId{}));
  for (const ValueId value : values) {
    if (outputs.contains(value)) continue;
    graph.add_boundary(Node::Role::Output, *scope, value);
    driver.count_change();
  }
}

// Consecutive renamings happen at once, so that two names can swap.
void rename(Driver& driver, Arguments arguments) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  std::map<ValueId, std::string_view> names;
  std::map<ValueId, std::string_view> node_names;
  for (size_t i = 0; i < arguments.size(); i += 2) {
    const std::string_view name = as_text(arguments[i + 1]);
    if (name.empty()) throw Misuse("a name cannot be empty");
    const ValueId value = evaluator.names.require_one(as_text(arguments[i]), {});
    if (!(names_only_its_node(graph, value, arguments[i].text()) ? node_names : names)
             .try_emplace(value, graph.interner.text(name))
             .second) {
      throw Misuse(fmt::format("{} is renamed twice", quote(arguments[i].text())));
    }
  }
  for (const auto& [value, name] : node_names) {
    graph.set_node_name(graph[value].producer, name);
    graph.aliases.emplace(name, value);
    graph.rename(value, graph[value].name);  // so the graph counts as changed
    driver.count_change();
  }
  for (const auto& [value, name] : names) {
    if (graph[value].name != name) driver.count_change();
    if (graph[value].name != name) evaluator.names.rename(value, name);
  }
  for (const auto& [value, name] : names) {
    for (const ValueId other : evaluator.names.find(name)) {
      if (other == value || graph[other].scope != graph[value].scope) continue;
      if (graph.is_interface(other) || names.contains(other)) {
        throw Misuse(fmt::format("the model already has a value named {}", quote(name)));
      }
      evaluator.names.name_later(other, name);
    }
  }
}

void reorder(Driver& driver, Arguments arguments) {
  Graph& graph = driver.evaluator().graph;
  std::optional<ScopeId> scope;
  for (const bool inputs : {true, false}) {
    std::vector<NodeId> first;
    const std::vector<ValueId> values = named_values(driver.evaluator(), arguments[inputs ? 0 : 1], scope);
    const auto outputs = outputs_by_value(graph, scope.value_or(ScopeId{}));
    for (const ValueId value : values) {
      if (inputs ? !is_input(graph, value) : !outputs.contains(value)) {
        throw Misuse(
            fmt::format("{} is not an {} of the model", quote(graph[value].name), inputs ? "input" : "output"));
      }
      first.push_back(inputs ? graph[value].producer : outputs.at(value));
    }
    if (first.empty() ||
        std::equal(first.begin(), first.end(), (inputs ? graph[*scope].inputs : graph[*scope].outputs).begin())) {
      continue;
    }
    graph.put_first(first);
    driver.count_change();
  }
}

}  // namespace rw
