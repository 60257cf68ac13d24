#include "adapters/tflite/archive.h"

#include <algorithm>
#include <cstring>

namespace rw::tflite {
namespace {

// Sizes and field positions, from the zip format's specification.
constexpr size_t kEndSize = 22;
constexpr size_t kLocatorSize = 20;
constexpr size_t kEnd64Size = 56;
constexpr size_t kEntrySize = 46;
constexpr size_t kLongestComment = 0xffff;
constexpr uint32_t kSeeZip64 = 0xffffffff;

uint64_t number_at(std::string_view bytes, size_t position, size_t size) {
  uint64_t number = 0;
  std::memcpy(&number, &bytes[position], size);
  return number;
}

}  // namespace

Archive::Archive(std::string_view file, std::string_view tail)
    : file_(file), start_(file.size() - tail.size()), directory_(file.size()) {
  const size_t searched = std::min(tail.size(), kEndSize + kLongestComment);
  const size_t found = tail.substr(tail.size() - searched).rfind("PK\5\6");
  if (found == std::string_view::npos || searched - found < kEndSize ||
      !read_directory(file.size() - searched + found)) {
    names_.clear();
    offsets_.clear();
    directory_ = file.size();
  }
  // Builders pad a model with a few zeros, and the new one has its own.
  constexpr size_t kMostPadding = 64;
  const size_t padding = std::min(tail.substr(0, kMostPadding).find_first_not_of('\0'), tail.size());
  if (padding < kMostPadding && (padding == tail.size() || !names_.empty())) start_ += padding;
}

bool Archive::read_directory(size_t end_record) {
  size_t end = end_record;
  uint64_t size = number_at(file_, end + 12, 4);
  Offset stated{end + 16, 4};
  if (number_at(file_, stated.position, 4) != kSeeZip64) offsets_.push_back(stated);
  if (end >= start_ + kLocatorSize + kEnd64Size && file_.substr(end - kLocatorSize).starts_with("PK\6\7")) {
    offsets_.push_back({end - kLocatorSize + 8, 8});
    end -= kLocatorSize + kEnd64Size;
    size = number_at(file_, end + 40, 8);
    stated = offsets_.emplace_back(Offset{end + 48, 8});
  }
  if (size > end - start_) return false;
  directory_ = end - size;

  for (size_t entry = directory_; entry < end;) {
    if (end - entry < kEntrySize || !file_.substr(entry).starts_with("PK\1\2")) return false;
    const size_t extras = entry + kEntrySize + number_at(file_, entry + 28, 2);
    const size_t extras_end = extras + number_at(file_, entry + 30, 2);
    if (extras_end > end) return false;
    names_.emplace_back(file_.substr(entry + kEntrySize, extras - entry - kEntrySize));
    Offset header{entry + 42, 4};
    for (size_t extra = extras; number_at(file_, header.position, header.size) == kSeeZip64 && extra + 4 <= extras_end;
         extra += 4 + number_at(file_, extra + 2, 2)) {
      // In the zip64 record, the offset follows whichever sizes did not fit.
      const size_t sizes = (number_at(file_, entry + 20, 4) == kSeeZip64 ? 8 : 0) +
                           (number_at(file_, entry + 24, 4) == kSeeZip64 ? 8 : 0);
      if (number_at(file_, extra, 2) == 1 && extra + 4 + sizes + 8 <= extras_end) header = {extra + 4 + sizes, 8};
    }
    offsets_.push_back(header);
    entry = extras_end + number_at(file_, entry + 32, 2);
  }
  // An archive that was simply appended counts from its own start, and can move as it is.
  if (number_at(file_, stated.position, stated.size) != directory_) offsets_.clear();
  return true;
}

void Archive::write(const InputFile& file, OutputFile& out) const {
  // Where an offset would outgrow its field, the archive counts from its own start, which readers accept too.
  const bool fits = out.size() + (file_.size() - start_) < kSeeZip64 ||
                    std::ranges::all_of(offsets_, [](const Offset& o) { return o.size == 8; });
  const uint64_t shift = (fits ? out.size() : 0) - start_;
  std::string directory(file_.substr(directory_));
  for (const Offset& offset : offsets_) {
    const uint64_t moved = number_at(file_, offset.position, offset.size) + shift;
    std::memcpy(&directory[offset.position - directory_], &moved, offset.size);
  }
  out.copy(file, file_.substr(start_, directory_ - start_));
  out.write(directory);
}

}  // namespace rw::tflite
