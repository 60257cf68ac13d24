#include "engine/graph/type.h"

#include <fmt/format.h>

#include <algorithm>

namespace rw {
namespace {

bool merge_shape(Type& into, const Type& other) {
  if (!other.ranked) return true;
  if (!into.ranked) into.shape = other.shape;
  into.ranked = true;
  if (into.shape.size() != other.shape.size()) return false;
  for (size_t axis = 0; axis < into.shape.size(); ++axis) {
    if (into.shape[axis] == kAnyExtent) into.shape[axis] = other.shape[axis];
    if (into.shape[axis] >= 0 && other.shape[axis] >= 0 && into.shape[axis] != other.shape[axis]) return false;
  }
  return true;
}

bool merge_quantization(Type& into, const Type& other) {
  using enum Type::Scaling;
  if (into.scaling == Settled && other.scaling == Settled) {
    return same_quantization(into.quantization, other.quantization);
  }
  const bool needed = into.scaling == Needed || other.scaling == Needed;
  if (into.scaling == Open || other.scaling == Settled) {
    into.scaling = other.scaling;
    into.quantization = other.quantization;
  }
  return !needed || into.scaling != Settled || into.quantization;
}

}  // namespace

bool Type::is_static() const {
  return ranked && std::ranges::all_of(shape, [](int64_t dimension) { return dimension >= 0; });
}

bool Type::operator==(const Type& other) const {
  return dtype == other.dtype && scaling == other.scaling && ranked == other.ranked && shape == other.shape &&
         same_quantization(quantization, other.quantization);
}

std::optional<Type> merged(const Type& first, const Type& second) {
  Type result = first;
  if (result.dtype == DType::Unknown) result.dtype = second.dtype;
  if (second.dtype != DType::Unknown && second.dtype != result.dtype) return std::nullopt;
  if (!merge_shape(result, second) || !merge_quantization(result, second)) return std::nullopt;
  if (result.dtype != DType::Unknown && !is_integer(result.dtype)) {
    if (result.scaling == Type::Scaling::Needed) return std::nullopt;
    result.scaling = Type::Scaling::Settled;
  }
  return result;
}

void require_fitting_quantization(const Type& type) {
  if (!type.quantization || !type.quantization->per_axis() || !type.ranked) return;
  const Quantization& quantization = *type.quantization;
  const auto axis = static_cast<size_t>(quantization.axis);
  if (axis >= type.shape.size() || type.shape[axis] != std::ssize(quantization.scale)) {
    throw Undefined(fmt::format("{} scales do not fit axis {} of the shape {}", quantization.scale.size(),
                                quantization.axis, shape_text(type.shape)));
  }
}

}  // namespace rw
