#include "adapters/tf/checksum.h"

#include <array>
#include <bit>
#include <cstring>

#include "dsl/limits.h"
#include "engine/io/mapped_pages.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace rw::tf {
namespace {

uint32_t add_bytes(uint32_t crc, std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table.at(byte) = byte;
      for (int bit = 0; bit < 8; ++bit) table.at(byte) = table.at(byte) >> 1U ^ (table.at(byte) & 1U) * 0x82f63b78U;
    }
    return table;
  }();
  for (const char byte : bytes) crc = kTable.at((crc ^ static_cast<uint8_t>(byte)) & 0xffU) ^ crc >> 8U;
  return crc;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t add_words(uint64_t crc, std::string_view bytes) {
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    crc = _mm_crc32_u64(crc, word);
  }
  return add_bytes(crc, bytes);
}
#endif

uint32_t add(uint32_t crc, std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return add_words(crc, bytes);
#endif
  return add_bytes(crc, bytes);
}

}  // namespace

bool has_checksum(std::string_view bytes, uint32_t checksum) {
  constexpr size_t kPiece = size_t{1} << 20;
  uint32_t crc = ~0U;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    note_read(bytes.substr(at, kPiece));
    crc = add(crc, bytes.substr(at, kPiece));
  }
  return limits::kIsFuzzed || std::rotr(~crc, 15) + 0xa282ead8U == checksum;
}

}  // namespace rw::tf
