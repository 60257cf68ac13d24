// The main command: load, compile, rewrite, save, and say what happened.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "author/diff/diff.h"
#include "cli/commands.h"
#include "cli/diff.h"
#include "cli/json.h"
#include "cli/surgery.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/output_file.h"
#include "engine/io/temporary_folder.h"

namespace rw::cli {
namespace {

namespace fs = std::filesystem;
using rewrite::Model, rewrite::Report, rewrite::RuleReport, rewrite::Violation;

class Stopwatch {
 public:
  // The seconds since the last call.
  double lap() {
    const auto start = std::exchange(last_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(last_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

void refuse_to_overwrite(const RewriteOptions& options, const fs::path& output, const Model& model) {
  const auto is_report = [&](const fs::path& file) {
    return !options.report.empty() && is_same_file(file, options.report);
  };
  if (is_report(output) || std::ranges::any_of(model.files(), is_report)) {
    throw Error(fmt::format("--report {} would overwrite the model", printable(options.report)));
  }
  const auto is_page = [&](const fs::path& file) { return !options.page.empty() && is_same_file(file, options.page); };
  if (!options.page.empty()) refuse_to_overwrite_model("--html", options.page, model);
  if (is_page(output) || (!options.page.empty() && is_report(options.page))) {
    throw Error(
        fmt::format("--html {} would overwrite the {}", printable(options.page), is_page(output) ? "model" : "report"));
  }
  for (const RuleSource& source : options.sources) {
    if (source.kind == RuleSource::Kind::File &&
        (is_same_file(source.value, output) || is_report(source.value) || is_page(source.value))) {
      throw Error(fmt::format("the rule file {} would be overwritten", printable(source.value)));
    }
  }
}

std::vector<RuleSource> sources_of(const RewriteOptions& options) {
  std::vector<RuleSource> sources;
  for (const std::string& shape : options.shapes) {
    sources.push_back({RuleSource::Kind::Text, shape_statement(shape), "--shape"});
  }
  std::ranges::copy(options.sources, std::back_inserter(sources));
  if (options.sources.empty()) sources.push_back({RuleSource::Kind::File, "std/optimize"});
  return sources;
}

bool gives_same_results(const Model& model, const fs::path& output, const Report& report,
                        const RewriteOptions& options) {
  const TemporaryFolder folder;
  const fs::path trial =
      model.save(folder.path() / (output.has_extension() ? output : model.files()[0]).filename()).path;
  const Verdict verdict = verify(std::array{ModelPair{options.model, trial}}, options.verifying).front();
  if (options.quiet && verdict.kind == Verdict::Kind::Same) return true;
  const auto author = report.authors.find(verdict.first_value);
  if (print_verdict(verdict, author == report.authors.end() ? "" : author->second) == kDone) return true;
  write(stderr, "nothing was written\n");
  return false;
}

std::string rule_lines(const Report& report) {
  // Nobody wonders why a standard rule did not fire.
  const auto is_shown = [](const RuleReport& rule) { return rule.count > 0 || !rule.from_standard_library; };
  size_t width = 0;
  for (const RuleReport& rule : report.rules) width = std::max(width, is_shown(rule) ? rule.name.size() : 0);
  std::string lines;
  for (const RuleReport& rule : report.rules) {
    if (!is_shown(rule)) continue;
    lines += fmt::format("  {:<{}} {:>4}", rule.name, width, rule.count);
    if (const std::string why = rule.why_not(); !why.empty()) {
      lines += "   " + styled(stdout, rule.refused ? Style::Yellow : Style::Faint, why);
    }
    lines += "\n";
  }
  return lines;
}

ExitStatus show_violations(const Report& report) {
  ExitStatus status = kDone;
  for (const Violation& violation : report.violations) {
    const std::string label =
        violation.undecided ? styled(stderr, Style::Yellow, "warning") : styled(stderr, Style::Red, "forbidden");
    write(stderr, fmt::format("{}: {}\n", label, violation.str()));
    if (!violation.undecided) status = kNegativeAnswer;
  }
  return status;
}

}  // namespace

std::map<std::string, std::string> parse_settings(std::span<const std::string> settings) {
  std::map<std::string, std::string> params;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw Error(fmt::format("--set takes name=value, not `{}`", printable(setting)));
    params[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return params;
}

ExitStatus apply_rules(const RewriteOptions& options) {
  Stopwatch stopwatch;
  Seconds seconds;

  Model model = Model::load(options.model, options.verifying.weights);
  const uint64_t size = model.file_bytes();
  const fs::path output = model.output_path(options.output);
  seconds.load = stopwatch.lap();

  const rewrite::Rules rules(
      sources_of(options),
      {.params = parse_settings(options.settings), .skipped = options.skipped, .dialect = model.dialect()});
  seconds.compile = stopwatch.lap();

  Report report = rules.apply(model, {.kept = options.kept,
                                      .explains = !options.quiet,
                                      .names_authors = options.verifies || !options.page.empty(),
                                      .validates = std::getenv("REWRITE_VALIDATE") != nullptr});
  seconds.rewrite = stopwatch.lap();
  refuse_to_overwrite(options, output, model);
  if (!options.quiet && options.lists_rules) write(stdout, rule_lines(report));
  if (options.verifies && !gives_same_results(model, output, report, options)) return kNegativeAnswer;
  stopwatch.lap();

  std::optional<OutputFile> report_file;
  if (!options.report.empty()) report_file.emplace(options.report);
  std::optional<OutputFile> page_file;
  if (!options.page.empty()) page_file.emplace(options.page);
  const rewrite::Saved saved = model.save(output, {.dry_run = options.dry_run});
  seconds.save = stopwatch.lap();
  if (report_file) {
    report_file->write(report_json(report, seconds));
    report_file->commit();
  }
  if (page_file) {
    // Only now is it known which files the weights went to.
    if (!options.dry_run && is_regular_file(saved.path) && fs::exists(options.page)) {
      refuse_to_overwrite_model("--html", options.page, Model::load(saved.path));
    }
    page_file->write(diff::page_of_rules(model, {options.model, options.dry_run ? "(dry run)" : output.string()}));
    page_file->commit();
  }

  if (!options.quiet) {
    write(stdout, fmt::format("{} → {}   {} → {} ops   {} → {}   {}\n", printable(options.model),
                              options.dry_run ? "(dry run)" : printable(output.string()), report.nodes_before,
                              report.nodes_after, size_text(size), size_text(saved.bytes),
                              duration_text(seconds.load + seconds.compile + seconds.rewrite + seconds.save)));
  }
  std::ranges::copy(saved.notes, std::back_inserter(report.notes));
  for (const std::string& note : report.notes) write(stderr, fmt::format("note: {}\n", note));
  return show_violations(report);
}

}  // namespace rw::cli
