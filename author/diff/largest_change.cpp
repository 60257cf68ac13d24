#include "author/diff/largest_change.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "engine/io/mapped_pages.h"
#include "engine/tensor/elements.h"

namespace rw::diff {
namespace {

// A multiple of 8, so that packed elements start at a byte.
constexpr int64_t kPiece = int64_t{1} << 16;

class Reader {
 public:
  explicit Reader(const Tensor& tensor) : tensor_(tensor), bytes_(tensor.bytes()) {}

  template <typename Number>
  std::vector<Number> piece(int64_t start) const {
    const int64_t count = std::min(kPiece, tensor_.size() - start);
    const std::string_view bytes =
        bytes_.view.substr(byte_count(tensor_.dtype, start), byte_count(tensor_.dtype, count));
    Tensor flat = Tensor::viewing(tensor_.dtype, {count}, bytes);
    flat.quantization = quantization_of_piece(start, count);
    std::vector<Number> numbers = elements<Number>(flat);
    note_read(bytes);
    return numbers;
  }

 private:
  // A flat piece has lost its axis, so each element gets the pair of its channel.
  SharedQuantization quantization_of_piece(int64_t start, int64_t count) const {
    const SharedQuantization& whole = tensor_.quantization;
    if (!whole || !whole->per_axis() || whole->opaque != 0) return whole;
    const int64_t run = element_count(std::span(tensor_.shape).subspan(whole->axis + 1));
    Quantization each;
    for (int64_t i = start; i < start + count; ++i) {
      each.scale.push_back(whole->scale[i / run % whole->scale.size()]);
      each.zero_point.push_back(whole->zero_point[i / run % whole->scale.size()]);
    }
    return std::make_shared<const Quantization>(std::move(each));
  }

  const Tensor& tensor_;
  Bytes bytes_;
};

std::string index_text(Shape shape, int64_t offset) {
  for (int64_t& extent : std::views::reverse(shape)) offset /= std::exchange(extent, offset % extent);
  return shape.empty() ? "" : " at " + shape_text(shape);
}

template <typename Number>
std::string compared(const Tensor& before, const Tensor& after) {
  const std::array readers = {Reader(before), Reader(after)};
  int64_t differing = 0;
  int64_t where = 0;
  long double largest = 0;
  std::array<Number, 2> ends{};
  for (int64_t start = 0; start < before.size(); start += kPiece) {
    const std::vector<Number> a = readers[0].piece<Number>(start);
    const std::vector<Number> b = readers[1].piece<Number>(start);
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      ++differing;
      const long double change = std::abs(static_cast<long double>(b[i]) - a[i]);
      if (std::isnan(largest) || change <= largest) continue;  // no change is larger than one to or from NaN
      largest = change;
      where = start + static_cast<int64_t>(i);
      ends = {a[i], b[i]};
    }
  }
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
