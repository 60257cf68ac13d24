// Rules that undo each other. The real driver runs a rule's stage, or its `repeat`, on a witness of the rule, so each
// finding is a graph on which the rules do loop.
#include <fmt/ranges.h>

#include <set>

#include "author/check/checks.h"
#include "author/check/fingerprint.h"
#include "author/check/witness.h"
#include "engine/rewrite/driver.h"

namespace rw::author {
namespace {

using Cycle = std::vector<const Rule*>;

// Stops the run once the same rules have twice led back to the same graph. Once is no proof, because of `[once]`.
class CycleWatcher final : public Watcher {
 public:
  struct Stop : std::exception {};

  explicit CycleWatcher(const Graph& graph) : graph_(graph) {}

  void attempted(const Attempt& attempt) override {
    constexpr size_t kMostChanges = 24;
    if (attempt.outcome != Rewriter::Outcome::Changed) return;
    changes_.emplace_back(&attempt.rule, fingerprint(graph_));
    const auto end = changes_.end();
    for (ptrdiff_t period = 1; 2 * period < std::ssize(changes_); ++period) {
      if (!std::equal(end - period - 1, end, end - 2 * period - 1)) continue;
      std::transform(end - period, end, std::back_inserter(cycle), [](const auto& change) { return change.first; });
      throw Stop();
    }
    if (changes_.size() == kMostChanges) throw Stop();
  }

  Cycle cycle;

 private:
  const Graph& graph_;
  std::vector<std::pair<const Rule*, uint64_t>> changes_;
};

Cycle cycle_on(Witness& witness, const Stage& stage) {
  CycleWatcher watcher(witness.graph);
  Driver driver(witness.evaluator, witness.matcher, /*validates=*/false);
  driver.watcher = &watcher;
  driver.load_other = [](const std::filesystem::path&) -> OtherModel { throw Misuse("a check loads no model"); };
  try {
    driver.run({&stage, 1});
  } catch (const CycleWatcher::Stop&) {
    return watcher.cycle;
  } catch (const std::runtime_error&) {  // as from a pass that needs the names of a real model
    return {};
  }
  return {};
}

void collect_rules(const Stage& stage, std::vector<const Rule*>& rules) {
  std::ranges::copy_if(stage.rules, std::back_inserter(rules), [](const Rule* rule) { return rule->pass == nullptr; });
  for (const Stage& inner : stage.repeated) collect_rules(inner, rules);
}

// The last of the cycle gets the warning.
Finding undone(const Cycle& cycle) {
  const Rule& last = *cycle.back();
  if (cycle.size() == 1) {
    return {place_at(last.span, fmt::format("`{}` undoes itself, so it loops", last.name)),
            "mark it [once], or add a condition that its result fails"};
  }
  Finding finding{.fix = "put them in stages that do not repeat, or add a condition that ends the loop"};
  std::vector<std::string> names;
  for (const Rule* rule : std::span(cycle).first(cycle.size() - 1)) {
    names.push_back("`" + rule->name + "`");
    finding.related.push_back(place_at(rule->span, names.back() + " is here"));
  }
  finding.place =
      place_at(last.span, fmt::format("{} and `{}` undo each other, so they loop", fmt::join(names, ", "), last.name));
  return finding;
}

}  // namespace

void find_undone(const Program& program, std::vector<Finding>& findings) {
  constexpr size_t kMostSketches = 16;
  const auto is_authors = [&](const Rule* rule) { return is_own(program, *rule); };
  absl::flat_hash_map<const Rule*, std::pair<bool, size_t>> places;  // the author's own come last
  for (const Rule& rule : program.rules) places.emplace(&rule, std::pair(is_authors(&rule), places.size()));

  std::set<Cycle> seen;
  for (const Stage& stage : program.stages) {
    std::vector<const Rule*> rules;
    collect_rules(stage, rules);
    if (std::ranges::none_of(rules, is_authors)) continue;
    for (const Rule* rule : rules) {
      const std::vector<Sketch> sketches = sketch(rule->plan).all;
      for (const Sketch& one : std::span(sketches).first(std::min(sketches.size(), kMostSketches))) {
        const Flavour* flavour = flavour_that_fires(program.library, one, *rule);
        Cycle cycle = flavour == nullptr ? Cycle() : cycle_on(*Witness::build(program.library, one, flavour), stage);
        std::ranges::sort(cycle, {}, [&](const Rule* member) { return places.at(member); });
        cycle.erase(std::ranges::unique(cycle).begin(), cycle.end());
        if (std::ranges::any_of(cycle, is_authors) && seen.insert(cycle).second) findings.push_back(undone(cycle));
      }
    }
  }
}

}  // namespace rw::author
