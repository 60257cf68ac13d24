// `rewrite verify`, and the parts of it that other commands share.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "verify/verify.h"

namespace rw::cli {

// Adds --data, --save, --tolerance, --timeout, --seed and --dim, and gives them, so that a caller can add `needs`.
std::vector<CLI::Option*> add_verify_options(CLI::App& app, VerifyOptions& options);
// Adds `--shape NAME=1,3,224,224`.
CLI::Option* add_shape_option(CLI::App& app, std::map<std::string, std::vector<int64_t>>& shapes);

// Prints the verdict and gives its exit status; throws Error for BeforeFails. `rule` made the first value that differs.
ExitStatus print_verdict(const Verdict& verdict, std::string_view rule = {});

// Adds the subcommand's arguments.
void add_verify_arguments(CLI::App& command, ModelPair& pair, VerifyOptions& options);
ExitStatus verify_pair(const ModelPair& pair, const VerifyOptions& options);

}  // namespace rw::cli
