#include "engine/tensor/strided.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rw {
namespace {

// Its steps are in elements.
struct Axis {
  int64_t count;
  int64_t from_step;
  int64_t to_step;
};
using Axes = absl::InlinedVector<Axis, 6>;

// As few axes as give the same elements, and at least one.
Axes merged_axes(const Shape& shape, const Shape& strides) {
  Axes axes;
  int64_t inner = 1;
  for (size_t i = shape.size(); i-- > 0; inner *= shape[i]) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && strides[i] == axes.front().count * axes.front().from_step) {
      axes.front().count *= shape[i];
    } else {
      axes.insert(axes.begin(), {shape[i], strides[i], inner});
    }
  }
  return axes.empty() ? Axes{{1, 1, 1}} : axes;
}

// Whether neighbours in the result lie apart in the source.
bool jumps(std::span<const Axis> axes) { return axes.size() > 1 && std::abs(axes.back().from_step) > 1; }

// Copies elements of `Width` bytes, at any alignment. It narrows the axes as it goes, and leaves them as they were.
template <int64_t Width>
struct Copier {
  static void row(Axis axis, const char* __restrict from, char* __restrict to) {
    if (axis.from_step == 1) {
      std::memcpy(to, from, axis.count * Width);
    } else if (axis.from_step == 0) {
      for (int64_t i = 0; i < axis.count; ++i) std::memcpy(to + i * Width, from, Width);
    } else {
      for (int64_t i = 0; i < axis.count; ++i) std::memcpy(to + i * Width, from + i * axis.from_step * Width, Width);
    }
  }

  static void box(std::span<const Axis> axes, const char* from, char* to) {
    const Axis axis = axes[0];
    if (axes.size() == 1) return row(axis, from, to);
    for (int64_t i = 0; i < axis.count; ++i, from += axis.from_step * Width, to += axis.to_step * Width) {
      axes.size() == 2 ? row(axes[1], from, to) : box(axes.subspan(1), from, to);
    }
  }

  // Halves the longest axis until what is read and what is written both fit the cache.
  static void tiles(std::span<Axis> axes, int64_t count, const char* from, char* to) {
    constexpr int64_t kTile = 1024;
    if (count <= kTile || !jumps(axes)) return box(axes, from, to);
    Axis& longest = *std::ranges::max_element(axes, {}, &Axis::count);
    const int64_t whole = longest.count;
    const int64_t half = longest.count = whole / 2;
    tiles(axes, count / whole * half, from, to);
    longest.count = whole - half;
    tiles(axes, count / whole * longest.count, from + half * longest.from_step * Width,
          to + half * longest.to_step * Width);
    longest.count = whole;
  }

  // A range is the end of one slice of the first axis, some whole slices, and the start of another.
  static void range(std::span<Axis> axes, int64_t first, int64_t count, const char* from, char* to) {
    const int64_t slice = axes[0].to_step;
    while (count > 0) {
      const char* start = from + first / slice * axes[0].from_step * Width;
      int64_t done = count / slice * slice;
      if (first % slice == 0 && done > 0) {
        const int64_t all = std::exchange(axes[0].count, done / slice);
        tiles(axes, done, start, to);
        axes[0].count = all;
      } else {
        done = std::min(count, slice - first % slice);
        range(axes.subspan(1), first % slice, done, start, to);
      }
      first += done;
      count -= done;
      to += done * Width;
    }
  }
};

auto copier_for(int64_t width) {
  switch (width) {
    case 1: return Copier<1>::range;
    case 2: return Copier<2>::range;
    case 4: return Copier<4>::range;
    case 8: return Copier<8>::range;
    default: return Copier<16>::range;
  }
}

// How many elements of a transpose must be made at once, to use all of each cache line that is read.
int64_t band_size(const Axes& axes) {
  constexpr int64_t kNeighbours = 64;
  const auto* along = std::ranges::find(axes, 1, &Axis::from_step);
  return jumps(axes) && along != axes.end() ? along->to_step * kNeighbours : 0;
}

}  // namespace

Tensor::Reader strided_reader(const Tensor& source, const Shape& shape, const Shape& strides, int64_t start) {
  return [bytes = source.bytes_to_read(), axes = merged_axes(shape, strides), size = element_count(shape), start,
          width = bits(source.dtype) / 8, band = std::string(),
          band_first = int64_t{0}](int64_t first, int64_t count) mutable {
    if (first < band_first || (first + count - band_first) * width > std::ssize(band)) {
      const int64_t made = std::clamp(band_size(axes), count, size - first);
      band.resize(made * width);
      band_first = first;
      copier_for(width)({axes.data(), axes.size()}, first, made, bytes.view.data() + start * width, band.data());
    }
    return std::string_view(band).substr((first - band_first) * width, count * width);
  };
}

}  // namespace rw
