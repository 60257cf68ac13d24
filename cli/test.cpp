// `rewrite test`: runs the tests in rule files.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <set>

#include "adapters/formats.h"
#include "author/rule_files.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "dsl/text.h"
#include "engine/io/temporary_folder.h"
#include "engine/rules.h"
#include "engine/summary.h"

namespace rw::cli {
namespace {

// Those that its ops belong to, since rules may make ops of another dialect than the graph's.
std::set<std::string_view> dialects_in(Graph& graph) {
  std::set<std::string_view> dialects;
  for (const auto& [op, count] : summarize(graph).ops) {
    const std::string_view prefix = op.substr(0, op.find('.'));
    dialects.insert(prefix != op && names_a_format(prefix) ? prefix : graph.dialect());
  }
  return dialects.empty() ? std::set<std::string_view>{graph.dialect()} : dialects;
}

// The graphs of tests, before and after the rules, as files for the real runtime.
class Trials {
 public:
  void add(const Rules& rules, std::string_view dialect, size_t test, size_t result) {
    Model given = blank_model(dialect);
    rules.build_test(test, given.graph);
    if (dialects_in(given.graph) != std::set{dialect}) return;
    const std::filesystem::path before = save(given, "before", dialect);
    Model model = load_model(before);
    rules.apply(model.graph, {.explains = false, .validates = true});
    const std::set<std::string_view> dialects = dialects_in(model.graph);
    if (!model.graph.changed() || dialects.size() > 1) return;
    // No stock runtime has a custom op.
    const auto is_custom = [](const auto& op) { return op.first.starts_with("custom."); };
    if (std::ranges::any_of(summarize(given.graph).ops, is_custom) ||
        std::ranges::any_of(summarize(model.graph).ops, is_custom)) {
      return;
    }
    pairs_.push_back({before, save(model, "after", *dialects.begin())});
    results_.push_back(result);
  }

  void judge(std::span<TestResult> results, const VerifyOptions& options) const {
    const std::vector<Verdict> verdicts = pairs_.empty() ? std::vector<Verdict>() : verify(pairs_, options);
    size_t count = 0;
    for (size_t i = 0; i < verdicts.size(); ++i) {
      if (verdicts[i].kind == Verdict::Kind::Unsupported) continue;
      ++count;
      if (verdicts[i].kind != Verdict::Kind::Same) {
        results[results_[i]].failure = "on the real runtime: " + verdicts[i].detail + "\n";
      }
    }
    write(stdout, fmt::format("{} ran on the real runtime\n", counted(count, "rewritten graph")));
    std::set<std::string_view> reasons;
    for (const Verdict& verdict : verdicts) {
      if (verdict.kind != Verdict::Kind::Unsupported || !reasons.insert(verdict.detail).second) continue;
      write(stderr, fmt::format("note: some were passed over: {}\n", verdict.detail));
    }
  }

 private:
  std::filesystem::path save(const Model& model, std::string_view name, std::string_view dialect) const {
    const std::filesystem::path folder = folder_.path() / std::to_string(pairs_.size());
    create_directory(folder);
    OutputFiles files(folder / fmt::format("{}{}", name, blank_model(dialect).file->path().extension().string()));
    write_model(model, files);
    files.commit();
    return files.path();
  }

  TemporaryFolder folder_;
  std::vector<ModelPair> pairs_;
  std::vector<size_t> results_;  // of each pair
};

}  // namespace

ExitStatus test(const TestOptions& options) {
  std::vector<TestResult> results;
  std::optional<Trials> trials;
  if (options.verifies) trials.emplace();
  for (const std::string& file : author::rule_files(options.files)) {
    const std::vector<std::string> dialects = dialects_of({RuleSource::Kind::File, file}, standard_library());
    for (const std::string& dialect : dialects) {
      const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::File, file}}};
      const Rules rules(dialect, sources, standard_library(),
                        {.params = parse_settings(options.settings), .with_tests = true});
      std::vector<TestResult> own = rules.run_tests();
      for (size_t i = 0; i < own.size(); ++i) {
        if (trials && !own[i].failure && dialect != "custom") trials->add(rules, dialect, i, results.size());
        results.push_back(std::move(own[i]));
      }
    }
  }
  if (trials) trials->judge(results, options.verifying);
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
  return failed > 0 ? kNegativeAnswer : kDone;
}

}  // namespace rw::cli
