#include "author/search/search.h"

#include <absl/container/flat_hash_set.h>

#include "author/search/counterexample.h"
#include "author/search/from_pattern.h"

namespace rw::search {
namespace {

const Syntax* statement_of(const Rule& rule, std::span<const Syntax* const> statements) {
  for (const Syntax* statement : statements) {
    if (statement->span.begin > rule.span.begin || rule.span.begin >= statement->span.end) continue;
    return statement->is(Syntax::Kind::Repeat) ? statement_of(rule, statement->children) : statement;
  }
  return nullptr;
}

// The search for one rule. Variants on which it fires breed further ones, and so do some on which it does not, since
// the way to a counterexample may lead through them.
class Hunt {
 public:
  Hunt(Workbench& bench, const std::string& rule, Chance chance, size_t effort, Findings& findings)
      : bench_(bench), rule_(rule), chance_(std::move(chance)), effort_(effort), findings_(findings) {}

  void start_from_tests(std::span<const Sketch> tests) {
    const std::vector<const Op*>& named = chance_.vocabulary.ops;
    const auto is_named = [&](const Call& call) { return std::ranges::count(named, call.op) > 0; };
    for (Sketch sketch : tests) {
      if (is_over()) break;
      const Fate fate = attempt(sketch);
      if (fate == Fate::Refused ||
          (fate == Fate::Missed && (named.empty() || std::ranges::any_of(sketch.calls, is_named)))) {
        misses_.push_back(std::move(sketch));
      }
    }
    founders_ = hits_.size();
  }

  // Even a rule that has tests may have alternatives that they lack.
  void start_from_pattern(const Syntax& statement) {
    constexpr size_t kMostMisses = 16;
    const size_t guesses = effort_ * (hits_.empty() ? 10 : 1);
    const size_t enough = hits_.size() + 1 + effort_ / 16;
    for (size_t i = 0; i < guesses && hits_.size() < enough && !is_over(); ++i) {
      std::optional<Sketch> guess = sketch_from_pattern(bench_.library(), bench_.module(), statement, chance_);
      const std::optional<Outcome> outcome = guess && is_new(*guess) ? bench_.rehearse(*guess) : std::nullopt;
      if (!outcome) continue;
      const bool fires = outcome->fired.contains(rule_) || outcome->is_fault();
      if (!fires && (!hits_.empty() || misses_.size() >= kMostMisses)) continue;
      if (guess = bench_.restated(*guess); guess) fires ? void(judge(*guess)) : misses_.push_back(std::move(*guess));
    }
    if (founders_ == 0) founders_ = hits_.size();
  }

  void breed() {
    constexpr size_t kAttemptsPerVariant = 30;
    Dice& dice = chance_.dice;
    std::vector<Sketch> suspects;
    for (size_t i = 0; i < founders_; ++i) std::ranges::move(usual_suspects(hits_[i]), std::back_inserter(suspects));
    dice.shuffle(suspects);
    for (size_t attempts = 0; attempts < effort_ * kAttemptsPerVariant && !is_over(); ++attempts) {
      if (hits_.empty() && misses_.empty()) return;
      if (!suspects.empty() && dice.one_in(2)) {
        attempts += make_fit(std::move(suspects.back()));
        suspects.pop_back();
        continue;
      }
      Sketch changed = parent();
      if (dice.one_in(4)) change(changed, Purpose::Explore, chance_);
      if (change(changed, Purpose::Explore, chance_)) attempts += make_fit(std::move(changed));
    }
  }

 private:
  enum class Fate : uint8_t { Useless, Missed, Refused, Fired };

  // The changes that matter most seldom fit as they are. So each is tried with others, until the rule fires. Gives how
  // many more attempts that took.
  size_t make_fit(Sketch changed) {
    constexpr size_t kRepairs = 12;
    constexpr size_t kMostMisses = 64;
    Dice& dice = chance_.dice;
    Purpose purpose = Purpose::Repair;
    for (size_t repair = 0; repair <= kRepairs; ++repair) {
      Sketch variant = changed;
      for (int64_t count = repair == 0 ? 0 : dice.between(1, 2); count > 0; --count) change(variant, purpose, chance_);
      const Fate fate = attempt(variant);
      if (fate == Fate::Fired) return repair;
      if (fate == Fate::Refused && purpose == Purpose::Repair) {
        purpose = Purpose::Evade;
        changed = std::move(variant);
      } else if (fate != Fate::Useless && hits_.empty() && misses_.size() < kMostMisses && dice.one_in(8)) {
        misses_.push_back(std::move(variant));
      }
    }
    return kRepairs;
  }

  bool is_over() const { return compared_ >= effort_ || judged_ >= 2 * effort_ || bench_.exempt.contains(rule_); }
  bool is_new(const Sketch& sketch) { return seen_.insert(std::hash<std::string>()(test_text(sketch, ""))).second; }

  const Sketch& parent() {
    Dice& dice = chance_.dice;
    if (hits_.empty() || (!misses_.empty() && dice.one_in(6))) return dice.pick(misses_);
    return founders_ > 0 && dice.one_in(3) ? hits_[dice.below(founders_)] : dice.pick(hits_);
  }

  Fate attempt(Sketch& sketch) {
    const std::optional<Outcome> outcome = is_new(sketch) ? bench_.rehearse(sketch) : std::nullopt;
    if (!outcome) return Fate::Useless;
    if (outcome->refused.contains(rule_)) return Fate::Refused;
    if (!outcome->is_fault() && !outcome->fired.contains(rule_)) return Fate::Missed;
    return judge(sketch) ? Fate::Fired : Fate::Useless;
  }

  // Whether the model is a new one.
  bool judge(const Sketch& sketch) {
    const Outcome outcome = bench_.judge(sketch);
    const bool is_compared = outcome.kind >= Outcome::Kind::Same;
    for (Coverage& coverage : outcome.is_new ? std::span(findings_.rules) : std::span<Coverage>()) {
      if (!outcome.fired.contains(coverage.rule)) continue;
      ++coverage.fired;
      coverage.compared += is_compared ? 1 : 0;
    }
    judged_ += outcome.is_new ? 1 : 0;
    compared_ += outcome.is_new && is_compared ? 1 : 0;
    if (outcome.kind == Outcome::Kind::Same) hits_.push_back(sketch);
    if (outcome.kind == Outcome::Kind::Unjudged && hits_.empty()) misses_.push_back(sketch);
    if (outcome.is_fault() && outcome.is_new) report(sketch, outcome);
    return outcome.is_new;
  }

  // From then on, the rule at fault would only hide the faults of others.
  void report(const Sketch& sketch, const Outcome& outcome) {
    const auto is_known = [&](const Counterexample& known) { return known.detail == outcome.detail; };
    if (outcome.kind == Outcome::Kind::Stopped && std::ranges::any_of(findings_.counterexamples, is_known)) return;
    std::optional<Counterexample> found = counterexample_from(bench_, sketch, chance_);
    if (found && bench_.exempt.insert(found->rule).second) findings_.counterexamples.push_back(std::move(*found));
  }

  Workbench& bench_;
  const std::string& rule_;
  Chance chance_;
  size_t effort_;
  Findings& findings_;
  std::vector<Sketch> hits_;
  size_t founders_ = 0;  // the hits that are no variants come first
  std::vector<Sketch> misses_;
  absl::flat_hash_set<size_t> seen_;
  size_t judged_ = 0;
  size_t compared_ = 0;
};

}  // namespace

Findings search(const std::string& file, const std::string& dialect, const SearchOptions& options, Script& script) {
  Workbench bench(file, dialect, options.params, script, options.verifying);
  Findings findings;
  std::vector<const Rule*> own;
  for (const Rule& rule : bench.program().rules) {
    if (rule.pass != nullptr) continue;
    if (rule.span.source != &bench.module().tree->source) {
      findings.imported.insert(rule.span.source->name);
    } else {
      own.push_back(&rule);
      findings.rules.push_back({.rule = rule.name, .is_inexact = rule.inexact});
    }
  }
  if (own.empty()) return findings;

  std::vector<Sketch> tests;
  for (const Test& test : bench.program().tests) {
    auto [sketch, fired] = bench.from_test(test);
    if (sketch) tests.push_back(std::move(*sketch));
    for (Coverage& coverage : findings.rules) coverage.is_tested = coverage.is_tested || fired.contains(coverage.rule);
  }
  const std::vector<const Op*> tagged = tagged_ops(bench.library());
  for (const Rule* rule : own) {
    const Syntax& statement = *statement_of(*rule, bench.module().statements);
    Hunt hunt(
        bench, rule->name,
        {Dice(options.verifying.seed, rule->name), vocabulary_of(bench.library(), bench.module(), statement, tagged)},
        options.effort, findings);
    hunt.start_from_tests(tests);
    hunt.start_from_pattern(statement);
    hunt.breed();
  }
  return findings;
}

}  // namespace rw::search
