#include "engine/tensor/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/tensor/elements.h"

namespace rw {

Tensor quantize(const Tensor& tensor, DType dtype, const SharedQuantization& quantization, Overflow overflow) {
  if (tensor.dtype == dtype && same_quantization(tensor.quantization, quantization)) return tensor;
  if (!is_integer(dtype) || quantization->opaque != 0) {
    throw Undefined("only integers with a scale and a zero point can be quantized to");
  }
  const size_t channels = quantization->scale.size();
  if (quantization->per_axis()) {
    const size_t axis = wrapped_axis(quantization->axis, tensor.rank());
    if (tensor.shape[axis] != static_cast<int64_t>(channels)) {
      throw Undefined(fmt::format("{} scales do not fit axis {} of {}", channels, axis, shape_text(tensor.shape)));
    }
  }

  const auto low = static_cast<double>(lowest(dtype));
  const double high = std::min(static_cast<double>(highest(dtype)), std::nextafter(0x1p63, 0.0));
  // An f32 holds too few digits for a 32-bit bias, so stored integers are rescaled without passing through it.
  Tensor unscaled = tensor;
  const bool rescale = tensor.quantization && tensor.quantization->scale.size() == channels &&
                       tensor.quantization->axis == quantization->axis;
  if (rescale) unscaled.quantization = nullptr;
  const auto code_of = [=](double number, size_t channel) {
    const double real = rescale ? (number - static_cast<double>(tensor.quantization->zero_point[channel])) *
                                      tensor.quantization->scale[channel]
                                : number;
    const double steps = real == 0 ? 0 : std::round(real / quantization->scale[channel]);
    const double code = steps + static_cast<double>(quantization->zero_point[channel]);
    if (std::isnan(code) || (overflow == Overflow::Refuse && (code < low || code > high))) {
      throw Undefined(fmt::format("{:g} does not fit {} with scale {} and zero point {}", real, name_of(dtype),
                                  quantization->scale[channel], quantization->zero_point[channel]));
    }
    return std::clamp(code, low, high);
  };
  const int64_t run = channel_run(tensor.shape, *quantization);
  Tensor result = Tensor::streamed(dtype, tensor.shape, Tensor::kRunNow, [&] {
    return encoding(dtype, [&, read = Numbers<double>(unscaled)](int64_t first, int64_t count) mutable {
      const std::span<double> numbers = read(first, count);
      for_each_channel(run, channels, first, count, [&](size_t channel, int64_t start, int64_t end) {
        for (double& number : numbers.subspan(start, end - start)) number = code_of(number, channel);
      });
      return numbers;
    });
  });
  result.quantization = quantization;
  return result;
}

SharedQuantization quantization_for_range(DType dtype, double low, double high) {
  if (!is_integer(dtype) || !std::isfinite(low) || !std::isfinite(high) || low > high) {
    throw Undefined(fmt::format("the range [{}, {}] cannot be quantized as {}", low, high, name_of(dtype)));
  }
  low = std::min(low, 0.0);
  high = std::max(high, 0.0);
  const auto least = static_cast<double>(lowest(dtype));
  const auto most = static_cast<double>(highest(dtype));
  const bool symmetric = is_signed(dtype) && bits(dtype) > 8;
  auto scale = static_cast<float>(symmetric ? std::max(-low, high) / most : (high - low) / (most - least));
  if (!std::isnormal(scale)) scale = static_cast<float>(1 / (most - least));
  const double zero_point = symmetric ? 0 : std::clamp(std::round(least - low / scale), least, most);
  return std::make_shared<const Quantization>(Quantization{{scale}, {static_cast<int64_t>(zero_point)}});
}

Tensor quantize_over_own_range(const Tensor& tensor, DType dtype) {
  double low = 0;
  double high = 0;
  Numbers<double> read(tensor);
  for_each_block(tensor.size(), [&](int64_t first, int64_t count) {
    for (const double number : read(first, count)) {
      low = std::min(low, number);
      high = std::max(high, number);
    }
  });
  return quantize(tensor, dtype, quantization_for_range(dtype, low, high), Overflow::Clamp);
}

}  // namespace rw
