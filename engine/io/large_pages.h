#pragma once

#include <sys/mman.h>

#include <memory>

namespace rw {

// For memory that is about to be filled. Faulting it in by small pages takes a fifth of a run.
inline void prefer_large_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kLargePage = size_t{1} << 21;
  if (std::align(kLargePage, kLargePage, start, size) != nullptr) {
    madvise(start, size - size % kLargePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace rw
