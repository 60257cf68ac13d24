// Functions that state and derive types and shapes, which may be known only in part.
#include <cmath>
#include <random>

#include "engine/eval/functions.h"
#include "engine/eval/operators.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/quantize.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

SharedQuantization stated_quantization(Evaluator& e, const Type& type, const Datum& scale, const Datum& zero_point,
                                       const Datum& axis) {
  const Quantization* before = type.quantization.get();
  Quantization stated;
  if (scale.is_none() && before == nullptr) throw Undefined("a zero point needs a scale");
  if (scale.is_none()) stated.scale = before->scale;
  for (const double step : scale.is_none() ? std::vector<double>() : elements<double>(as_tensor(e, scale))) {
    stated.scale.push_back(static_cast<float>(step));
  }
  if (stated.scale.empty() ||
      !std::ranges::all_of(stated.scale, [](float step) { return step > 0 && std::isfinite(step); })) {
    throw Undefined("a scale must be a positive number");
  }
  const Shape zeros = !zero_point.is_none()
                          ? as_ints(e, zero_point)
                          : Shape{before == nullptr || before->opaque != 0 ? 0 : before->zero_point[0]};
  if (zeros.size() != 1 && zeros.size() != stated.scale.size()) {
    throw Undefined("there must be as many zero points as scales");
  }
  for (size_t i = 0; i < stated.scale.size(); ++i) stated.zero_point.push_back(zeros[i % zeros.size()]);
  for (const int64_t zero : zeros) {
    if (!is_integer(type.dtype)) throw Undefined(fmt::format("{} cannot be quantized", name_of(type.dtype)));
    if (zero < lowest(type.dtype) || zero > highest(type.dtype)) {
      throw Undefined(fmt::format("the zero point {} does not fit {}", zero, name_of(type.dtype)));
    }
  }
  if (stated.per_axis()) {
    const int64_t given = !axis.is_none() ? as_int(e, axis) : before == nullptr ? 0 : before->axis;
    stated.axis =
        static_cast<int>(given < 0 ? wrapped_axis(given, type.shape.size()) : std::min<int64_t>(given, INT8_MAX));
  }
  return std::make_shared<const Quantization>(std::move(stated));
}

// An unknown argument leaves that part of the type open.
Datum like(Evaluator& e, Arguments a) {
  for (const Datum& argument : a) {
    if (argument.is_fault()) return argument;
  }
  const auto& [base, shape, dtype, scale, zero_point, axis, range] = std::tie(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
  Type type = *type_of(e, base);
  if (base.is(Kind::DType)) type.scaling = Type::Scaling::Settled;
  if (!shape.is_none()) {
    const Datum dimensions = as_list(e, shape);
    type.ranked = !dimensions.is_unknown();
    type.shape = type.ranked ? as_dimensions(e, dimensions.list()) : Shape();
  }
  if (!dtype.is_none() && (dtype.is_unknown() || as_dtype(dtype) != type.dtype)) {
    type.dtype = dtype.is_unknown() ? DType::Unknown : dtype.dtype();
    type.scaling = dtype.is_unknown() ? Type::Scaling::Open : Type::Scaling::Settled;
    type.quantization = nullptr;
  }
  const bool quantizes = !scale.is_none() || !zero_point.is_none() || !range.is_none();
  if (scale.is_unknown() || zero_point.is_unknown() || range.is_unknown() ||
      (quantizes && type.dtype == DType::Unknown)) {
    type.scaling = Type::Scaling::Needed;
    type.quantization = nullptr;
  } else if (!range.is_none()) {
    const std::vector<double> bounds = elements<double>(as_tensor(e, range));
    if (bounds.size() != 2) throw Misuse("`range=` takes [low, high]");
    type.scaling = Type::Scaling::Settled;
    type.quantization = quantization_for_range(type.dtype, bounds[0], bounds[1]);
  } else if (quantizes) {
    type.scaling = Type::Scaling::Settled;
    type.quantization = stated_quantization(e, type, scale, zero_point, axis);
  }
  return Datum::of(e.graph.interner.type(type));
}

Datum broadcast(Evaluator& e, Arguments a) {
  Shape result;
  for (const Datum& argument : a[0].list()) {
    const Datum list = as_list(e, argument);
    if (list.is_unknown()) return list;
    const Shape shape = as_dimensions(e, list.list());
    if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t i = 0; i < shape.size(); ++i) {
      int64_t& ours = result[result.size() - shape.size() + i];
      const int64_t theirs = shape[i];
      if (theirs == 1 || theirs == ours) continue;
      if (ours != 1 && ours >= 0 && theirs >= 0) {
        throw Undefined(fmt::format("the dimensions {} and {} do not broadcast", ours, theirs));
      }
      if (ours == 1 || theirs >= 0) {
        ours = theirs;
      } else if (ours < 0) {
        ours = is_symbol(ours) && is_symbol(theirs) ? e.graph.interner.symbols.broadcast(ours, theirs) : kAnyExtent;
      }
    }
  }
  return shape_datum(e, result);
}

// The shape that `target` stands for. One -1 or unknown in it gets what is left over.
Datum reshaped_shape(Evaluator& e, Arguments a) {
  const Datum list = as_list(e, a[1]);
  if (list.is_unknown()) return list;
  Shape target = as_dimensions(e, list.list());
  const auto open = std::ranges::count(target, kAnyExtent);
  if (a[0].is_unknown() || open > 1) return shape_datum(e, target);
  Shape stated = target;
  std::ranges::replace(stated, kAnyExtent, 1);
  const Datum have = size_datum(e, as_dimensions(e, items_of(e, a[0])));
  const Datum need = size_datum(e, stated);
  if (open == 1 && equal(e, need, Datum::of_int(0)).is_true()) return shape_datum(e, target);
  const Datum rest = calculate(e, open == 0 ? Operator::Subtract : Operator::Modulo, have, need);
  if (have.is(Kind::Int) && need.is(Kind::Int) && rest.integer != 0) {
    throw Undefined(fmt::format("{} cannot be reshaped to {}", notation(e.graph, a[0]), notation(e.graph, list)));
  }
  const Datum left_over = open == 0 ? Datum() : calculate(e, Operator::FloorDivide, have, need);
  return e.arena.list_of(target,
                         [&](int64_t extent) { return extent == kAnyExtent ? left_over : dimension_datum(extent); });
}

// A reshape took `before` to `target`. Gives what it should take `after` to: each dimension that has changed scales the
// one of `target` that holds it.
Datum followed_shape(Evaluator& e, Arguments a) {
  const auto dimensions = [&](size_t i) { return as_dimensions(e, items_of(e, a[i])); };
  const Shape before = dimensions(0);
  const Shape after = dimensions(1);
  const Shape target = dimensions(2);
  if (before.size() != after.size()) throw Undefined("its operand's rank has changed");
  const auto leading = [&](const Shape& shape, size_t count) { return size_datum(e, std::span(shape).first(count)); };
  const auto divides = [&](Datum part, Datum whole) {
    return equal(e, calculate(e, Operator::Modulo, whole, part), Datum::of_int(0)).is_true();
  };
  const std::span<Datum> result = e.arena.array<Datum>(target.size());
  std::ranges::transform(target, result.begin(), dimension_datum);
  size_t first = 0;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    if (before[axis] == after[axis]) continue;
    // Several can hold a dimension of 1. One of that size is the likeliest.
    size_t holder = target.size();
    for (size_t i = target.size(); i-- > first;) {
      if (!divides(leading(target, i), leading(before, axis)) ||
          !divides(leading(before, axis + 1), leading(target, i + 1))) {
        continue;
      }
      if (holder == target.size() || target[i] == before[axis] || target[holder] != before[axis]) holder = i;
    }
    if (holder == target.size()) throw Undefined(fmt::format("it splits axis {}, and either part could change", axis));
    result[holder] = calculate(e, Operator::Multiply,
                               calculate(e, Operator::FloorDivide, result[holder], dimension_datum(before[axis])),
                               dimension_datum(after[axis]));
    first = std::min(holder + (target[holder] == before[axis] ? 1 : 0), target.size() - 1);
  }
  return Datum::of(result);
}

Datum subgraph(Evaluator& e, Arguments a) {
  if (e.maker == nullptr) throw Misuse("a graph can be made only in a replacement");
  return e.maker->make_body(a[0].list());
}

Datum returning(Evaluator& e, Arguments a) {
  if (e.maker == nullptr) throw Misuse("a graph can be made only in a replacement");
  if (!a[0].is(Kind::Scope)) throw Misuse(fmt::format("expected a graph, but found {}", kind_name(a[0])));
  return e.maker->with_outputs(a[0], a[1].is(Kind::List) ? a[1].list() : a.subspan(1));
}

// The n-th constant of a type is the same on every run, and in both graphs of a test.
Datum random(Evaluator& e, Arguments a) {
  if (e.random_counts == nullptr) throw Misuse("`random` is for tests");
  const Type& type = *type_of(e, a[0]);
  if (!type.is_static() || !is_number(type.dtype)) throw Misuse("`random` takes a type such as f32[8, 3]");
  const std::string key = notation(e.graph, Datum::of(&type));
  std::vector<uint32_t> seed(key.begin(), key.end());
  seed.push_back((*e.random_counts)[key]++);
  Tensor tensor = Tensor::computed(type.dtype, type.shape, 0, [=] {
    std::seed_seq sequence(seed.begin(), seed.end());
    std::mt19937 bits(sequence);
    const auto low = is_float(type.dtype) ? -1 : static_cast<double>(std::max<int64_t>(lowest(type.dtype), -127));
    const auto high = is_float(type.dtype) ? 1 : static_cast<double>(std::min<int64_t>(highest(type.dtype), 127) + 1);
    std::vector<double> numbers(element_count(type.shape));
    for (double& number : numbers) {
      number = low + (high - low) * static_cast<double>(bits()) * 0x1p-32;
      if (!is_float(type.dtype)) number = std::floor(number);
    }
    return encode<double>(type.dtype, numbers);
  });
  tensor.quantization = type.quantization;
  require_fitting_quantization(Type::of(tensor));
  return e.keep(tensor);
}

using enum Function::Needs;

constexpr auto kFunctions = std::to_array<Function>({
    {"like", "x shape? dtype? scale? zero_point? axis? range?", Anything, like},
    {"broadcast", "*shapes", Known, broadcast},
    {"reshaped", "shape target", Anything, reshaped_shape},
    {"literal", "x", Anything,
     [](Evaluator&, Arguments a) { return Datum::of_bool(!a[0].is(Kind::Value) && !a[0].is_none()); }},
    {"followed", "before after target", Known, followed_shape},
    {"random", "type", Known, random},
    {"subgraph", "*types", Known, subgraph},
    {"returning", "body values", Known, returning},
    {"opset", "", Known, [](Evaluator& e, Arguments) { return Datum::of_int(e.graph[e.scope].opset); }},
});

}  // namespace

std::span<const Function> type_functions() { return kFunctions; }

}  // namespace rw
