// A compiled pattern: a flat program that extends a partial mapping along edges, one step at a time. A step that
// fails sends the search back to the latest step that has another choice.
#pragma once

#include "engine/ops/op.h"

namespace rw {

// `*[pattern for item in list]`
struct LoopVariable {
  Slot item;
  Slot list;
  Slot collected;
};

struct Step {
  enum class Kind : uint8_t {
    // Along edges
    Producer,  // out = the node that makes `in`; it has one of `ops`, `low` to `high` operands, and is unclaimed
    Commute,   // choice: out = whether to read the operands of node `in` the other way round
    Operand,   // out = operand `low` of node `in`, in the order that `other` chose
    Operands,  // out = all of them
    Results,   // out = all results of the node that makes `in`
    User,      // choice: out = a node that uses `in`, or any node where no edge can find it
    // Of a node
    OpOf,
    Attribute,        // out = the one named `names[0]`
    OtherAttributes,  // out = all but `names`
    NoOtherAttributes,
    // Of a list
    AsList,
    Length,   // from `low` to `high`
    Item,     // out = item `low`, which counts from the end if negative
    Sublist,  // out = all but the first `low` and the last `high`
    Split,    // choice: out = a start of `in`, other = the rest
    // Of any datum
    Member,
    Present,
    Constant,
    Unify,   // binds `out` to `in`, or compares them if it is bound
    Equals,  // `in` equals `code`
    Approximates,
    Evaluate,  // out = `code`
    Let,
    Check,
    // Control
    Try,  // choice: go on, or else to `jump`
    Jump,
    JumpIfBound,
    JumpIfAbsent,
    LoopBegin,  // over the list `in`, counting in `other`
    LoopNext,   // out = the next item, or else go to `jump`
    LoopEnd,
    Call,  // of `callee` on `in`; its parameters land from `out` on
    Return,
    NewGroup,  // the ops that follow belong to another pattern, so they may bind the same nodes again
    Accept,
  };

  Kind kind;
  bool optional = false;    // Operand, Item: it may be absent
  bool any_result = false;  // Producer: `in` need not be the first result, nor the only one in use
  Member member = Member::Other;
  Slot in = kNoSlot;
  Slot out = kNoSlot;
  Slot other = kNoSlot;
  int32_t low = 0;
  int32_t high = 0;
  int32_t jump = 0;            // relative
  std::vector<const Op*> ops;  // empty: any op that computes
  std::vector<std::string_view> names;
  std::vector<LoopVariable> loop;
  const Code* code = nullptr;
  const Let* let = nullptr;
  const Plan* callee = nullptr;
  Span span;
};

// Slot 0 holds the subject, except in the plan of an `is`, which shares the frame of its expression.
struct Plan {
  // A named pattern's frame holds where to return to, and then its parameters.
  static constexpr Slot kCaller = 1;
  static constexpr Slot kCallerFrame = 2;
  static constexpr Slot kFirstParameter = 3;

  std::vector<Step> steps;
  Slot subject = 0;
  Slot frame_size = 0;  // of an `is`, where its slots end
  Slot parameter_count = 0;
};

}  // namespace rw
