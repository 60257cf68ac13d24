#include "engine/tensor/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/tensor/arithmetic.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/quantize.h"
#include "engine/tensor/strided.h"

namespace rw {
namespace {

bool is_per_axis(const Tensor& tensor) { return tensor.quantization && tensor.quantization->per_axis(); }
bool varies_along(const Tensor& tensor, size_t axis) {
  return is_per_axis(tensor) && static_cast<size_t>(tensor.quantization->axis) == axis;
}

SharedQuantization on_axis(const Tensor& tensor, size_t axis) {
  Quantization moved = *tensor.quantization;
  moved.axis = static_cast<int>(axis);
  return std::make_shared<const Quantization>(std::move(moved));
}

// The quantization of the given channels alone.
SharedQuantization of_channels(const Quantization& all, std::span<const int64_t> channels) {
  Quantization chosen;
  for (const int64_t channel : channels) {
    chosen.scale.push_back(all.scale[channel]);
    chosen.zero_point.push_back(all.zero_point[channel]);
  }
  if (channels.empty()) return nullptr;
  chosen.axis = chosen.per_axis() ? all.axis : 0;
  return std::make_shared<const Quantization>(std::move(chosen));
}

void require_movable(const Tensor& tensor) {
  if (bits(tensor.dtype) < 8 || tensor.quantization) require_numbers(tensor);
}

// Elements of less than a byte are moved as whole bytes.
size_t element_width(DType dtype) { return std::max(bits(dtype) / 8, 1); }

Tensor in_whole_bytes(Tensor tensor) {
  tensor.quantization = nullptr;
  return bits(tensor.dtype) < 8 ? cast(tensor, DType::I8) : tensor;
}

DType whole_dtype(const Tensor& tensor) { return bits(tensor.dtype) < 8 ? DType::I8 : tensor.dtype; }

// Undoes `in_whole_bytes`, for elements that came from `model`.
Tensor in_kind_of(const Tensor& model, const Tensor& moved) {
  Tensor result = cast(moved, model.dtype);
  result.weak = model.weak;
  result.quantization = model.quantization;
  return result;
}

// A tensor of the kind of `model`, whose bytes `fill` writes.
Tensor rearranged(const Tensor& model, const Shape& shape, int cost, std::function<void(char*)> fill) {
  require_movable(model);
  const auto recipe = [width = element_width(model.dtype), shape, fill = std::move(fill)] {
    std::string bytes(element_count(shape) * width, '\0');
    if (!bytes.empty()) fill(bytes.data());
    return bytes;
  };
  return in_kind_of(model, Tensor::computed(whole_dtype(model), shape, cost, recipe));
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

// The elements at `start + index . strides`, for each index of `shape`.
Tensor strided(const Tensor& tensor, const Shape& shape, const Shape& strides, int64_t start) {
  require_movable(tensor);
  const auto open = [=] {
    return element_count(shape) == 0 ? Tensor::Reader() : strided_reader(in_whole_bytes(tensor), shape, strides, start);
  };
  // A small part of a large recipe is kept, or each look at it would compute the whole.
  constexpr int64_t kSmallPart = 16384;
  const int cost = !tensor.is_at_hand() && element_count(shape) <= kSmallPart ? Tensor::kRunNow : tensor.cost();
  return in_kind_of(tensor, Tensor::streamed(whole_dtype(tensor), shape, cost, open));
}

int64_t count_before(const Shape& shape, size_t axis) { return element_count(std::span(shape).first(axis)); }
int64_t count_from(const Shape& shape, size_t axis) { return element_count(std::span(shape).subspan(axis)); }

// What the tensors' quantizations become when they are joined, or nothing if their real values must be joined.
std::optional<SharedQuantization> joined_quantization(std::span<const Tensor> tensors, size_t axis) {
  const Tensor& first = tensors[0];
  const auto all = [&](auto holds) {
    return std::ranges::all_of(tensors, [&](const Tensor& t) { return t.dtype == first.dtype && holds(t); });
  };
  if (!varies_along(first, axis) &&
      all([&](const Tensor& t) { return same_quantization(t.quantization, first.quantization); })) {
    return first.quantization;
  }
  if (!all([&](const Tensor& t) {
        return varies_along(t, axis) || (t.quantization && t.shape[axis] == 1 && !is_per_axis(t));
      })) {
    return std::nullopt;
  }
  Quantization joined{{}, {}, static_cast<int>(axis)};
  for (const Tensor& tensor : tensors) {
    require_numbers(tensor);
    std::ranges::copy(tensor.quantization->scale, std::back_inserter(joined.scale));
    std::ranges::copy(tensor.quantization->zero_point, std::back_inserter(joined.zero_point));
  }
  return std::make_shared<const Quantization>(std::move(joined));
}

}  // namespace

Stride sliced_range(int64_t length, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
  if (step == 0) throw Undefined("a slice's step cannot be 0");
  step = std::clamp(step, -length - 1, length + 1);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = step > 0 ? length : length - 1;
  const auto clamped = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + length : bound, low, high); };
  const int64_t first = start ? clamped(*start) : step > 0 ? low : high;
  const int64_t end = stop ? clamped(*stop) : step > 0 ? high : low;
  return {first, step, std::max<int64_t>(0, (end - first + step + (step > 0 ? -1 : 1)) / step)};
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const int64_t left = a[a.size() - i];
    const int64_t right = b[b.size() - i];
    if (left != right && left != 1 && right != 1) {
      throw Undefined(fmt::format("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b)));
    }
    result[result.size() - i] = left == 1 ? right : left;
  }
  return result;
}

Tensor reshape(const Tensor& tensor, Shape shape) {
  const Shape asked = shape;
  if (auto* free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = tensor.size() / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != tensor.size()) {
    throw Undefined(fmt::format("cannot reshape {} to {}", shape_text(tensor.shape), shape_text(asked)));
  }
  if (tensor.quantization) require_numbers(tensor);
  Tensor result = tensor;
  result.shape = shape;
  if (!is_per_axis(tensor)) return result;
  const size_t channels = tensor.quantization->axis;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == tensor.shape[channels] && count_before(shape, axis) == count_before(tensor.shape, channels)) {
      result.quantization = on_axis(tensor, axis);
      return result;
    }
  }
  return reshape(cast(tensor, DType::F32), shape);
}

Tensor transpose(const Tensor& tensor, std::span<const int64_t> permutation) {
  Shape axes;
  for (const int64_t axis : permutation) axes.push_back(static_cast<int64_t>(wrapped_axis(axis, tensor.rank())));
  Shape in_order(tensor.rank());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (!std::ranges::is_permutation(axes, in_order)) {
    throw Undefined(fmt::format("{} is not a permutation of {} axes", shape_text(permutation), tensor.rank()));
  }
  if (axes == in_order) return tensor;
  const Shape source_strides = strides_of(tensor.shape);
  Shape shape;
  Shape strides;
  for (const int64_t axis : axes) {
    shape.push_back(tensor.shape[axis]);
    strides.push_back(source_strides[axis]);
  }
  Tensor result = strided(tensor, shape, strides, 0);
  if (is_per_axis(tensor)) {
    result.quantization = on_axis(tensor, std::ranges::find(axes, tensor.quantization->axis) - axes.begin());
  }
  return result;
}

Tensor slice(const Tensor& tensor, size_t axis, Stride range) {
  Shape shape = tensor.shape;
  Shape strides = strides_of(shape);
  const int64_t start = range.start * strides[axis];
  shape[axis] = range.count;
  strides[axis] *= range.step;
  Tensor result = strided(tensor, shape, strides, start);
  if (varies_along(tensor, axis)) {
    std::vector<int64_t> channels(range.count);
    for (int64_t i = 0; i < range.count; ++i) channels[i] = range.start + i * range.step;
    result.quantization = of_channels(*tensor.quantization, channels);
  }
  return result;
}

Tensor take(const Tensor& tensor, const Tensor& indices, size_t axis) {
  if (!is_integer(real_dtype(indices)) && indices.size() > 0) throw Undefined("indices must be integers");
  const int64_t length = tensor.shape[axis];
  std::vector<int64_t> rows = elements<int64_t>(indices);
  for (int64_t& row : rows) {
    if (row < -length || row >= length) {
      throw Undefined(fmt::format("index {} is out of range for a length of {}", row, length));
    }
    row += row < 0 ? length : 0;
  }
  Shape shape = tensor.shape;
  shape[axis] = static_cast<int64_t>(rows.size());
  Tensor result = rearranged(tensor, shape, tensor.cost(), [=](char* out) {
    const Bytes source = in_whole_bytes(tensor).bytes_to_read();
    const size_t run = count_from(tensor.shape, axis + 1) * element_width(tensor.dtype);
    for (int64_t outer = 0, end = count_before(tensor.shape, axis); outer < end; ++outer) {
      for (const int64_t row : rows) out = std::copy_n(&source.view[(outer * length + row) * run], run, out);
    }
  });
  if (varies_along(tensor, axis)) result.quantization = of_channels(*tensor.quantization, rows);
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return reshape(result, shape);
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape == shape) return tensor;
  if (broadcast_shapes(tensor.shape, shape) != shape) {
    throw Undefined(fmt::format("cannot broadcast {} to {}", shape_text(tensor.shape), shape_text(shape)));
  }
  if (tensor.size() == 1 && bits(tensor.dtype) >= 8) return Tensor::filled(tensor, shape);
  const size_t added = shape.size() - tensor.rank();
  Shape strides = strides_of(tensor.shape);
  for (size_t axis = 0; axis < tensor.rank(); ++axis) strides[axis] *= tensor.shape[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), added, 0);
  Tensor result = strided(tensor, shape, strides, 0);
  if (is_per_axis(tensor)) result.quantization = on_axis(tensor, tensor.quantization->axis + added);
  return result;
}

Tensor concatenate(std::vector<Tensor> tensors, int64_t signed_axis) {
  if (tensors.empty()) throw Undefined("there is nothing to concatenate");
  const size_t axis = wrapped_axis(signed_axis, tensors[0].rank());
  Shape shape = tensors[0].shape;
  int64_t length = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == shape.size()) shape[axis] = tensor.shape[axis];
    if (tensor.shape != shape) {
      throw Undefined(fmt::format("cannot concatenate {} and {} on axis {}", shape_text(tensors[0].shape),
                                  shape_text(tensor.shape), axis));
    }
    length += shape[axis];
  }
  shape[axis] = length;

  const std::optional<SharedQuantization> quantization = joined_quantization(tensors, axis);
  const Promoted common = promoted(tensors);
  int cost = 0;
  for (Tensor& tensor : tensors) {
    if (!quantization) tensor = tensor.weak ? fitted(tensor, common.dtype) : cast(tensor, common.dtype);
    cost += tensor.cost();
  }
  Tensor result = rearranged(tensors[0], shape, cost, [=](char* out) {
    const size_t width = element_width(tensors[0].dtype);
    const size_t row = count_from(shape, axis) * width;
    for (const Tensor& tensor : tensors) {
      const Bytes source = in_whole_bytes(tensor).bytes_to_read();
      const size_t run = count_from(tensor.shape, axis) * width;
      for (size_t outer = 0; outer * run < source.view.size(); ++outer) {
        std::memcpy(out + outer * row, &source.view[outer * run], run);
      }
      out += run;
    }
  });
  result.weak = common.weak;
  result.quantization = quantization.value_or(nullptr);
  return result;
}

Tensor pad(const Tensor& tensor, std::span<const int64_t> widths, const Tensor& filler) {
  Tensor result = tensor;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    std::vector<Tensor> parts = {result};
    for (const size_t side : {0, 1}) {
      Shape shape = result.shape;
      shape[axis] = widths[2 * axis + side];
      if (shape[axis] == 0) continue;
      Tensor border = broadcast_to(filler, shape);
      SharedQuantization quantization = result.quantization;
      if (varies_along(result, axis)) {  // new channels borrow the first one's scale
        quantization = of_channels(*quantization, std::vector<int64_t>(shape[axis], 0));
      }
      if (quantization) border = quantize(border, result.dtype, quantization, Overflow::Refuse);
      parts.insert(side == 0 ? parts.begin() : parts.end(), border);
    }
    if (parts.size() > 1) result = concatenate(parts, static_cast<int64_t>(axis));
  }
  return result;
}

Tensor tile(const Tensor& tensor, Shape repeats) {
  const size_t rank = std::max(repeats.size(), tensor.rank());
  Shape source = tensor.shape;
  source.insert(source.begin(), rank - source.size(), 1);
  repeats.insert(repeats.begin(), rank - repeats.size(), 1);
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (size_t axis = 0; axis < rank; ++axis) {
    spaced.insert(spaced.end(), {1, source[axis]});
    repeated.insert(repeated.end(), {repeats[axis], source[axis]});
    merged.push_back(element_count(std::span(repeated).last(2)));
  }
  return reshape(broadcast_to(reshape(tensor, spaced), repeated), merged);
}

}  // namespace rw
