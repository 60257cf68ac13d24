#include "engine/eval/operators.h"

#include <cmath>

#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

// Lists of at most this length are cheaper than tensors.
constexpr int64_t kShortList = 64;

bool is_scalar(const Datum& datum) { return datum.is_number() || datum.is(Kind::Symbol) || datum.is_unknown(); }
Datum dynamic_dimension() { return dimension_datum(kAnyExtent); }

// A number stored in 32 bits meets a literal in 32 bits, so that `alpha == 0.2` holds.
std::pair<double, double> comparable(const Datum& a, const Datum& b) {
  if (!a.has(Datum::kSingle) && !b.has(Datum::kSingle)) return {a.number(), b.number()};
  return {static_cast<float>(a.number()), static_cast<float>(b.number())};
}

Datum calculate_scalars(Evaluator& evaluator, Operator op, const Datum& a, const Datum& b) {
  if (a.is_unknown() || b.is_unknown()) return a.is_unknown() && !b.is_fault() ? a : b;
  if (!a.is_number() || !b.is_number()) {
    return evaluator.graph.interner.symbols.calculate(op, a, b).value_or(dynamic_dimension());
  }
  const bool real = a.is(Kind::Float) || b.is(Kind::Float);
  if (is_comparison(op)) {
    const auto [x, y] = comparable(a, b);
    return Datum::of_bool(real ? calculate(op, x, y) != 0 : calculate(op, a.integer, b.integer) != 0);
  }
  if (real || op == Operator::Divide || (op == Operator::Power && b.integer < 0)) {
    return Datum::of_real(calculate(op, a.number(), b.number()));
  }
  const bool can_overflow = op <= Operator::Multiply || op == Operator::Power;
  if (can_overflow && std::abs(calculate(op, a.number(), b.number())) > 0x1p63) {
    return Datum::fault("an integer does not fit 64 bits");
  }
  return Datum::of_int(calculate(op, a.integer, b.integer));
}

// True if all are, false if any is.
class Conjunction {
 public:
  // Whether the answer is now settled.
  bool add(Datum truth) {
    if (!truth.is_true() && !result_.is_false()) result_ = truth;
    return result_.is_false();
  }
  Datum result() const { return result_; }

 private:
  Datum result_ = Datum::of_bool(true);
};

Datum equal_numbers(const Datum& a, const Datum& b) {
  if (a.is(Kind::Float) || b.is(Kind::Float)) {
    const auto [x, y] = comparable(a, b);
    return Datum::of_bool(x == y);
  }
  const auto wrapped = [](const Datum& axis, const Datum& other) {
    return axis.integer < 0 ? axis.integer + (axis.axis_rank != 0 ? axis.axis_rank : other.axis_rank) : axis.integer;
  };
  return Datum::of_bool(wrapped(a, b) == wrapped(b, a));
}

// A number is compared with every item.
Datum equal_lists(Evaluator& evaluator, const Datum& list, const Datum& other, auto compare) {
  if (other.is(Kind::List) ? list.size != other.size : !is_scalar(other) || list.size == 0) {
    return Datum::of_bool(false);
  }
  Conjunction all;
  for (size_t i = 0; i < list.size; ++i) {
    Datum a = list.items[i];
    Datum b = other.is(Kind::List) ? other.items[i] : other;
    a.axis_rank = std::max(a.axis_rank, list.axis_rank);
    b.axis_rank = std::max(b.axis_rank, other.axis_rank);
    if (a.is(Kind::Int) && b.is(Kind::Int) && a.integer == b.integer) continue;
    if (all.add(compare(evaluator, a, b))) break;
  }
  return all.result();
}

Datum equal_to_tensor(Evaluator& evaluator, const Datum& array, const Datum& other) {
  const Tensor& tensor = *array.tensor;
  if (!is_scalar(other) && !other.is(Kind::List) && !other.is(Kind::Tensor)) return Datum::of_bool(false);
  if (!is_number(tensor.dtype)) return Datum::of_bool(other.is(Kind::Tensor) && identical(tensor, *other.tensor));
  const bool exact_as_list = !tensor.quantization && (!is_float(tensor.dtype) || bits(tensor.dtype) >= 32);
  if (exact_as_list && tensor.size() <= kShortList &&
      (is_scalar(other) || (tensor.rank() == 1 && other.is(Kind::List)))) {
    const Tensor flat = reshape(tensor, {tensor.size()});
    Datum list = as_list(evaluator, Datum::of(&flat));
    list.axis_rank = array.axis_rank;
    return equal_lists(evaluator, list, other, equal);
  }
  const Tensor expected = as_tensor(evaluator, other);
  if (other.is_number() ? tensor.size() == 0 : tensor.shape != expected.shape) return Datum::of_bool(false);
  // A scale is rounded, so a quantized 1 is 1 only to float precision.
  constexpr double kFloatPrecision = 1e-6;
  if (tensor.quantization) return Datum::of_bool(all_close(tensor, expected, kFloatPrecision, 0));
  return Datum::of_bool(all_equal(tensor, expected));
}

Datum equal_attributes(Evaluator& evaluator, const Datum& a, const Datum& b) {
  Conjunction all;
  all.add(Datum::of_bool(a.size == b.size));
  for (const Attribute& entry : a.attributes()) {
    const Datum* other = find_attribute(b.attributes(), entry.name);
    if (all.add(other == nullptr ? Datum::of_bool(false) : equal(evaluator, entry.value, *other))) break;
  }
  return all.result();
}

Datum equal_to_symbol(Evaluator& evaluator, const Datum& symbol, const Datum& other) {
  if (other.is(Kind::String)) {
    return Datum::of_bool(evaluator.graph.interner.symbols.text(symbol.integer) == other.text());
  }
  return is_scalar(other) ? calculate_scalars(evaluator, Operator::Equal, symbol, other) : Datum::of_bool(false);
}

}  // namespace

Datum truth(Evaluator& evaluator, Datum datum) {
  if (datum.is(Kind::Tensor)) {
    if (datum.tensor->size() != 1) throw Misuse("an array is neither true nor false; use all(...) or any(...)");
    datum = as_scalar(evaluator, evaluator.keep(reshape(*datum.tensor, {})));
  }
  if (datum.is_unknown()) return datum;
  if (datum.is(Kind::Symbol)) return dynamic_dimension();
  if (datum.is(Kind::List) && datum.has(Datum::kElementwise)) {
    if (datum.size != 1) throw Misuse("a list of comparisons is neither true nor false; use all(...) or any(...)");
    return datum.items[0];
  }
  if (datum.is(Kind::List) || datum.is(Kind::String) || datum.is(Kind::Attributes)) {
    return Datum::of_bool(datum.size > 0);
  }
  return Datum::of_bool(datum.is_number() ? datum.number() != 0 : !datum.is_none());
}

Datum calculate(Evaluator& evaluator, Operator op, Datum left, Datum right) {
  if (is_scalar(left) && is_scalar(right)) return calculate_scalars(evaluator, op, left, right);
  if (left.is(Kind::String) && right.is(Kind::String) && op == Operator::Add) {
    return Datum::of(evaluator.text("{}{}", left.text(), right.text()));
  }
  const auto has_elements = [](const Datum& d) {
    return is_scalar(d) || d.is(Kind::List) || d.is(Kind::Tensor) || d.is(Kind::Value);
  };
  if (op >= Operator::Equal && !(has_elements(left) && has_elements(right))) {
    const Datum whole = equal(evaluator, left, right);
    return op == Operator::Equal ? whole : negation(whole);
  }
  for (Datum* side : {&left, &right}) {
    *side = resolved(evaluator, *side);
    if (side->is_unknown()) return *side;
    if (side->is_none()) return Datum::fault("arithmetic on an absent operand or attribute");
  }
  // A short constant of integers joins a shape that may be symbolic.
  for (const auto& [side, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    if (side->is(Kind::Tensor) && side->tensor->rank() <= 1 && is_symbolic(evaluator, *other)) {
      *side = as_plain_data(evaluator, *side);
    }
  }
  if (is_scalar(left) && is_scalar(right)) return calculate_scalars(evaluator, op, left, right);
  if (op == Operator::MatMul || !(is_scalar(left) || is_flat(left)) || !(is_scalar(right) || is_flat(right))) {
    return evaluator.keep(calculate(op, as_tensor(evaluator, left), as_tensor(evaluator, right)));
  }

  const auto listed = [](const Datum& side) { return side.is(Kind::List) ? side.list() : std::span(&side, 1); };
  const std::span<const Datum> a = listed(left);
  const std::span<const Datum> b = listed(right);
  const std::span<Datum> items = evaluator.arena.array<Datum>(broadcast_shapes({std::ssize(a)}, {std::ssize(b)})[0]);
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = calculate_scalars(evaluator, op, a[i % a.size()], b[i % b.size()]);
  }
  return is_comparison(op) ? Datum::of(items).flagged(Datum::kElementwise) : Datum::of(items);
}

Datum equal(Evaluator& evaluator, Datum left, Datum right) {
  if (left.is_number() && right.is_number()) return equal_numbers(left, right);
  if (left.is_unknown() || right.is_unknown()) return left.is_unknown() ? left : right;
  if (left.is_none() || right.is_none()) return Datum::of_bool(left.is_none() && right.is_none());
  if (left.kind < right.kind) std::swap(left, right);
  switch (left.kind) {
    case Kind::Value: {
      ++evaluator.close_looks;
      if (right.is(Kind::Value) && left.value() == right.value()) return Datum::of_bool(true);
      const auto is_constant = [&](const Datum& d) { return evaluator.stored_constant(d.value()) != ValueId::None; };
      if (right.is(Kind::Value) && !(is_constant(left) && is_constant(right))) return Datum::of_bool(false);
      Datum held = resolved(evaluator, left);
      held.axis_rank = left.axis_rank;
      return equal(evaluator, held, resolved(evaluator, right));
    }
    case Kind::Tensor: return equal_to_tensor(evaluator, left, right);
    case Kind::List: return equal_lists(evaluator, left, right, equal);
    case Kind::Symbol: return equal_to_symbol(evaluator, left, right);
    case Kind::String:
      if (right.is(Kind::Symbol)) return equal_to_symbol(evaluator, right, left);
      return Datum::of_bool(right.is(Kind::String) && left.text() == right.text());
    case Kind::Attributes:
      return right.is(Kind::Attributes) ? equal_attributes(evaluator, left, right) : Datum::of_bool(false);
    case Kind::DType:
      if (right.is(Kind::String)) return Datum::of_bool(name_of(left.dtype()) == right.text());
      return Datum::of_bool(right.is(Kind::DType) && left.dtype() == right.dtype());
    case Kind::Op:
      if (right.is(Kind::String)) return Datum::of_bool(left.op->name() == right.text());
      [[fallthrough]];
    default: return Datum::of_bool(left.kind == right.kind && left.integer == right.integer && left.size == right.size);
  }
}

Datum same(Evaluator& evaluator, Datum left, Datum right) {
  if (left.is(Kind::List) && right.is(Kind::List)) return equal_lists(evaluator, left, right, same);
  if (!left.is(Kind::Value) || !right.is(Kind::Value)) return equal(evaluator, left, right);
  ++evaluator.close_looks;
  if (left.value() == right.value()) return Datum::of_bool(true);
  const ValueId a = evaluator.stored_constant(left.value());
  const ValueId b = a == ValueId::None ? a : evaluator.stored_constant(right.value());
  return Datum::of_bool(b != ValueId::None && identical(evaluator.graph.constant(a), evaluator.graph.constant(b)));
}

Datum approximately(Evaluator& evaluator, Datum constant, Datum expected) {
  constexpr double kRelative = 1e-3;
  const Tensor actual = as_tensor(evaluator, constant);
  const Tensor wanted = as_tensor(evaluator, expected);
  if (expected.is_number() ? actual.size() == 0 : actual.shape != wanted.shape) return Datum::of_bool(false);
  if (all_close(actual, wanted, kRelative, 0)) return Datum::of_bool(true);
  return Datum::of_bool(actual.quantization &&
                        all_close(actual, wanted, 0, std::ranges::min(actual.quantization->scale)));
}

Datum contains(Evaluator& evaluator, Datum container, Datum item) {
  if (container.is(Kind::String) && !item.is_unknown()) {
    if (!item.is(Kind::String)) throw Misuse(fmt::format("a string cannot contain {}", kind_name(item)));
    return Datum::of_bool(container.text().find(item.text()) != std::string_view::npos);
  }
  const Datum list = container.is(Kind::String) ? item : as_list(evaluator, container);
  if (list.is_unknown()) return list;
  Conjunction none_equal;
  for (Datum candidate : list.list()) {
    candidate.axis_rank = std::max(candidate.axis_rank, list.axis_rank);
    if (none_equal.add(negation(equal(evaluator, candidate, item)))) break;
  }
  return negation(none_equal.result());
}

}  // namespace rw
