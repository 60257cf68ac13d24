// Why a rule's plan fails at one root: it runs again, and its steps are watched as they fail.
#pragma once

#include "engine/match/matcher.h"
#include "engine/rewrite/rule.h"

namespace rw {

// How far a search had come.
struct Reach {
  size_t half_ops = 0;       // two for each node that is bound, and one for a node of the right op that cannot be
  ptrdiff_t step = -1;       // of the rule's plan
  ptrdiff_t inner_step = 0;  // of the named pattern that this step calls

  auto operator<=>(const Reach&) const = default;
};

struct Failure {
  Reach reach;
  Step::Kind kind = Step::Kind::Accept;
  uint64_t ordinal = 0;  // among the failures of its search
};

struct Mismatch {
  Span span;
  std::string_view title;  // the kind of cause
  std::string expected;
  std::string found;
  std::string edit;
  std::string general_edit;  // for roots that differ in what is found; may be empty if `edit` never differs
  std::string sentence;      // all in one, for the summary
  bool is_one_op_away = false;
};

// Nothing if the plan matches.
std::optional<Failure> farthest_failure(Evaluator& evaluator, Matcher& matcher, const Rule& rule, Datum root);
// The graph must be as it was when the failure was found.
Mismatch diagnose(Evaluator& evaluator, Matcher& matcher, const Rule& rule, Datum root, const Failure& failure);

// A datum for a message: a short constant by its contents, and any other value by its name.
std::string shown(Evaluator& evaluator, const Datum& datum);
// The first line of its text, in backticks.
std::string quoted_source(const Span& span);

// Of a condition that does not hold in the evaluator's frame (condition.cpp).
Mismatch diagnose_condition(Evaluator& evaluator, const Step& check);
// Of a guarantee's refusal (refusal.cpp).
Mismatch diagnose_refusal(std::string_view reason, Span span);

}  // namespace rw
