#include "cli/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "cli/commands.h"
#include "cli/progress.h"

namespace rw::cli {
namespace {

// An output has no name until it is whole, so there is nothing to clear away.
void end_for_lost_page(int) {
  constexpr std::string_view kMessage = "error: a file of the model shrank or became unreadable while it was in use\n";
  erase_progress_bar();
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kFailed);
}

}  // namespace

void prepare_process() {
  std::signal(SIGBUS, end_for_lost_page);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error like a full disk
  // A model may have a file for each tensor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace rw::cli
