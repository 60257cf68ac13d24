#include "rewrite/rules.h"

#include <fmt/format.h>

#include "adapters/described/described.h"
#include "api/state.h"
#include "engine/rules.h"

namespace rewrite {

// A program is compiled for one dialect and one setting of the params, so there may be several of the same sources.
class Rules::State {
 public:
  State(std::vector<RuleSource> sources, RuleOptions options)
      : sources_(std::move(sources)), options_(std::move(options)) {
    for (const RuleSource& source : sources_) {
      if (source.kind == RuleSource::Kind::File) rw::require_rule_file(source.value);
    }
    if (!options_.dialect.empty()) compiled(options_.dialect, {});
    for (const std::string& dialect : options_.dialect.empty() ? named_dialects() : std::vector<std::string>()) {
      compiled(dialect, {});
    }
  }

  std::shared_ptr<const rw::Rules> compiled(const std::string& dialect, Params params) {
    constexpr size_t kMostKept = 32;
    params.insert(options_.params.begin(), options_.params.end());
    const std::scoped_lock lock(mutex_);
    const std::pair key(dialect, params);
    if (const auto known = programs_.find(key); known != programs_.end()) return known->second;
    if (programs_.size() == kMostKept) programs_.clear();
    auto program = std::make_shared<const rw::Rules>(
        dialect, sources_, rw::standard_library(),
        rw::CompileOptions{
            .params = params, .skipped_rules = options_.skipped, .functions = options_.functions, .texts = &texts_});
    return programs_[key] = program;
  }

 private:
  // Those that all sources of the user's have sections for.
  std::vector<std::string> named_dialects() {
    std::optional<std::vector<std::string>> common;
    for (const RuleSource& source : sources_) {
      const std::vector<std::string> named = rw::dialects_of(source, rw::standard_library(), &texts_);
      if (named.empty() || (source.kind == RuleSource::Kind::File && source.value.starts_with("std/"))) continue;
      if (!common) common = named;
      std::erase_if(*common, [&](const std::string& dialect) { return std::ranges::count(named, dialect) == 0; });
    }
    return common.value_or(std::vector<std::string>());
  }

  const std::vector<RuleSource> sources_;
  const RuleOptions options_;
  std::mutex mutex_;
  rw::FileTexts texts_;
  std::map<std::pair<std::string, Params>, std::shared_ptr<const rw::Rules>> programs_;
};

namespace {

rw::ApplyOptions for_engine(const ApplyOptions& options, rw::Owner owner) {
  return {.kept_values = options.kept,
          .explains = options.explains,
          .explained_rules = options.explained,
          .names_authors = options.names_authors,
          .validates = options.validates,
          .on_progress = options.on_progress,
          .owner = std::move(owner)};
}

}  // namespace

Rules::Rules(std::string text, RuleOptions options)
    : Rules({{RuleSource::Kind::Text, std::move(text), "<rules>"}}, std::move(options)) {}

Rules::Rules(std::vector<RuleSource> sources, RuleOptions options)
    : state_(std::make_shared<State>(std::move(sources), std::move(options))) {}

Rules Rules::load(const std::filesystem::path& file, RuleOptions options) {
  return Rules({{RuleSource::Kind::File, file.string()}}, std::move(options));
}

Report Rules::apply(Model& target, const ApplyOptions& options) const {
  Model::State& state = *target.state_;
  const Model::State::Turn model(state);
  const std::shared_ptr<const rw::Rules> program = state_->compiled(model->graph.dialect(), options.params);
  state.contents->rules.insert(program);
  std::vector<std::string> notes;
  rw::ApplyOptions applying = for_engine(options, state.contents);
  state.node_authors.clear();
  applying.node_authors = &state.node_authors;
  applying.load_other = [&](const std::filesystem::path& path) {
    state.has_changed_provenance = true;
    return rw::loader_for(*model, notes)(path);
  };
  applying.adapter_pass = [&](std::string_view name, rw::Driver& driver) {
    state.has_changed_provenance = true;
    try {
      return model->adapter->run_pass(name, *model, driver);
    } catch (const rw::FormatError& cause) {
      throw Error(fmt::format("cannot run {}: {}", name, cause.what()));
    }
  };
  Report report;
  state.all_or_nothing([&] { report = program->apply(model->graph, applying); });
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
  return report;
}

Report Rules::apply(Adapter& adapter, const ApplyOptions& options) const {
  struct Viewed {
    Graph description;
    std::shared_ptr<const rw::Rules> program;
  };
  const auto viewed = std::make_shared<Viewed>(Viewed{adapter.describe()});
  viewed->program = state_->compiled(viewed->description.dialect, options.params);
  Report report;
  std::optional<Journal> journal;
  try {
    rw::Graph graph = rw::described::build(viewed->description);
    report = viewed->program->apply(graph, for_engine(options, viewed));
    if (graph.changed()) journal = rw::described::journal(viewed->description, graph, viewed);
  } catch (const rw::FormatError& cause) {
    throw Error(fmt::format("in the program's graph: {}", cause.what()));
  }
  if (journal) adapter.replay(*journal);
  return report;
}

}  // namespace rewrite
