// Picks the few rules of a stage that can match at a node, from the ops of that node and of its producers.
//
// Each rule adds a bounded number of paths to one trie, so the size is linear in the rules. A lookup follows only
// the edges that the node's neighbourhood has, so its cost does not grow with the rules that it passes over.
#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

// "The producer of this operand of the node that probe `from` found has this op." The first probe is the root.
struct Probe {
  static constexpr int kEitherOperand = -1;  // the first or the second

  int from = 0;
  int operand = 0;
  const Op* op = nullptr;  // null: any op
};

// What must hold for one alternative of a pattern to match.
using ProbePath = std::vector<Probe>;
constexpr size_t kMostProbes = 8;

class DecisionTree {
 public:
  void add(const ProbePath& path, uint32_t rule);
  // Replaces `rules` with those that can match at `node`, in ascending order.
  void find(Evaluator& evaluator, NodeId node, std::vector<uint32_t>& rules) const;
  // Whether any rule has this op at its root.
  bool starts_at(const Op& op) const { return root_.any_op != kNoState || root_.answer(op) != kNoState; }
  size_t size() const { return states_.size(); }

 private:
  static constexpr uint32_t kNoState = 0;
  struct Question {
    int from = 0;
    int operand = 0;
    uint32_t first_op = 0;
    std::vector<uint32_t> answers;  // by the op's number, from `first_op` on
    uint32_t any_op = kNoState;

    uint32_t answer(const Op& op) const {
      return op.number - first_op < answers.size() ? answers[op.number - first_op] : kNoState;
    }
    uint32_t& place_for(const Op& op);
  };
  struct State {
    std::vector<uint32_t> rules;
    std::vector<Question> questions;
  };
  using Found = std::array<NodeId, kMostProbes>;

  void ask(Evaluator& evaluator, const Question& question, Found& found, size_t depth,
           std::vector<uint32_t>& rules) const;
  void enter(Evaluator& evaluator, const State& state, Found& found, size_t depth, std::vector<uint32_t>& rules) const;

  Question root_;
  std::vector<State> states_{1};  // the first is kNoState
};

}  // namespace rw
