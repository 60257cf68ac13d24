// Tells a program how long work is going, and lets it stop that work.
#pragma once

#include <chrono>

#include "rewrite/error.h"
#include "rewrite/progress.h"

namespace rw {

using rewrite::OnProgress;

class Pulse {
 public:
  explicit Pulse(OnProgress on_progress = {}) : on_progress_(std::move(on_progress)) {}

  void begin(std::string_view step, uint64_t total) { progress_ = {step, 0, total}; }
  // Cheap enough for each node. Throws Cancelled.
  void beat(uint64_t advance = 0) {
    constexpr uint32_t kBeatsPerLook = 16;
    progress_.done += advance;
    if (on_progress_ && beats_++ % kBeatsPerLook == 0) report_if_due();
  }

 private:
  void report_if_due() {
    using namespace std::chrono_literals;
    const auto now = std::chrono::steady_clock::now();
    if (now < due_) return;
    due_ = now + 50ms;
    if (progress_.total != 0) progress_.total = std::max(progress_.total, progress_.done);
    if (!on_progress_(progress_)) throw rewrite::Cancelled();
  }

  OnProgress on_progress_;
  rewrite::Progress progress_{"rules"};
  uint32_t beats_ = 0;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace rw
