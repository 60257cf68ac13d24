// Hashes that are the same on every run and in every model, since they decide the order of the work.
#pragma once

#include <string_view>

#include "engine/graph/type.h"

namespace rw::diff {

using Key = uint64_t;

// SplitMix64's finalizer. A sum of such keys is the key of a multiset.
constexpr Key mix(Key seed, Key more) {
  Key key = (seed ^ (seed >> 29)) * 0x9e3779b97f4a7c15 + more + 1;
  key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9;
  key = (key ^ (key >> 27)) * 0x94d049bb133111eb;
  return key ^ (key >> 31);
}

inline Key key_of(std::string_view text) { return std::hash<std::string_view>()(text); }

// The element type and the quantization.
Key key_of_elements(const Type& type);
// All dynamic dimensions count as equal.
Key key_of_shape(const Type& type);
inline Key key_of(const Type& type) { return mix(key_of_elements(type), key_of_shape(type)); }

// Reads a piece at a time, and holds on to none.
Key key_of_bulk(std::string_view bytes);
inline Key key_of(const Tensor& tensor) { return mix(key_of(Type::of(tensor)), key_of_bulk(tensor.bytes().view)); }

}  // namespace rw::diff
