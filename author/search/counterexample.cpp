#include "author/search/counterexample.h"

#include <cmath>

namespace rw::search {
namespace {

// How much there is to read and to think about.
double weight_of(const Term& term) {
  double weight = 2.0 * static_cast<double>(term.type.shape.size());
  for (const int64_t extent : term.type.shape) weight += extent < 0 ? 8 : std::log2(std::max<int64_t>(extent, 1));
  for (const Number number :
       is_uniform(term) && !term.numbers.empty() ? std::span(term.numbers).first(1) : term.numbers) {
    weight += 0.4 + (number < 0 ? 0.2 : 0) + (number == std::round(number) ? 0 : 0.5) +
              std::min<double>(std::abs(number), 10) / 100;
  }
  if (term.is_constant() && !term.is_index) weight += term.role == Term::Role::Random ? 6 : 1;
  if (term.role == Term::Role::Input && !term.type.ranked) weight += 40;
  const bool shows_type = term.role == Term::Role::Random || term.stated != Term::Stated::Nothing;
  if (shows_type && term.type.dtype != DType::F32) weight += term.type.quantization ? 8 : 5;
  return weight;
}

double weight_of(Sketch& sketch) {
  double weight = 20.0 * static_cast<double>(sketch.outputs.size()) + (sketch.opset == 0 ? 0 : 10);
  // A value with two parts to play is short to write, but hard to follow.
  std::set<Ref> read;
  for (const Ref* place : reads(sketch)) weight += read.insert(*place).second ? 0 : 20;
  for (const Term& term : sketch.terms) {
    weight += term.role == Term::Role::Result ? 0 : 1 + weight_of(term);
    weight += term.role != Term::Role::Input && term.stated != Term::Stated::Nothing ? 4 : 0;
  }
  for (const Call& call : sketch.calls) {
    weight += 100 + static_cast<double>(call.operands.size() - std::ranges::count(call.operands, kAbsent));
    for (const Setting& setting : call.settings) {
      if (setting.is_given) weight += 3 + (setting.value.numbers.empty() ? 0 : weight_of(setting.value));
    }
  }
  return weight;
}

// Each rule of a chain is needed for the fault, but only the last is to blame: without it, the most others still fire.
std::optional<std::string> rule_to_blame(Workbench& bench, const Sketch& sketch, const Outcome& fault) {
  RuleNames suspects = fault.fired;
  for (const Rule& rule : bench.program().rules) {
    if (fault.kind == Outcome::Kind::Stopped && rule.pass == nullptr) suspects.insert(rule.name);
  }
  if (suspects.size() == 1) return *suspects.begin();
  std::optional<std::string> blamed;
  std::pair<int, size_t> strongest;
  for (const std::string& suspect : suspects) {
    const Outcome without = bench.judge(sketch, suspect);
    const std::pair evidence(without.is_fault() ? 1 : 2, without.fired.size());
    if ((!without.is_fault() || fault.fired.contains(suspect)) && evidence > strongest) {
      strongest = evidence;
      blamed = suspect;
    }
  }
  return blamed;
}

// Whether other rules change the graph too, so that its test cannot expect it unchanged.
bool has_company(Workbench& bench, Sketch& sketch, const std::string& rule) {
  const std::optional<Outcome> without = bench.rehearse(sketch, rule);
  return !without || without->kind != Outcome::Kind::Idle;
}

// Takes any random change that leaves the sketch lighter and the fault as it was, until none has for a long time.
Sketch shrunk(Workbench& bench, Sketch sketch, const Outcome& fault, const std::string& rule, Chance& chance) {
  constexpr int kPatience = 1000;
  constexpr double kCompany = 150;
  int runs_left = fault.kind == Outcome::Kind::Stopped ? 40 : 250;
  double least = weight_of(sketch) + (has_company(bench, sketch, rule) ? kCompany : 0);
  std::set<std::string> tried;
  for (int failures = 0; failures < kPatience && runs_left > 0; ++failures) {
    Sketch smaller = sketch;
    for (int count = chance.dice.among({1, 1, 1, 2, 2, 3}); count > 0; --count) {
      change(smaller, Purpose::Shrink, chance);
    }
    double weight = weight_of(smaller);
    if (weight >= least || !tried.insert(test_text(smaller, "")).second) continue;
    const std::optional<Outcome> rehearsal = bench.rehearse(smaller);
    if (!rehearsal ||
        !(fault.kind == Outcome::Kind::Stopped ? rehearsal->detail == fault.detail : rehearsal->fired.contains(rule))) {
      continue;
    }
    weight += has_company(bench, smaller, rule) ? kCompany : 0;
    if (weight >= least) continue;
    --runs_left;
    if (bench.judge(smaller).kind != fault.kind) continue;
    sketch = std::move(smaller);
    least = weight;
    failures = 0;
  }
  return sketch;
}

}  // namespace

std::optional<Counterexample> counterexample_from(Workbench& bench, Sketch sketch, Chance& chance) {
  Outcome fault = bench.confirm(sketch);
  std::optional<std::string> rule = fault.is_fault() ? rule_to_blame(bench, sketch, fault) : std::nullopt;
  if (!rule) return std::nullopt;
  if (!fault.is_slow) {
    Sketch small = shrunk(bench, sketch, fault, *rule, chance);
    const Outcome again = bench.confirm(small);
    if (const auto blamed = again.is_fault() ? rule_to_blame(bench, small, again) : std::nullopt) {
      std::tie(sketch, fault, rule) = std::tuple(std::move(small), again, blamed);
    }
  }
  const std::optional<Sketch> expected =
      has_company(bench, sketch, *rule) ? bench.rewritten(sketch, *rule) : std::nullopt;
  return Counterexample{
      .rule = *rule,
      .location = std::ranges::find(bench.program().rules, *rule, &Rule::name)->span.location(),
      .detail = fault.detail,
      .test = test_text(sketch, fmt::format("a counterexample to {}", *rule), expected ? &*expected : nullptr)};
}

}  // namespace rw::search
