// A constant: dense, row-major, little-endian and immutable, so copies share their bytes. The bytes are a view of
// the model file, memory of its own, or a recipe that runs each time they are asked for. Most recipes work a block at
// a time, so that a chain of them stays in the cache and holds no whole tensor.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/dtype.h"

namespace rw {

using Shape = absl::InlinedVector<int64_t, 6>;

// A computation that has no result on these values, such as a reshape to another size. It refuses one rewrite.
class Undefined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// real = scale * (stored - zero_point), with one pair for the tensor or one for each index along `axis`.
struct Quantization {
  std::vector<float> scale;
  std::vector<int64_t> zero_point;
  int axis = 0;
  // Not 0: an adapter's handle to a scheme that the formula above does not describe.
  uint64_t opaque = 0;

  bool per_axis() const { return scale.size() > 1; }
  bool operator==(const Quantization&) const = default;
};
using SharedQuantization = std::shared_ptr<const Quantization>;

inline bool same_quantization(const SharedQuantization& a, const SharedQuantization& b) {
  return a == b || (a && b && *a == *b);
}

// Bytes that stay valid while this is held.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

// Throws Undefined past the limit.
void require_rank(size_t rank);
// Throws Undefined for a negative dimension or a count that overflows.
int64_t element_count(std::span<const int64_t> shape);
inline size_t byte_count(DType dtype, int64_t elements) { return (elements * bits(dtype) + 7) / 8; }
std::string shape_text(std::span<const int64_t> shape);
// `axis` counted from 0. Throws Undefined if it is out of range.
size_t wrapped_axis(int64_t axis, size_t rank);

class Tensor {
 public:
  using Recipe = std::function<std::string()>;
  // Gives the bytes of some elements, valid until its next call. Packed elements must start on a byte.
  using Reader = std::function<std::string_view(int64_t first, int64_t count)>;
  // A cost at which a recipe runs at once, as one that can fail must.
  static constexpr int kRunNow = 1000;

  Tensor() = default;
  // The bytes must outlive the tensor.
  static Tensor viewing(DType dtype, Shape shape, std::string_view bytes);
  static Tensor owning(DType dtype, Shape shape, std::string bytes);
  // Runs the recipe now if the result is small, or if `cost`, the number of recipes behind it, is high.
  static Tensor computed(DType dtype, Shape shape, int cost, Recipe recipe);
  // Like `computed`, for a recipe that can give any part alone.
  static Tensor streamed(DType dtype, Shape shape, int cost, std::function<Reader()> open);
  // Like `computed`, for a tensor whose elements all equal the one of `element`.
  static Tensor filled(const Tensor& element, Shape shape);
  // Never runs the recipe before the bytes are read.
  static Tensor deferred(DType dtype, Shape shape, Recipe recipe);

  Bytes bytes() const;
  // Like `bytes`, and gives the pages of a mapped file back afterwards.
  Bytes bytes_to_read() const;
  Reader reader() const;
  // All bytes in order, with as few of them in memory as can be.
  void write(const std::function<void(std::string_view)>& write) const;
  int cost() const;
  // Whether it is stored, or so small that computing it again does not matter.
  bool is_at_hand() const;
  // The one element of a large tensor that `filled` made, so that it can be converted alone.
  std::optional<Tensor> filler() const;
  int64_t size() const { return element_count(shape); }
  size_t rank() const { return shape.size(); }
  size_t byte_size() const;

  DType dtype = DType::Unknown;
  // Made of literals alone: like a Python number in NumPy, it takes the element type of what it meets.
  bool weak = false;
  Shape shape;
  SharedQuantization quantization;

 private:
  struct Storage;
  std::string_view view_;
  std::shared_ptr<const Storage> storage_;
};

// Calls `holds(first, count)` for each block of `size` elements, until it is false.
bool all_blocks(int64_t size, auto holds) {
  constexpr int64_t kBlock = 4096;
  for (int64_t first = 0; first < size; first += kBlock) {
    if (!holds(first, std::min(kBlock, size - first))) return false;
  }
  return true;
}

void for_each_block(int64_t size, auto visit) {
  all_blocks(size, [&](int64_t first, int64_t count) {
    visit(first, count);
    return true;
  });
}

// The same type and the same bits.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace rw
