// One changed region as a rule would see it. Its parts are numbered by their structure, so that the examples of one
// rule number them alike.
#pragma once

#include <map>
#include <variant>

#include "author/diff/difference.h"

namespace rw::learn {

using diff::Difference, diff::kAfter, diff::kBefore, diff::Outline, diff::Region, diff::Vertex, diff::VertexId;

// The number of a value that the pattern matches.
using Slot = size_t;
constexpr size_t kNone = SIZE_MAX;

// An op of the pattern.
struct Step {
  VertexId id;
  std::vector<Slot> operands;  // kNone where one is absent
  std::vector<Slot> results;   // only the first, if no other is used
  bool is_context = false;     // it stays, and only leads to a value that the replacement reads
  bool is_bare = false;        // its operands and attributes do not matter
};

// An op of the replacement.
struct Made {
  VertexId id;
  std::vector<ValueId> operands;
  size_t result_count = 0;
  size_t forebear = kNone;  // the step whose attributes it takes over
};

// The replacement leaves holes for all that may differ between examples.
struct Hole {
  enum class Kind : uint8_t { Operand, Attribute, Type, Replacement };
  Kind kind;
  size_t made;  // kNone for a Replacement
  size_t index = 0;
  std::string name;
  auto operator<=>(const Hole&) const = default;
};

// The expressions that would fill a hole rightly, the likeliest first. They hold marks in place of variables.
using Fillings = std::vector<std::string>;
using Holes = std::map<Hole, Fillings>;
constexpr std::string_view kLeftOut;
constexpr std::string_view kHandedOn = "=";  // an attribute that `**attrs` carries
constexpr std::string_view kCannotState = "?";

// A mark lies between two control characters, which no notation holds.
constexpr char kMarkStart = '\x01';
constexpr char kMarkEnd = '\x02';
std::string mark_of(Slot slot);
std::string mark_of_attribute(size_t step, std::string_view name);
std::string mark_of_made(size_t made, size_t result);

struct Example {
  const Region* region = nullptr;
  std::vector<ValueId> slots;
  std::vector<Step> steps;  // each after those that it reads
  std::vector<Made> made;
  std::vector<Slot> replaced;
  diff::Key shape = 0;  // of all this, but not of the holes
  Holes holes;
};

// The example, or why no rule can state the region.
std::variant<Example, std::string> example_of(const Difference& difference, const Region& region);

// Part of `example_of`.
Holes holes_of(const Difference& difference, const Example& example);

}  // namespace rw::learn
