#include "author/learn/lesson.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "author/diff/listing.h"
#include "author/learn/relations.h"
#include "dsl/text.h"
#include "engine/text/printer.h"

namespace rw::learn {
namespace {

constexpr size_t kMostRules = 100;

// Nothing if some hole has no filling that suits both.
std::optional<Holes> in_common(Holes ours, const Holes& theirs) {
  const Fillings absent = {std::string(kHandedOn), std::string(kLeftOut)};  // for an attribute that only one has
  for (const auto& [hole, fillings] : theirs) ours.try_emplace(hole, absent);
  for (auto& [hole, fillings] : ours) {
    const Fillings& others = theirs.contains(hole) ? theirs.at(hole) : absent;
    std::erase_if(fillings, [&](const std::string& filling) { return std::ranges::count(others, filling) == 0; });
    if (fillings.empty()) return std::nullopt;
  }
  return ours;
}

std::multiset<std::string_view> ops_of(const Outline& outline, const auto& parts) {
  std::multiset<std::string_view> ops;
  for (const auto& part : parts) ops.insert(outline[part.id].op);
  return ops;
}

// `hard_swish` for `HardSwish`, `custom.HardSwish` and `HARD_SWISH`.
std::string word_for(std::string_view op) {
  std::string word;
  for (const char c : op.substr(op.rfind('.') + 1)) {
    if (absl::ascii_isupper(c) && !word.empty() && absl::ascii_islower(word.back())) word += '_';
    word += c;
  }
  return identifier_for(word);
}

std::string name_for(const Difference& difference, const Example& example) {
  constexpr size_t kMostWords = 3;
  std::vector<std::string> gone;
  std::vector<std::string> come;
  std::vector<std::string> kept;
  for (const Made& made : example.made) come.push_back(word_for(difference[kAfter][made.id].op));
  for (const Step& step : example.steps) {
    const std::string word = word_for(difference[kBefore][step.id].op);
    const auto again = step.is_context ? come.end() : std::ranges::find(come, word);
    (again == come.end() && !step.is_context ? gone : kept).push_back(word);
    if (again != come.end()) come.erase(again);
  }
  const auto words = [&](const std::vector<std::string>& ops) {
    return fmt::format("{}", fmt::join(std::span(ops).last(ops.size() > kMostWords ? 2 : ops.size()), "_"));
  };
  if (gone.empty() && come.empty()) return "change_" + words(kept);
  if (gone.empty()) return fmt::format("insert_{}_at_{}", words(come), words(kept));
  if (!come.empty()) return fmt::format("{}_to_{}", words(gone), words(come));
  if (example.made.empty()) return "drop_" + words(gone);
  return gone == kept ? "merge_" + words(kept) : fmt::format("fuse_{}_into_{}", words(gone), words(kept));
}

// A rule that removes ops often needs their operands to cancel. Where these vary, no literal can say so.
void add_evident_conditions(const Outline& before, Lesson& lesson) {
  if (!lesson.first().made.empty()) return;
  const auto always = [&](const auto& holds) { return std::ranges::all_of(lesson.examples, holds); };
  const auto integers = [&](const Example& example, Slot slot) {
    const diff::Constant* constant = before[example.slots[slot]].constant.get();
    return constant == nullptr ? std::vector<int64_t>() : integers_of(*constant);
  };
  const auto varies = [&](Slot slot) {
    return !always([&](const Example& example) { return integers(example, slot) == integers(lesson.first(), slot); });
  };
  for (Slot p = 0; p < lesson.first().slots.size(); ++p) {
    for (Slot q = p; q < lesson.first().slots.size() && varies(p); ++q) {
      const bool cancels = always([&](const Example& example) {
        const std::vector<int64_t> first = integers(example, p);
        const std::vector<int64_t> second = integers(example, q);
        bool holds = !first.empty() && first.size() == second.size();
        for (int64_t i = 0; holds && i < std::ssize(first); ++i) {
          holds = second[i] >= 0 && second[i] < std::ssize(first) && first[p == q ? i : second[i]] == i;
        }
        return holds;
      });
      if (!cancels) continue;
      lesson.conditions.push_back(
          fmt::format("{0}{1} == range(len({0}))", mark_of(p), p == q ? "" : "[" + mark_of(q) + "]"));
      break;
    }
  }
}

}  // namespace

bool Lesson::can_be_stated() const {
  return std::ranges::none_of(holes, [](const auto& entry) { return entry.second[0] == kCannotState; });
}

Lessons lessons_of(const Difference& difference) {
  Lessons lessons;
  std::map<std::string, std::vector<const Region*>> refused;
  for (const Region& region : difference.regions) {
    std::variant<Example, std::string> result = example_of(difference, region);
    Example* example = std::get_if<Example>(&result);
    if (example == nullptr) {
      refused[std::get<std::string>(result)].push_back(&region);
      continue;
    }
    const auto takes_it = [&](Lesson& lesson) {
      std::optional<Holes> common =
          lesson.first().shape == example->shape ? in_common(lesson.holes, example->holes) : std::nullopt;
      if (common) lesson.holes = std::move(*common);
      return common.has_value();
    };
    if (const auto lesson = std::ranges::find_if(lessons.rules, takes_it); lesson != lessons.rules.end()) {
      lesson->examples.push_back(std::move(*example));
    } else if (lessons.rules.size() < kMostRules) {
      lessons.rules.push_back({name_for(difference, *example), {*example}, example->holes});
    } else {
      refused[fmt::format("it would take more than {} rules", kMostRules)].push_back(&region);
    }
  }
  for (const auto& [reason, regions] : refused) {
    lessons.notes.push_back(
        fmt::format("{}, as at {}: {}", counted(regions.size(), "region"), place_of(difference, *regions[0]), reason));
  }
  for (Lesson& lesson : lessons.rules) add_evident_conditions(difference[kBefore], lesson);
  std::ranges::stable_sort(lessons.rules, std::greater(),
                           [](const Lesson& lesson) { return lesson.first().steps.size(); });
  return lessons;
}

bool has_pattern_within(const Difference& difference, const Lesson& part, const Lesson& whole) {
  return part.first().steps.size() < whole.first().steps.size() &&
         std::ranges::includes(ops_of(difference[kBefore], whole.first().steps),
                               ops_of(difference[kBefore], part.first().steps));
}

bool discards_weights(const Difference& difference, const Lesson& lesson) {
  for (Slot slot = 0; slot < lesson.first().slots.size(); ++slot) {
    const diff::Edge& edge = difference[kBefore][lesson.first().slots[slot]];
    if (!edge.is_stored() || !edge.constant->literal.empty() || uniform_value(*edge.constant)) continue;
    // An identity op hands the same constant on.
    const auto uses_it = [&](const auto& hole) {
      for (Slot other = 0; other < lesson.first().slots.size(); ++other) {
        const bool is_it = difference[kBefore][lesson.first().slots[other]].constant == edge.constant;
        if (is_it && hole.second[0].find(mark_of(other)) != std::string::npos) return true;
      }
      return false;
    };
    if (std::ranges::none_of(lesson.holes, uses_it)) return true;
  }
  return false;
}

bool makes_what_it_matches(const Difference& difference, const Lesson& maker, const Lesson& matcher) {
  const std::multiset<std::string_view> matched = ops_of(difference[kBefore], matcher.first().steps);
  return std::ranges::any_of(maker.first().made,
                             [&](const Made& made) { return matched.contains(difference[kAfter][made.id].op); });
}

}  // namespace rw::learn
