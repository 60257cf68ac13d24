// `base[...]`: NumPy's indexing, and the shape in a type such as `f32[2, 3]`.
#include "engine/eval/operators.h"
#include "engine/tensor/layout.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

bool is_slice(const Datum& subscript) { return subscript.is(Kind::List) && subscript.has(Datum::kSlice); }

Stride stride_of(Evaluator& evaluator, const Datum& slice, int64_t length) {
  const auto bound = [&](size_t i) {
    return slice.items[i].is_none() ? std::nullopt : std::optional(as_int(evaluator, slice.items[i]));
  };
  return sliced_range(length, bound(0), bound(1), bound(2).value_or(1));
}

Datum item_at(Evaluator& evaluator, const Datum& list, Datum index) {
  if (!index.is(Kind::Int)) index = as_scalar(evaluator, index);
  if (index.is_unknown()) return index;
  if (is_slice(index)) {
    const Stride stride = stride_of(evaluator, index, list.size);
    const std::span<Datum> items = evaluator.arena.array<Datum>(stride.count);
    for (int64_t i = 0; i < stride.count; ++i) items[i] = list.items[stride.start + i * stride.step];
    return Datum::of(items);
  }
  if (index.is(Kind::List) || index.is(Kind::Tensor)) {
    const Datum indices = as_list(evaluator, index);
    if (indices.size > 0 && indices.items[0].is(Kind::Bool)) throw Misuse("a mask cannot index; use a comprehension");
    const Datum items = evaluator.arena.list_of(indices.list(), [&](Datum i) { return item_at(evaluator, list, i); });
    const auto fault = std::ranges::find_if(items.list(), &Datum::is_fault);
    return fault == items.list().end() ? items : *fault;
  }
  const int64_t position = index.is(Kind::Int) ? index.integer : as_int(evaluator, index);
  const int64_t length = list.size;
  if (position < -length || position >= length) {
    return Datum::fault(evaluator.text("index {} is out of range for a length of {}", position, length));
  }
  Datum item = list.items[position < 0 ? position + length : position];
  item.axis_rank = std::max(item.axis_rank, list.axis_rank);
  return item;
}

Datum substring(Evaluator& evaluator, std::string_view text, const Datum& subscript) {
  if (!is_slice(subscript)) throw Misuse("a string takes a slice, such as [1:], not an index");
  const Stride stride = stride_of(evaluator, subscript, std::ssize(text));
  const std::span<char> letters = evaluator.arena.array<char>(stride.count);
  for (int64_t i = 0; i < stride.count; ++i) letters[i] = text[stride.start + i * stride.step];
  return Datum::of(std::string_view(letters.data(), letters.size()));
}

Datum index_tensor(Evaluator& evaluator, Tensor tensor, std::span<const Datum> subscripts) {
  size_t axis = 0;
  int arrays = 0;
  for (const Datum& subscript : subscripts) {
    if (subscript.is_none()) {
      Shape shape = tensor.shape;
      shape.insert(shape.begin() + axis++, 1);
      tensor = reshape(tensor, shape);
      continue;
    }
    if (axis >= tensor.rank()) throw Undefined("an array has fewer axes than it is given indices");
    if (is_slice(subscript)) {
      tensor = slice(tensor, axis, stride_of(evaluator, subscript, tensor.shape[axis]));
      ++axis;
      continue;
    }
    const Tensor indices = as_tensor(evaluator, subscript);
    if (indices.rank() > 0 && ++arrays > 1) throw Misuse("only one axis at a time can be indexed by a list");
    tensor = take(tensor, indices, axis);
    axis += indices.rank();
  }
  return as_scalar(evaluator, evaluator.keep(std::move(tensor)));
}

}  // namespace

Datum subscript(Evaluator& evaluator, Datum base, std::span<const Datum> subscripts) {
  if (base.is(Kind::DType) || base.is(Kind::Type)) {
    Type type = *type_of(evaluator, base);
    type.ranked = true;
    type.shape = as_dimensions(evaluator, subscripts);
    return Datum::of(evaluator.graph.interner.type(type));
  }
  base = resolved(evaluator, base);
  if (base.is_unknown()) return base;
  if (subscripts.size() == 1 && !subscripts[0].is_none()) {
    const Datum& index = subscripts[0];
    if (base.is(Kind::List)) return item_at(evaluator, base, index);
    if (base.is(Kind::String)) return substring(evaluator, base.text(), index);
    if (base.is(Kind::Attributes) && index.is(Kind::String)) {
      return member(evaluator, base, Member::Other, index.text());
    }
    // Permutations and shapes: short lists of integers need no tensor.
    constexpr int64_t kShort = 16;
    if (base.is(Kind::Tensor) && base.tensor->rank() == 1 && base.tensor->size() <= kShort &&
        is_integer(base.tensor->dtype) && bits(base.tensor->dtype) >= 32 && !base.tensor->quantization) {
      return item_at(evaluator, as_list(evaluator, base), index);
    }
  }
  return index_tensor(evaluator, as_tensor(evaluator, base), subscripts);
}

}  // namespace rw
