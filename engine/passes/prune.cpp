// `run prune`: removes what nothing needs, and the branches that a constant keeps from ever running.

#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "engine/graph/walk.h"
#include "engine/passes/dead_cycles.h"
#include "engine/passes/passes.h"
#include "engine/rewrite/driver.h"
#include "engine/tensor/elements.h"

namespace rw {
namespace {

class DeadBranches {
 public:
  DeadBranches(Driver& driver, ScopeId scope)
      : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph), scope_(scope) {}

  bool remove() {
    for (const NodeId node : graph_.nodes(scope_)) {
      if (!visit(node)) return false;
    }
    // Joins come first, so that nothing alive reads what is dead.
    for (const auto& [node, live] : joins_) {
      const Datum place = evaluator_.keep(tensor_of(DType::I32, {}, std::vector<int64_t>{live}));
      replace(graph_[node].results, {Datum::of(graph_.operand(node, live)), place});
    }
    std::vector<ValueId> released;
    for (const NodeId node : std::views::reverse(dead_in_order_)) {
      if (!graph_[node].erased) graph_.erase_node(node, released);
    }
    for (const auto& [node, live] : forks_) {
      if (!graph_[node].erased) replace({graph_[node].results[live], 1}, {Datum::of(graph_.operand(node, 0))});
    }
    driver_.erase_if_unused(released);
    return !forks_.empty();
  }

 private:
  void replace(IdRange<ValueId> values, std::initializer_list<Datum> replacements) {
    if (!driver_.replace(values, [&] { return evaluator_.arena.list(replacements); })) {
      throw Misuse(fmt::format("a branch that never runs cannot be removed: {}", driver_.refusal()));
    }
  }

  // False if the graph must stay as it is.
  bool visit(NodeId node) {
    const Op& op = evaluator_.op_of(node);
    std::vector<uint32_t> live;
    size_t dead = 0;
    for (uint32_t i = 0; i < graph_[node].operands.size(); ++i) {
      const UseId use = graph_[node].operands[i];
      if (graph_[use].value == ValueId::None || graph_.is_back_edge(use)) continue;
      dead_values_.contains(graph_[use].value) ? void(++dead) : live.push_back(i);
    }
    const auto is_dead = [&](NodeId other) { return dead_nodes_.contains(other); };
    if (op.is(Trait::Join) ? live.empty() && dead > 0
                           : dead > 0 || std::ranges::any_of(graph_.control_inputs(node), is_dead)) {
      if (graph_[node].role == Node::Role::Output && !graph_.is_open) return false;
      if (graph_[node].role == Node::Role::Output && graph_[scope_].kind != Scope::Kind::Entry) return false;
      dead_nodes_.insert(node);
      dead_in_order_.push_back(node);
      for (const ValueId result : graph_[node].results) dead_values_.insert(result);
    } else if (dead > 0) {
      if (live.size() + dead != graph_[node].operands.size() || live.size() > 1) return false;
      joins_.emplace_back(node, live[0]);
    } else if (op.is(Trait::Fork) && graph_[node].operands.size() == 2 && graph_[node].results.size() == 2) {
      const ValueId predicate = graph_.operand(node, 1);
      const ValueId stored = evaluator_.stored_constant(predicate);
      if (stored == ValueId::None || graph_.constant(stored).size() != 1) return true;
      if (graph_.constant(stored).dtype != DType::Bool) return true;  // an index may pick a result that nothing reads
      if (driver_.gates().of(predicate) != Gates::kAlways) return true;
      const uint32_t taken = elements<int64_t>(graph_.constant(stored))[0] != 0 ? 1 : 0;
      forks_.emplace_back(node, taken);
      dead_values_.insert(graph_[node].results[1 - taken]);
    }
    return true;
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  ScopeId scope_;
  absl::flat_hash_set<ValueId> dead_values_;
  absl::flat_hash_set<NodeId> dead_nodes_;
  std::vector<NodeId> dead_in_order_;
  std::vector<std::pair<NodeId, uint32_t>> joins_;  // each with its live operand
  std::vector<std::pair<NodeId, uint32_t>> forks_;  // each with its live result
};

// An op that only bundles control edges, and has none left to wait for.
void drop_if_idle(Driver& driver, NodeId node) {
  Graph& graph = driver.evaluator().graph;
  if (!driver.evaluator().op_of(node).is(Trait::Inert) || !graph.control_inputs(node).empty()) return;
  if (!graph.is_awaited(node) && graph[graph[node].scope].kind == Scope::Kind::Entry) return;  // a caller may run it
  std::vector<ValueId> released;
  graph.erase_node(node, released);
  driver.count_change();
}

}  // namespace

void prune(Driver& driver, Arguments) {
  const Graph& graph = driver.evaluator().graph;
  if (driver.adapter_pass) driver.adapter_pass("release_unused", driver);
  for (const ScopeId scope : driver.gates().exist() ? graph.scope_ids() : IdRange<ScopeId>()) {
    do {
      driver.gates().forget();
    } while (DeadBranches(driver, scope).remove());
  }
  if (graph.is_open) walk(graph, [&](NodeId node) { drop_if_idle(driver, node); });
  std::vector<ValueId> unused;
  for (const ValueId value : graph.value_ids()) {
    if (!graph[value].erased && graph[value].use_count == 0) unused.push_back(value);
  }
  driver.erase_if_unused(unused);
  if (erase_dead_cycles(driver)) driver.count_change();
}

}  // namespace rw
