// Keeps a rule from the places at which the example shows no such change.
#pragma once

#include "author/learn/lesson.h"

namespace rw::learn {

// Where a pattern matches: the value of each slot, or None where the pattern has a literal.
using Site = std::vector<ValueId>;

// Adds conditions that hold for all the lesson's examples and for none of these sites. Types, attributes and
// neighbours are tried first, then sizes, and names last.
void add_guards(const Outline& before, Lesson& lesson, std::span<const Site> unwanted);

}  // namespace rw::learn
