#include "engine/match/decision_tree.h"

namespace rw {

uint32_t& DecisionTree::Question::place_for(const Op& op) {
  if (answers.empty()) first_op = op.number;
  if (op.number < first_op) answers.insert(answers.begin(), std::exchange(first_op, op.number) - op.number, kNoState);
  answers.resize(std::max<size_t>(answers.size(), op.number - first_op + 1), kNoState);
  return answers[op.number - first_op];
}

void DecisionTree::add(const ProbePath& path, uint32_t rule) {
  uint32_t state = kNoState;
  for (const Probe& probe : path) {
    std::vector<Question>& questions = states_[state].questions;
    auto known = std::ranges::find_if(
        questions, [&](const Question& q) { return q.from == probe.from && q.operand == probe.operand; });
    if (state != kNoState && known == questions.end()) known = questions.insert(known, {probe.from, probe.operand});
    Question& question = state == kNoState ? root_ : *known;
    uint32_t& answer = probe.op == nullptr ? question.any_op : question.place_for(*probe.op);
    if (answer == kNoState) answer = states_.size();
    state = answer;
    if (state == states_.size()) states_.emplace_back();
  }
  states_[state].rules.push_back(rule);
}

// Answers `question` for the node `found[depth]`.
inline void DecisionTree::ask(Evaluator& evaluator, const Question& question, Found& found, size_t depth,
                              std::vector<uint32_t>& rules) const {
  const uint32_t answer = question.answer(evaluator.op_of(found[depth]));
  if (answer != kNoState) enter(evaluator, states_[answer], found, depth, rules);
  if (question.any_op != kNoState) enter(evaluator, states_[question.any_op], found, depth, rules);
}

void DecisionTree::enter(Evaluator& evaluator, const State& state, Found& found, size_t depth,
                         std::vector<uint32_t>& rules) const {
  const Graph& graph = evaluator.graph;
  for (const uint32_t rule : state.rules) rules.push_back(rule);
  for (const Question& next : state.questions) {
    const NodeId user = found[next.from];
    const size_t last = next.operand == Probe::kEitherOperand ? 1 : next.operand;
    for (size_t i = std::max(next.operand, 0); i <= last && i < graph[user].operands.size(); ++i) {
      const ValueId operand = graph.operand(user, i);
      if (operand == ValueId::None || graph[operand].producer == NodeId::None) continue;
      found[depth + 1] = graph[operand].producer;
      ask(evaluator, next, found, depth + 1, rules);
    }
  }
}

void DecisionTree::find(Evaluator& evaluator, NodeId node, std::vector<uint32_t>& rules) const {
  rules.clear();
  Found found{node};
  ask(evaluator, root_, found, 0, rules);
  if (rules.size() > 1) {
    std::ranges::sort(rules);
    rules.erase(std::unique(rules.begin(), rules.end()), rules.end());
  }
}

}  // namespace rw
