// Learns in rounds. Each guesses rules from what still differs, runs them, and keeps them only if less differs then.
#include "author/learn/learn.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "api/state.h"
#include "author/learn/guards.h"
#include "author/learn/interface.h"
#include "dsl/text.h"
#include "engine/rules.h"

namespace rw::learn {
namespace {

using diff::Purpose;
using State = rewrite::Model::State;

// Statements, and what they make of the first model.
struct Attempt {
  std::string text;
  std::shared_ptr<const rewrite::Model> model;  // as it is read back
  Difference left;
  rewrite::Report report;  // of the latest statements
  std::set<std::string> rule_names;
  size_t rule_count = 0;
  size_t ops_stated = 0;
  size_t names_used = 0;
  std::vector<std::string> notes;
  std::string sketches;  // comments with the rules that have a gap

  bool is_done() const { return left.regions.empty(); }
  auto cost() const { return std::tuple(left.size(), names_used, ops_stated); }
};

struct Plan {
  bool starts_with_passes = false;
  // A large region may be small changes that touch, and then the rules of those leave nothing of it.
  bool starts_small = false;
  bool raises_opset = false;
};

int opset_of(const Outline& outline) { return (*outline.graph)[kMain].opset; }

class Learner {
 public:
  Learner(const rewrite::Model& before, const rewrite::Model& after)
      : goal_(diff::outline_of(after)), file_name_(after.files()[0].filename()) {
    start_.model = std::make_shared<const rewrite::Model>(before.copy());
    start_.left = diff::difference_of({diff::outline_of(*start_.model), goal_}, Purpose::Showing);
  }

  Attempt best_attempt() {
    Attempt best = follow({});
    const auto consider = [&](Plan plan) {
      if (Attempt other = follow(plan); other.cost() < best.cost()) best = std::move(other);
    };
    if (has_seen_nested_patterns_) consider({.starts_small = true});
    if (!best.is_done() || best.names_used > 0) consider({.starts_with_passes = true});
    if (!best.is_done() && opset_of(*goal_) > opset_of(start_.left[kBefore])) consider({.raises_opset = true});
    return best;
  }

  // Applies the text, and reads back what is written, since a format may add or drop ops. Throws Error.
  std::pair<rewrite::Model, rewrite::Report> run(const rewrite::Model& from, const std::string& text) const {
    rewrite::Model model = from.copy();
    rewrite::Report report = rewrite::Rules(text, {.dialect = model.dialect()}).apply(model);
    const auto folder = std::make_shared<const TemporaryFolder>();
    rewrite::Model written = rewrite::Model::load(model.save(folder->path() / file_name_).path);
    State::of(written).contents->folder = folder;
    return {std::move(written), std::move(report)};
  }

 private:
  std::optional<Attempt> extended(const Attempt& from, const std::string& statements) const {
    Attempt next = from;
    try {
      auto [model, report] = run(*from.model, statements);
      next.model = std::make_shared<const rewrite::Model>(std::move(model));
      next.report = std::move(report);
    } catch (const rewrite::Error&) {
      return std::nullopt;
    }
    next.left = diff::difference_of({diff::outline_of(*next.model), goal_}, Purpose::Showing);
    return next;
  }

  // It must not add to what the second model has and this one lacks. A first step may leave as much to do as there was.
  void try_pass(Attempt& attempt, const std::string& statements, bool is_first_step = false) const {
    const auto missing = [](const Attempt& of) {
      size_t count = 0;
      for (const Region& region : of.left.regions) count += region.vertices[kAfter].size();
      return count;
    };
    std::optional<Attempt> next =
        statements.empty() || attempt.is_done() ? std::nullopt : extended(attempt, statements);
    if (!next || next->left.size() >= attempt.left.size() + (is_first_step ? 1 : 0) ||
        missing(*next) > missing(attempt)) {
      return;
    }
    attempt = std::move(*next);
    attempt.text += "\n" + statements;
    attempt.rule_count += std::ranges::count(statements, '\n');
    ++attempt.ops_stated;
  }

  Attempt follow(Plan plan) {
    constexpr int kMostRounds = 4;
    Attempt attempt = start_;
    if (plan.raises_opset) {
      const std::string statement = fmt::format("run opset({})\n", opset_of(*goal_));
      attempt = extended(start_, statement).value_or(start_);
      if (attempt.model != start_.model) attempt.text += "\n" + statement;
    }
    for (const Surgery surgery : {Surgery::Rename, Surgery::Shape, Surgery::Expose}) {
      try_pass(attempt, statements_for(attempt.left, surgery), surgery == Surgery::Rename);
    }
    for (const std::string_view pass : {"freeze", "fold", "cse", "prune"}) {
      if (plan.starts_with_passes) try_pass(attempt, fmt::format("run {}\n", pass));
    }
    if (plan.starts_with_passes && attempt.text.empty()) return attempt.is_done() ? attempt : start_;
    for (int round = 0; round < kMostRounds && !attempt.is_done(); ++round) {
      try_pass(attempt, statements_for(attempt.left, Surgery::Reorder));
      if (!attempt.is_done() && !add_rules(attempt, plan.starts_small && round == 0) &&
          !(plan.starts_small && round == 0)) {
        break;
      }
    }
    return attempt;
  }

  // Where the pattern matches and the rule fires, though it should not. Throws Error if the rule does not compile.
  static std::vector<Site> unwanted_sites(const rewrite::Model& model, const Difference& difference,
                                          const Lesson& lesson) {
    const Outline& before = difference[kBefore];
    const Example& first = lesson.first();
    const bool removes = !std::ranges::all_of(first.steps, &Step::is_context);
    const rewrite::Rules rule(rule_text(difference, lesson), {.dialect = model.dialect()});
    rewrite::Model trial = model.copy();
    bool has_run = removes;
    try {
      if (removes) rule.apply(trial, {.explains = false});
    } catch (const rewrite::Error&) {
      has_run = false;  // a guard may end its loop
    }
    const State::Turn tried(State::of(trial));

    absl::flat_hash_set<VertexId> own;
    for (const Example& example : lesson.examples) {
      for (const Step& step : example.steps) own.insert(step.is_context == removes ? VertexId::None : step.id);
    }
    IdVector<VertexId, const Region*> regions(before.vertices.size());
    for (const Region& region : difference.regions) {
      for (const VertexId id : region.vertices[kBefore]) regions[id] = &region;
    }
    std::vector<Site> sites;
    const rewrite::Model searched = model.copy();  // its values are numbered as those of the outline
    Query(model.dialect(), query_text(difference, lesson), standard_library())
        .find(State::Turn(State::of(searched))->graph, [&](const Match& match) {
          Site site(first.slots.size(), ValueId::None);
          for (const Match::Binding& binding : match.bindings) {
            size_t slot = 0;
            const bool is_slot = binding.value.is(Datum::Kind::Value) &&
                                 std::from_chars(binding.name.begin() + 1, binding.name.end(), slot).ec == std::errc();
            if (is_slot) site[slot] = binding.value.value();
          }
          std::vector<VertexId> ops;
          for (const Step& step : first.steps) {
            if (step.is_context != removes) {
              ops.push_back(step.results.empty() ? static_cast<VertexId>(match.node)
                                                 : before.maker(site[step.results[0]]));
            }
          }
          const auto is_in_larger_change = [&](VertexId id) {
            return regions[id] != nullptr && regions[id]->vertices[kBefore].size() > ops.size();
          };
          const bool fires = !has_run || tried->graph[static_cast<NodeId>(ops.back())].erased;
          if (fires && std::ranges::none_of(ops, [&](VertexId id) { return own.contains(id); }) &&
              !std::ranges::all_of(ops, is_in_larger_change)) {
            sites.push_back(std::move(site));
          }
        });
    return sites;
  }

  // A stage for each, and before those that would feed it.
  static void order_for_stages(const Difference& difference, std::vector<Lesson>& lessons) {
    for (auto next = lessons.begin(); next != lessons.end(); ++next) {
      const auto chosen = std::find_if(next, lessons.end(), [&](const Lesson& maker) {
        return std::none_of(next, lessons.end(), [&](const Lesson& other) {
          return &other != &maker && makes_what_it_matches(difference, maker, other);
        });
      });
      if (chosen != lessons.end()) std::rotate(next, chosen, chosen + 1);
    }
  }

  static std::string commented(const Difference& difference, const Lesson& lesson, size_t count) {
    return fmt::format("## Seen {}.\n{}",
                       count == 1 ? "at " + place_of(difference, *lesson.first().region) : counted(count, "time"),
                       rule_text(difference, lesson));
  }

  // Only the rules that fire go into the text.
  std::optional<Attempt> with_rules(const Attempt& from, const Difference& difference, std::span<const Lesson> lessons,
                                    bool in_stages) const {
    std::string statements;
    for (const Lesson& lesson : lessons) {
      statements += (in_stages ? "stage " + lesson.name + "\n" : "") + rule_text(difference, lesson);
    }
    std::optional<Attempt> next = lessons.empty() ? std::nullopt : extended(from, statements);
    if (!next) return std::nullopt;
    bool starts_stage = !from.rule_names.empty();
    for (const Lesson& lesson : lessons) {
      const rewrite::RuleReport& rule = *std::ranges::find(next->report.rules, lesson.name, &rewrite::RuleReport::name);
      if (rule.count == 0) {
        const std::optional<rewrite::Miss>& miss = rule.refused ? rule.refused : rule.closest;
        note_gap(*next, difference, lesson, miss ? miss->reason : "its rule does not fire");
        continue;
      }
      if (std::exchange(starts_stage, in_stages)) next->text += "\nstage " + lesson.name + "\n";
      next->text += "\n" + commented(difference, lesson, rule.count);
      next->rule_names.insert(lesson.name);
      ++next->rule_count;
      next->ops_stated += lesson.first().steps.size() + lesson.first().made.size() + lesson.conditions.size();
      next->names_used += lesson.names_used;
    }
    return next;
  }

  static void note_gap(Attempt& attempt, const Difference& difference, const Lesson& lesson, std::string_view reason) {
    attempt.notes.push_back(fmt::format("{}, as at {}: {}", counted(lesson.examples.size(), "region"),
                                        place_of(difference, *lesson.first().region), reason));
    std::string sketch = rule_text(difference, lesson);
    sketch.pop_back();
    attempt.sketches +=
        fmt::format("\n# Not learned: {}\n# {}\n", attempt.notes.back(), absl::StrReplaceAll(sketch, {{"\n", "\n# "}}));
  }

  // Whether it came any closer. Either way, the notes are those of this round.
  bool add_rules(Attempt& attempt, bool only_small) {
    const Difference difference = diff::difference_of(attempt.left.outlines, Purpose::Rules);
    auto [lessons, notes] = lessons_of(difference);
    attempt.notes = std::move(notes);
    attempt.sketches.clear();
    std::set<std::string> taken = attempt.rule_names;
    std::vector<Lesson> usable;
    for (Lesson& lesson : lessons) {
      const std::string stem = lesson.name;
      for (int suffix = 2; !taken.insert(lesson.name).second; ++suffix) {
        lesson.name = fmt::format("{}_{}", stem, suffix);
      }
      const bool is_large = std::ranges::any_of(lessons, [&](const Lesson& other) {
        return other.can_be_stated() && has_pattern_within(difference, other, lesson);
      });
      has_seen_nested_patterns_ = has_seen_nested_patterns_ || is_large;
      if (!lesson.can_be_stated()) {
        note_gap(attempt, difference, lesson, "new weights or attributes are computed in a way that it cannot state");
      } else if (!std::ranges::all_of(lessons, &Lesson::can_be_stated) && discards_weights(difference, lesson)) {
        note_gap(attempt, difference, lesson, "the weights that go here may be part of those that it cannot state");
      } else if (!is_large || !only_small) {
        usable.push_back(lesson);
      }
    }

    std::optional<Attempt> best = with_rules(attempt, difference, usable, false);
    if (!best || !best->is_done()) {
      std::erase_if(usable, [&](Lesson& lesson) {
        try {
          add_guards(difference[kBefore], lesson, unwanted_sites(*attempt.model, difference, lesson));
          return false;
        } catch (const rewrite::Error& error) {
          note_gap(attempt, difference, lesson, error.message());
          return true;
        }
      });
      best = with_rules(attempt, difference, usable, false);
    }
    if ((!best || !best->is_done()) && usable.size() > 1) {
      order_for_stages(difference, usable);
      std::optional<Attempt> staged = with_rules(attempt, difference, usable, true);
      if (staged && (!best || staged->cost() < best->cost())) best = std::move(staged);
    }
    if (best && best->left.size() < attempt.left.size()) {
      attempt = std::move(*best);
      return true;
    }
    for (const Lesson& lesson : best ? std::span<const Lesson>() : usable) {
      note_gap(attempt, difference, lesson, "its rule fails or loops");
    }
    if (best) std::tie(attempt.notes, attempt.sketches) = std::tie(best->notes, best->sketches);
    return false;
  }

  std::shared_ptr<const Outline> goal_;
  std::filesystem::path file_name_;
  Attempt start_;
  bool has_seen_nested_patterns_ = false;
};

}  // namespace

Learned learn(const rewrite::Model& before, const rewrite::Model& after) {
  diff::require_one_dialect(before, after);
  Learner learner(before, after);
  Attempt best = learner.best_attempt();
  Learned learned{fmt::format("dialect {}\n{}", before.dialect(), best.text), best.rule_count};
  if (!best.is_done()) {
    learned.text += best.sketches;
    learned.notes = std::move(best.notes);
  }
  learned.left =
      best.text.empty() ? diff::compare(before, after) : diff::compare(learner.run(before, learned.text).first, after);
  return learned;
}

}  // namespace rw::learn
