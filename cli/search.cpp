#include "cli/search.h"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "author/rule_files.h"
#include "author/search/search.h"
#include "cli/terminal.h"
#include "dsl/text.h"
#include "engine/rules.h"

namespace rw::cli {
namespace {

using search::Counterexample;
using search::Coverage;

struct Totals {
  size_t rules = 0;
  size_t counterexamples = 0;
  std::vector<std::string> untested;
  std::vector<std::string> uncompared;
  std::set<std::string> imported;
};

std::string coverage_text(const Coverage& coverage) {
  if (coverage.is_inexact) return "inexact, so not compared";
  const std::string text =
      fmt::format("fired on {}, compared on {}", counted(coverage.fired, "variant"), coverage.compared);
  return coverage.is_tested ? text : text + "; no test reaches it";
}

void print_findings(const search::Findings& findings, std::string_view title) {
  if (findings.rules.empty()) return;
  size_t width = 0;
  for (const Coverage& coverage : findings.rules) width = std::max(width, coverage.rule.size());
  write(stdout, styled(stdout, Style::Bold, title) + "\n");
  for (const Coverage& coverage : findings.rules) {
    write(stdout, fmt::format("  {:{}}   {}\n", coverage.rule, width, coverage_text(coverage)));
  }
  for (const Counterexample& found : findings.counterexamples) {
    write(stdout, fmt::format("\n{} to `{}` ({})\n  {}\n{}\n", styled(stdout, Style::Red, "COUNTEREXAMPLE"), found.rule,
                              found.location.str(), absl::StrReplaceAll(found.detail, {{"\n", "\n  "}}), found.test));
  }
  std::fflush(stdout);
}

void add_up(const search::Findings& findings, Totals& totals) {
  for (const Coverage& coverage : findings.rules) {
    const bool is_blamed = std::ranges::count(findings.counterexamples, coverage.rule, &Counterexample::rule) > 0;
    if (!coverage.is_tested) totals.untested.push_back(coverage.rule);
    if (coverage.compared > 0 || is_blamed) {
      ++totals.rules;
    } else if (!coverage.is_inexact) {
      totals.uncompared.push_back(coverage.rule);
    }
  }
  totals.counterexamples += findings.counterexamples.size();
  for (const std::string& file : findings.imported) totals.imported.insert(printable(file));
}

void print_gap(std::string_view label, const auto& names) {
  if (names.empty()) return;
  write(stdout, fmt::format("{}: {}\n", styled(stdout, Style::Yellow, label), fmt::join(names, ", ")));
}

}  // namespace

void add_search_flag(CLI::App& command, TestOptions& options) {
  CLI::Option* flag = command.add_flag("--search", options.searches, "Also varies the graphs, to find counterexamples");
  command.add_option("--effort", options.effort, "How many variants to compare for each rule")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->capture_default_str()
      ->needs(flag);
  CLI::Option* verify = command.get_option("--verify");
  std::vector<CLI::Option*> shared;
  for (const char* name : {"--seed", "--tolerance", "--timeout"}) {
    shared.emplace_back(command.get_option(name))->remove_needs(verify);
  }
  command.callback([shared, &options] {
    for (const CLI::Option* option : options.searches || options.verifies ? std::vector<CLI::Option*>() : shared) {
      if (option->count() > 0) throw CLI::RequiresError(option->get_name(), "--verify or --search");
    }
  });
}

ExitStatus search(const TestOptions& options) {
  const VerifyOptions& given = options.verifying;
  const search::SearchOptions searching{parse_settings(options.settings),
                                        options.effort,
                                        {.tolerance = given.tolerance, .timeout = given.timeout, .seed = given.seed}};
  const std::vector<author::Section> sections = author::sections_of(options.files, options.dialect);
  Script script;
  Totals totals;
  for (const auto& [file, dialect] : sections) {
    const search::Findings findings = search::search(file, dialect, searching, script);
    print_findings(findings, fmt::format("{} for {}", printable(file), dialect));
    add_up(findings, totals);
  }
  for (const author::Section& section : sections) totals.imported.erase(printable(section.file));
  print_gap("no test reaches", totals.untested);
  print_gap("never compared", totals.uncompared);
  print_gap("imported, and so not searched", totals.imported);
  write(stdout, styled(stdout, totals.counterexamples > 0 ? Style::Red : Style::Green,
                       fmt::format("{} compared, {}", counted(totals.rules, "rule"),
                                   counted(totals.counterexamples, "counterexample"))) +
                    "\n");
  return totals.counterexamples > 0 ? kNegativeAnswer : kDone;
}

}  // namespace rw::cli
