#include "cli/diff.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "author/diff/page.h"
#include "author/learn/learn.h"
#include "cli/side_outputs.h"
#include "cli/terminal.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/output_file.h"

namespace rw::cli {
namespace {

using diff::Difference, diff::Group, diff::Region, rewrite::Model;

void add_models(CLI::App& command, PairOptions& options) {
  command.add_option("before", options.models[0], "The model before the change")->required()->type_name("MODEL");
  command.add_option("after", options.models[1], "The model after it")->required()->type_name("MODEL");
  command.add_option("--weights", options.weights, "The companion file of BEFORE; if given again, that of AFTER")
      ->allow_extra_args(false)
      ->type_name("FILE");
}

std::array<Model, 2> load_models(const PairOptions& options, std::string_view output_option) {
  if (options.weights.size() > 2) throw Error("--weights is given once for each of the two models, and no more");
  const auto load = [&](size_t i) {
    Model model = Model::load(options.models[i], i < options.weights.size() ? options.weights[i] : "");
    refuse_to_overwrite_model(output_option, options.output, model.files());
    return model;
  };
  return {load(0), load(1)};
}

void write_file(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

void print_region(std::FILE* stream, const Difference& difference, const Region& region) {
  for (const auto& [sign, text] : lines_of(difference, region)) {
    const std::string line = fmt::format("{} {}", sign, text);
    write(stream, (sign == ' ' ? line : styled(stream, sign == '-' ? Style::Red : Style::Green, line)) + "\n");
  }
}

void print_groups(std::FILE* stream, const Difference& difference, std::span<const Group> groups, bool shows_all) {
  constexpr size_t kMostPlaces = 5;
  for (const Group& group : groups) {
    write(stream, styled(stream, Style::Bold, fmt::format("{} × {}", group.regions.size(), group.title)) + "\n");
    std::vector<std::string> others;
    for (const Region* region : group.regions) {
      if (shows_all || region == group.regions[0]) {
        write(stream, styled(stream, Style::Faint, "  at " + place_of(difference, *region)) + "\n");
        print_region(stream, difference, *region);
      } else if (others.size() < kMostPlaces) {
        others.push_back(place_of(difference, *region));
      }
      for (const std::string& change : changed_constants(difference, *region)) write(stream, "  " + change + "\n");
    }
    if (const size_t more = group.regions.size() - 1 - others.size(); !others.empty()) {
      write(stream, styled(stream, Style::Faint,
                           fmt::format("  also at {}{}", fmt::join(others, ", "),
                                       more == 0 ? "" : fmt::format(" and {} more", more))) +
                        "\n");
    }
    write(stream, "\n");
  }
}

}  // namespace

void add_diff_arguments(CLI::App& command, PairOptions& options) {
  add_models(command, options);
  command.add_option("--html", options.output, "Also draws the changed regions on one page")->type_name("FILE");
  command.add_flag("--all", options.shows_all, "Prints every region, and not only the first of each kind");
  command.add_flag("-q,--quiet", options.quiet, "Prints nothing; the exit status is the answer");
}

ExitStatus show_difference(const PairOptions& options) {
  const auto [before, after] = load_models(options, "--html");
  const Difference difference = diff::compare(before, after);
  const std::vector<Group> groups = groups_by_kind(difference);
  if (!options.output.empty()) write_file(options.output, page_of(difference, groups, "kind", options.models));
  if (!options.quiet) {
    print_groups(stdout, difference, groups, options.shows_all);
    write(stdout, summary_of(difference, groups, "kind") + "\n");
  }
  return groups.empty() ? kDone : kNegativeAnswer;
}

void add_learn_arguments(CLI::App& command, PairOptions& options) {
  add_models(command, options);
  command.add_option("-o,--output", options.output, "Writes the rules there, and not to standard output")
      ->type_name("FILE");
}

ExitStatus learn_rules(const PairOptions& options) {
  const auto [before, after] = load_models(options, "-o");
  const learn::Learned learned = learn::learn(before, after);
  options.output.empty() ? write(stdout, learned.text) : write_file(options.output, learned.text);
  const std::vector<Group> groups = groups_by_kind(learned.left);
  const std::string rules = counted(learned.rule_count, "rule");
  const std::string goal = printable(options.models[1]);
  if (groups.empty()) {
    write(stderr, learned.rule_count == 0 ? "the models are the same, so no rule is needed\n"
                                          : fmt::format("checked: {} {} {}\n", rules,
                                                        learned.rule_count == 1 ? "reproduces" : "reproduce", goal));
    return kDone;
  }
  write(stderr, "\n");
  print_groups(stderr, learned.left, groups, false);
  for (const std::string& note : learned.notes) write(stderr, fmt::format("could not express {}\n", note));
  write(stderr, fmt::format("not reproduced: after {}, {} still {} from {}\n", rules,
                            counted(learned.left.regions.size(), "region"),
                            learned.left.regions.size() == 1 ? "differs" : "differ", goal));
  return kNegativeAnswer;
}

}  // namespace rw::cli
