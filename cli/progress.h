// A bar on standard error, for work that has taken half a second. It is gone before anything else is written.
#pragma once

#include <chrono>

#include "rewrite/progress.h"

namespace rw::cli {

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  // Empty unless standard error is a terminal.
  rewrite::OnProgress callback() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Does nothing if none is shown.
void erase_progress_bar();

}  // namespace rw::cli
