// Runs stages to their fixed points.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "engine/other_model.h"
#include "engine/report.h"
#include "engine/rewrite/rewriter.h"
#include "engine/rewrite/watcher.h"
#include "engine/rewrite/worklist.h"

namespace rw {

class Driver {
 public:
  struct Tally {
    size_t count = 0;
    std::optional<Miss> refusal;  // the first
  };

  // With `validates`, the graph's invariants are checked after each rewrite.
  Driver(Evaluator& evaluator, Matcher& matcher, bool validates);

  // Whether anything changed. Throws Error if the rules loop.
  bool run(std::span<const Stage> stages);
  const Tally& tally(const Rule& rule) { return tallies_[&rule]; }
  // The rule that removed the node, or else made it, or else last gave it another operand; null if none did.
  const Rule* author_of(NodeId node) const;

  // What a pass works with. Its changes are counted in its name.
  Evaluator& evaluator() { return evaluator_; }
  Effect effect_of(NodeId node) { return rewriter_.effect_of(node); }
  bool replace(IdRange<ValueId> values, absl::FunctionRef<Datum()> make, bool counts = true);
  bool replace_all(std::span<const ValueId> values, absl::FunctionRef<Datum()> make);
  std::string_view refusal() const { return rewriter_.refusal().reason; }
  void erase_if_unused(std::span<const ValueId> values, bool counts = true);
  Gates& gates() { return rewriter_.gates(); }
  const Rule& running() const { return *pass_; }
  void count_change();
  // More is known of the model, so a `repeat` goes round again.
  void count_insight() { ++insights_; }

  ModelLoader load_other;
  AdapterPass adapter_pass;
  Watcher* watcher = nullptr;
  std::vector<std::string> notes;
  bool names_authors = false;  // or else `author_of` knows only of new nodes

 private:
  struct History {
    const Rule* made_by = nullptr;
    uint32_t generation = 0;  // how many rewrites of rewrites lie behind the node
  };

  History history_of(NodeId node) const {
    return index_of(node) - old_node_count_ < history_.size() ? history_[index_of(node) - old_node_count_] : History();
  }
  bool run_stage(const Stage& stage);
  bool run_pass(std::span<const Rule* const> calls);
  bool repeat(std::span<const Stage> stages);
  void try_rule(const Rule& rule, Datum subject, NodeId root);
  bool on_match(const Rule& rule, Datum subject, NodeId root);
  void note_author(const Rule& rule, std::span<const Claim> claims);
  void note_change(const Rule& rule, std::span<const Claim> claims);
  void count(const Rule& rule);
  void revisit_neighbours();
  [[noreturn]] void report_loop() const;

  Evaluator& evaluator_;
  const Graph& graph_;
  Matcher& matcher_;
  Rewriter rewriter_;
  Worklist worklist_;
  bool validates_;
  size_t old_node_count_;
  int reach_ = 0;               // how far downstream a change can make a rule of this stage match
  const Rule* pass_ = nullptr;  // the one that is running
  uint64_t insights_ = 0;
  uint64_t rewrites_ = 0;
  uint64_t budget_ = 0;
  uint32_t last_generation_ = 0;
  std::vector<uint32_t> candidates_;
  absl::flat_hash_map<const Rule*, Tally> tallies_;
  std::vector<History> history_;  // of the new nodes
  absl::flat_hash_map<NodeId, const Rule*> authors_;
  absl::flat_hash_set<std::pair<const Rule*, int64_t>> fired_once_;
  absl::flat_hash_map<ValueId, const Rule*> constants_made_once_;
  std::array<const Rule*, 64> recent_{};
};

}  // namespace rw
