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
      if (ours > 1 && theirs >= 0) {
        throw Undefined(fmt::format("the dimensions {} and {} do not broadcast", ours, theirs));
      }
      if (ours == 1 || theirs >= 0) {
        ours = theirs;
      } else if (ours < 0) {
        ours = kAnyExtent;
      }
    }
  }
  return shape_datum(e, result);
}

// The shape that `target` stands for. A -1 in it gets the one symbol that is left over, if the numbers cancel.
Datum reshaped_shape(Evaluator& e, Arguments a) {
  const Datum list = as_list(e, a[1]);
  if (list.is_unknown()) return list;
  Shape target = as_dimensions(e, list.list());
  if (a[0].is_unknown()) return shape_datum(e, target);
  const Shape source = as_dimensions(e, as_list(e, a[0]).list());
  const auto is_static = [](int64_t dimension) { return dimension >= 0; };
  Shape source_numbers;
  Shape target_numbers;
  Shape symbols;
  std::ranges::partition_copy(source, std::back_inserter(source_numbers), std::back_inserter(symbols), is_static);
  absl::InlinedVector<int64_t*, 2> free;
  for (int64_t& dimension : target) {
    auto* cancelled = is_symbol(dimension) ? std::ranges::find(symbols, dimension) : symbols.end();
    if (cancelled != symbols.end()) {
      symbols.erase(cancelled);
    } else if (is_static(dimension)) {
      target_numbers.push_back(dimension);
    } else {
      free.push_back(&dimension);
    }
  }
  const int64_t have = element_count(source_numbers);
  const int64_t need = element_count(target_numbers);
  const bool solvable = free.size() == 1 && *free[0] == kAnyExtent && need != 0;
  if (symbols.empty() && ((free.empty() && have != need) || (solvable && have % need != 0))) {
    throw Undefined(fmt::format("{} cannot be reshaped to {}", notation(e.graph, a[0]), notation(e.graph, list)));
  }
  if (solvable && symbols.empty()) *free[0] = have / need;
  if (solvable && symbols.size() == 1 && have == need) *free[0] = symbols[0];
  return shape_datum(e, target);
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
    {"random", "type", Known, random},
});

}  // namespace

std::span<const Function> type_functions() { return kFunctions; }

DType as_dtype(const Datum& datum) {
  if (datum.is_none()) throw Undefined("expected an element type, but found none");
  if (!datum.is(Kind::DType)) {
    throw Misuse(fmt::format("expected an element type such as f32, but found {}", kind_name(datum)));
  }
  return datum.dtype();
}

}  // namespace rw
