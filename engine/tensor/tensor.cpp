#include "engine/tensor/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "dsl/limits.h"

namespace rw {

struct Tensor::Storage {
  std::string bytes;
  Recipe recipe;
  int cost = 0;
  bool is_filled = false;  // with `bytes`
};

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMostElements = int64_t{1} << 55;  // leaves room to count their bits
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      throw Undefined(fmt::format("no constant can have the shape {}", shape_text(shape)));
    }
  }
  return count;
}

std::string shape_text(std::span<const int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

size_t wrapped_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) throw Undefined(fmt::format("rank {} has no axis {}", rank, axis));
  return axis < 0 ? axis + count : axis;
}

Tensor Tensor::viewing(DType dtype, Shape shape, std::string_view bytes) {
  Tensor tensor;
  tensor.dtype = dtype;
  tensor.shape = std::move(shape);
  tensor.view_ = bytes;
  return tensor;
}

Tensor Tensor::owning(DType dtype, Shape shape, std::string bytes) {
  auto storage = std::make_shared<const Storage>(Storage{std::move(bytes), {}, 0});
  Tensor tensor = viewing(dtype, std::move(shape), storage->bytes);
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor Tensor::computed(DType dtype, Shape shape, int cost, Recipe recipe) {
  constexpr int64_t kSmall = 16384;
  constexpr int kHighestCost = 32;
  const int64_t count = element_count(shape);
  if (count > limits::kConstantElements || shape.size() > limits::kRank) {
    throw Undefined(fmt::format("a computed constant may have at most {} elements and rank {}, not the shape {}",
                                limits::kConstantElements, limits::kRank, shape_text(shape)));
  }
  if (count <= kSmall || cost > kHighestCost) return owning(dtype, std::move(shape), recipe());
  Tensor tensor = viewing(dtype, std::move(shape), {});
  tensor.storage_ = std::make_shared<const Storage>(Storage{{}, std::move(recipe), cost + 1});
  return tensor;
}

Tensor Tensor::filled(const Tensor& element, Shape shape) {
  const std::string bytes(element.bytes().view);
  const size_t size = bytes.size() * element_count(shape);
  Tensor tensor = computed(element.dtype, std::move(shape), 0, [=] {
    std::string all = bytes;
    all.reserve(size);
    while (all.size() < size) all.append(all, 0, size - all.size());
    all.resize(size);
    return all;
  });
  if (tensor.cost() > 0) {
    tensor.storage_ = std::make_shared<const Storage>(Storage{bytes, tensor.storage_->recipe, 1, true});
  }
  tensor.weak = element.weak;
  tensor.quantization = element.quantization;
  return tensor;
}

std::optional<Tensor> Tensor::filler() const {
  if (!storage_ || !storage_->is_filled) return std::nullopt;
  Tensor element = owning(dtype, {}, storage_->bytes);
  element.weak = weak;
  element.quantization = quantization;
  return element;
}

Tensor Tensor::deferred(DType dtype, Shape shape, Recipe recipe) {
  Tensor tensor = viewing(dtype, std::move(shape), {});
  tensor.storage_ = std::make_shared<const Storage>(Storage{{}, std::move(recipe), 1});
  return tensor;
}

int Tensor::cost() const { return storage_ ? storage_->cost : 0; }

Bytes Tensor::bytes() const {
  if (cost() == 0) return {view_, storage_};
  const auto made = std::make_shared<const std::string>(storage_->recipe());
  return {*made, made};
}

size_t Tensor::byte_size() const { return cost() == 0 ? view_.size() : byte_count(dtype, size()); }

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.shape != b.shape || !same_quantization(a.quantization, b.quantization)) return false;
  const Bytes left = a.bytes();
  const Bytes right = b.bytes();
  return left.view.data() == right.view.data() || left.view == right.view;
}

}  // namespace rw
