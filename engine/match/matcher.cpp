#include "engine/match/matcher.h"

#include "dsl/error.h"
#include "dsl/limits.h"
#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"

namespace rw {
namespace {

using Kind = Step::Kind;

}  // namespace

Matcher::Matcher(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph) { evaluator.tester = this; }

bool Matcher::search(const Plan& plan, Datum subject, Mode mode, absl::FunctionRef<bool()> accept) {
  evaluator_.reset(plan.frame_size);
  evaluator_.scope = subject.is(Datum::Kind::Node) ? graph_[subject.node()].scope : graph_[subject.value()].scope;
  slot(plan.subject) = subject;
  mode_ = mode;
  group_ = group_count_ = kMainGroup;
  steps_left_ = search_steps(graph_);
  undecided_.reset();
  trail_.clear();
  return run(plan.steps.data(), accept);
}

Datum Matcher::test(const Plan& plan, Datum subject, bool negated) {
  const auto unbind = [&] { std::fill_n(&slot(plan.subject), plan.frame_size - plan.subject, Datum()); };
  unbind();
  if (subject.is_unknown()) return subject;
  slot(plan.subject) = subject;
  const Scoped mode(mode_, Mode{mode_.lenient || negated, false});
  const Scoped group(group_, ++group_count_);
  const Scoped nesting(nesting_, nesting_ + 1);
  const Scoped undecided(undecided_, {});
  const size_t frame = evaluator_.frame;
  const Scoped steps(steps_left_, std::max(steps_left_, limits::kSearchSteps));
  const size_t slot_count = evaluator_.slots.size();
  const size_t trail_size = trail_.size();
  const bool found = run(plan.steps.data(), [] { return true; });
  trail_.resize(trail_size);  // its own slots are unbound each time, so they need no undoing
  evaluator_.slots.resize(slot_count);
  evaluator_.frame = frame;
  if (!found) unbind();
  return found || !undecided_ ? Datum::of_bool(found != negated) : Datum::unknown(*undecided_);
}

bool Matcher::run(const Step* step, absl::FunctionRef<bool()> accept) {
  const Step* const first = step;
  const size_t outer_choices = choices_.size();
  const size_t outer_claims = claims_.size();
  uint64_t state = 0;
  while (step->kind != Kind::Accept || !accept()) {
    if (--steps_left_ == 0) {
      throw Error(
          first->span, "this pattern has too many ways to match: the search reached its limit on steps",
          "does a named pattern recur without passing an op, or can each item of a long list match in two ways?");
    }
    const Step* next = nullptr;
    try {
      next = execute(*step, std::exchange(state, 0));
    } catch (const NotKnown& reason) {
      next = holds(Datum::unknown(evaluator_.arena.text(reason.what()))) ? step + 1 : nullptr;
    } catch (const Undefined&) {
      next = nullptr;
    } catch (const Misuse& misuse) {
      throw Error(step->span, misuse.what());
    }
    if (next != nullptr) {
      step = next;
      continue;
    }
    if (on_failure && nesting_ == 0) on_failure(*step);
    if (choices_.size() == outer_choices) {
      release_claims(outer_claims);
      return false;
    }
    const Choice choice = choices_.back();
    choices_.pop_back();
    for (; trail_.size() > choice.trail_size; trail_.pop_back()) {
      evaluator_.slots[trail_.back().slot] = trail_.back().before;
    }
    evaluator_.slots.resize(choice.slot_count);
    evaluator_.frame = choice.frame;
    release_claims(choice.claim_count);
    group_ = choice.group;
    step = choice.step;
    state = choice.state;
  }
  choices_.resize(outer_choices);
  release_claims(outer_claims);
  return true;
}

[[gnu::always_inline]] inline void Matcher::set(Slot index, Datum value) {
  Datum& target = slot(index);
  if (!choices_.empty()) trail_.push_back({evaluator_.frame + index, target});
  target = value;
}

void Matcher::offer(const Step& step, uint64_t state) {
  choices_.push_back({&step, evaluator_.frame, static_cast<uint32_t>(evaluator_.slots.size()),
                      static_cast<uint32_t>(trail_.size()), static_cast<uint32_t>(claims_.size()), group_, state});
}

void Matcher::release_claims(size_t count) {
  for (; claims_.size() > count; claims_.pop_back()) claimed_by_[claims_.back().node] = claims_.back().previous_group;
}

bool Matcher::holds(Datum truth) {
  if (!truth.is_unknown() || truth.is_fault()) return truth.is_true();
  undecided_ = truth.text();
  return mode_.optimistic;
}

[[gnu::always_inline]] inline const Step* Matcher::execute(const Step& step, uint64_t state) {
  const Datum in = step.in == kNoSlot ? Datum() : slot(step.in);
  const auto next_if = [&](bool passed) { return passed ? &step + 1 : nullptr; };
  const auto next_with = [&](Datum out) {
    set(step.out, out);
    return &step + 1;
  };
  const auto operand = [&](size_t index) {
    const bool reversed = step.other != kNoSlot && slot(step.other).is_true() && index < 2;
    const UseId use = graph_[in.node()].operands[reversed ? 1 - index : index];
    return Datum::of(graph_[use].value, use);
  };

  switch (step.kind) {
    case Kind::Producer: return next_if(producer(step));
    case Kind::Commute:
      if (state == 0 && graph_[in.node()].operands.size() == 2 && evaluator_.op_of(in.node()).is(Trait::Commutative) &&
          graph_.operand(in.node(), 0) != graph_.operand(in.node(), 1) && !graph_[in.node()].results.empty() &&
          graph_[graph_[in.node()].results.first].type->dtype != DType::String) {
        offer(step, 1);
      }
      return next_with(Datum::of_bool(state != 0));
    case Kind::Operand: {
      const Datum value =
          static_cast<size_t>(step.low) < graph_[in.node()].operands.size() ? operand(step.low) : Datum::none();
      return step.optional || !value.is_none() ? next_with(value) : nullptr;
    }
    case Kind::Operands: {
      const std::span<Datum> operands = evaluator_.arena.array<Datum>(present_operand_count(graph_, in.node()));
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = operand(i);
      return next_with(Datum::of(operands));
    }
    case Kind::Results: {
      const NodeId node = node_behind(graph_, in);
      if (node == NodeId::None) return nullptr;
      return next_with(evaluator_.arena.list_of(graph_[node].results, [](ValueId value) { return Datum::of(value); }));
    }
    case Kind::User: return next_if(user(step, state));

    case Kind::OpOf: return next_with(Datum::of(&evaluator_.op_of(in.node())));
    case Kind::Attribute: {
      const Datum value = OpFrame(evaluator_, in.node()).attribute(step.names[0]);
      return value.is(Datum::Kind::Unbound) ? nullptr : next_with(value);
    }
    case Kind::OtherAttributes: {
      const Datum others = OpFrame(evaluator_, in.node()).copied_attributes(step.names);
      return next_with(others);
    }
    case Kind::NoOtherAttributes: {
      if (mode_.lenient || graph_[in.node()].attributes == AttributesId::Empty) return &step + 1;
      const auto is_named = [&](const Attribute& stored) { return std::ranges::count(step.names, stored.name) > 0; };
      return next_if(std::ranges::all_of(graph_.attributes(in.node()), is_named) ||
                     OpFrame(evaluator_, in.node()).significant_attributes(step.names).size == 0);
    }

    case Kind::AsList:
    case Kind::Length:
    case Kind::Item:
    case Kind::Sublist:
    case Kind::Split: return next_if(list_step(step, state));

    case Kind::Member: return next_with(member(evaluator_, in, step.member, step.names[0]));
    case Kind::Present: return next_if(!in.is_none());
    case Kind::Constant:
      return next_if(in.is(Datum::Kind::Value) && evaluator_.stored_constant(in.value()) != ValueId::None);
    case Kind::Unify:
      if (in.is(Datum::Kind::Unbound)) return &step + 1;
      if (slot(step.out).is(Datum::Kind::Unbound)) return next_with(in);
      return next_if(holds(same(evaluator_, slot(step.out), in)));
    case Kind::Equals:
    case Kind::Approximates: return next_if(literal(step));
    case Kind::Evaluate: return next_with(evaluator_.evaluate(*step.code));
    case Kind::Let: evaluator_.assign(step.let->target, evaluator_.evaluate(step.let->value)); return &step + 1;
    case Kind::Check: return next_if(holds(evaluator_.test(*step.code)));
    default: return execute_control(step, state);
  }
}

const Step* Matcher::execute_control(const Step& step, uint64_t state) {
  switch (step.kind) {
    case Kind::Try:
      if (state != 0) return &step + step.jump;
      offer(step, 1);
      return &step + 1;
    case Kind::Jump: return &step + step.jump;
    case Kind::JumpIfBound: return &step + (slot(step.in).is(Datum::Kind::Unbound) ? 1 : step.jump);
    case Kind::JumpIfAbsent: return &step + (slot(step.in).is_none() ? step.jump : 1);
    case Kind::LoopBegin:
      set(step.other, Datum::of_int(0));
      for (const LoopVariable& variable : step.loop) {
        set(variable.collected, Datum::of(evaluator_.arena.array<Datum>(slot(step.in).size)));
      }
      return &step + 1;
    case Kind::LoopNext:
      if (slot(step.other).integer == slot(step.in).size) return &step + step.jump;
      return loop_next(step, slot(step.in), slot(step.other).integer) ? &step + 1 : nullptr;
    case Kind::LoopEnd:
      for (const LoopVariable& variable : step.loop) {
        const Datum item = slot(variable.item);
        // LoopBegin made this list, and each pass writes its own item.
        const_cast<Datum&>(slot(variable.collected).items[slot(step.other).integer]) =
            item.is_none() ? Datum::none() : item;
      }
      set(step.other, Datum::of_int(slot(step.other).integer + 1));
      return &step + step.jump;
    case Kind::Call: {
      const Datum subject = slot(step.in);
      const size_t caller_frame = std::exchange(evaluator_.frame, evaluator_.slots.size());
      evaluator_.slots.resize(evaluator_.frame + step.callee->frame_size);
      steps_left_ -= std::min<uint64_t>(steps_left_ - 1, step.callee->frame_size);  // so the limit bounds memory too
      slot(0) = subject;
      slot(Plan::kCaller).integer = std::bit_cast<intptr_t>(&step);
      slot(Plan::kCallerFrame) = Datum::of_size(caller_frame);
      return step.callee->steps.data();
    }
    case Kind::Return: {
      const auto* call = std::bit_cast<const Step*>(static_cast<intptr_t>(slot(Plan::kCaller).integer));
      const size_t callee_frame = std::exchange(evaluator_.frame, slot(Plan::kCallerFrame).integer);
      for (Slot i = 0; i < call->callee->parameter_count; ++i) {
        set(call->out + i, evaluator_.slots[callee_frame + Plan::kFirstParameter + i]);
      }
      return call + 1;
    }
    case Kind::NewGroup: group_ = ++group_count_; return &step + 1;
    default: return nullptr;  // a match that was not accepted
  }
}

bool Matcher::producer(const Step& step) {
  const Datum in = slot(step.in);
  const NodeId id = node_behind(graph_, in);
  if (id == NodeId::None) return false;
  const Node& node = graph_[id];
  if (step.ops.empty() ? node.role != Node::Role::Compute
                       : std::ranges::find(step.ops, &evaluator_.op_of(id)) == step.ops.end()) {
    return false;
  }
  if (node.role != Node::Role::Compute &&
      (node.role == Node::Role::Keep || graph_[node.scope].kind != Scope::Kind::Entry)) {
    return false;
  }
  if (node.scope != evaluator_.scope && nesting_ == 0) return false;
  const auto count = static_cast<int64_t>(present_operand_count(graph_, id));
  if (count < step.low || count > step.high) return false;
  if (!step.any_result && !mode_.lenient && node.results.size() > 1) {
    for (const ValueId result : node.results) {
      if (result != node.results.first && (graph_[result].use_count > 0 || result == in.value())) return false;
    }
  }
  if (index_of(id) >= claimed_by_.size()) claimed_by_.resize(graph_.node_ids().size());
  if (claimed_by_[id] == group_) return false;
  claims_.push_back({id, group_, std::exchange(claimed_by_[id], group_)});
  set(step.out, Datum::of(id));
  return true;
}

// `state` is one more than the next use or node to try.
bool Matcher::user(const Step& step, uint64_t state) {
  Datum from = step.in == kNoSlot ? Datum() : slot(step.in);
  if (from.is(Datum::Kind::List)) from = from.size == 0 ? Datum() : from.items[0];
  if (from.is(Datum::Kind::Node)) return false;
  NodeId found = NodeId::None;
  // An equal constant is the same operand, and no edge leads to it.
  if (from.is(Datum::Kind::Value) && evaluator_.stored_constant(from.value()) == ValueId::None) {
    const UseId use = state == 0 ? graph_[from.value()].first_use : static_cast<UseId>(state - 1);
    if (use == UseId::None) return false;
    found = graph_[use].user;
    offer(step, uint64_t{index_of(graph_[use].next)} + 1);
  } else {
    found = state == 0 ? graph_[evaluator_.scope].last : static_cast<NodeId>(state - 1);
    if (found == NodeId::None) return false;
    offer(step, uint64_t{index_of(graph_[found].previous)} + 1);
  }
  set(step.out, evaluator_.handle(found));
  return true;
}

bool Matcher::list_step(const Step& step, uint64_t state) {
  Datum list = slot(step.in);
  if (step.kind == Kind::AsList) {
    if (list.is(Datum::Kind::Value) && evaluator_.stored_constant(list.value()) != ValueId::None) {
      list = resolved(evaluator_, list);
    }
    if (list.is(Datum::Kind::Tensor) && list.tensor->rank() > 0) list = as_list(evaluator_, list);
    set(step.out, list);
    return list.is(Datum::Kind::List) || (list.is_unknown() && holds(list));
  }
  if (list.is_unknown()) {  // only an optimistic search comes this far
    for (const Slot out : {step.out, step.other}) {
      if (out != kNoSlot) set(out, list);
    }
    return true;
  }
  const std::span<const Datum> items = list.list();
  const auto part = [&](size_t start, size_t count) {
    Datum sublist = Datum::of(items.subspan(start, count));
    sublist.axis_rank = list.axis_rank;
    return sublist;
  };
  switch (step.kind) {
    case Kind::Length: return std::ssize(items) >= step.low && std::ssize(items) <= step.high;
    case Kind::Item: {
      const size_t index = step.low < 0 ? items.size() + step.low : step.low;
      Datum item = index < items.size() ? items[index] : Datum::none();
      item.axis_rank = std::max(item.axis_rank, list.axis_rank);
      set(step.out, item);
      return step.optional || !item.is_none();
    }
    case Kind::Sublist: {
      const size_t start = std::min<size_t>(step.low, items.size());
      set(step.out, part(start, items.size() - std::min<size_t>(start + step.high, items.size())));
      return true;
    }
    default:
      if (state < items.size()) offer(step, state + 1);
      set(step.out, part(0, state));
      set(step.other, part(state, items.size() - state));
      return true;
  }
}

bool Matcher::loop_next(const Step& step, const Datum& list, int64_t index) {
  for (const LoopVariable& variable : step.loop) {
    const Datum bound = slot(variable.list);
    const bool is_bound = !bound.is(Datum::Kind::Unbound);
    if (is_bound && (!bound.is(Datum::Kind::List) || bound.size != list.size)) return false;
    set(variable.item, is_bound ? bound.items[index] : Datum());
  }
  set(step.out, list.items[index]);
  return true;
}

// Whether a constant operand may make its op's result larger than the other operands do.
bool Matcher::broadcasts_others(const Datum& constant) {
  const Shape& shape = graph_[constant.value()].type->shape;
  if (shape.empty() || constant.use() == UseId::None) return false;
  const NodeId user = graph_[constant.use()].user;
  const Op& op = evaluator_.op_of(user);
  if (!op.is(Trait::Elementwise) || graph_[user].operands.size() < 2) return false;
  for (size_t from_end = 1; from_end <= shape.size(); ++from_end) {
    const int64_t extent = shape[shape.size() - from_end];
    bool covered = false;
    for (const UseId use : graph_[user].operands) {
      if (use == constant.use() || graph_[use].value == ValueId::None) continue;
      const Shape& other = graph_[graph_[use].value].type->shape;
      covered = covered || (other.size() >= from_end && (extent == 1 || other[other.size() - from_end] == extent));
    }
    if (!covered) return true;
  }
  return false;
}

bool Matcher::literal(const Step& step) {
  Datum actual = slot(step.in);
  const Datum expected = evaluator_.evaluate(*step.code);
  // Where the format cannot leave an operand out, what fills its place means the same.
  if (expected.is_none() && actual.is(Datum::Kind::Value) && actual.use() != UseId::None) {
    const NodeId user = graph_[actual.use()].user;
    const IdRange<UseId> operands = graph_[user].operands;
    OpFrame frame(evaluator_, user);
    const OperandDefinition* parameter =
        frame.definition().operand_at(index_of(actual.use()) - index_of(operands.first), operands.size());
    if (parameter != nullptr && parameter->fallback && evaluator_.stored_constant(actual.value()) != ValueId::None) {
      return equal(evaluator_, actual, frame.evaluate(*parameter->fallback)).is_true();
    }
  }
  if (actual.is(Datum::Kind::Value) && !expected.is(Datum::Kind::Value) && !expected.is_none()) {
    if (evaluator_.stored_constant(actual.value()) == ValueId::None) return false;
    if (expected.is_number() && broadcasts_others(actual)) return false;
    if (actual.use() != UseId::None) {
      const NodeId user = graph_[actual.use()].user;
      const size_t position = index_of(actual.use()) - index_of(graph_[user].operands.first);
      actual.axis_rank = OpFrame(evaluator_, user).axis_rank_of_operand(position);
    }
  }
  if (step.kind == Kind::Equals) return holds(equal(evaluator_, actual, expected));
  return holds(approximately(evaluator_, actual, expected));
}

}  // namespace rw
