// The main command: load, compile, rewrite, save, and say what happened.
#include <fmt/format.h>

#include <chrono>

#include "adapters/formats.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

namespace fs = std::filesystem;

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

// `model.tflite` gives `model.rewritten.tflite`, beside it or in the folder that `-o` names.
fs::path output_path(const RewriteOptions& options) {
  fs::path beside = options.model;
  beside.replace_extension(".rewritten" + beside.extension().string());
  std::error_code ignored;
  if (options.output.empty()) return beside;
  return fs::is_directory(options.output, ignored) ? options.output / beside.filename() : fs::path(options.output);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return weakly_canonical(absolute(a), ignored) == weakly_canonical(absolute(b), ignored) && !is_other(a, ignored);
}

void refuse_to_overwrite(const RewriteOptions& options, const fs::path& output) {
  if (!options.report.empty() &&
      (is_same_file(options.report, options.model) || is_same_file(options.report, output))) {
    throw Error(fmt::format("--report {} would overwrite the model", printable(options.report)));
  }
  for (const RuleSource& source : options.sources) {
    if (source.kind == RuleSource::Kind::File &&
        (is_same_file(source.value, output) ||
         (!options.report.empty() && is_same_file(source.value, options.report)))) {
      throw Error(fmt::format("the rule file {} would be overwritten", printable(source.value)));
    }
  }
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
    if (const std::optional<Miss>& miss = rule.refused ? rule.refused : rule.closest) {
      const std::string why = fmt::format("{}: {}{} {} ({})", rule.refused ? "refused" : "closest", miss->node,
                                          rule.refused ? ":" : "", miss->reason, miss->location.str());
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
    const std::string doubt = violation.undecided ? fmt::format(" may break this, but {}", *violation.undecided) : "";
    write(stderr, fmt::format("{}: {}{}: {} ({})\n", label, violation.node, doubt, printable(violation.message),
                              violation.location.str()));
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

ExitStatus rewrite(const RewriteOptions& options) {
  const fs::path output = output_path(options);
  refuse_to_overwrite(options, output);
  Stopwatch stopwatch;
  Seconds seconds;

  Model model = load_model(options.model);
  seconds.load = stopwatch.lap();

  const std::array<RuleSource, 1> default_rules = {{{RuleSource::Kind::File, "std/optimize"}}};
  const Rules rules(model.graph.dialect(),
                    options.sources.empty() ? std::span<const RuleSource>(default_rules) : options.sources,
                    standard_library(), {parse_settings(options.settings), options.skipped});
  seconds.compile = stopwatch.lap();

  const Report report = rules.apply(model.graph, {.kept_values = options.kept,
                                                  .explains = !options.quiet,
                                                  .validates = std::getenv("REWRITE_VALIDATE") != nullptr});
  seconds.rewrite = stopwatch.lap();

  // A dry run writes too, into nothing, since writing can fail.
  OutputFile file(options.dry_run ? "/dev/null" : output);
  std::optional<OutputFile> report_file;
  if (!options.report.empty()) report_file.emplace(options.report);
  const std::vector<std::string> notes = write_model(model, output, file);
  file.commit();
  seconds.save = stopwatch.lap();
  if (report_file) {
    report_file->write(report_json(report, seconds));
    report_file->commit();
  }

  if (!options.quiet) {
    write(stdout, rule_lines(report));
    write(stdout, fmt::format("{} → {}   {} → {} ops   {} → {}   {}\n", printable(options.model),
                              options.dry_run ? "(dry run)" : printable(output.string()), report.nodes_before,
                              report.nodes_after, size_text(model.file->bytes().size()), size_text(file.size()),
                              duration_text(seconds.load + seconds.compile + seconds.rewrite + seconds.save)));
  }
  for (const std::string& note : notes) write(stderr, fmt::format("note: {}\n", note));
  return show_violations(report);
}

}  // namespace rw::cli
