// A page of a mapped file stays resident once it is read, and so do its neighbours, which the kernel maps along with
// it. Whoever reads in or beside weights says so here, and all but the last few megabytes are given back.
#pragma once

#include <cstdint>
#include <string_view>

namespace rw {

// Only for read-only mappings of files, whose pages come back when they are read again.
void add_mapping(std::string_view mapping);
void remove_mapping(std::string_view mapping);

// Takes any bytes, and leaves them valid. A long range is noted after it is read, or piece by piece.
void note_read(std::string_view bytes);

// Parts of a file's structure that lie this far apart have weights between them.
constexpr int64_t kWeightsBetween = 1024;

// Whether the parts of a file lie so far apart that its names had better be copied: each view would keep a page.
inline bool is_mostly_weights(std::string_view file, size_t part_count) {
  return file.size() / kWeightsBetween > part_count;
}

// Equality, for bytes that may be many and mapped.
bool same_bytes(std::string_view a, std::string_view b);

}  // namespace rw
