// A compiled expression: a tree in which variables are slots of a frame, and names are resolved.
#pragma once

#include <string>
#include <vector>

#include "dsl/source.h"
#include "engine/graph/datum.h"
#include "engine/tensor/arithmetic.h"

namespace rw {

using Slot = uint32_t;
constexpr Slot kNoSlot = UINT32_MAX;

struct Def;
struct External;
struct Function;
struct Plan;

enum class Member : uint8_t {
  Name,
  DType,
  Rank,
  Shape,
  Size,
  Static,
  Type,
  Quantized,
  Scale,
  ZeroPoint,
  Axis,
  Range,
  Sparse,
  Uses,
  Users,
  Op,
  Attrs,
  Inputs,
  Outputs,
  NodeName,
  ControlInputs,
  Value,
  Other,  // a tag of an op, or an entry of `.attrs`
};

struct Code {
  // Each comment lists `args`.
  enum class Kind : uint8_t {
    Constant,
    Load,
    List,           // items, some of them Star; as a target, the parts to unpack into
    Star,           // list
    Comprehension,  // element, For...
    For,            // target, iterable, conditions...
    Index,          // base, subscripts...
    Slice,          // start, stop, step
    Member,         // base
    Binary,         // left, right
    Equal,          // left, right
    In,             // item, container
    Not,            // operand
    And,            // left, right
    Or,             // left, right
    Coalesce,       // left, right
    Conditional,    // value, condition, otherwise
    Is,             // value
    Function,       // one argument for each parameter
    Def,            // likewise
    Make,           // op, then operands, Star, Keyword and DoubleStar
    Keyword,        // value
    DoubleStar,     // attributes
  };

  Kind kind = Kind::Constant;
  Operator op = Operator::Add;
  Member member = Member::Other;
  bool negated = false;  // of Is
  Slot slot = kNoSlot;
  Datum constant;
  std::vector<Code> args;
  std::string_view name;
  const Function* function = nullptr;
  const Def* def = nullptr;
  const Plan* plan = nullptr;
  Span span;

  bool is(Kind other) const { return kind == other; }
};

// A `def`, or a `param` that is not a literal. Its parameters are its first slots.
struct Def {
  std::string_view name;
  bool external = false;
  const External* supplied = nullptr;
  Slot frame_size = 0;
  Code body;
};

struct Let {
  Code target;  // a Load, or a List of targets
  Code value;
};

}  // namespace rw
