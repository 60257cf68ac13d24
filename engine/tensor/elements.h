// Between a tensor's bytes and numbers. All computing is done on double or on int64_t, or on float where that gives the
// same.
#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

// Throws Undefined for strings, complex numbers and opaque quantization.
void require_numbers(const Tensor& tensor);

// The element type that arithmetic sees: f32 for a quantized tensor.
inline DType real_dtype(const Tensor& tensor) { return tensor.quantization ? DType::F32 : tensor.dtype; }

// Whether a float holds each real value of the tensor.
inline bool fits_float(const Tensor& tensor) { return real_dtype(tensor) == DType::F32 || bits(tensor.dtype) <= 16; }

// Reads a tensor's elements, dequantized, a part at a time. `Number` is float, double or int64_t.
template <typename Number>
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor);
  // The caller may change them. They are valid until the next call.
  std::span<Number> operator()(int64_t first, int64_t count);

 private:
  DType dtype_;
  SharedQuantization quantization_;
  int64_t channel_run_;
  Tensor::Reader read_;
  std::vector<double> codes_;
  std::vector<Number> numbers_;
};

// How many elements in a row share a scale.
int64_t channel_run(const Shape& shape, const Quantization& quantization);

// Calls `visit(channel, start, end)` for each stretch of a part whose elements share a scale. It counts from `first`.
void for_each_channel(int64_t run, size_t channels, int64_t first, int64_t count, auto visit) {
  for (int64_t start = 0, end = 0; start < count; start = end) {
    end = std::min(count, start + run - (first + start) % run);
    visit((first + start) / run % channels, start, end);
  }
}

// All of them.
template <typename Number>
std::vector<Number> elements(const Tensor& tensor);

// Converts as a C cast does: integers wrap, and floats truncate or round.
template <typename Number>
void encode(DType dtype, std::span<const Number> numbers, std::string& bytes);

template <typename Number>
std::string encode(DType dtype, std::span<const Number> numbers) {
  std::string bytes;
  encode(dtype, numbers, bytes);
  return bytes;
}

// Reads the encoded form of what `numbers(first, count)` gives.
Tensor::Reader encoding(DType dtype, auto numbers) {
  return [dtype, numbers = std::move(numbers), bytes = std::string()](int64_t first, int64_t count) mutable {
    const auto part = numbers(first, count);
    encode<typename decltype(part)::value_type>(dtype, part, bytes);
    return std::string_view(bytes);
  };
}

template <typename Number>
Tensor tensor_of(DType dtype, Shape shape, const std::vector<Number>& numbers) {
  return Tensor::owning(dtype, std::move(shape), encode<Number>(dtype, numbers));
}

// Calls `action` with a zero of the type that computes on `dtype`.
auto with_number_type(DType dtype, auto action) { return is_float(dtype) ? action(0.0) : action(int64_t{0}); }

// Likewise, with a float if the caller knows that it is enough.
auto with_number_type(DType dtype, bool float_is_enough, auto action) {
  return float_is_enough ? action(0.0F) : with_number_type(dtype, action);
}

// NumPy's astype, on real values.
Tensor cast(const Tensor& tensor, DType dtype);

// Like cast, but throws Undefined for a number that does not fit: a fraction in an integer, or an overflow.
Tensor fitted(const Tensor& tensor, DType dtype);

}  // namespace rw
