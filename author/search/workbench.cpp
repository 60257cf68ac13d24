#include "author/search/workbench.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>

#include <chrono>
#include <cmath>

#include "adapters/formats.h"
#include "author/trials.h"
#include "engine/testing/test_runner.h"

namespace rw::search {
namespace {

using Stated = Term::Stated;

bool is_small(const Graph& graph) {
  constexpr double kMostElements = 1 << 18;
  for (const ValueId value : graph.value_ids()) {
    double size = 1;
    for (const int64_t extent : graph[value].type->shape) size *= static_cast<double>(std::max<int64_t>(extent, 1));
    if (size > kMostElements) return false;
  }
  return true;
}

// Whether it looks like what `random` gives, which is shorter to write and to read.
bool is_noise(const Term& term) {
  constexpr size_t kFewest = 5;
  constexpr int kRound = 1000;
  if (term.role != Term::Role::Literal || term.is_index || term.numbers.size() < kFewest) return false;
  if (!is_float(term.type.dtype)) return std::set(term.numbers.begin(), term.numbers.end()).size() > 2 * kFewest;
  const auto is_round = [](Number number) { return std::abs(std::remainder(number * kRound, 1)) < 1e-3; };
  return std::ranges::all_of(term.numbers, [](Number number) { return std::abs(number) <= 1; }) &&
         !std::ranges::all_of(term.numbers, is_round);
}

size_t hash_of(const Model& model) {
  std::string bytes;
  for (const std::filesystem::path& path : files_of(model)) bytes += InputFile(path).bytes();
  return std::hash<std::string>()(bytes);
}

// The names and the shapes of its inputs, and the number of its outputs.
std::string interface_of(const Graph& graph) {
  std::string text = std::to_string(graph[kMain].outputs.size());
  for (const NodeId input : graph[kMain].inputs) {
    const Value& value = graph[graph.boundary_value(input)];
    text += value.name;
    for (const int64_t extent : value.type->shape) text += fmt::format(",{}", std::max(extent, kAnyExtent));
  }
  return text;
}

}  // namespace

Workbench::Workbench(const std::string& file, const std::string& dialect,
                     const std::map<std::string, std::string>& params, Script& script, VerifyOptions verifying)
    : source_{RuleSource::Kind::File, file},
      options_{.params = params},
      program_(compile(dialect, {&source_, 1}, standard_library(), {.params = params, .with_tests = true})),
      module_(program_->library.load_file(file)),
      script_(script),
      verifying_(std::move(verifying)) {
  verifying_.probes = true;
  for (const Rule& rule : program_->rules) {
    if (rule.inexact) exempt.insert(rule.name);
  }
}

bool Workbench::is_pass(std::string_view rule) const {
  return std::ranges::any_of(program_->rules,
                             [&](const Rule& call) { return call.name == rule && call.pass != nullptr; });
}

const Rules& Workbench::rules_without(const std::string& skipped) {
  if (const auto known = rules_.find(skipped); known != rules_.end()) return known->second;
  CompileOptions options = options_;
  if (!skipped.empty()) options.skipped_rules = {skipped};
  return rules_.try_emplace(skipped, library().dialect(), std::span(&source_, 1), standard_library(), options)
      .first->second;
}

std::optional<Model> Workbench::build(const Test& test) const {
  Model model = blank_model(program_->library.dialect());
  try {
    build_given(*program_, test, model.graph);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return model;
}

std::optional<Model> Workbench::build(const Sketch& sketch) {
  try {
    const Module text{
        .tree = parse({"variant", test_text(sketch, "")}), .dialect = library().dialect(), .standard = true};
    std::optional<Model> model = build(compile_test(library(), text, (*text.tree->root)[0]));
    return model && is_small(model->graph) ? std::move(model) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Sketch> Workbench::read(std::optional<Model> model) const {
  return model ? read_sketch(program_->library, model->graph, module_.tree->source.text) : std::nullopt;
}

// What is not stated follows when something else is changed.
Sketch Workbench::loosened(Sketch sketch) {
  const auto meaning = [&](const Sketch& stated) {
    const std::optional<Sketch> whole = read(build(stated));
    return whole ? test_text(*whole, "") : "";
  };
  const std::string wanted = meaning(sketch);
  for (Term& term : sketch.terms) {
    if (term.stated == Stated::Nothing || term.role == Term::Role::Input || term.role == Term::Role::Parameter) {
      continue;
    }
    for (const Stated stated : {Stated::Nothing, Stated::Elements, Stated::All}) {
      term.stated = stated;
      if (stated == Stated::All || meaning(sketch) == wanted) break;
    }
  }
  return sketch;
}

std::optional<Sketch> Workbench::restated(const Sketch& sketch) {
  std::optional<Sketch> whole = read(build(sketch));
  if (!whole) return std::nullopt;
  whole = loosened(std::move(*whole));
  for (Term& term : whole->terms) {
    if (!is_noise(term)) continue;
    term.role = Term::Role::Random;
    term.numbers.clear();
  }
  return whole;
}

std::pair<std::optional<Sketch>, RuleNames> Workbench::from_test(const Test& test) {
  std::optional<Model> model = build(test);
  if (!model) return {};
  const std::optional<Sketch> sketch = read(build(test));
  return {sketch ? restated(*sketch) : std::nullopt, apply(model->graph, {}).fired};
}

Outcome Workbench::apply(Graph& graph, const std::string& skipped) {
  Outcome outcome;
  try {
    for (const RuleReport& rule : rules_without(skipped).apply(graph, {.explains = false}).rules) {
      if (rule.count > 0) outcome.fired.insert(rule.name);
      if (rule.refused) outcome.refused.insert(rule.name);
    }
    outcome.kind = outcome.fired.empty() ? Outcome::Kind::Idle : Outcome::Kind::Unjudged;
  } catch (const Error& error) {
    // A pass may well refuse a model, as `cut` does one that lacks a name.
    const auto is_its = [&](const Rule& call) {
      return call.pass != nullptr && (!error.location() || error.location()->str() == call.span.location().str());
    };
    if (std::ranges::none_of(program_->rules, is_its)) {
      outcome = {.kind = Outcome::Kind::Stopped, .detail = error.message()};
    }
  }
  return outcome;
}

std::optional<Outcome> Workbench::rehearse(Sketch& sketch, const std::string& skipped) {
  std::optional<Model> model = build(sketch);
  if (!model) return std::nullopt;
  learn_types(sketch, model->graph);
  return apply(model->graph, skipped);
}

std::optional<Sketch> Workbench::rewritten(const Sketch& sketch, const std::string& skipped) {
  std::optional<Model> model = build(sketch);
  if (!model || apply(model->graph, skipped).is_fault()) return std::nullopt;
  const std::optional<Sketch> result = read(std::move(model));
  return result ? std::optional(loosened(*result)) : std::nullopt;
}

void Workbench::compare(Model& model, const std::filesystem::path& before, bool afresh, Outcome& outcome) {
  using enum Outcome::Kind;
  std::optional<std::filesystem::path> after = before;  // where there is no other, the first must still run
  try {
    if (outcome.kind != Stopped) after = author::save_for_runtime(model, before.parent_path(), author::Moment::After);
  } catch (const Error& error) {
    if (author::is_converted(model.graph)) return;  // a format may hold only some graphs
    outcome.kind = Broken;
    outcome.detail = "the rewritten model cannot be written" +
                     error.message().substr(std::min(error.message().find(": "), error.message().size()));
  }
  if (!after) return;
  const auto start = std::chrono::steady_clock::now();
  Verdict verdict = verify(script_, {before, *after}, verifying_, afresh);
  if (verdict.kind == Verdict::Kind::AfterFails) {
    // It may have failed to load before the first was ever run.
    Verdict alone = verify(script_, {before, before}, verifying_, /*afresh=*/false);
    if (alone.kind != Verdict::Kind::Same) verdict = {Verdict::Kind::BeforeFails, std::move(alone.detail)};
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  outcome.is_slow = verifying_.timeout > 0 && taken.count() >= verifying_.timeout;
  if (outcome.is_fault() && verdict.kind == Verdict::Kind::Same) return;
  outcome.detail = absl::StrReplaceAll(verdict.detail, {{before.parent_path().string() + "/", ""}});
  outcome.kind = verdict.kind == Verdict::Kind::Same         ? Same
                 : outcome.is_fault()                        ? Unjudged
                 : verdict.kind == Verdict::Kind::Different  ? Different
                 : verdict.kind == Verdict::Kind::AfterFails ? Broken
                                                             : Unjudged;
}

Outcome Workbench::run(const Sketch& sketch, const std::string& skipped, bool afresh) {
  static size_t count = 0;  // a runtime may remember a model by its path
  const std::filesystem::path folder = script_.folder() / fmt::format("pair{}", ++count);
  const absl::Cleanup cleanup = [&] {
    std::error_code ignored;
    remove_all(folder, ignored);
  };
  std::optional<Model> given = build(sketch);
  if (!given) return {};
  std::optional<std::filesystem::path> before;
  std::optional<Model> model;
  try {
    before = author::save_for_runtime(*given, folder, author::Moment::Before);
    if (!before) return {.kind = Outcome::Kind::Unjudged, .fired = apply(given->graph, skipped).fired};
    model = load_model(*before);
  } catch (const Error&) {
    return {};
  }
  const std::pair key(hash_of(*model), skipped);
  const std::string interface = interface_of(model->graph);
  Outcome outcome = apply(model->graph, skipped);
  const auto is_exempt = [&](const std::string& rule) {
    return exempt.contains(rule) || (is_pass(rule) && interface != interface_of(model->graph));
  };
  const auto known = outcomes_.find(key);
  if (outcome.kind != Outcome::Kind::Idle && std::ranges::none_of(outcome.fired, is_exempt)) {
    known == outcomes_.end() || afresh ? compare(*model, *before, afresh, outcome) : void(outcome = known->second);
  }
  outcome.is_new = known == outcomes_.end();
  return outcomes_[key] = outcome;
}

}  // namespace rw::search
