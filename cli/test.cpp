// The commands that only look at rule files: test and check.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <set>

#include "adapters/formats.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

std::vector<std::string> expanded(std::span<const std::string> files) {
  std::vector<std::string> all;
  for (const std::string& file : files) {
    std::set<std::string> named;
    for (const StandardLibrary::File& standard : standard_library().files) {
      named.insert(file == "std" ? fmt::format("std/{}", standard.name) : file);
    }
    all.insert(all.end(), named.begin(), named.end());
  }
  return all;
}

bool is_built_in(std::string_view dialect) {
  return std::ranges::find(standard_library().files, dialect, &StandardLibrary::File::dialect) !=
         standard_library().files.end();
}

}  // namespace

ExitStatus test(const TestOptions& options) {
  size_t passed = 0;
  size_t failed = 0;
  for (const std::string& file : expanded(options.files)) {
    const std::vector<std::string> dialects = dialects_of(file, standard_library());
    for (const std::string& dialect : dialects) {
      // With no other section to go on to, compiling reports it as an error.
      if (!is_built_in(dialect) && std::ranges::any_of(dialects, is_built_in)) {
        write(stderr, fmt::format("note: {}: skipped the section for {}, which this version does not have\n",
                                  printable(file), dialect));
        continue;
      }
      const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::File, file}}};
      const Rules rules(dialect, sources, standard_library(),
                        {.params = parse_settings(options.settings), .with_tests = true});
      if (options.only_compile) {
        write(stdout, fmt::format("{}: {} and {} for {}\n", printable(file), counted(rules.rule_count(), "rule"),
                                  counted(rules.test_count(), "test"), dialect));
        continue;
      }
      for (const TestResult& result : rules.run_tests()) {
        ++(result.failure ? failed : passed);
        if (!result.failure) continue;
        const std::string details =
            absl::StrReplaceAll("\n" + result.failure->substr(0, result.failure->size() - 1), {{"\n", "\n  "}});
        write(stdout, fmt::format("{} {} ({}){}\n", styled(stdout, Style::Red, "FAILED"), quote(result.name),
                                  result.location.str(), details));
      }
    }
  }
  if (!options.only_compile) {
    write(stdout,
          styled(stdout, failed > 0 ? Style::Red : Style::Green, fmt::format("{} passed, {} failed", passed, failed)) +
              "\n");
  }
  return failed > 0 ? kNegativeAnswer : kDone;
}

}  // namespace rw::cli
