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
  using enum DTypeInfo::Family;
  return std::to_array<DTypeInfo>({
      {"_", 0, Other},          {"bool", 8, Bool},        {"i2", 2, Signed},     {"i4", 4, Signed},
      {"i8", 8, Signed},        {"i16", 16, Signed},      {"i32", 32, Signed},   {"i64", 64, Signed},
      {"u2", 2, Unsigned},      {"u4", 4, Unsigned},      {"u8", 8, Unsigned},   {"u16", 16, Unsigned},
      {"u32", 32, Unsigned},    {"u64", 64, Unsigned},    {"f8e4m3", 8, Float},  {"f8e5m2", 8, Float},
      {"f8e4m3fnuz", 8, Float}, {"f8e5m2fnuz", 8, Float}, {"f8e8m0", 8, Float},  {"f6e2m3", 6, Float},
      {"f6e3m2", 6, Float},     {"f4e2m1", 4, Float},     {"f16", 16, Float},    {"bf16", 16, Float},
      {"f32", 32, Float},       {"f64", 64, Float},       {"c64", 64, Other},    {"c128", 128, Other},
      {"string", 0, Other},     {"resource", 0, Other},   {"variant", 0, Other},
  });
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
