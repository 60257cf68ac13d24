// The main command: load, compile, rewrite, save, and say what happened.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "author/diff/diff.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/process.h"
#include "cli/progress.h"
#include "cli/side_outputs.h"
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
  std::vector<fs::path> written = {output};
  const auto is_written = [&](const fs::path& file) {
    return std::ranges::any_of(written, [&](const fs::path& other) { return is_same_file(file, other); });
  };
  for (const auto& [option, file] : std::initializer_list<std::pair<std::string_view, fs::path>>{
           {"--report", options.report}, {"--html", options.page}, {"--save", options.verifying.save}}) {
    if (file.empty()) continue;
    refuse_to_overwrite_model(option, file, model.files());
    if (is_written(file)) {
      throw Error(fmt::format("{} {} would overwrite another output", option, printable(file.string())));
    }
    written.push_back(file);
  }
  for (const RuleSource& source : options.sources) {
    if (source.kind == RuleSource::Kind::File && is_written(source.value)) {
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
  erase_progress_bar();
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
  const ProgressBar progress;
  if (const auto both = std::ranges::find_first_of(options.explained, options.skipped);
      both != options.explained.end()) {
    throw Error(fmt::format("`{}` is skipped, so there is nothing to explain", printable(*both)));
  }

  Model& model = kept_to_the_end(Model::load(options.model, options.verifying.weights));
  const uint64_t size = model.file_bytes();
  const fs::path output = model.output_path(options.output);
  seconds.load = stopwatch.lap();

  const rewrite::Rules& rules = kept_to_the_end(rewrite::Rules(
      sources_of(options),
      {.params = parse_settings(options.settings), .skipped = options.skipped, .dialect = model.dialect()}));
  seconds.compile = stopwatch.lap();

  Report report = rules.apply(model, {.kept = options.kept,
                                      .on_progress = progress.callback(),
                                      .explained = options.explained,
                                      .explains = !options.quiet,
                                      .names_authors = options.verifies || !options.page.empty(),
                                      .validates = std::getenv("REWRITE_VALIDATE") != nullptr});
  seconds.rewrite = stopwatch.lap();
  constexpr size_t kManyOps = 500'000;
  if (report.nodes_before > kManyOps) release_freed_memory();
  refuse_to_overwrite(options, output, model);
  if (!options.quiet && options.lists_rules) write(stdout, rule_lines(report));
  for (const rewrite::Explanation& explanation : report.explanations) write(stdout, "\n" + explanation.str());
  if (!report.explanations.empty() && !options.quiet) write(stdout, "\n");
  if (options.verifies && !gives_same_results(model, output, report, options)) return kNegativeAnswer;
  stopwatch.lap();

  std::optional<OutputFile> report_file;
  if (!options.report.empty()) report_file.emplace(options.report);
  std::optional<OutputFile> page_file;
  if (!options.page.empty()) page_file.emplace(options.page);
  const rewrite::Saved saved = model.save(output, {.dry_run = options.dry_run, .on_progress = progress.callback()});
  seconds.save = stopwatch.lap();
  if (!options.dry_run && !saved.companions.empty()) {
    // Only now is it known which files the weights went to.
    refuse_to_overwrite_model("--report", options.report, saved.companions);
    refuse_to_overwrite_model("--html", options.page, saved.companions);
  }
  if (report_file) {
    report_file->write(report_json(report, seconds));
    report_file->commit();
  }
  if (page_file) {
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
