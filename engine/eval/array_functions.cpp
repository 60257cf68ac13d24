// NumPy's functions.
#include <cmath>
#include <numeric>

#include "engine/eval/functions.h"
#include "engine/eval/operators.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"
#include "engine/tensor/quantize.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

int64_t int_or(Evaluator& e, const Datum& argument, int64_t fallback) {
  return argument.is_none() ? fallback : as_int(e, argument);
}

Shape all_axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A vector as a list, which unlike a tensor can hold symbols; else none.
Datum as_vector(Evaluator& e, const Datum& argument) {
  const Datum held = resolved(e, argument);
  const bool integers = held.is(Kind::Tensor) && held.tensor->rank() == 1 && is_integer(real_dtype(*held.tensor));
  return is_flat(held) ? held : integers ? as_list(e, held) : Datum::none();
}

template <double (*Map)(double), bool KeepsIntegers = false>
Datum mapped(Evaluator& e, Arguments a) {
  const Datum x = resolved(e, a[0]);
  if (x.is_number()) return KeepsIntegers && !x.is(Kind::Float) ? x : Datum::of_real(Map(x.number()));
  const Tensor tensor = as_tensor(e, x);
  return e.keep(KeepsIntegers && !is_float(real_dtype(tensor)) ? tensor : map_reals(tensor, Map));
}

template <Operator Op>
Datum pairwise(Evaluator& e, Arguments a) {
  return calculate(e, Op, a[0], a[1]);
}

Datum reduced(Evaluator& e, Operator op, Datum values, const Datum& axis, const Datum& keep_dims) {
  values = resolved(e, values);
  const bool keeps = truth(e, keep_dims).is_true();
  if (is_flat(values) && axis.is_none() && !keeps && values.size > 0) {
    Datum result = values.items[0].is(Kind::Bool) ? Datum::of_int(values.items[0].integer) : values.items[0];
    for (const Datum& item : values.list().subspan(1)) result = calculate(e, op, result, item);
    return result;
  }
  const Tensor tensor = as_tensor(e, values);
  return as_scalar(e, e.keep(reduce(op, tensor, axis.is_none() ? all_axes(tensor.rank()) : as_ints(e, axis), keeps)));
}

template <Operator Op>
Datum accumulated(Evaluator& e, Arguments a) {
  return reduced(e, Op, a[0], a[1], a[2]);
}

// Python's with several arguments, NumPy's with one.
template <Operator Op>
Datum extreme(Evaluator& e, Arguments a) {
  if (a[1].size == 0) return reduced(e, Op, a[0], a[2], a[3]);
  Datum result = a[0];
  for (const Datum& other : a[1].list()) result = calculate(e, Op, result, other);
  return result;
}

Datum mean(Evaluator& e, Arguments a) {
  const Datum total = reduced(e, Operator::Add, a[0], a[1], a[2]);
  const int64_t groups = total.is(Kind::Tensor) ? total.tensor->size() : 1;
  return calculate(e, Operator::Divide, total, Datum::of_int(as_tensor(e, a[0]).size() / std::max<int64_t>(groups, 1)));
}

Datum absolute(Evaluator& e, Arguments a) {
  const Datum x = resolved(e, a[0]);
  if (x.is(Kind::Tensor) && !x.tensor->quantization && !is_signed(x.tensor->dtype)) {
    return is_float(x.tensor->dtype) ? e.keep(magnitudes(*x.tensor)) : x;
  }
  return calculate(e, Operator::Maximum, x, calculate(e, Operator::Subtract, Datum::of_int(0), x));
}

Datum clip(Evaluator& e, Arguments a) {
  const Datum raised = a[1].is_none() ? a[0] : calculate(e, Operator::Maximum, a[0], a[1]);
  return a[2].is_none() ? raised : calculate(e, Operator::Minimum, raised, a[2]);
}

Datum equal_elements(Evaluator& e, Arguments a) {
  if (is_symbolic(e, a[0]) || is_symbolic(e, a[1])) return calculate(e, Operator::Equal, a[0], a[1]);
  return e.keep(calculate(Operator::Equal, as_tensor(e, a[0]), as_tensor(e, a[1])));
}

Datum selected(Evaluator& e, Arguments a) {
  if (std::ranges::none_of(a, [&](const Datum& argument) { return is_symbolic(e, argument); })) {
    return e.keep(select(as_tensor(e, a[0]), as_tensor(e, a[1]), as_tensor(e, a[2])));
  }
  std::array<Datum, 3> parts;
  std::optional<size_t> length;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = as_scalar(e, a[i]);
    if (parts[i].is(Kind::Tensor)) parts[i] = as_list(e, parts[i]);
    if (!parts[i].is(Kind::List)) continue;
    if (!is_flat(parts[i])) throw NotKnown("a dimension is dynamic");
    length = broadcast_shapes({static_cast<int64_t>(length.value_or(1))}, {parts[i].size})[0];
  }
  const std::span<Datum> items = e.arena.array<Datum>(length.value_or(1));
  for (size_t i = 0; i < items.size(); ++i) {
    const auto item = [&](const Datum& part) { return part.is(Kind::List) ? part.items[i % part.size] : part; };
    const Datum chosen = truth(e, item(parts[0]));
    items[i] = chosen.is_unknown() ? chosen : item(parts[chosen.is_true() ? 1 : 2]);
  }
  return length ? Datum::of(items) : items[0];
}

Datum filled(Evaluator& e, const Datum& shape, const Datum& value, const Datum& dtype) {
  const Tensor filler = as_tensor(e, value);
  return e.keep(broadcast_to(dtype.is_none() ? filler : fitted(filler, as_dtype(dtype)), as_ints(e, shape)));
}

Datum eye(Evaluator& e, Arguments a) {
  const auto counting = [&](int64_t count, const Shape& shape) {
    const Shape numbers = all_axes(filled(e, Datum::of_int(count), Datum::of_bool(false), {}).tensor->size());
    return reshape(tensor_of<int64_t>(DType::I64, {count}, {numbers.begin(), numbers.end()}), shape);
  };
  const int64_t rows = as_int(e, a[0]);
  const int64_t columns = int_or(e, a[1], rows);
  Tensor result = cast(calculate(Operator::Equal, counting(rows, {rows, 1}), counting(columns, {columns})),
                       a[2].is_none() ? DType::F64 : as_dtype(a[2]));
  result.weak = a[2].is_none();
  return e.keep(result);
}

Datum reshaped(Evaluator& e, Arguments a) {
  const Shape shape = as_ints(e, a[1]);
  if (!is_symbolic(e, a[0]) || shape.size() > 1) return e.keep(reshape(as_tensor(e, a[0]), shape));
  const Datum held = resolved(e, a[0]);
  const Datum list = held.is(Kind::List) ? held : e.arena.list({&held, 1});
  const Tensor placeholder = Tensor::viewing(DType::I64, {list.size}, {});
  return reshape(placeholder, shape).rank() == 0 ? list.items[0] : list;
}

Datum transposed(Evaluator& e, Arguments a) {
  const Tensor tensor = as_tensor(e, a[0]);
  Shape axes = a[1].is_none() ? all_axes(tensor.rank()) : as_ints(e, a[1]);
  if (a[1].is_none()) std::ranges::reverse(axes);
  return e.keep(transpose(tensor, axes));
}

Tensor expanded(const Tensor& tensor, const Shape& axes) {
  std::vector<size_t> positions;
  for (const int64_t axis : axes) positions.push_back(wrapped_axis(axis, tensor.rank() + axes.size()));
  std::ranges::sort(positions);
  if (std::ranges::adjacent_find(positions) != positions.end()) throw Undefined("an axis is repeated");
  Shape shape = tensor.shape;
  for (const size_t position : positions) shape.insert(shape.begin() + position, 1);
  return reshape(tensor, shape);
}

Datum squeezed(Evaluator& e, Arguments a) {
  const Tensor tensor = as_tensor(e, a[0]);
  std::vector<bool> chosen(tensor.rank());
  for (const int64_t axis : a[1].is_none() ? Shape() : as_ints(e, a[1])) {
    chosen[wrapped_axis(axis, tensor.rank())] = true;
  }
  Shape shape;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (a[1].is_none() ? tensor.shape[axis] != 1 : !chosen[axis]) shape.push_back(tensor.shape[axis]);
  }
  return e.keep(reshape(tensor, shape));
}

template <bool Stacks>
Datum joined(Evaluator& e, Arguments a) {
  const Datum parts = as_list(e, a[0]);
  if (parts.is_unknown()) return parts;
  const int64_t axis = int_or(e, a[1], 0);
  if (std::ranges::any_of(parts.list(), [&](const Datum& part) { return is_symbolic(e, part); })) {
    std::vector<Datum> items;
    for (const Datum& part : parts.list()) {
      const Datum held = Stacks ? as_scalar(e, part) : as_vector(e, part);
      if (Stacks ? held.is(Kind::List) || held.is(Kind::Tensor) : held.is_none()) {
        throw NotKnown("a dimension is dynamic");
      }
      std::ranges::copy(Stacks ? std::span(&held, 1) : held.list(), std::back_inserter(items));
    }
    return e.arena.list(items);
  }
  std::vector<Tensor> tensors;
  for (const Datum& part : parts.list()) {
    tensors.push_back(Stacks ? expanded(as_tensor(e, part), {axis}) : as_tensor(e, part));
  }
  return e.keep(concatenate(std::move(tensors), axis));
}

Datum taken(Evaluator& e, Arguments a) {
  if (is_symbolic(e, a[0])) return subscript(e, a[0], a.subspan(1, 1));
  const Tensor tensor = a[2].is_none() ? reshape(as_tensor(e, a[0]), {-1}) : as_tensor(e, a[0]);
  return e.keep(take(tensor, as_tensor(e, a[1]), wrapped_axis(int_or(e, a[2], 0), tensor.rank())));
}

Datum padded(Evaluator& e, Arguments a) {
  const Tensor tensor = as_tensor(e, a[0]);
  const Tensor widths = broadcast_to(as_tensor(e, a[1]), {static_cast<int64_t>(tensor.rank()), 2});
  return e.keep(pad(tensor, elements<int64_t>(widths), as_tensor(e, a[2].is_none() ? Datum::of_int(0) : a[2])));
}

Datum flipped(Evaluator& e, Arguments a) {
  Tensor tensor = as_tensor(e, a[0]);
  for (const int64_t signed_axis : a[1].is_none() ? all_axes(tensor.rank()) : as_ints(e, a[1])) {
    const size_t axis = wrapped_axis(signed_axis, tensor.rank());
    tensor = slice(tensor, axis, sliced_range(tensor.shape[axis], {}, {}, -1));
  }
  return e.keep(tensor);
}

Datum repeated(Evaluator& e, Arguments a) {
  const Tensor tensor = a[2].is_none() ? reshape(as_tensor(e, a[0]), {-1}) : as_tensor(e, a[0]);
  const size_t axis = wrapped_axis(int_or(e, a[2], 0), tensor.rank());
  const Shape positions = all_axes(tensor.shape[axis]);
  const Tensor column = tensor_of<int64_t>(DType::I64, {tensor.shape[axis], 1}, {positions.begin(), positions.end()});
  return e.keep(take(tensor, reshape(broadcast_to(column, {tensor.shape[axis], as_int(e, a[1])}), {-1}), axis));
}

Datum casted(Evaluator& e, Arguments a) {
  if (a[1].is_none()) return is_symbolic(e, a[0]) ? resolved(e, a[0]) : e.keep(as_tensor(e, a[0]));
  const DType dtype = as_dtype(a[1]);
  if (is_symbolic(e, a[0]) && is_integer(dtype) && bits(dtype) >= 32) return resolved(e, a[0]);
  return e.keep(cast(as_tensor(e, a[0]), dtype));
}

Datum quantized(Evaluator& e, Arguments a) {
  const Type& like = *type_of(e, a[1]);
  const Tensor tensor = as_tensor(e, a[0]);
  if (like.dtype == DType::Unknown) throw NotKnown("the type to quantize to is not known");
  if (like.quantization) return e.keep(quantize(tensor, like.dtype, like.quantization, Overflow::Refuse));
  return e.keep(like.scaling == Type::Scaling::Settled ? fitted(tensor, like.dtype)
                                                       : quantize_over_own_range(tensor, like.dtype));
}

Datum from_buffer(Evaluator& e, Arguments a) {
  std::string_view bytes = as_text(a[0]);
  const DType dtype = a[1].is_none() ? DType::F64 : as_dtype(a[1]);
  const int64_t width = bits(dtype) / 8;
  const int64_t offset = int_or(e, a[3], 0);
  const int64_t available = width == 0 || offset < 0 ? -1 : std::ssize(bytes) - offset;
  const int64_t count = int_or(e, a[2], -1);
  if (available < 0 || (count < 0 ? available % width != 0 : count > available / width)) {
    throw Undefined(fmt::format("{} bytes do not hold these {} elements", bytes.size(), name_of(dtype)));
  }
  bytes = bytes.substr(offset, count < 0 ? available : count * width);
  return e.keep(Tensor::owning(dtype, {std::ssize(bytes) / width}, std::string(bytes)));
}

Datum close(Evaluator& e, Arguments a) {
  const auto tolerance = [&](size_t i, double fallback) {
    return a[i].is_none() ? fallback : elements<double>(reshape(as_tensor(e, a[i]), {}))[0];
  };
  return Datum::of_bool(all_close(as_tensor(e, a[0]), as_tensor(e, a[1]), tolerance(2, 1e-5), tolerance(3, 1e-8)));
}

// Of a permutation, making an array would cost more than sorting it.
Datum sorting_order(Evaluator& e, Arguments a) {
  const std::span<const Datum> items = a[0].is(Kind::List) ? a[0].list() : std::span<const Datum>();
  if (items.empty() || !std::ranges::all_of(items, [](const Datum& item) { return item.is(Kind::Int); })) {
    return e.keep(argsort(as_tensor(e, a[0])));
  }
  const std::span<Datum> order = e.arena.array<Datum>(items.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = Datum::of_size(i);
  std::ranges::sort(order, {}, [&](const Datum& i) { return std::pair(items[i.integer].integer, i.integer); });
  return Datum::of(std::span<const Datum>(order));
}

using enum Function::Needs;
using enum Operator;

constexpr auto kFunctions = std::to_array<Function>({
    {"abs", "x", Numbers, absolute},
    {"sqrt", "x", Numbers, mapped<std::sqrt>},
    {"exp", "x", Numbers, mapped<std::exp>},
    {"log", "x", Numbers, mapped<std::log>},
    {"sin", "x", Numbers, mapped<std::sin>},
    {"cos", "x", Numbers, mapped<std::cos>},
    {"tan", "x", Numbers, mapped<std::tan>},
    {"arcsin", "x", Numbers, mapped<std::asin>},
    {"arccos", "x", Numbers, mapped<std::acos>},
    {"arctan", "x", Numbers, mapped<std::atan>},
    {"tanh", "x", Numbers, mapped<std::tanh>},
    {"erf", "x", Numbers, mapped<std::erf>},
    {"round", "x", Numbers, mapped<std::nearbyint, true>},
    {"floor", "x", Numbers, mapped<std::floor, true>},
    {"ceil", "x", Numbers, mapped<std::ceil, true>},
    {"minimum", "a b", Numbers, pairwise<Minimum>},
    {"maximum", "a b", Numbers, pairwise<Maximum>},
    {"equal", "a b", Numbers, equal_elements},
    {"clip", "a min? max?", Numbers, clip},
    {"sum", "a axis? keepdims?", Numbers, accumulated<Add>},
    {"prod", "a axis? keepdims?", Numbers, accumulated<Multiply>},
    {"mean", "a axis? keepdims?", Numbers, mean},
    {"min", "a *others axis? keepdims?", Numbers, extreme<Minimum>},
    {"max", "a *others axis? keepdims?", Numbers, extreme<Maximum>},
    {"argsort", "a", Numbers, sorting_order},
    {"allclose", "a b rtol? atol?", Numbers, close},
    {"where", "condition a b", Numbers, selected},

    {"array", "a dtype?", Numbers, casted},
    {"cast", "a dtype", Numbers, casted},
    {"quantize", "a like", Numbers, quantized},
    {"zeros", "shape dtype?", Known,
     [](Evaluator& e, Arguments a) { return filled(e, a[0], Datum::of_real(0), a[1]); }},
    {"ones", "shape dtype?", Known, [](Evaluator& e, Arguments a) { return filled(e, a[0], Datum::of_real(1), a[1]); }},
    {"full", "shape fill_value dtype?", Known, [](Evaluator& e, Arguments a) { return filled(e, a[0], a[1], a[2]); }},
    {"eye", "n m? dtype?", Known, eye},
    {"frombuffer", "buffer dtype? count? offset?", Known, from_buffer},
    {"tobytes", "a", Numbers,
     [](Evaluator& e, Arguments a) { return Datum::of(e.arena.text(as_tensor(e, a[0]).bytes_to_read().view)); }},

    {"reshape", "a shape", Numbers, reshaped},
    {"transpose", "a axes?", Numbers, transposed},
    {"squeeze", "a axis?", Numbers, squeezed},
    {"expand_dims", "a axis", Numbers,
     [](Evaluator& e, Arguments a) { return e.keep(expanded(as_tensor(e, a[0]), as_ints(e, a[1]))); }},
    {"concatenate", "arrays axis?", Numbers, joined<false>},
    {"stack", "arrays axis?", Numbers, joined<true>},
    {"take", "a indices axis?", Numbers, taken},
    {"pad", "a pad_width constant_values?", Numbers, padded},
    {"flip", "a axis?", Numbers, flipped},
    {"repeat", "a repeats axis?", Numbers, repeated},
    {"tile", "a reps", Numbers,
     [](Evaluator& e, Arguments a) { return e.keep(tile(as_tensor(e, a[0]), as_ints(e, a[1]))); }},
    {"broadcast_to", "a shape", Numbers,
     [](Evaluator& e, Arguments a) { return e.keep(broadcast_to(as_tensor(e, a[0]), as_ints(e, a[1]))); }},
});

}  // namespace

std::span<const Function> array_functions() { return kFunctions; }

}  // namespace rw
