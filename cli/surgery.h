// The commands that change a model at named values. Each is one `run` statement.
#pragma once

#include "cli/commands.h"

namespace CLI {
class App;
}  // namespace CLI

namespace rw::cli {

// Adds -o, --report, --html, --dry-run and --quiet.
void add_output_options(CLI::App& app, RewriteOptions& options);
void add_weights_option(CLI::App& app, std::filesystem::path& weights);

// Adds cut, join, fuse, expose, rename, reorder and shape. The one that is used fills `options` as it is parsed.
void add_surgery_commands(CLI::App& app, RewriteOptions& options);

// For `image=batch,3,224,224`.
std::string shape_statement(const std::string& text);

}  // namespace rw::cli
