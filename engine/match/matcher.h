// Runs plans. It keeps its choices on a stack of its own and undoes bindings from a log, so a search needs no
// recursion, however long a list or a chain of ops is, and allocates nothing once the stacks have grown.
#pragma once

#include <absl/functional/function_ref.h>

#include "engine/eval/evaluator.h"
#include "engine/match/plan.h"
#include "engine/match/user_index.h"

namespace rw {

// A node that the pattern has bound.
struct Claim {
  NodeId node;
  uint32_t group;  // kMainGroup, or that of an `is`
  uint32_t previous_group;
};
constexpr uint32_t kMainGroup = 1;

class Matcher final : public PatternTester {
 public:
  struct Mode {
    bool lenient = false;     // unnamed attributes and other results are ignored
    bool optimistic = false;  // what an unknown leaves undecided counts as matching
  };

  explicit Matcher(Evaluator& evaluator);

  // Calls `accept` on each match at `subject`, with the bindings in the evaluator's frame, until it returns true.
  // Once it has, the graph may have changed. Throws Error past the limit on steps.
  bool search(const Plan& plan, Datum subject, Mode mode, absl::FunctionRef<bool()> accept);
  Datum test(const Plan& plan, Datum subject, bool negated) override;

  void forget_users() { users_.forget(); }
  std::span<const Claim> claims() const { return claims_; }
  // Whether the latest search failed somewhere only because too little is known, and why.
  const std::optional<std::string_view>& undecided() const { return undecided_; }

  // If set, it sees each step of a rule's own plan that fails, while the slots still hold what failed.
  std::function<void(const Step&)> on_failure;

 private:
  struct Choice {
    const Step* step;
    size_t frame;
    uint32_t slot_count;
    uint32_t trail_size;
    uint32_t claim_count;
    uint32_t group;
    uint64_t state;  // which alternative comes next
  };
  struct Undo {
    size_t slot;
    Datum before;
  };

  bool run(const Step* step, absl::FunctionRef<bool()> accept);
  // Gives the next step, or null for failure. `state` is 0 unless a choice is being resumed.
  const Step* execute(const Step& step, uint64_t state);
  const Step* execute_control(const Step& step, uint64_t state);
  bool producer(const Step& step);
  bool user(const Step& step, uint64_t state);
  NodeId user_of(ValueId value, const Step& step, uint64_t state);
  NodeId indexed_user(ValueId value, const Step& step, uint64_t state);
  NodeId any_node(ValueId constant, const Step& step, uint64_t state);
  bool list_step(const Step& step, uint64_t state);
  bool literal(const Step& step);
  bool loop_next(const Step& step, const Datum& list, int64_t index);
  bool holds(Datum truth);
  bool broadcasts_others(const Datum& constant);

  Datum& slot(Slot index) { return evaluator_.slot(index); }
  void set(Slot index, Datum value);
  void offer(const Step& step, uint64_t state);
  void release_claims(size_t count);

  Evaluator& evaluator_;
  const Graph& graph_;
  UserIndex users_;
  Mode mode_;
  int nesting_ = 0;
  uint32_t group_ = kMainGroup;
  uint32_t group_count_ = kMainGroup;
  uint64_t steps_left_ = 0;
  std::optional<std::string_view> undecided_;
  std::vector<Choice> choices_;
  std::vector<Undo> trail_;
  std::vector<Claim> claims_;
  IdVector<NodeId, uint32_t> claimed_by_;
};

}  // namespace rw
