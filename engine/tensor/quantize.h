#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

enum class Overflow : uint8_t { Clamp, Refuse };

// Stores the real values of `tensor` as integers, rounding halves away from zero.
Tensor quantize(const Tensor& tensor, DType dtype, const SharedQuantization& quantization, Overflow overflow);

// The quantization that covers [low, high] and holds 0 exactly. It is symmetric for signed types wider than a
// byte, whose kernels need a zero point of 0.
SharedQuantization quantization_for_range(DType dtype, double low, double high);

Tensor quantize_over_own_range(const Tensor& tensor, DType dtype);

}  // namespace rw
