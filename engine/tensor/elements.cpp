#include "engine/tensor/elements.h"

#include <fmt/format.h>

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstring>

namespace rw {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are read in place");

// Calls `action` with a zero of the C++ type of a whole-byte element.
void with_element_type(DType dtype, auto action) {
  switch (dtype) {
    case DType::I8: return action(int8_t{});
    case DType::I16: return action(int16_t{});
    case DType::I32: return action(int32_t{});
    case DType::I64: return action(int64_t{});
    case DType::Bool:
    case DType::U8: return action(uint8_t{});
    case DType::U16: return action(uint16_t{});
    case DType::U32: return action(uint32_t{});
    case DType::U64: return action(uint64_t{});
    case DType::F16: return action(Eigen::half{0});
    case DType::BF16: return action(Eigen::bfloat16{0});
    case DType::F32: return action(0.0F);
    case DType::F64: return action(0.0);
    default: throw Undefined(fmt::format("rules cannot compute with {} elements", name_of(dtype)));
  }
}

template <typename To, typename From>
To converted(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr double kLimit = 0x1p63;  // past it the cast is undefined
    return static_cast<To>(std::abs(value) < kLimit ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

bool is_packed(DType dtype) { return is_integer(dtype) && bits(dtype) < 8; }

template <typename Number>
std::vector<Number> stored_elements(const Tensor& tensor) {
  const Bytes bytes = tensor.bytes();
  std::vector<Number> numbers(tensor.size());
  if (is_packed(tensor.dtype)) {
    const int width = bits(tensor.dtype);
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = (static_cast<uint8_t>(bytes.view[i * width / 8]) >> (i * width % 8)) & ((1 << width) - 1);
      numbers[i] = code > highest(tensor.dtype) ? code - (1 << width) : code;
    }
    return numbers;
  }
  with_element_type(tensor.dtype, [&](auto element) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(static_cast<void*>(&element), &bytes.view[i * sizeof(element)], sizeof(element));
      numbers[i] = converted<Number>(element);
    }
  });
  return numbers;
}

}  // namespace

void require_numbers(const Tensor& tensor) {
  if (!is_number(tensor.dtype)) {
    throw Undefined(fmt::format("rules cannot compute with {} elements", name_of(tensor.dtype)));
  }
  if (tensor.quantization && tensor.quantization->opaque != 0) {
    throw Undefined("rules cannot compute with blockwise or custom quantization");
  }
  const Bytes wide = tensor.dtype == DType::U64 ? tensor.bytes() : Bytes();
  for (size_t top = sizeof(uint64_t) - 1; top < wide.view.size(); top += sizeof(uint64_t)) {
    if (static_cast<int8_t>(wide.view[top]) < 0) throw Undefined("rules cannot compute with integers above 2 ** 63");
  }
}

template <typename Number>
std::vector<Number> elements(const Tensor& tensor) {
  require_numbers(tensor);
  std::vector<Number> numbers = stored_elements<Number>(tensor);
  if (const Quantization* quantization = tensor.quantization.get()) {
    const size_t channels = quantization->scale.size();
    const size_t run = channels == 1 ? 1 : element_count(std::span(tensor.shape).subspan(quantization->axis + 1));
    for (size_t i = 0; i < numbers.size(); ++i) {
      const size_t channel = channels == 1 ? 0 : i / run % channels;
      const double steps = static_cast<double>(numbers[i]) - static_cast<double>(quantization->zero_point[channel]);
      numbers[i] = converted<Number>(static_cast<float>(steps * quantization->scale[channel]));
    }
  }
  return numbers;
}

template <typename Number>
std::string encode(DType dtype, std::span<const Number> numbers) {
  std::string bytes(byte_count(dtype, static_cast<int64_t>(numbers.size())), '\0');
  if (is_packed(dtype)) {
    const int width = bits(dtype);
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = converted<uint8_t>(numbers[i]) & ((1 << width) - 1);
      bytes[i * width / 8] = static_cast<char>(bytes[i * width / 8] | code << (i * width % 8));
    }
    return bytes;
  }
  with_element_type(dtype, [&](auto element) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      element = converted<decltype(element)>(dtype == DType::Bool ? Number(numbers[i] != 0) : numbers[i]);
      std::memcpy(&bytes[i * sizeof(element)], &element, sizeof(element));
    }
  });
  return bytes;
}

template std::vector<double> elements(const Tensor&);
template std::vector<int64_t> elements(const Tensor&);
template std::string encode(DType, std::span<const double>);
template std::string encode(DType, std::span<const int64_t>);

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype && !tensor.quantization) {
    Tensor same = tensor;
    same.weak = false;
    return same;
  }
  require_numbers(tensor);
  require_numbers(Tensor::viewing(dtype, {}, {}));
  return Tensor::computed(dtype, tensor.shape, tensor.cost(), [=] {
    return with_number_type(real_dtype(tensor),
                            [&]<typename Number>(Number) { return encode<Number>(dtype, elements<Number>(tensor)); });
  });
}

Tensor fitted(const Tensor& tensor, DType dtype) {
  if (const std::optional<Tensor> filler = tensor.filler(); filler && bits(dtype) >= 8) {
    return Tensor::filled(fitted(*filler, dtype), tensor.shape);
  }
  Tensor result = cast(tensor, dtype);
  const DType from = real_dtype(tensor);
  if (from == dtype || (is_float(dtype) && bits(dtype) >= 32 && from != DType::F64)) return result;
  with_number_type(is_float(dtype) ? dtype : from, [&]<typename Number>(Number) {
    const std::vector<Number> before = elements<Number>(tensor);
    const std::vector<Number> after = elements<Number>(result);
    for (size_t i = 0; i < before.size(); ++i) {
      const bool fits = is_float(dtype) ? std::isfinite(before[i]) == std::isfinite(after[i])
                                        : before[i] == after[i] && (is_signed(dtype) || before[i] >= 0);
      if (!fits) throw Undefined(fmt::format("{} does not fit {}", before[i], name_of(dtype)));
    }
  });
  return result;
}

}  // namespace rw
