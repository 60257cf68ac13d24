// Syntax to Plan. One pattern is compiled in pattern_compiler.cpp; planner.cpp orders the statements of a `match`
// and its conditions; probes.cpp says what the decision tree can test beforehand.
#pragma once

#include <set>

#include "engine/compile/expression_compiler.h"
#include "engine/rewrite/rule.h"

namespace rw {

class PatternCompiler {
 public:
  PatternCompiler(ExpressionCompiler& expressions, Plan& plan)
      : expressions_(expressions), variables_(expressions.variables), plan_(plan) {}

  // The Match and the clauses of a rule, a forbid or a query. Lets that no condition needs go to the replacement.
  void compile_rule(const Syntax& statement, Rule& rule);
  void compile_named(const Syntax& statement);
  static Code compile_is(ExpressionCompiler& expressions, const Syntax& is, bool negated);

 private:
  // What the pattern in hand is matched against.
  struct Subject {
    Slot slot = kNoSlot;
    Nature nature = Nature::Value;
    bool any_result = false;
    std::span<const Op* const> ops;  // of an attribute: whose it is,
    std::string_view attribute;      // and its name
  };
  struct MatchStatement {
    std::span<const Syntax* const> targets;
    const Syntax* pattern = nullptr;
    bool planned = false;

    bool unpacks() const { return targets.size() > 1 || (targets.size() == 1 && targets[0]->is(Syntax::Kind::Star)); }
  };
  struct Condition {
    const Syntax* syntax = nullptr;  // a Let, or one side of an `and`
    std::vector<std::string_view> names;
    bool early = false;  // it is cheap, and needs only the pattern's variables
    bool planned = false;
  };
  // A variable that an op of a statement reads, `distance` ops below the statement's top.
  struct Link {
    Slot slot = kNoSlot;
    int distance = 0;
    bool operator==(const Link&) const = default;
  };

  // pattern_compiler.cpp
  Step& emit(Step::Kind kind, const Syntax& at, Slot in = kNoSlot, Slot out = kNoSlot);
  Slot produce(Step::Kind kind, const Syntax& at, Slot in);
  void land(size_t jump);
  void pattern(const Syntax& syntax, const Subject& subject);
  void name(const Syntax& syntax, const Subject& subject);
  void literal(const Syntax& syntax, const Subject& subject, Step::Kind kind = Step::Kind::Equals);
  void either(const Syntax& at, const std::function<void()>& first, const std::function<void()>& second);
  void if_present(const Syntax& at, Slot slot, const std::function<void()>& body);
  void constrained(const Syntax& typed, const Subject& subject);
  void type(const Syntax& syntax, Slot value);
  Slot member(const Syntax& at, Slot value, Member which, std::string_view name);
  void call(const Syntax& syntax, const Subject& subject);
  void named_pattern(const Syntax& syntax, Declaration& declaration, const Subject& subject);
  void op(const Syntax& syntax, const Syntax& callee, const Subject& subject);
  void attributes(const Syntax& syntax, std::span<const Op* const> ops, Slot node);
  void operands(const Syntax& syntax, std::span<const Syntax* const> items, std::span<const Op* const> ops, Slot node);
  void sequence(const Syntax& at, std::span<const Syntax* const> items, const Subject& list);
  void rest_of_list(const Syntax& star, const Subject& list);
  void loop(const Syntax& comprehension, const Subject& list);
  Slot variable(const Syntax& name, Nature nature);
  bool is_variable(const Syntax& syntax);
  bool is_op_pattern(const Syntax& callee);
  // Empty for any op.
  std::vector<const Op*> ops_of(const Syntax& callee);

  // planner.cpp
  void read_statements(const Syntax& match);
  void read_conditions(const Syntax& statement);
  void add_condition(const Syntax& condition);
  MatchStatement& root_statement();
  void plan_statement(MatchStatement& statement, Slot subject);
  void plan_remaining_statements();
  Slot bound_or_any(const Syntax& at, Slot variable);
  bool plan_from_targets(MatchStatement& statement);
  void on_bound(std::string_view name);
  MatchStatement* statement_making(std::string_view name);
  std::optional<Link> link_of(const Syntax& pattern, const std::map<std::string_view, Slot>& aliases);
  void plan_early_conditions();
  void plan_late_conditions(Rule& rule);
  void plan_condition(Condition& condition);
  void plan_deferred_literals();
  bool is_bound(std::string_view name);

  // probes.cpp
  std::vector<ProbePath> probe(const ProbePath& path, const Syntax& pattern, Probe at, int indirections);
  std::vector<ProbePath> probe_op(const ProbePath& path, const Syntax& call, const Syntax& callee, Probe at,
                                  int indirections);

  ExpressionCompiler& expressions_;
  Variables& variables_;
  Plan& plan_;
  std::set<Slot> bound_;  // on every path to the step in hand
  int branching_ = 0;     // alternatives and loops around the step in hand
  bool links_constants_ = false;
  int depth_ = 0;
  int deepest_ = 1;
  bool root_may_be_constant_ = false;
  std::vector<MatchStatement> statements_;
  std::vector<Condition> conditions_;
  std::set<std::string_view> pattern_names_;
  std::map<std::string_view, std::vector<const Op*>> op_choices_;  // from `$f in [...]`
  std::vector<std::function<void()>> deferred_;
};

// `b?`, `b?: const`, `none`
bool may_be_absent(const Syntax& pattern);
// The name that a target such as `y`, `y: f32` or `*ys` binds.
const Syntax& target_name(const Syntax& target);

}  // namespace rw
