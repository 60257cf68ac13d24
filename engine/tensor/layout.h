// NumPy's functions that move elements without computing. They keep a tensor's quantization, axis included, and
// give real values only where no quantization can describe the result.
#pragma once

#include <optional>

#include "engine/tensor/tensor.h"

namespace rw {

// The indices start, start + step, ..., `count` of them.
struct Stride {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// Python's `start:stop:step` on a sequence of that length.
Stride sliced_range(int64_t length, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step);

Shape broadcast_shapes(const Shape& a, const Shape& b);

// One dimension of `shape` may be -1.
Tensor reshape(const Tensor& tensor, Shape shape);
Tensor transpose(const Tensor& tensor, std::span<const int64_t> permutation);
Tensor slice(const Tensor& tensor, size_t axis, Stride range);
Tensor take(const Tensor& tensor, const Tensor& indices, size_t axis);
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);
Tensor concatenate(std::vector<Tensor> tensors, int64_t axis);
// `widths` holds the counts before and after each axis.
Tensor pad(const Tensor& tensor, std::span<const int64_t> widths, const Tensor& filler);
Tensor tile(const Tensor& tensor, Shape repeats);

}  // namespace rw
