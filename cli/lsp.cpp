// The command that serves an editor.
#include <unistd.h>

#include "author/lsp/server.h"
#include "cli/commands.h"
#include "dsl/error.h"

namespace rw::cli {

ExitStatus serve_editor() {
  // The messages move out of the way, so that a rule file that imports /dev/stdin cannot eat them.
  std::FILE* messages = fdopen(dup(STDIN_FILENO), "r");
  if (messages == nullptr || std::freopen("/dev/null", "r", stdin) == nullptr) {
    throw Error("cannot read standard input");
  }
  return lsp::serve(messages, stdout) ? kDone : kNegativeAnswer;
}

}  // namespace rw::cli
