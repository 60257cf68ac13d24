#include "engine/eval/evaluator.h"

#include "dsl/error.h"
#include "dsl/limits.h"
#include "engine/eval/external.h"
#include "engine/eval/functions.h"
#include "engine/eval/operators.h"

namespace rw {
namespace {

using Kind = Code::Kind;

constexpr uint64_t kStepsPerOp = 24;

}  // namespace

uint64_t search_steps(const Graph& graph) {
  return limits::kSearchSteps + limits::kSearchStepsPerElement * (graph.node_ids().size() + graph.use_count());
}

void Evaluator::reset(Slot frame_size) {
  pulse.beat();
  arena.clear();
  if (!tensors_.empty()) tensors_.clear();
  known_values.start_search();
  scratch_.clear();
  slots.resize(frame_size);
  std::ranges::fill(slots, Datum());
  frame = 0;
  steps_ = 0;
}

void Evaluator::spend(uint64_t steps) {
  steps_ += steps;
  if (steps_ > limits::kSearchSteps && steps_ > search_steps(graph)) {
    throw Misuse(fmt::format("the expressions at one node may take at most {} steps", search_steps(graph)));
  }
  if (arena.size() > limits::kScratchBytes) {
    throw Misuse(fmt::format("the lists and strings at one node may take at most {} MiB", limits::kScratchBytes >> 20));
  }
}

// A list that holds another twice is small, but whoever reads it goes through both.
void Evaluator::spend_on_nested(std::span<const Datum> items) {
  for (const Datum& item : items) {
    if (!item.is(Datum::Kind::List)) continue;
    spend(item.size);
    spend_on_nested(item.list());
  }
}

Datum Evaluator::evaluate_assigned(const Code& code, Datum result_count) {
  return code.is(Kind::Make) ? evaluate_guarded(code, result_count) : evaluate(code);
}

Datum Evaluator::evaluate_guarded(const Code& code, Datum result_count) {
  const size_t scratch_size = scratch_.size();
  const auto given_up = [&](Datum unknown) {
    scratch_.resize(scratch_size);
    last_unknown = code.span;
    return unknown;
  };
  try {
    return evaluate_compound(code, result_count);
  } catch (const NotKnown& reason) {
    return given_up(Datum::unknown(arena.text(reason.what())));
  } catch (const Undefined& reason) {
    return given_up(Datum::fault(arena.text(reason.what())));
  } catch (const Misuse& misuse) {
    throw Error(code.span, misuse.what());
  }
}

Datum Evaluator::evaluate_compound(const Code& code, Datum result_count) {
  switch (code.kind) {
    case Kind::List:
    case Kind::Comprehension: return evaluate_list(code);
    case Kind::Index: {
      const Datum base = evaluate(code.args[0]);
      const Datum subscripts = base.is_unknown() ? base : evaluate_list(code);
      return subscripts.is_unknown() ? subscripts : subscript(*this, base, subscripts.list());
    }
    case Kind::Slice: return evaluate_list(code).flagged(Datum::kSlice);
    case Kind::Member: return member(*this, evaluate(code.args[0]), code.member, code.name);
    case Kind::Binary:
    case Kind::Equal:
    case Kind::In: {
      const Datum left = evaluate(code.args[0]);
      const Datum right = evaluate(code.args[1]);
      if (code.is(Kind::Binary)) return calculate(*this, code.op, left, right);
      return code.is(Kind::Equal) ? equal(*this, left, right) : contains(*this, right, left);
    }
    case Kind::Not: return negation(test(code.args[0]));
    case Kind::And:
    case Kind::Or: return evaluate_logic(code);
    case Kind::Coalesce: {
      const Datum left = evaluate(code.args[0]);
      return left.is_none() ? evaluate(code.args[1]) : left;
    }
    case Kind::Conditional: {
      const Datum condition = test(code.args[1]);
      return condition.is_unknown() ? condition : evaluate(code.args[condition.is_true() ? 0 : 2]);
    }
    case Kind::Is: ++close_looks; return tester->test(*code.plan, evaluate(code.args[0]), code.negated);
    case Kind::Function:
    case Kind::Def: return evaluate_function(code);
    case Kind::Make: return evaluate_make(code, result_count);
    default: throw Misuse("this cannot stand here");
  }
}

Datum Evaluator::test(const Code& condition) {
  const Datum value = evaluate(condition);
  if (value.is(Datum::Kind::Bool)) return value;
  try {
    return truth(*this, value);
  } catch (const Misuse& misuse) {
    throw Error(condition.span, misuse.what());
  }
}

// One side can decide alone, even if the other is unknown.
Datum Evaluator::evaluate_logic(const Code& code) {
  const bool decisive = code.is(Kind::Or);
  const auto decides = [&](Datum side) { return !side.is_unknown() && side.is_true() == decisive; };
  const Datum left = test(code.args[0]);
  if (decides(left)) return left;
  const Datum right = test(code.args[1]);
  return decides(right) || !left.is_unknown() ? right : left;
}

Datum Evaluator::push_items(const Code& code) {
  if (!code.is(Kind::Star)) {
    const Datum item = evaluate(code);
    scratch_.push_back(item);
    return item.is_fault() ? item : Datum::none();
  }
  const Datum starred = evaluate(code.args[0]);
  // An op with one result gives that value, not a list.
  const bool one_result = code.args[0].is(Kind::Make) && starred.is(Datum::Kind::Value);
  const Datum list = one_result ? Datum::of(std::span(&starred, 1)) : as_list(*this, starred);
  if (list.is_unknown()) return list;
  scratch_.insert(scratch_.end(), list.list().begin(), list.list().end());
  return Datum::none();
}

Datum Evaluator::push_comprehension(const Code& code, size_t clause) {
  if (clause == code.args.size()) return push_items(code.args[0]);
  const std::vector<Code>& loop = code.args[clause].args;
  const Datum items = as_list(*this, evaluate(loop[1]));
  if (items.is_unknown()) return items;
  for (const Datum& item : items.list()) {
    spend(1);
    assign(loop[0], item);
    Datum outcome = Datum::of_bool(true);
    for (size_t i = 2; i < loop.size() && outcome.is_true(); ++i) outcome = test(loop[i]);
    if (outcome.is_true()) outcome = push_comprehension(code, clause + 1);
    if (outcome.is_unknown()) return outcome;
    if (scratch_.size() > limits::kListElements) {
      throw Undefined(fmt::format("a list may have at most {} items", limits::kListElements));
    }
  }
  return Datum::none();
}

Datum Evaluator::pop_list(size_t start) {
  const Datum list = arena.list(std::span(scratch_).subspan(start));
  spend_on_nested(list.list());
  scratch_.resize(start);
  return list;
}

// An item that is merely unknown stays in the list, so that a shape can be known in part.
Datum Evaluator::evaluate_list(const Code& code) {
  const size_t start = scratch_.size();
  Datum failure = code.is(Kind::Comprehension) ? push_comprehension(code, 1) : Datum::none();
  for (size_t i = code.is(Kind::Index) ? 1 : 0; i < code.args.size() && !code.is(Kind::Comprehension); ++i) {
    failure = push_items(code.args[i]);
    if (failure.is_unknown()) break;
  }
  const Datum list = pop_list(start);
  return failure.is_unknown() ? failure : list;
}

void Evaluator::assign(const Code& target, Datum value) {
  if (target.is(Kind::Load)) {
    slot(target.slot) = value;
    return;
  }
  Datum parts = value;
  try {
    parts = as_list(*this, value);
  } catch (const std::runtime_error& cause) {
    throw Error(target.span, cause.what());
  }
  if (!parts.is_unknown() && parts.size != target.args.size()) {
    parts = Datum::fault(text("{} items are unpacked into {} names", parts.size, target.args.size()));
  }
  for (size_t i = 0; i < target.args.size(); ++i) assign(target.args[i], parts.is_unknown() ? parts : parts.items[i]);
}

Datum Evaluator::evaluate_function(const Code& code) {
  absl::InlinedVector<Datum, 8> arguments;
  for (const Code& argument : code.args) arguments.push_back(evaluate(argument));
  return code.is(Kind::Def) ? call(*code.def, arguments)
                            : rw::call(*this, *code.function, {arguments.data(), arguments.size()});
}

Datum Evaluator::call(const Def& def, std::span<const Datum> arguments) {
  if (def.external) return call_external(*this, def, arguments);
  if (call_depth_ == limits::kCallDepth) {
    throw Misuse(fmt::format("calls of `{}` nest more than {} deep", def.name, limits::kCallDepth));
  }
  spend(1);
  const Scoped depth(call_depth_, call_depth_ + 1);
  const Scoped own_frame(frame, slots.size());
  slots.insert(slots.end(), arguments.begin(), arguments.end());
  slots.resize(frame + def.frame_size);
  const Datum result = evaluate(def.body);
  slots.resize(frame);
  return result;
}

Datum Evaluator::evaluate_make(const Code& code, Datum result_count) {
  if (maker == nullptr) throw Misuse("an op can be made only in a replacement; to look for one, use `is`");
  const Datum op = evaluate(code.args[0]);
  if (op.is_unknown()) return op;
  if (op.is_none()) return Datum::fault("the branch that matched does not bind this op");
  if (!op.is(Datum::Kind::Op)) throw Misuse(fmt::format("{} is not an op", kind_name(op)));

  const size_t start = scratch_.size();
  absl::InlinedVector<Attribute, 8> attributes;
  Datum failure;
  for (const Code& argument : std::span(code.args).subspan(1)) {
    if (argument.is(Kind::Keyword)) {
      attributes.push_back({argument.name, evaluate(argument.args[0])});
      attributes.back().value.flags &= ~(Datum::kIsDefault | Datum::kReference);
    } else if (argument.is(Kind::DoubleStar)) {
      failure = evaluate(argument.args[0]);
      if (failure.is(Datum::Kind::Attributes)) {
        attributes.insert(attributes.end(), failure.attributes().begin(), failure.attributes().end());
      } else if (!failure.is_none() && !failure.is_unknown()) {
        throw Misuse(fmt::format("`**` needs attributes, not {}", kind_name(failure)));
      }
    } else {
      failure = push_items(argument);
    }
    if (failure.is_unknown()) break;
  }
  const Datum operands = pop_list(start);
  if (failure.is_unknown()) return failure;
  spend(kStepsPerOp);
  return maker->make({op.op, operands.list(), {attributes.data(), attributes.size()}, {}}, result_count, code.span);
}

std::string_view Evaluator::formatted(fmt::string_view format, fmt::format_args args) {
  fmt::memory_buffer buffer;
  fmt::vformat_to(fmt::appender(buffer), format, args);
  return arena.text({buffer.data(), buffer.size()});
}

}  // namespace rw
