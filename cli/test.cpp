// `rewrite test`: runs the tests in rule files.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "adapters/formats.h"
#include "author/rule_files.h"
#include "author/trials.h"
#include "cli/commands.h"
#include "cli/search.h"
#include "cli/terminal.h"
#include "dsl/text.h"
#include "engine/rules.h"

namespace rw::cli {

ExitStatus test(const TestOptions& options) {
  std::vector<TestResult> results;
  std::optional<author::Trials> trials;
  if (options.verifies) trials.emplace();
  for (const std::string& file : author::rule_files(options.files)) {
    const std::vector<std::string> dialects = dialects_of({RuleSource::Kind::File, file}, standard_library());
    for (const std::string& dialect : dialects) {
      const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::File, file}}};
      const Rules rules(dialect, sources, standard_library(),
                        {.params = parse_settings(options.settings), .with_tests = true});
      std::vector<TestResult> own = rules.run_tests();
      for (size_t i = 0; i < own.size(); ++i) {
        if (trials && !own[i].failure) trials->add(rules, dialect, i, results.size());
        results.push_back(std::move(own[i]));
      }
    }
  }
  if (trials) {
    const author::Trials::Judged judged = trials->judge(results, options.verifying);
    write(stdout, counted(judged.count, "rewritten graph") + " ran on the real runtime\n");
    for (const std::string& reason : judged.passed_over) {
      write(stderr, fmt::format("note: some were passed over: {}\n", reason));
    }
  }
  size_t failed = 0;
  for (const TestResult& result : results) {
    if (!result.failure) continue;
    ++failed;
    const std::string details =
        absl::StrReplaceAll("\n" + result.failure->substr(0, result.failure->size() - 1), {{"\n", "\n  "}});
    write(stdout, fmt::format("{} {} ({}){}\n", styled(stdout, Style::Red, "FAILED"), quote(result.name),
                              result.location.str(), details));
  }
  write(stdout, styled(stdout, failed > 0 ? Style::Red : Style::Green,
                       fmt::format("{} passed, {} failed", results.size() - failed, failed)) +
                    "\n");
  const bool is_refuted = options.searches && search(options) != kDone;
  return failed > 0 || is_refuted ? kNegativeAnswer : kDone;
}

}  // namespace rw::cli
