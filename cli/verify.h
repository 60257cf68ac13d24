// `rewrite verify`, and the parts of it that other commands share.
#pragma once

#include "cli/commands.h"
#include "verify/verify.h"

namespace CLI {
class App;
}  // namespace CLI

namespace rw::cli {

// Adds --verify, and the options that go with it.
void add_verify_flag(CLI::App& app, bool& flag, VerifyOptions& options, const std::string& help);

// Prints the verdict and gives its exit status; throws Error for BeforeFails. `rule` made the first value that differs.
ExitStatus print_verdict(const Verdict& verdict, std::string_view rule = {});

// Adds the subcommand's arguments.
void add_verify_arguments(CLI::App& command, ModelPair& pair, VerifyOptions& options);
ExitStatus verify_pair(const ModelPair& pair, const VerifyOptions& options);

}  // namespace rw::cli
