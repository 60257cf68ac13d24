#include "author/diff/key.h"

#include <bit>

#include "engine/io/mapped_pages.h"

namespace rw::diff {

Key key_of_elements(const Type& type) {
  Key key = static_cast<Key>(type.dtype);
  if (const Quantization* quantization = type.quantization.get()) {
    for (const float scale : quantization->scale) key = mix(key, std::bit_cast<uint32_t>(scale));
    for (const int64_t zero_point : quantization->zero_point) key = mix(key, zero_point);
    key = mix(mix(key, quantization->per_axis() ? quantization->axis : 0), quantization->opaque != 0 ? 1 : 0);
  }
  return key;
}

Key key_of_shape(const Type& type) {
  Key key = type.ranked ? 1 : 0;
  for (const int64_t dimension : type.shape) key = mix(key, std::max(dimension, kAnyExtent));
  return key;
}

Key key_of_bulk(std::string_view bytes) {
  constexpr size_t kPiece = size_t{1} << 22;
  Key key = 0;
  for (size_t start = 0; start < bytes.size(); start += kPiece) {
    const std::string_view piece = bytes.substr(start, kPiece);
    key = mix(key, key_of(piece));
    note_read(piece);
  }
  return key;
}

}  // namespace rw::diff
