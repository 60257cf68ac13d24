#include "author/diff/largest_change.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <ranges>

#include "engine/tensor/elements.h"

namespace rw::diff {
namespace {

std::string index_text(Shape shape, int64_t offset) {
  for (int64_t& extent : std::views::reverse(shape)) offset /= std::exchange(extent, offset % extent);
  return shape.empty() ? "" : " at " + shape_text(shape);
}

template <typename Number>
std::string compared(const Tensor& before, const Tensor& after) {
  Numbers<Number> read_before(before);
  Numbers<Number> read_after(after);
  int64_t differing = 0;
  int64_t where = 0;
  long double largest = 0;
  std::array<Number, 2> ends{};
  for_each_block(before.size(), [&](int64_t start, int64_t count) {
    const std::span<const Number> a = read_before(start, count);
    const std::span<const Number> b = read_after(start, count);
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      ++differing;
      const long double change = std::abs(static_cast<long double>(b[i]) - a[i]);
      if (std::isnan(largest) || change <= largest) continue;  // no change is larger than one to or from NaN
      largest = change;
      where = start + static_cast<int64_t>(i);
      ends = {a[i], b[i]};
    }
  });
  if (differing == 0) return "largest change 0; the same numbers are stored in another way";
  const auto text = [](const Tensor& tensor, Number number) {
    const bool is_single = is_float(real_dtype(tensor)) && tensor.dtype != DType::F64;
    return is_single ? fmt::to_string(static_cast<float>(number)) : fmt::to_string(number);
  };
  return fmt::format("largest change {:.4g}, from {} to {}{}{}", static_cast<double>(largest), text(before, ends[0]),
                     text(after, ends[1]), index_text(before.shape, where),
                     before.size() == 1 ? "" : fmt::format("; {} of {} elements changed", differing, before.size()));
}

}  // namespace

std::string largest_change(const Tensor& before, const Tensor& after) {
  if (before.shape != after.shape) {
    return fmt::format("its shape was {}, and is {}", shape_text(before.shape), shape_text(after.shape));
  }
  try {
    const bool has_floats = is_float(real_dtype(before)) || is_float(real_dtype(after));
    return has_floats ? compared<double>(before, after) : compared<int64_t>(before, after);
  } catch (const Undefined&) {
    return "its bytes differ";
  }
}

}  // namespace rw::diff
