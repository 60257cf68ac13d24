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

template <typename Element>
Element element_at(std::string_view bytes, size_t index) {
  Element element;
  std::memcpy(static_cast<void*>(&element), &bytes[index * sizeof(element)], sizeof(element));
  return element;
}

// By their bits. Looking one up is faster than converting it.
const std::vector<float>& all_halves() {
  static const std::vector<float> kHalves = [] {
    std::vector<float> halves(size_t{1} << 16);
    for (size_t i = 0; i < halves.size(); ++i) {
      halves[i] = Eigen::numext::bit_cast<Eigen::half>(static_cast<uint16_t>(i));
    }
    return halves;
  }();
  return kHalves;
}

// Packed elements are counted from the start of the first byte, and `skipped` of them are left out.
template <typename Number>
void decode(DType dtype, std::string_view bytes, size_t skipped, std::span<Number> numbers) {
  if (is_packed(dtype)) {
    const int width = bits(dtype);
    for (size_t i = 0, bit = skipped * width; i < numbers.size(); ++i, bit += width) {
      const int code = (static_cast<uint8_t>(bytes[bit / 8]) >> (bit % 8)) & ((1 << width) - 1);
      numbers[i] = static_cast<Number>(code > highest(dtype) ? code - (1 << width) : code);
    }
    return;
  }
  constexpr size_t kWorthATable = 4096;
  if (dtype == DType::F16 && numbers.size() >= kWorthATable) {
    const float* halves = all_halves().data();
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = converted<Number>(halves[element_at<uint16_t>(bytes, i)]);
    return;
  }
  with_element_type(dtype, [bytes, numbers]<typename Element>(Element) {
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = converted<Number>(element_at<Element>(bytes, i));
  });
}

// Throws Undefined for the first number that `dtype` does not hold.
template <typename Number>
void require_fit(const Tensor& tensor, DType dtype) {
  const auto fits = [real = is_float(dtype), has_sign = is_signed(dtype)](Number before, Number after) {
    return real ? std::isfinite(before) == std::isfinite(after) : before == after && (has_sign || before >= 0);
  };
  Numbers<Number> read(tensor);
  std::string bytes;
  std::vector<Number> after;
  for_each_block(tensor.size(), [&](int64_t first, int64_t count) {
    const std::span<const Number> before = read(first, count);
    encode(dtype, before, bytes);
    after.resize(count);
    decode<Number>(dtype, bytes, 0, after);
    const auto misfit = std::ranges::mismatch(before, after, fits).in1;
    if (misfit == before.end()) return;
    using Shown = std::conditional_t<std::is_integral_v<Number>, Number, double>;
    throw Undefined(fmt::format("{} does not fit {}", Shown{*misfit}, name_of(dtype)));
  });
}

}  // namespace

void require_numbers(const Tensor& tensor) {
  if (!is_number(tensor.dtype)) {
    throw Undefined(fmt::format("rules cannot compute with {} elements", name_of(tensor.dtype)));
  }
  if (tensor.quantization && tensor.quantization->opaque != 0) {
    throw Undefined("rules cannot compute with blockwise or custom quantization");
  }
  const Bytes wide = tensor.dtype == DType::U64 ? tensor.bytes_to_read() : Bytes();
  for (size_t top = sizeof(uint64_t) - 1; top < wide.view.size(); top += sizeof(uint64_t)) {
    if (static_cast<int8_t>(wide.view[top]) < 0) throw Undefined("rules cannot compute with integers above 2 ** 63");
  }
}

int64_t channel_run(const Shape& shape, const Quantization& quantization) {
  return element_count(
      std::span(shape).subspan(quantization.per_axis() ? wrapped_axis(quantization.axis, shape.size()) + 1 : 0));
}

template <typename Number>
Numbers<Number>::Numbers(const Tensor& tensor) : dtype_(tensor.dtype), quantization_(tensor.quantization) {
  require_numbers(tensor);
  channel_run_ = quantization_ ? channel_run(tensor.shape, *quantization_) : 0;
  read_ = tensor.reader();
}

template <typename Number>
std::span<Number> Numbers<Number>::operator()(int64_t first, int64_t count) {
  const int64_t skipped = is_packed(dtype_) ? first % 8 : 0;
  const std::string_view bytes = read_(first - skipped, count + skipped);
  numbers_.resize(count);
  if (!quantization_) {
    decode<Number>(dtype_, bytes, skipped, numbers_);
    return numbers_;
  }
  codes_.resize(count);
  decode<double>(dtype_, bytes, skipped, codes_);
  for_each_channel(channel_run_, quantization_->scale.size(), first, count,
                   [&](size_t channel, int64_t start, int64_t end) {
                     const auto zero_point = static_cast<double>(quantization_->zero_point[channel]);
                     const double scale = quantization_->scale[channel];
                     for (int64_t i = start; i < end; ++i) {
                       numbers_[i] = converted<Number>(static_cast<float>((codes_[i] - zero_point) * scale));
                     }
                   });
  return numbers_;
}

template <typename Number>
std::vector<Number> elements(const Tensor& tensor) {
  Numbers<Number> read(tensor);
  std::vector<Number> numbers;
  numbers.reserve(tensor.size());
  for_each_block(tensor.size(), [&](int64_t first, int64_t count) {
    const std::span<const Number> part = read(first, count);
    numbers.insert(numbers.end(), part.begin(), part.end());
  });
  return numbers;
}

template <typename Number>
void encode(DType dtype, std::span<const Number> numbers, std::string& bytes) {
  bytes.resize(byte_count(dtype, std::ssize(numbers)));
  if (is_packed(dtype)) {
    std::ranges::fill(bytes, '\0');
    const int width = bits(dtype);
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = converted<uint8_t>(numbers[i]) & ((1 << width) - 1);
      bytes[i * width / 8] = static_cast<char>(bytes[i * width / 8] | code << (i * width % 8));
    }
  } else if (dtype == DType::Bool) {
    std::ranges::transform(numbers, bytes.data(), [](Number number) { return static_cast<char>(number != 0); });
  } else {
    with_element_type(dtype, [numbers, out = bytes.data()]<typename Element>(Element) {
      char* next = out;
      for (const Number number : numbers) {
        const auto element = converted<Element>(number);
        std::memcpy(next, &element, sizeof(element));
        next += sizeof(element);
      }
    });
  }
}

template class Numbers<float>;
template class Numbers<double>;
template class Numbers<int64_t>;
template std::vector<double> elements(const Tensor&);
template std::vector<int64_t> elements(const Tensor&);
template void encode(DType, std::span<const float>, std::string&);
template void encode(DType, std::span<const double>, std::string&);
template void encode(DType, std::span<const int64_t>, std::string&);

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype && !tensor.quantization) {
    Tensor same = tensor;
    same.weak = false;
    return same;
  }
  require_numbers(tensor);
  require_numbers(Tensor::viewing(dtype, {}, {}));
  return Tensor::streamed(dtype, tensor.shape, tensor.cost(), [=] {
    return with_number_type(real_dtype(tensor), is_float(dtype) && fits_float(tensor),
                            [&]<typename Number>(Number) { return encoding(dtype, Numbers<Number>(tensor)); });
  });
}

Tensor fitted(const Tensor& tensor, DType dtype) {
  if (const std::optional<Tensor> filler = tensor.filler(); filler && bits(dtype) >= 8) {
    return Tensor::filled(fitted(*filler, dtype), tensor.shape);
  }
  Tensor result = cast(tensor, dtype);
  const DType from = real_dtype(tensor);
  if (from == dtype || (is_float(dtype) && bits(dtype) >= 32 && from != DType::F64)) return result;
  with_number_type(is_float(dtype) ? dtype : from, is_float(dtype) && fits_float(tensor),
                   [&]<typename Number>(Number) { require_fit<Number>(tensor, dtype); });
  return result;
}

}  // namespace rw
