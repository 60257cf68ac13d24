// What rules can do with each element type.
#pragma once

#include "rewrite/dtype.h"

namespace rw {

using rewrite::DType, rewrite::dtype_named, rewrite::DTypeInfo, rewrite::kDTypes;

constexpr bool is_float(DType dtype) { return info(dtype).family == DTypeInfo::Family::Float; }
constexpr bool is_signed(DType dtype) { return info(dtype).family == DTypeInfo::Family::Signed; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || info(dtype).family == DTypeInfo::Family::Unsigned; }

// Whether rules can compute with such elements.
constexpr bool is_number(DType dtype) {
  return dtype == DType::Bool || is_integer(dtype) || (is_float(dtype) && bits(dtype) > 8);
}

// The range of an integer type or of bool. Integers are computed as i64, which is where u64 stops too.
constexpr int64_t highest(DType dtype) {
  if (dtype == DType::Bool) return 1;
  return bits(dtype) == 64 ? INT64_MAX : (int64_t{1} << (bits(dtype) - (is_signed(dtype) ? 1 : 0))) - 1;
}
constexpr int64_t lowest(DType dtype) { return is_signed(dtype) ? -highest(dtype) - 1 : 0; }

}  // namespace rw
