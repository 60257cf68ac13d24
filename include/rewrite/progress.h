#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace rewrite {

struct Progress {
  std::string_view step;  // "rules", "writing", or the name of a pass
  uint64_t done = 0;      // nodes, or bytes
  uint64_t total = 0;     // an estimate; 0 if there is none
};

// Called on the working thread, about twenty times a second. Returning false stops the work with `Cancelled`.
using OnProgress = std::function<bool(const Progress&)>;

}  // namespace rewrite
