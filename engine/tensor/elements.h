// Between a tensor's bytes and numbers. All computing is done on double or on int64_t.
#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

// Throws Undefined for strings, complex numbers and opaque quantization.
void require_numbers(const Tensor& tensor);

// The element type that arithmetic sees: f32 for a quantized tensor.
inline DType real_dtype(const Tensor& tensor) { return tensor.quantization ? DType::F32 : tensor.dtype; }

// The elements, dequantized. `Number` is double or int64_t.
template <typename Number>
std::vector<Number> elements(const Tensor& tensor);

// Converts as a C cast does: integers wrap, and floats truncate or round.
template <typename Number>
std::string encode(DType dtype, std::span<const Number> numbers);

template <typename Number>
Tensor tensor_of(DType dtype, Shape shape, const std::vector<Number>& numbers) {
  return Tensor::owning(dtype, std::move(shape), encode<Number>(dtype, numbers));
}

// Calls `action` with a zero of the type that computes on `dtype`.
auto with_number_type(DType dtype, auto action) { return is_float(dtype) ? action(0.0) : action(int64_t{0}); }

// NumPy's astype, on real values.
Tensor cast(const Tensor& tensor, DType dtype);

// Like cast, but throws Undefined for a number that does not fit: a fraction in an integer, or an overflow.
Tensor fitted(const Tensor& tensor, DType dtype);

}  // namespace rw
