// Writes a lesson as people write rules: nested where that reads well, and with names only for what is used again.
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "author/learn/lesson.h"
#include "author/learn/relations.h"
#include "dsl/text.h"
#include "engine/text/notation.h"
#include "engine/text/printer.h"

namespace rw::learn {
namespace {

using diff::Setting;
using Kind = Hole::Kind;
using Texts = std::vector<std::string>;

constexpr size_t kWidth = 120;
constexpr size_t kLongestNested = 40;

std::string listed(const Texts& items) { return fmt::format("{}", fmt::join(items, ", ")); }
std::string mark_of_others(size_t step) { return mark_of_attribute(step, "**"); }

enum class Form : uint8_t {
  Short,
  Long,   // a line for each op
  Query,  // with a variable for each value
};

class RuleWriter {
 public:
  RuleWriter(const Difference& difference, const Lesson& lesson, Form form)
      : before_(difference[kBefore]), after_(difference[kAfter]), lesson_(lesson), first_(lesson.first()), form_(form) {
    for (const auto& [hole, fillings] : lesson.holes) note_marks(fillings[0], hole.kind == Kind::Attribute);
    for (const std::string& condition : lesson.conditions) note_marks(condition, true);
    for (const Step& step : first_.steps) {
      for (const Slot slot : step.operands) ++reads_[slot];
    }
    for (size_t i = 0; i < first_.steps.size(); ++i) choose_attributes(i);
    for (size_t i = 0; i < first_.steps.size(); ++i) tie_attributes(i);
    add_pattern();
    if (form != Form::Query) add_replacement();
  }

  bool fits_short_form() const { return pattern_.size() == 1 && is_one_expression_; }

  std::string text() {
    const std::string head = fmt::format("rule {}{}", lesson_.name, options());
    std::string where;
    for (const std::string& condition : conditions_) {
      where += (form_ == Form::Short ? "\n  where " : "  where ") + condition + (form_ == Form::Short ? "" : "\n");
    }
    if (form_ == Form::Query) return with_variables(block("match", pattern_));
    if (form_ == Form::Long) {
      return with_variables(head + " {\n" + block("match", pattern_) + where + block("replace", replacement_) + "}\n");
    }
    const auto layout = [&](std::string_view first_break, std::string_view second_break, const std::string& clauses) {
      return with_variables(
          fmt::format("{}:{}{}{}=> {}{}\n", head, first_break, pattern_[0], second_break, replacement_[0], clauses));
    };
    for (const std::string& candidate :
         {layout(" ", " ", absl::StrReplaceAll(where, {{"\n  ", " "}})), layout("\n  ", " ", where)}) {
      if (fits(candidate)) return candidate;
    }
    return layout("\n  ", "\n  ", where);
  }

  // But for lists of names, which no layout shortens.
  static bool fits(std::string_view text) {
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
      if (end > kWidth && !text.starts_with("  where ")) return false;
    }
    return true;
  }

 private:
  static std::string block(std::string_view word, const Texts& lines) {
    if (lines.size() == 1 && lines[0].size() < kWidth / 2) return fmt::format("  {} {{ {} }}\n", word, lines[0]);
    return fmt::format("  {} {{\n    {}\n  }}\n", word, fmt::join(lines, "\n    "));
  }

  const std::string& filling(const Hole& hole) const { return lesson_.holes.at(hole)[0]; }
  bool is_used(const std::string& mark) const { return uses_.contains(mark); }
  bool always(absl::FunctionRef<bool(const Example&)> holds) const {
    return std::ranges::all_of(lesson_.examples, holds);
  }

  void note_marks(const std::string& text, bool is_data) {
    for (size_t start = 0; (start = text.find(kMarkStart, start)) != std::string::npos; ++start) {
      const std::string mark = text.substr(start, text.find(kMarkEnd, start) + 1 - start);
      ++uses_[mark];
      if ((is_data || mark != text) && text.compare(start + mark.size(), 1, ".") != 0) computed_with_.insert(mark);
    }
  }

  // Variables are named in the order in which they appear.
  std::string with_variables(const std::string& text) const {
    std::map<std::string, std::string> names;
    std::set<std::string> taken;
    for (size_t start = 0; (start = text.find(kMarkStart, start)) != std::string::npos; ++start) {
      const std::string mark = text.substr(start, text.find(kMarkEnd, start) + 1 - start);
      if (names.contains(mark)) continue;
      const std::string stem = stem_of(mark);
      std::string name = stem;
      for (int suffix = 2; !taken.insert(name).second; ++suffix) name = fmt::format("{}{}", stem, suffix);
      names[mark] = name;
    }
    return absl::StrReplaceAll(text, names);
  }

  std::string stem_of(const std::string& mark) const {
    std::string inner = mark.substr(1, mark.size() - 2);
    if (inner[0] == 'm') return "u";
    if (inner[0] == 'a') return inner.ends_with(".**") ? "attrs" : identifier_for(inner.substr(inner.find('.') + 1));
    const Slot slot = std::stoul(inner.substr(1));
    if (form_ == Form::Query) return inner;
    if (std::ranges::count(first_.replaced, slot) > 0) return "y";
    if (step_making(slot) != kNone) return "t";
    const diff::Constant* constant = before_[first_.slots[slot]].constant.get();
    return constant == nullptr ? "x" : constant->tensor.rank() > 1 ? "w" : "k";
  }

  size_t step_making(Slot slot) const {
    for (size_t i = 0; i < first_.steps.size(); ++i) {
      if (std::ranges::count(first_.steps[i].results, slot) > 0) return i;
    }
    return kNone;
  }

  // The pattern

  // What each example has for an attribute, or nothing if they all lack it or have its default.
  Texts column_of(size_t step, const std::string& name, bool with_defaults) const {
    Texts column;
    bool matters = false;
    for (const Example& example : lesson_.examples) {
      const Setting* setting = before_[example.steps[step].id].setting(name);
      column.push_back(setting == nullptr ? "none" : setting->is_literal ? setting->text : "_");
      matters = matters || (setting != nullptr && (with_defaults || !setting->is_default));
    }
    return matters ? column : Texts();
  }

  void choose_attributes(size_t index) {
    const Step& step = first_.steps[index];
    std::set<std::string> names;
    for (const Example& example : lesson_.examples) {
      for (const Setting& setting : before_[example.steps[index].id].settings) names.insert(setting.name);
    }
    if (before_[step.id].is_boundary()) names = {"name"};
    const bool has_heir = std::ranges::count(first_.made, index, &Made::forebear) > 0;
    for (const std::string& name : step.is_bare ? std::set<std::string>() : names) {
      bool is_handed_on = false;
      bool is_changed = !has_heir;
      for (size_t made = 0; made < first_.made.size(); ++made) {
        if (first_.made[made].forebear != index) continue;
        const Hole hole{Kind::Attribute, made, 0, name};
        (!lesson_.holes.contains(hole) || filling(hole) == kHandedOn ? is_handed_on : is_changed) = true;
      }
      const std::string mark = mark_of_attribute(index, name);
      if (is_changed && is_handed_on) ++uses_[mark];
      const Texts column = column_of(index, name, has_heir || is_used(mark));
      if (column.empty() || (!is_changed && !is_used(mark))) continue;
      const bool varies = std::ranges::count(column, column[0]) < std::ssize(column);
      std::string& pattern = attributes_[index][name] = is_used(mark) ? mark : varies ? "_" : column[0];
      excludes_its_result_ = excludes_its_result_ || (has_heir && !is_used(mark) && pattern != "_");
      if (!varies) continue;
      // Two attributes that vary together must be equal.
      const auto [earlier, is_new] = varying_.try_emplace(column, index, name);
      if (is_new || is_used(mark)) continue;
      pattern = attributes_[earlier->second.first][earlier->second.second] =
          mark_of_attribute(earlier->second.first, earlier->second.second);
    }
  }

  // An attribute that always equals its namesake, which passes through, must go on doing so: as the axes of two
  // concatenations that become one.
  void tie_attributes(size_t index) {
    for (auto& [name, pattern] : attributes_[index]) {
      const Texts column = column_of(index, name, true);
      for (size_t other = 0; other < first_.steps.size() && !pattern.starts_with(kMarkStart); ++other) {
        const std::string mark = mark_of_attribute(other, name);
        const bool is_named = attributes_.contains(other) && attributes_.at(other).contains(name);
        const bool passes = is_named ? is_used(mark) : has_others(other);
        if (other != index && passes && column_of(other, name, true) == column) {
          pattern = attributes_[other][name] = mark;
        }
      }
    }
  }

  // What is the same in all examples, unless it only states their sizes.
  std::optional<std::string> literal_for(Slot slot, size_t reader) {
    const auto constant_in = [&](const Example& example) { return before_[example.slots[slot]].constant.get(); };
    if (always([&](const Example& e) { return states_result_shape(before_, e.steps[reader].id, *constant_in(e)); })) {
      require_same_shape();
      return std::nullopt;
    }
    const auto text_in = [&](const Example& e) {
      return uniform_value(*constant_in(e)).value_or(constant_in(e)->literal);
    };
    const std::string text = text_in(first_);
    const bool is_the_same = !text.empty() && !absl::StrContains(text, "nan") &&
                             always([&](const Example& e) { return text_in(e) == text; });
    return is_the_same ? std::optional(text) : std::nullopt;
  }

  // The engine refuses a replacement that is known to have another shape, but not one that only may.
  void require_same_shape() {
    if (!first_.made.empty() || first_.replaced.size() != 1 || form_ == Form::Query) return;
    const Slot replaced = first_.replaced[0];
    const std::string& value = filling({Kind::Replacement, kNone, 0});
    const std::string condition = fmt::format("{}.shape == {}.shape", mark_of(replaced), value);
    const bool is_known =
        always([&](const Example& example) { return before_[example.slots[replaced]].type->is_static(); });
    if (!is_known || !is_used(value) || std::ranges::count(conditions_, condition) > 0) return;
    conditions_.push_back(condition);
    ++uses_[mark_of(replaced)];
  }

  bool is_named(Slot slot) const {
    return form_ == Form::Query || is_used(mark_of(slot)) || (reads_.contains(slot) && reads_.at(slot) > 1) ||
           (std::ranges::count(first_.replaced, slot) > 0 && (form_ == Form::Long || reads_.contains(slot)));
  }

  std::string operand_pattern(Slot slot, size_t reader) {
    if (slot == kNone) return "none";
    std::string mark = mark_of(slot);
    if (!appeared_.insert(slot).second) return mark;
    if (const auto inner = nested_.find(slot); inner != nested_.end()) {
      return is_named(slot) ? mark + " := " + inner->second : inner->second;
    }
    const bool is_constant =
        always([&](const Example& example) { return before_[example.slots[slot]].constant != nullptr; });
    if (const auto literal = is_constant && !is_used(mark) ? literal_for(slot, reader) : std::nullopt) {
      if (reads_[slot] > 1) appeared_.erase(slot);
      return *literal;
    }
    const bool says_so =
        lesson_.constants.contains(slot) || (is_constant && (computed_with_.contains(mark) || !is_used(mark)));
    return (is_named(slot) ? mark : "_") + (says_so ? ": const" : "");
  }

  void add_pattern() {
    for (size_t i = 0; i < first_.steps.size(); ++i) {
      const Step& step = first_.steps[i];
      const Vertex& vertex = before_[step.id];
      Texts arguments;
      for (const Slot slot : step.operands) arguments.push_back(operand_pattern(slot, i));
      for (const auto& [name, pattern] : attributes_[i]) arguments.push_back(printable(name) + "=" + pattern);
      if (!vertex.is_boundary()) {
        if (step.is_bare) arguments = {"*_", "**_"};
        if (has_others(i)) arguments.push_back("**" + mark_of_others(i));
      }
      const std::string call = fmt::format("{}({})", before_.notation(vertex.op), listed(arguments));
      const bool is_read = step.results.size() == 1 && reads_.contains(step.results[0]);
      if (is_read && (form_ == Form::Short || (call.size() < kLongestNested && !is_named(step.results[0])))) {
        nested_[step.results[0]] = call;
        continue;
      }
      Texts names;
      for (const Slot slot : step.results) {
        appeared_.insert(slot);
        names.push_back(is_named(slot) || reads_.contains(slot) || std::ranges::count(first_.replaced, slot) > 0
                            ? mark_of(slot)
                            : "_");
      }
      const bool is_root = form_ == Form::Short && names.size() == 1;
      pattern_.push_back(names.empty() || (is_root && !is_named(step.results[0]))
                             ? call
                             : listed(names) + (is_root ? " := " : " = ") + call);
    }
  }

  bool has_others(size_t step) const {
    return !before_[first_.steps[step].id].is_boundary() && std::ranges::count(first_.made, step, &Made::forebear) > 0;
  }

  // The replacement

  std::string call_of(size_t index) const {
    const Made& made = first_.made[index];
    Texts arguments;
    for (size_t i = 0; i < made.operands.size(); ++i) arguments.push_back(filling({Kind::Operand, index, i}));
    for (const auto& [hole, fillings] : lesson_.holes) {
      if (hole.kind != Kind::Attribute || hole.made != index || fillings[0] == kLeftOut) continue;
      if (fillings[0] != kHandedOn) {
        arguments.push_back(printable(hole.name) + "=" + fillings[0]);
      } else if (attributes_.contains(made.forebear) && attributes_.at(made.forebear).contains(hole.name)) {
        arguments.push_back(printable(hole.name) + "=" + attributes_.at(made.forebear).at(hole.name));
      }
    }
    if (made.forebear != kNone && has_others(made.forebear)) arguments.push_back("**" + mark_of_others(made.forebear));
    return absl::StrReplaceAll(fmt::format("{}({})", before_.notation(after_[made.id].op), listed(arguments)),
                               spellings_);
  }

  void add_replacement() {
    std::map<std::string, Slot> heirs;  // the new values that take the names of old ones
    for (size_t i = 0; form_ == Form::Long && i < first_.replaced.size(); ++i) {
      heirs.try_emplace(filling({Kind::Replacement, kNone, i}), first_.replaced[i]);
    }
    std::set<Slot> assigned;
    size_t with_targets = 0;
    for (size_t i = 0; i < first_.made.size(); ++i) {
      const std::string call = call_of(i);
      const std::string only = mark_of_made(i, 0);
      const bool is_plain =
          first_.made[i].result_count == 1 && filling({Kind::Type, i, 0}).empty() && is_used(only) && uses_[only] == 1;
      if (is_plain && (form_ == Form::Short || (call.size() < kLongestNested && !heirs.contains(only)))) {
        spellings_[only] = call;
        continue;
      }
      Texts targets;
      for (size_t k = 0; k < first_.made[i].result_count; ++k) {
        const std::string mark = mark_of_made(i, k);
        const std::string& type = filling({Kind::Type, i, k});
        if (heirs.contains(mark)) spellings_[mark] = mark_of(*assigned.insert(heirs[mark]).first);
        targets.push_back((heirs.contains(mark) ? spellings_[mark]
                           : is_used(mark)      ? mark
                                                : "_") +
                          (type.empty() ? "" : ": " + type));
      }
      with_targets += targets.empty() ? 0 : 1;
      replacement_.push_back(targets.empty() ? call : listed(targets) + " = " + call);
    }
    for (size_t i = 0; i < first_.replaced.size(); ++i) {
      const std::string value = absl::StrReplaceAll(filling({Kind::Replacement, kNone, i}), spellings_);
      if (!assigned.contains(first_.replaced[i])) {
        replacement_.push_back(form_ == Form::Short ? value : mark_of(first_.replaced[i]) + " = " + value);
      }
    }
    const std::vector<Slot>& root = first_.steps.back().results;
    if (form_ == Form::Short && replacement_.empty()) replacement_.emplace_back("none");
    is_one_expression_ = replacement_.size() == 1 && with_targets == 0 && root.size() <= 1 && root == first_.replaced;
  }

  std::string options() const {
    std::multiset<std::string_view> gone;
    std::multiset<std::string_view> come;
    bool shares = false;
    for (const Step& step : first_.steps) {
      if (!step.is_context) gone.insert(before_[step.id].op);
      shares = shares || (step.is_context && !step.is_bare && !first_.made.empty());
    }
    for (const Made& made : first_.made) come.insert(after_[made.id].op);
    Texts options;
    if (!come.empty() && std::ranges::includes(come, gone) && (come.size() > gone.size() || !excludes_its_result_)) {
      options.emplace_back("once");
    }
    if (shares) options.emplace_back("shared");
    return options.empty() ? "" : " [" + listed(options) + "]";
  }

  const Outline& before_;
  const Outline& after_;
  const Lesson& lesson_;
  const Example& first_;
  Form form_;
  Texts conditions_ = lesson_.conditions;
  std::map<std::string, int> uses_;  // of each mark, outside the pattern
  std::set<std::string> computed_with_;
  std::map<Slot, int> reads_;                                        // inside the pattern
  std::map<size_t, std::map<std::string, std::string>> attributes_;  // those that each step names, with their patterns
  std::map<Texts, std::pair<size_t, std::string>> varying_;
  std::set<Slot> appeared_;
  std::map<Slot, std::string> nested_;
  std::map<std::string, std::string> spellings_;  // of new values that have no name of their own
  Texts pattern_;
  Texts replacement_;
  bool is_one_expression_ = false;
  bool excludes_its_result_ = false;
};

}  // namespace

std::string rule_text(const Difference& difference, const Lesson& lesson) {
  RuleWriter short_form(difference, lesson, Form::Short);
  if (short_form.fits_short_form() && RuleWriter::fits(short_form.text())) return short_form.text();
  return RuleWriter(difference, lesson, Form::Long).text();
}

std::string query_text(const Difference& difference, const Lesson& lesson) {
  return RuleWriter(difference, lesson, Form::Query).text();
}

}  // namespace rw::learn
