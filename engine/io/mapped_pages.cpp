#include "engine/io/mapped_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <mutex>

namespace rw {
namespace {

// One fault maps at most the aligned window around it: what one page table covers.
constexpr uintptr_t kWindow = uintptr_t{1} << 21;
constexpr size_t kKeptWindows = 4;

uintptr_t address_of(const char* byte) { return reinterpret_cast<uintptr_t>(byte); }

class Mappings {
 public:
  void add(std::string_view mapping) {
    const std::scoped_lock lock(mutex_);
    by_end_[address_of(mapping.end())] = mapping;
  }

  void remove(std::string_view mapping) {
    const std::scoped_lock lock(mutex_);
    by_end_.erase(address_of(mapping.end()));
  }

  bool hold(const char* byte) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_end_.upper_bound(address_of(byte));
    return found != by_end_.end() && address_of(found->second.data()) <= address_of(byte);
  }

  // Any other memory in the window would lose its contents, so this goes by what is mapped now.
  void release(uintptr_t window) {
    const std::scoped_lock lock(mutex_);
    for (auto next = by_end_.upper_bound(window); next != by_end_.end(); ++next) {
      const uintptr_t start = address_of(next->second.data());
      if (start >= window + kWindow) break;
      const uintptr_t from = std::max(start, window);
      madvise(const_cast<char*>(&next->second[from - start]), std::min(next->first, window + kWindow) - from,
              MADV_DONTNEED);
    }
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, std::string_view> by_end_;
};

// Never destroyed, since a program may keep a model in a global.
Mappings& mappings() {
  static auto* const kMappings = new Mappings();
  return *kMappings;
}

}  // namespace

void add_mapping(std::string_view mapping) { mappings().add(mapping); }
void remove_mapping(std::string_view mapping) { mappings().remove(mapping); }

void note_read(std::string_view bytes) {
  thread_local std::array<uintptr_t, kKeptWindows> recent{};  // the latest first
  if (bytes.empty()) return;
  for (uintptr_t window = address_of(bytes.data()) / kWindow * kWindow; window < address_of(bytes.end());
       window += kWindow) {
    auto* place = std::ranges::find(recent, window);
    if (place == recent.end()) {
      if (!mappings().hold(bytes.data())) return;
      mappings().release(*--place);
      *place = window;
    }
    std::rotate(recent.begin(), place, place + 1);
  }
}

bool same_bytes(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (size_t at = 0; at < a.size() && a.data() != b.data(); at += kWindow / 2) {
    const std::array pieces = {a.substr(at, kWindow / 2), b.substr(at, kWindow / 2)};
    std::ranges::for_each(pieces, note_read);
    if (pieces[0] != pieces[1]) return false;
  }
  return true;
}

}  // namespace rw
