#include "cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "cli/terminal.h"

namespace rw::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

volatile std::sig_atomic_t is_shown = 0;

// Safe in a signal handler.
void put(std::string_view text) {
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text.data(), text.size());
}

void erase_and_end(int signal) {
  erase_progress_bar();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void erase_on_interrupt() {
  for (const int signal : {SIGINT, SIGTERM}) {
    const auto earlier = std::signal(signal, erase_and_end);
    if (earlier != SIG_DFL) std::signal(signal, earlier);
  }
}

std::string bar_text(const rewrite::Progress& progress, double seconds) {
  constexpr uint64_t kWidth = 24;
  if (progress.total == 0) return fmt::format("{}  {}", progress.step, duration_text(seconds));
  const uint64_t done = std::min(progress.done, progress.total);
  return fmt::format("{} [{:<{}}] {:>3}%  {}", progress.step, std::string(kWidth * done / progress.total, '#'), kWidth,
                     100 * done / progress.total, duration_text(seconds));
}

void show(std::string text) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != getpgrp()) return;
  // A line that wraps could not be erased.
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    text.resize(std::min<size_t>(text.size(), size.ws_col - 1));
  }
  std::fflush(stdout);
  if (is_shown == 0) erase_on_interrupt();
  is_shown = 1;
  put(fmt::format("\r{}\x1b[K", text));
}

}  // namespace

ProgressBar::~ProgressBar() { erase_progress_bar(); }

rewrite::OnProgress ProgressBar::callback() const {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) return {};
  return [start = start_](const rewrite::Progress& progress) {
    constexpr double kPatience = 0.5;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (seconds >= kPatience) show(bar_text(progress, seconds));
    return true;
  };
}

void erase_progress_bar() {
  if (is_shown == 0) return;
  is_shown = 0;
  put(kEraseLine);
}

}  // namespace rw::cli
