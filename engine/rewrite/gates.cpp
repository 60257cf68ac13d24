#include "engine/rewrite/gates.h"

#include "engine/graph/walk.h"

namespace rw {

Gates::Condition Gates::of(ValueId value) {
  const NodeId producer = graph_[value].producer;
  if (producer == NodeId::None) return kAlways;
  const Condition condition = of(producer);
  if (!evaluator_.op_of(producer).is(Trait::Fork) || graph_[producer].operands.empty()) return condition;
  const ValueId predicate =
      evaluator_.behind_identities(graph_.operand(producer, graph_[producer].operands.size() - 1));
  const uint32_t port = index_of(value) - index_of(graph_[producer].results.first);
  const auto [branch, is_new] = of_branch_.try_emplace({predicate, condition, port}, last_ + 1);
  last_ += is_new ? 1 : 0;
  return branch->second;
}

Gates::Condition Gates::of(NodeId node) {
  settle_upstream(graph_, node, of_node_, [&](NodeId next) { return combined(next); });
  return of_node_[node];
}

Gates::Condition Gates::combined(NodeId node) {
  const Op& op = evaluator_.op_of(node);
  if (op.is(Trait::Gate) && !op.is(Trait::Fork)) return ++last_;
  Condition all = kAlways;
  const auto add = [&](Condition condition) {
    if (condition != kAlways && condition != all) all = all == kAlways ? condition : ++last_;
  };
  for (const UseId use : graph_[node].operands) {
    if (graph_[use].value != ValueId::None && !graph_.is_back_edge(use)) add(of(graph_[use].value));
  }
  for (const NodeId earlier : graph_.control_inputs(node)) add(of_node_[earlier]);
  return all;
}

}  // namespace rw
