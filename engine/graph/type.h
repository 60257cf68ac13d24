// What is known of a value before the model runs. A graph interns its types, so equal ones share an address.
#pragma once

#include <optional>

#include "engine/tensor/tensor.h"

namespace rw {

// A dimension is its extent, or kAnyExtent, or below that a symbol: two with the same symbol are equal.
constexpr int64_t kAnyExtent = -1;
constexpr bool is_symbol(int64_t dimension) { return dimension < kAnyExtent; }

struct Type {
  // Only values that a rewrite is still drafting are Open or Needed.
  enum class Scaling : uint8_t {
    Settled,  // `quantization` is the whole truth
    Open,     // nothing is said; if that remains so, the value is not quantized
    Needed,   // quantized, but with which parameters is not yet known
  };

  DType dtype = DType::Unknown;
  Scaling scaling = Scaling::Settled;
  bool ranked = false;
  Shape shape;
  SharedQuantization quantization;

  static Type open() { return {DType::Unknown, Scaling::Open, false, {}, nullptr}; }
  static Type of(const Tensor& tensor) {
    return {tensor.dtype, Scaling::Settled, true, tensor.shape, tensor.quantization};
  }

  Type shape_only() const { return {DType::Unknown, Scaling::Open, ranked, shape, nullptr}; }
  Type elements_only() const { return {dtype, scaling, false, {}, quantization}; }

  bool is_static() const;
  // Whether it lacks a rank, or a symbol for some dimension.
  bool is_vague() const { return !ranked || std::find(shape.begin(), shape.end(), kAnyExtent) != shape.end(); }
  bool has_settled_elements() const { return dtype != DType::Unknown && scaling == Scaling::Settled; }
  bool operator==(const Type& other) const;
};

// All that either type says, with `first` deciding between two names for one dimension. Nothing if they contradict
// each other.
std::optional<Type> merged(const Type& first, const Type& second);

// Throws Undefined unless there is one scale for each index of the quantized axis.
void require_fitting_quantization(const Type& type);

}  // namespace rw
