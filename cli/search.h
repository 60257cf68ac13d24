#pragma once

#include "cli/commands.h"

namespace CLI {
class App;
}  // namespace CLI

namespace rw::cli {

// Adds --search to a command that has --verify, some of whose options it shares.
void add_search_flag(CLI::App& command, TestOptions& options);

// Searches the files for counterexamples, and prints what it finds.
ExitStatus search(const TestOptions& options);

}  // namespace rw::cli
