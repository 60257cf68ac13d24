// The main command: load, compile, rewrite, save, and say what happened.
#include <fmt/format.h>

#include <chrono>

#include "adapters/formats.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/surgery.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/temporary_folder.h"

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

// Made if it is not there, and taken away again if nothing comes to lie in it.
class NewFolder {
 public:
  explicit NewFolder(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    if (!create_directory(path_, ignored)) path_.clear();
  }
  NewFolder(const NewFolder&) = delete;
  ~NewFolder() {
    std::error_code ignored;
    const auto is_file = [&](const fs::directory_entry& entry) { return !entry.is_directory(ignored); };
    if (!path_.empty() && std::ranges::none_of(fs::recursive_directory_iterator(path_, ignored), is_file)) {
      remove_all(path_, ignored);
    }
  }

 private:
  fs::path path_;
};

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return real_path(a) == real_path(b) && !is_other(a, ignored);
}

void refuse_to_overwrite(const RewriteOptions& options, const fs::path& output, const Model& model) {
  for (const fs::path& companion : model.provenance->companions()) {
    if (is_same_file(companion, output) || (!options.report.empty() && is_same_file(companion, options.report))) {
      throw Error(fmt::format("{} holds the model's weights, and would be overwritten", printable(companion.string())));
    }
  }
  if (!options.report.empty() &&
      (is_same_file(options.report, model.file->path()) || is_same_file(options.report, output))) {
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
  OutputFiles trial(folder.path() / (output.has_extension() ? output : model.file->path()).filename());
  write_model(model, trial);
  trial.commit();
  const Verdict verdict = verify(std::array{ModelPair{options.model, trial.path()}}, options.verifying).front();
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
  Stopwatch stopwatch;
  Seconds seconds;

  Model model = load_model(options.model, options.verifying.weights);
  seconds.load = stopwatch.lap();
  const fs::path output = output_file(model, options.output);

  refuse_to_overwrite(options, output, model);
  const Rules rules(model.graph.dialect(), sources_of(options), standard_library(),
                    {parse_settings(options.settings), options.skipped});
  seconds.compile = stopwatch.lap();
  std::vector<std::string> notes;
  const Report report = rules.apply(
      model.graph, {.kept_values = options.kept,
                    .explains = !options.quiet,
                    .load_other = loader_for(model, notes),
                    .adapter_pass = [&](std::string_view name,
                                        Driver& driver) { return model.adapter->run_pass(name, model, driver); },
                    .names_authors = options.verifies,
                    .validates = std::getenv("REWRITE_VALIDATE") != nullptr});
  seconds.rewrite = stopwatch.lap();
  for (const std::unique_ptr<Model>& other : model.joined) refuse_to_overwrite(options, output, *other);
  if (!options.quiet && options.lists_rules) write(stdout, rule_lines(report));
  if (options.verifies && !gives_same_results(model, output, report, options)) return kNegativeAnswer;
  stopwatch.lap();

  // A dry run writes too, into nothing, since writing can fail.
  const NewFolder folder(options.dry_run || model.provenance->folder().empty() ? "" : output.parent_path());
  OutputFiles files(output, options.dry_run);
  std::optional<OutputFile> report_file;
  if (!options.report.empty()) report_file.emplace(options.report);
  std::ranges::copy(report.notes, std::back_inserter(notes));
  std::ranges::copy(write_model(model, files), std::back_inserter(notes));
  files.commit();
  seconds.save = stopwatch.lap();
  if (report_file) {
    report_file->write(report_json(report, seconds));
    report_file->commit();
  }

  if (!options.quiet) {
    write(stdout, fmt::format("{} → {}   {} → {} ops   {} → {}   {}\n", printable(options.model),
                              options.dry_run ? "(dry run)" : printable(output.string()), report.nodes_before,
                              report.nodes_after, size_text(model.file->bytes().size()), size_text(files.main().size()),
                              duration_text(seconds.load + seconds.compile + seconds.rewrite + seconds.save)));
  }
  for (const std::string& note : notes) write(stderr, fmt::format("note: {}\n", note));
  return show_violations(report);
}

}  // namespace rw::cli
