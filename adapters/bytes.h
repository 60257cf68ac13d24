// Numbers as files hold them: little-endian, and at any address.
#pragma once

#include <cstring>
#include <string_view>

namespace rw {

template <typename Number>
Number load(const char* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof(number));
  return number;
}

// A view of `number`, which must outlive it.
std::string_view raw_bytes(const auto& number) { return {reinterpret_cast<const char*>(&number), sizeof(number)}; }

}  // namespace rw
