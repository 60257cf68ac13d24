#include "engine/tensor/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "dsl/limits.h"
#include "engine/io/mapped_pages.h"

namespace rw {
namespace {

constexpr int64_t kSmall = 16384;

// Whether a recipe waits until its result is read.
bool waits(const Shape& shape, int cost, int64_t most_computed_now) {
  constexpr int kHighestCost = 32;
  const int64_t count = element_count(shape);
  if (count > limits::kConstantElements || shape.size() > limits::kRank) {
    throw Undefined(fmt::format("a computed constant may have at most {} elements and rank {}, not the shape {}",
                                limits::kConstantElements, limits::kRank, shape_text(shape)));
  }
  return count > most_computed_now && cost <= kHighestCost;
}

std::string all_bytes(const Tensor::Reader& read, DType dtype, int64_t size) {
  std::string bytes;
  bytes.reserve(byte_count(dtype, size));
  for_each_block(size, [&](int64_t first, int64_t count) { bytes += read(first, count); });
  return bytes;
}

}  // namespace

// It has at most one of `recipe` and `open`.
struct Tensor::Storage {
  std::string bytes;
  Recipe recipe;
  std::function<Reader()> open;
  int cost = 0;
  bool is_filled = false;  // with `bytes`
};

void require_rank(size_t rank) {
  if (rank > limits::kRank) throw Undefined(fmt::format("a rank may be at most {}", limits::kRank));
}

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
  auto storage = std::make_shared<const Storage>(Storage{.bytes = std::move(bytes)});
  Tensor tensor = viewing(dtype, std::move(shape), storage->bytes);
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor Tensor::computed(DType dtype, Shape shape, int cost, Recipe recipe) {
  if (!waits(shape, cost, kSmall)) return owning(dtype, std::move(shape), recipe());
  Tensor tensor = viewing(dtype, std::move(shape), {});
  tensor.storage_ = std::make_shared<const Storage>(Storage{.recipe = std::move(recipe), .cost = cost + 1});
  return tensor;
}

Tensor Tensor::streamed(DType dtype, Shape shape, int cost, std::function<Reader()> open) {
  // A model may have thousands of small matrices, which together are large.
  constexpr int64_t kSmallMatrix = 2048;
  Tensor tensor = viewing(dtype, std::move(shape), {});
  if (!waits(tensor.shape, cost, tensor.rank() > 1 ? kSmallMatrix : kSmall)) {
    return owning(dtype, tensor.shape, all_bytes(open(), dtype, tensor.size()));
  }
  tensor.storage_ = std::make_shared<const Storage>(Storage{.open = std::move(open), .cost = cost + 1});
  return tensor;
}

Tensor Tensor::filled(const Tensor& element, Shape shape) {
  const std::string bytes(element.bytes_to_read().view);
  const auto open = [bytes]() -> Reader {
    return [all = bytes, width = bytes.size()](int64_t /*first*/, int64_t count) mutable {
      while (all.size() < count * width) all += all;
      return std::string_view(all).substr(0, count * width);
    };
  };
  const int cost = element_count(shape) <= kSmall ? kRunNow : 0;
  Tensor tensor = streamed(element.dtype, std::move(shape), cost, open);
  if (tensor.cost() > 0) {
    tensor.storage_ =
        std::make_shared<const Storage>(Storage{.bytes = bytes, .open = open, .cost = 1, .is_filled = true});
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
  tensor.storage_ = std::make_shared<const Storage>(Storage{.recipe = std::move(recipe), .cost = 1});
  return tensor;
}

int Tensor::cost() const { return storage_ ? storage_->cost : 0; }

bool Tensor::is_at_hand() const { return cost() == 0 || (storage_->open && size() <= kSmall); }

Bytes Tensor::bytes() const {
  if (cost() == 0) return {view_, storage_};
  const auto made =
      std::make_shared<const std::string>(storage_->open ? all_bytes(reader(), dtype, size()) : storage_->recipe());
  return {*made, made};
}

Bytes Tensor::bytes_to_read() const {
  if (storage_) return bytes();
  return {view_, std::shared_ptr<const void>(nullptr, [view = view_](const void*) { note_read(view); })};
}

Tensor::Reader Tensor::reader() const {
  if (storage_ && storage_->open) return storage_->open();
  return [all = bytes(), dtype = dtype](int64_t first, int64_t count) {
    const std::string_view part = all.view.substr(byte_count(dtype, first), byte_count(dtype, count));
    if (!all.owner) note_read(part);
    return part;
  };
}

void Tensor::write(const std::function<void(std::string_view)>& write) const {
  if (!storage_ || !storage_->open) return write(bytes().view);
  const Reader read = reader();
  for_each_block(size(), [&](int64_t first, int64_t count) { write(read(first, count)); });
}

size_t Tensor::byte_size() const { return cost() == 0 ? view_.size() : byte_count(dtype, size()); }

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.shape != b.shape || !same_quantization(a.quantization, b.quantization)) return false;
  if (bits(a.dtype) == 0 || a.cost() + b.cost() == 0) return same_bytes(a.bytes().view, b.bytes().view);
  const Tensor::Reader left = a.reader();
  const Tensor::Reader right = b.reader();
  return all_blocks(a.size(), [&](int64_t first, int64_t count) { return left(first, count) == right(first, count); });
}

}  // namespace rw
