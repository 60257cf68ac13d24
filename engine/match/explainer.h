// Follows a run, and records for one rule what became of each node that has its root's op.
//
// All roots are diagnosed before the run, and as each of the rule's stages starts and ends. In between, a node is only
// asked whether it matches, when it is made or visited. So the cost is a fixed multiple of that of the rule itself.
#pragma once

#include <map>

#include "engine/match/mismatch.h"
#include "engine/report.h"
#include "engine/rewrite/watcher.h"

namespace rw {

class Explainer final : public Watcher {
 public:
  Explainer(Evaluator& evaluator, const Rule& rule);

  void begin(const Stage& stage) override;
  void visit(NodeId node) override;
  void attempted(const Attempt& attempt) override;
  // After the run.
  rewrite::Explanation finish();

 private:
  using Kind = rewrite::Cause::Kind;
  enum class Time : uint8_t { Before, StageEnd, RunEnd };

  // What is known of one root.
  struct Record {
    Datum root;
    std::string name;
    bool fired = false;
    Kind kind = Kind::Far;  // Taken, while it has matched and the rule has not had its turn
    Reach reach;
    Mismatch mismatch;
    std::vector<NodeId> matched;
  };
  // The latest rewrite of a node.
  struct Taking {
    const Rule* rule = nullptr;
    Datum root;
    bool is_of_own_stage = false;
    bool is_settled = false;  // the node is gone
  };

  void end_stage();
  void survey(Time time);
  void look_at_new_nodes();
  bool ops_fit(const DecisionTree& tree, NodeId node);
  bool note_if_matching(Datum root);
  void note_miss(Datum root);
  void guarded(absl::FunctionRef<void()> action);
  Record& record_of(Datum root);
  Taking taker_of(const Record& record) const;
  Mismatch taken(const Record& record) const;
  bool is_gone(const Record& record) const;
  Taking taking_of(NodeId node) const { return index_of(node) < takings_.size() ? takings_[node] : Taking(); }

  Evaluator& evaluator_;
  const Graph& graph_;
  const Rule& rule_;
  std::optional<Matcher> matcher_;  // none once the rule has thrown an error
  DecisionTree roots_;
  DecisionTree shapes_;  // all ops that the tree can test
  std::vector<uint32_t> found_;
  const Stage* stage_ = nullptr;
  bool is_own_stage_ = false;
  bool has_run_ = false;
  std::vector<bool> is_own_product_;
  size_t nodes_seen_ = 0;
  size_t fired_ = 0;
  std::map<std::pair<Datum::Kind, int64_t>, Record> records_;
  IdVector<NodeId, Taking> takings_;
  std::optional<Mismatch> absence_;
  std::optional<Mismatch> error_;
};

// The explainers of one run.
class Explainers final : public Watcher {
 public:
  // Throws Error for a name that no rule has.
  Explainers(Evaluator& evaluator, const std::deque<Rule>& rules, std::span<const std::string> names);

  void begin(const Stage& stage) override;
  void visit(NodeId node) override;
  void attempted(const Attempt& attempt) override;
  std::vector<rewrite::Explanation> finish();

 private:
  std::deque<Explainer> explainers_;
};

// Of a rule whose root ops the graph lacks: what it has instead (absence.cpp).
Mismatch diagnose_absence(Evaluator& evaluator, const Rule& rule);

}  // namespace rw
