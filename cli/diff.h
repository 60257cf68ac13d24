// `rewrite diff` and `rewrite learn`, which both take a model before and after a change.
#pragma once

#include "cli/commands.h"

namespace CLI {
class App;
}  // namespace CLI

namespace rw::cli {

struct PairOptions {
  std::array<std::string, 2> models;
  std::vector<std::string> weights;
  std::string output;  // the page, or the rule file
  bool shows_all = false;
  bool quiet = false;
};

void add_diff_arguments(CLI::App& command, PairOptions& options);
ExitStatus show_difference(const PairOptions& options);

void add_learn_arguments(CLI::App& command, PairOptions& options);
ExitStatus learn_rules(const PairOptions& options);

}  // namespace rw::cli
