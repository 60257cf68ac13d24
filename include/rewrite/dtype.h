// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace rewrite {

enum class DType : uint8_t {
  Unknown,
  Bool,
  I2,
  I4,
  I8,
  I16,
  I32,
  I64,
  U2,
  U4,
  U8,
  U16,
  U32,
  U64,
  F8E4M3,
  F8E5M2,
  F8E4M3FNUZ,
  F8E5M2FNUZ,
  F8E8M0,
  F6E2M3,
  F6E3M2,
  F4E2M1,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  String,
  Resource,
  Variant,
};

struct DTypeInfo {
  enum class Family : uint8_t { Other, Bool, Signed, Unsigned, Float };
  std::string_view name;
  int bits;  // 0 where elements have no fixed size
  Family family;
};

// In the order of DType.
inline constexpr auto kDTypes = [] {
  using F = DTypeInfo::Family;
  return std::array<DTypeInfo, static_cast<size_t>(DType::Variant) + 1>{{
      {"_", 0, F::Other},          {"bool", 8, F::Bool},        {"i2", 2, F::Signed},     {"i4", 4, F::Signed},
      {"i8", 8, F::Signed},        {"i16", 16, F::Signed},      {"i32", 32, F::Signed},   {"i64", 64, F::Signed},
      {"u2", 2, F::Unsigned},      {"u4", 4, F::Unsigned},      {"u8", 8, F::Unsigned},   {"u16", 16, F::Unsigned},
      {"u32", 32, F::Unsigned},    {"u64", 64, F::Unsigned},    {"f8e4m3", 8, F::Float},  {"f8e5m2", 8, F::Float},
      {"f8e4m3fnuz", 8, F::Float}, {"f8e5m2fnuz", 8, F::Float}, {"f8e8m0", 8, F::Float},  {"f6e2m3", 6, F::Float},
      {"f6e3m2", 6, F::Float},     {"f4e2m1", 4, F::Float},     {"f16", 16, F::Float},    {"bf16", 16, F::Float},
      {"f32", 32, F::Float},       {"f64", 64, F::Float},       {"c64", 64, F::Other},    {"c128", 128, F::Other},
      {"string", 0, F::Other},     {"resource", 0, F::Other},   {"variant", 0, F::Other},
  }};
}();

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name_of(DType dtype) { return info(dtype).name; }
constexpr int bits(DType dtype) { return info(dtype).bits; }

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 1; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace rewrite
