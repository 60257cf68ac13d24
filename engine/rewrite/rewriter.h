// Turns one match into one change: drafts the replacement, checks it whole, and only then edits the graph.
// Each step lives in the file that its comment names.
#pragma once

#include "engine/graph/copy.h"
#include "engine/match/matcher.h"
#include "engine/rewrite/draft.h"
#include "engine/rewrite/effects.h"
#include "engine/rewrite/gates.h"
#include "engine/rewrite/rule.h"

namespace rw {

class Rewriter {
 public:
  enum class Outcome : uint8_t { Changed, Unchanged, Refused };

  // The reason lives until the evaluator's next search.
  struct Refusal {
    std::string_view reason;
    Span span;
  };

  explicit Rewriter(Evaluator& evaluator)
      : evaluator_(evaluator), graph_(evaluator.graph), draft_(evaluator), effects_(evaluator), gates_(evaluator) {}

  // The match's bindings are in the evaluator's frame.
  Outcome apply(const Rule& rule, std::span<const Claim> claims);
  // Fills the evaluator's empty scope with a test's graph. Outputs take open types from `output_types`, and other
  // values from their first operands.
  Outcome build(const Rule& graph, size_t first_statement_in_effect, std::span<const Type* const> output_types);

  // For passes: redirects the values, which one node makes or none, to those in the list that `make` gives.
  Outcome replace(IdRange<ValueId> values, absl::FunctionRef<Datum()> make);
  // Likewise for values of one scope that any nodes make.
  Outcome replace_all(std::span<const ValueId> values, absl::FunctionRef<Datum()> make);
  // Erases those of the values that nothing needs, and what only they needed. Gives how many went.
  size_t erase_if_unused(std::span<const ValueId> values);
  Effect effect_of(NodeId node) { return effects_.of(node); }

  Gates& gates() { return gates_; }

  const Refusal& refusal() const { return refusal_; }
  // What the latest change did.
  std::span<const NodeId> made() const { return made_; }
  std::span<const UseId> moved_uses() const { return moved_uses_; }
  std::span<const ValueId> released() const { return released_; }

 private:
  enum Mark : uint8_t {
    kClaimed = 1,
    kOfMainPattern = 2,
    kInner = 4,  // the replaced values depend on it
    kKept = 8,   // the replacement reads it, so it is no part of what is replaced
    kDying = 16,
    kVisiting = 32,
    kHoisted = 64,
  };
  struct ValueMarks {
    uint32_t redirect = 0;              // one more than its place in `redirects_`
    uint32_t matched_outputs : 29 = 0;  // the Output nodes of the main pattern that read it
    bool retained : 1 = false;          // the replacement reads it
    bool named : 1 = false;             // it has been promised an interface name
    bool loses_name : 1 = false;
  };
  // A new Input or Output, and the matched one whose place it takes.
  struct Boundary {
    uint32_t draft;
    NodeId replaced = NodeId::None;
  };
  struct Naming {
    ValueId value;
    std::string_view name;
    ValueId taken_from = ValueId::None;
  };
  // A drafted node, or an old one that has to move up.
  struct Item {
    uint32_t draft = UINT32_MAX;
    NodeId node = NodeId::None;
    bool expanded = false;
  };
  struct Anchor {
    NodeId after;  // None: at the start
    Item item;
  };

  // rewriter.cpp
  Outcome rewrite(const Rule& rule, std::span<const Claim> claims, absl::FunctionRef<bool()> draft);
  bool run_statements();
  Outcome check();
  void clear();
  void mark(NodeId node, uint8_t marks);
  bool has(NodeId node, Mark mark) const {
    return node != NodeId::None && index_of(node) < marks_.size() && (marks_[node] & mark) != 0;
  }
  ValueMarks& marks_of(ValueId value);
  const Redirect* redirect_of(ValueId value) const;
  template <typename... Args>
  bool refuse(fmt::format_string<Args...> format, Args&&... args) {
    refusal_ = {evaluator_.text(format, std::forward<Args>(args)...), span_};
    return false;
  }
  bool refuse_unknown(const Datum& unknown);
  bool rebuilds(ValueId old, ValueId value);
  bool rebuilds(NodeId old, const NodeView& node);
  bool changes_nothing();

  // replacement.cpp: running the statements, and guarantee 2
  bool run_statement(const Statement& statement);
  bool assign(const Target& target, Datum value);
  bool add_redirect(const Datum& old, Datum value);
  ValueId constant_replacing(ValueId old, const Datum& literal);
  bool settle_types();
  void settle_open_types();

  // interface.cpp: guarantee 4
  void pair_boundaries();
  bool keep_interface_names();
  bool give_name(ValueId& value, std::string_view name, ValueId holder, bool may_stay_unnamed);
  bool passes_an_input_on(const Redirect& redirect);
  bool needs_its_name(ValueId value) const;
  bool check_inputs_and_outputs();

  // checks.cpp: guarantees 3 and 5
  bool only_forwards();
  bool is_replaced(NodeId id, bool makes_writer) const;
  bool mark_inner_nodes(bool makes_writer);
  bool mark_dying_nodes(bool makes_writer);
  void find_dying_nodes();
  bool check_shared_work();
  void add_carriers_of_control_edges();
  void gather_control_edges();
  std::set<Gates::Condition> conditions_behind(ValueId made);
  bool check_gates();
  bool check_effects();
  bool check_state(std::span<const NodeId> matched);
  Effect effect_of(const DraftNode& node);
  std::span<const ScopeId> scopes_of(const DraftNode& node);

  // schedule.cpp: the order, and so the check for cycles
  bool schedule();
  bool place_all(bool as_late_as_possible);
  void find_anchors(bool as_late_as_possible);
  NodeId before_first_use(ValueId value) const;
  bool place(const Anchor& anchor);
  void push_producer(ValueId value);
  void push_captures_of_drafts(uint32_t owner);
  void push_captures(std::span<const ScopeId> scopes);
  void leave_behind_back_edge(size_t first_pending);
  bool push_dependencies(const Item& item);

  // commit.cpp
  void commit();
  void commit_forwarding();
  void add_nodes();
  NodeId add_node(DraftNode& draft, ScopeId scope, NodeId before);
  void inherit_origin(ValueId value, ValueId old);
  void add_boundary(const Boundary& boundary);
  void move_control_edges();
  void name_values();
  void erase_unused();
  bool has_used_result(NodeId node);
  size_t erase_released();
  // bodies.cpp
  void allot_bodies();
  ValueId inside(Home home, ValueId value);
  void fill_bodies();
  void expand_inlined_graphs();

  Evaluator& evaluator_;
  Graph& graph_;
  Draft draft_;
  Effects effects_;
  Gates gates_;
  Refusal refusal_;

  // The rewrite in hand. These are members so that their memory is reused.
  const Rule* rule_ = nullptr;
  Span span_;
  Span rule_span_;
  bool builds_test_ = false;
  bool is_checked_ = false;  // it only completes a rewrite that has passed the guarantees
  bool makes_back_edges_ = false;
  size_t first_statement_in_effect_ = 0;
  size_t first_draft_in_effect_ = 0;
  size_t first_identity_ = 0;  // drafts from here on only keep names
  std::span<const Type* const> output_types_;
  std::vector<Claim> claims_;    // a copy, since an `is` in the replacement may move the matcher's
  std::vector<NodeId> matched_;  // latest first
  std::vector<Redirect> redirects_;
  std::vector<Boundary> boundaries_;
  std::vector<Naming> namings_;
  std::vector<uint32_t> stateful_drafts_;
  NodeId first_stateful_ = NodeId::None;
  NodeId last_stateful_ = NodeId::None;
  ControlEdges control_edges_;
  std::vector<Anchor> anchors_;
  std::vector<Anchor> placements_;
  std::vector<Item> pending_;
  std::vector<uint8_t> draft_marks_;
  std::vector<ValueId> operands_;
  std::vector<Copier> copiers_;  // one for each drafted graph
  IdVector<NodeId, uint8_t> marks_;
  IdVector<ValueId, ValueMarks> value_marks_;
  absl::flat_hash_map<NodeId, size_t> used_results_;  // of a node that has many, the one last found in use
  std::vector<NodeId> marked_nodes_;
  std::vector<ValueId> marked_values_;
  std::vector<NodeId> made_;
  std::vector<UseId> moved_uses_;
  std::vector<ValueId> released_;
};

}  // namespace rw
