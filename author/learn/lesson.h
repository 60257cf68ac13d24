// What some examples have in common, which becomes one rule.
#pragma once

#include <set>

#include "author/learn/example.h"

namespace rw::learn {

struct Lesson {
  std::string name;
  std::vector<Example> examples;  // of one shape
  Holes holes;                    // the fillings that suit them all
  std::vector<std::string> conditions;
  std::set<Slot> constants;  // the operands that must be constants
  size_t names_used = 0;     // of values, in the conditions

  const Example& first() const { return examples[0]; }
  bool can_be_stated() const;
};

struct Lessons {
  std::vector<Lesson> rules;       // the larger patterns first, so that they win
  std::vector<std::string> notes;  // on the regions that have no example
};

// The difference must be one for `Purpose::Rules`.
Lessons lessons_of(const Difference& difference);

// Whether the ops of `part`'s pattern are all among those of `whole`'s, which has more.
bool has_pattern_within(const Difference& difference, const Lesson& part, const Lesson& whole);
// Whether its pattern has weights that its replacement does not use.
bool discards_weights(const Difference& difference, const Lesson& lesson);
// Whether `maker` makes an op that `matcher` looks for.
bool makes_what_it_matches(const Difference& difference, const Lesson& maker, const Lesson& matcher);

// rule_text.cpp

std::string rule_text(const Difference& difference, const Lesson& lesson);
// The pattern alone, with `v0`, `v1` and so on for its slots.
std::string query_text(const Difference& difference, const Lesson& lesson);

}  // namespace rw::learn
