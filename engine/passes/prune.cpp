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
    graph_.for_each_predecessor(node, [&](NodeId earlier) {
      if (gated_.contains(earlier) && !dead_nodes_.contains(earlier)) gated_.insert(node);
    });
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
      // A constant for the operand's place would be there even when the operand is not.
      const bool gives_place = graph_[node].results.size() > 1 && graph_[graph_[node].results[1]].use_count > 0;
      if (gives_place && gated_.contains(node)) return false;
      joins_.emplace_back(node, live[0]);
    } else if (const std::optional<uint32_t> taken = taken_by(node)) {
      forks_.emplace_back(node, *taken);
      dead_values_.insert(graph_[node].results[1 - *taken]);
    } else if (op.is(Trait::Gate)) {
      gated_.insert(node);
    }
    return true;
  }

  // The result that a fork always picks.
  std::optional<uint32_t> taken_by(NodeId node) {
    const bool is_fork = evaluator_.op_of(node).is(Trait::Fork);
    if (!is_fork || graph_[node].operands.size() != 2 || graph_[node].results.size() != 2) return std::nullopt;
    const ValueId predicate = graph_.operand(node, 1);
    const ValueId stored = evaluator_.stored_constant(predicate);
    if (stored == ValueId::None || graph_.constant(stored).size() != 1) return std::nullopt;
    if (graph_.constant(stored).dtype != DType::Bool) return std::nullopt;  // an index may pick an unread result
    if (driver_.gates().of(predicate) != Gates::kAlways) return std::nullopt;
    return elements<int64_t>(graph_.constant(stored))[0] != 0 ? 1 : 0;
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  ScopeId scope_;
  absl::flat_hash_set<ValueId> dead_values_;
  absl::flat_hash_set<NodeId> dead_nodes_;
  absl::flat_hash_set<NodeId> gated_;  // behind a gate that stays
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
