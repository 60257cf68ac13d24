#include "engine/io/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace rw {
namespace {

struct Mappings {
  std::mutex mutex;
  std::map<uintptr_t, size_t, std::greater<>> sizes;
};

// Never destroyed, since a model may be a static object of its program.
Mappings& mappings() {
  static auto* const kAll = new Mappings;
  return *kAll;
}

uintptr_t start_of(std::string_view bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); }

}  // namespace

void note_mapping(std::string_view bytes) {
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes[start_of(bytes)] = bytes.size();
}

void forget_mapping(std::string_view bytes) {
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes.erase(start_of(bytes));
}

void release_pages(std::string_view bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (bytes.size() < page) return;
  const std::scoped_lock lock(mappings().mutex);
  const auto file = mappings().sizes.lower_bound(start_of(bytes));
  if (file == mappings().sizes.end() || start_of(bytes) + bytes.size() > file->first + file->second) return;
  // Reading one page brings in its neighbours, and so some of those that were given back before.
  constexpr size_t kNeighbourhood = size_t{1} << 21;
  const size_t offset = start_of(bytes) - file->first;
  const size_t before = offset % page + std::min(offset - offset % page, kNeighbourhood);
  madvise(const_cast<char*>(bytes.data()) - before, bytes.size() + before, MADV_DONTNEED);
}

}  // namespace rw
