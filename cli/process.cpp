#include "cli/process.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>

#include "cli/commands.h"
#include "cli/progress.h"
#include "engine/io/large_pages.h"

namespace rw::cli {
namespace {

// An output has no name until it is whole, so there is nothing to clear away.
void end_for_lost_page(int) {
  constexpr std::string_view kMessage = "error: a file of the model shrank or became unreadable while it was in use\n";
  erase_progress_bar();
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kFailed);
}

// Once glibc has seen a block of this size freed, it takes the next from the heap, and keeps it there.
void widen_heap() {
  constexpr size_t kSize = size_t{6} << 20;
  for (int round = 0; round < 2; ++round) {
    prefer_large_pages(std::make_unique_for_overwrite<std::array<char, kSize>>().get(), kSize);
  }
}

}  // namespace

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void prepare_process() {
  widen_heap();
  std::signal(SIGBUS, end_for_lost_page);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error like a full disk
  // A model may have a file for each tensor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace rw::cli
