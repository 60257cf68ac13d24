#include "engine/match/decision_tree.h"

namespace rw {

uint32_t& DecisionTree::Question::place_for(const Op& op) {
  if (answers.empty()) first_op = op.number;
  if (op.number < first_op) answers.insert(answers.begin(), std::exchange(first_op, op.number) - op.number, kNoState);
  answers.resize(std::max<size_t>(answers.size(), op.number - first_op + 1), kNoState);
  return answers[op.number - first_op];
}

void DecisionTree::add(const ProbePath& path, uint32_t rule) {
  uint32_t state = 0;
  for (const Probe& probe : path) {
    std::vector<Question>& questions = states_[state].questions;
    auto question = std::ranges::find_if(
        questions, [&](const Question& q) { return q.from == probe.from && q.operand == probe.operand; });
    if (question == questions.end()) question = questions.insert(question, {probe.from, probe.operand});
    uint32_t& answer = probe.op == nullptr ? question->any_op : question->place_for(*probe.op);
    if (answer == kNoState) answer = states_.size();
    state = answer;
    if (state == states_.size()) states_.emplace_back();
  }
  states_[state].rules.push_back(rule);
}

void DecisionTree::find(Evaluator& evaluator, NodeId node, std::vector<uint32_t>& rules) const {
  rules.clear();
  Found found{node};
  for (const Question& root : states_[0].questions) ask(evaluator, root, found, 0, rules);
  if (rules.size() > 1) {
    std::ranges::sort(rules);
    rules.erase(std::unique(rules.begin(), rules.end()), rules.end());
  }
}

// Answers `question` for the node `found[depth]`, and goes on with the questions that follow.
void DecisionTree::ask(Evaluator& evaluator, const Question& question, Found& found, size_t depth,
                       std::vector<uint32_t>& rules) const {
  const Graph& graph = evaluator.graph;
  for (const uint32_t state : {question.answer(evaluator.op_of(found[depth])), question.any_op}) {
    if (state == kNoState) continue;
    for (const uint32_t rule : states_[state].rules) rules.push_back(rule);
    for (const Question& next : states_[state].questions) {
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
}

}  // namespace rw
