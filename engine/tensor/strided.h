// Gathers the elements of a transpose, a slice or a broadcast.
#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

// Reads the elements at `start + index . strides`, for each index of `shape`. They must be whole bytes.
Tensor::Reader strided_reader(const Tensor& source, const Shape& shape, const Shape& strides, int64_t start);

}  // namespace rw
