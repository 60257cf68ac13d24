#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "cli/progress.h"

namespace rw::cli {

std::string styled(std::FILE* stream, Style style, std::string_view text) {
  const bool has_colour = isatty(fileno(stream)) != 0 && std::getenv("NO_COLOR") == nullptr;
  return has_colour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text) : std::string(text);
}

void write(std::FILE* stream, std::string_view text) {
  erase_progress_bar();
  if (stream == stderr) std::fflush(stdout);  // so that the two keep their order in one pipe
  std::fwrite(text.data(), 1, text.size(), stream);
}

std::string size_text(uint64_t bytes) {
  constexpr double kStep = 1000;
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / kStep;
  constexpr std::array<std::string_view, 4> kUnits = {"kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; size >= kStep - 0.05 && unit + 1 < kUnits.size(); ++unit) size /= kStep;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string duration_text(double seconds) {
  return seconds < 1 ? fmt::format("{:.0f} ms", std::max(seconds * 1000, 1.0)) : fmt::format("{:.1f} s", seconds);
}

}  // namespace rw::cli
