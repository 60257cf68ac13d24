// A rule that never gets its turn, since rules that its stage tries earlier match wherever it does.
//
// The earlier rule's plan runs on each witness of the later rule, in which all that the later leaves free is unknown.
// Conditions can ask what no witness can leave open, such as who else uses a value. So they are taken out of the plan,
// and each must be one of the later rule's, or else follow from what its pattern states.
#include <fmt/ranges.h>

#include <set>

#include "author/check/checks.h"
#include "author/check/fingerprint.h"
#include "author/check/witness.h"
#include "engine/eval/operators.h"

namespace rw::author {
namespace {

using Kind = Step::Kind;
using Fingerprints = std::vector<uint64_t>;

// The texts of what a replacement computes that has no result on some models: a shape may be dynamic, and a list that
// is searched may be empty. Each acts as one more condition.
class Needs {
 public:
  explicit Needs(const Rule& rule) {
    for (const Statement& statement : rule.replacement) add(statement.value);
  }

  bool includes(const Needs& other) const { return std::ranges::includes(texts_, other.texts_); }

 private:
  void add(const Code& code) {
    const bool may_be_unknown =
        code.is(Code::Kind::Member) &&
        (code.member == Member::Shape || code.member == Member::Size || code.member == Member::Value);
    const bool may_be_empty = code.is(Code::Kind::Index) && !code.args[0].is(Code::Kind::Load);
    if (may_be_unknown || may_be_empty || (code.def != nullptr && code.def->external)) texts_.insert(code.span.text());
    if (code.def != nullptr && defs_.insert(code.def).second) add(code.def->body);
    for (const Code& argument : code.args) add(argument);
  }

  std::set<std::string_view> texts_;
  std::set<const Def*> defs_;
};

struct Split {
  Plan pattern;
  std::vector<const Code*> conditions;
  bool is_plain = true;  // the pattern computes nothing from its variables
};

Split split(const Plan& plan) {
  Split parts{plan};
  for (Step& step : parts.pattern.steps) {
    if (step.kind == Kind::Check) parts.conditions.push_back(step.code);
    if (step.kind == Kind::Check || step.kind == Kind::Let) step = {.kind = Kind::Jump, .jump = 1, .span = step.span};
    const bool only_loads = step.kind == Kind::Evaluate && step.code->is(Code::Kind::Load);
    if (step.code != nullptr && !only_loads && (step.kind == Kind::Evaluate || reads_variables(*step.code))) {
      parts.is_plain = false;
    }
  }
  return parts;
}

// Asks about the match that the witness's evaluator holds.
class Judge {
 public:
  Judge(Witness& witness, const Sketch& sketch) : evaluator_(witness.evaluator), sketch_(sketch) {}

  // True or false only if that is so wherever the sketch matches.
  Datum truth_of(const Code& condition) { return is_stated(condition) ? evaluator_.test(condition) : Datum(); }

  bool follows(const Rule& rule, const Split& parts, const Fingerprints& given) {
    Fingerprints own;
    for (size_t i = 0; i < parts.conditions.size(); ++i) {
      const Datum truth = truth_of(*parts.conditions[i]);
      if (truth.is_true()) continue;
      if (truth.is_false() || given.empty()) return false;
      if (own.empty()) own = condition_fingerprints(rule.plan, evaluator_.slots);
      if (std::ranges::count(given, own[i]) == 0) return false;
    }
    return true;
  }

 private:
  bool is_stated(const Datum& datum) {
    if (datum.is(Datum::Kind::Op)) return !is_stand_in(*datum.op);
    if (datum.is(Datum::Kind::None) || datum.is_unknown() || datum.is(Datum::Kind::Symbol)) return true;
    return datum.kind > Datum::Kind::Unknown && datum.kind <= Datum::Kind::List &&
           std::ranges::any_of(sketch_.terms, [&](const Term& term) {
             return term.literal != nullptr && term.literal->constant.kind == datum.kind && !term.is_off &&
                    equal(evaluator_, term.literal->constant, datum).is_true();
           });
  }

  // Whether it reads only what the pattern states, or what is unknown.
  bool is_stated(const Code& code) {
    const auto is_value = [&](const Code& part) {
      return part.is(Code::Kind::Load) && evaluator_.slot(part.slot).is(Datum::Kind::Value);
    };
    switch (code.kind) {
      using enum Code::Kind;
      case Constant: return true;
      case Load: return is_stated(evaluator_.slot(code.slot));
      case Member:
        if (!is_value(code.args[0])) break;
        return code.member == rw::Member::DType || code.member == rw::Member::Rank || code.member == rw::Member::Shape;
      case Equal:
        if (is_value(code.args[0]) && code.args[1].is(Constant) && code.args[1].constant.is_none()) return true;
        break;
      case Binary:
      case In:
      case Not:
      case And:
      case Or:
      case List:
      case Index: break;
      default: return false;
    }
    return std::ranges::all_of(code.args, [&](const Code& part) { return is_stated(part); });
  }

  Evaluator& evaluator_;
  const Sketch& sketch_;
};

class StageCheck {
 public:
  StageCheck(const Program& program, const Stage& stage) : library_(program.library), stage_(stage) {
    for (const Rule* rule : stage.rules) {
      splits_.push_back(split(rule->plan));
      needs_.emplace_back(*rule);
      const uint64_t hash = fingerprint(rule->plan);
      twins_.push_back(first_of_plan_.contains(hash) ? std::optional(first_of_plan_[hash]) : std::nullopt);
      if (!rule->once) first_of_plan_.try_emplace(hash, twins_.size() - 1);
    }
  }

  // The rules that together take all matches of this one; none if it has some for itself.
  std::set<uint32_t> shadows_of(uint32_t later) {
    if (later == 0 || rule(later).fallback) return {};
    const Sketches sketches = sketch(rule(later).plan);
    std::set<uint32_t> shadows;
    if (twins_[later] && !is_pickier(*twins_[later], later, rule(later).depth)) {
      shadows = {*twins_[later]};
    } else if (!sketches.is_complete ||
               !std::ranges::all_of(sketches.all, [&](const Sketch& one) { return is_covered(later, one, shadows); })) {
      return {};
    }
    const bool is_fallback =
        std::ranges::any_of(sketches.all, [&](const Sketch& one) { return steps_in(later, one, shadows); });
    return is_fallback ? std::set<uint32_t>() : shadows;
  }

 private:
  const Rule& rule(uint32_t index) const { return *stage_.rules[index]; }

  // Whether the earlier rule may be refused at a match of that many ops for a reason that the later has not.
  bool is_pickier(uint32_t earlier, uint32_t later, size_t ops) const {
    return (rule(later).shared && !rule(earlier).shared && ops > 1) || !needs_[later].includes(needs_[earlier]);
  }

  bool is_covered(uint32_t later, const Sketch& sketch, std::set<uint32_t>& shadows) {
    constexpr size_t kMostMatches = 16;
    const std::unique_ptr<Witness> witness = Witness::build(library_, sketch);
    if (witness == nullptr) return false;
    Judge judge(*witness, sketch);
    try {
      // The pattern may match its witness in several ways, as with a commutative op. The conditions hold for some one.
      std::set<Fingerprints> ways;
      size_t matches = 0;
      witness->matcher.search(splits_[later].pattern, witness->root, {}, [&] {
        const auto fails = [&](const Code* condition) { return judge.truth_of(*condition).is_false(); };
        if (std::ranges::none_of(splits_[later].conditions, fails)) {
          ways.insert(condition_fingerprints(rule(later).plan, witness->evaluator.slots));
        }
        return ++matches > kMostMatches;
      });
      if (matches == 0 || matches > kMostMatches) return false;
      const std::vector<uint32_t> candidates = candidates_before(later, *witness);
      return std::ranges::all_of(ways, [&](const Fingerprints& given) {
        const auto shadow = std::ranges::find_if(candidates, [&](uint32_t earlier) {
          return witness->matcher.search(splits_[earlier].pattern, witness->root, {}, [&] {
            return !is_pickier(earlier, later, witness->matcher.claims().size()) &&
                   judge.follows(rule(earlier), splits_[earlier], given);
          });
        });
        return shadow != candidates.end() && (shadows.insert(*shadow), true);
      });
    } catch (const std::runtime_error&) {  // a definition or a condition that cannot take an unknown
      return false;
    }
  }

  std::vector<uint32_t> candidates_before(uint32_t later, Witness& witness) const {
    const bool is_node = witness.root.is(Datum::Kind::Node);
    const NodeId node = node_behind(witness.graph, witness.root);
    std::vector<uint32_t> candidates;
    if (node != NodeId::None) stage_.tree.find(witness.evaluator, node, candidates);
    for (uint32_t i = 0; node == NodeId::None && i < later; ++i) candidates.push_back(i);
    std::erase_if(candidates, [&](uint32_t i) {
      return i >= later || rule(i).once || !splits_[i].is_plain || (is_node && rule(i).matches_constants);
    });
    return candidates;
  }

  // Whether on a usual graph the later rule fires, while the others are refused or change nothing.
  bool steps_in(uint32_t later, const Sketch& sketch, const std::set<uint32_t>& shadows) const {
    const Flavour* flavour = shadows.empty() ? nullptr : flavour_that_fires(library_, sketch, rule(later));
    return flavour != nullptr && std::ranges::none_of(shadows, [&](uint32_t earlier) {
             return Witness::build(library_, sketch, flavour)->fires(rule(earlier));
           });
  }

  const Library& library_;
  const Stage& stage_;
  std::vector<Split> splits_;
  std::vector<Needs> needs_;
  absl::flat_hash_map<uint64_t, uint32_t> first_of_plan_;
  std::vector<std::optional<uint32_t>> twins_;  // an earlier rule with the very same plan
};

Finding shadowed(const Stage& stage, const Rule& rule, const std::set<uint32_t>& shadows) {
  const Rule& first = *stage.rules[*shadows.begin()];
  Finding finding;
  std::vector<std::string> names;
  for (const uint32_t index : shadows) {
    const Rule& other = *stage.rules[index];
    names.push_back("`" + other.name + "`");
    finding.related.push_back(place_at(
        other.span, names.back() + (other.priority > rule.priority ? " has a higher priority" : " is tried first")));
  }
  finding.place = place_at(rule.span, fmt::format("`{}` is shadowed: wherever it matches, {} matches first", rule.name,
                                                  fmt::join(names, " or ")));
  finding.fix =
      fmt::format("{} `{}`, narrow that rule, or mark this one [fallback] if it is for refusals",
                  first.priority > rule.priority ? "give it a higher priority than" : "move it before", first.name);
  return finding;
}

}  // namespace

void find_shadowed(const Program& program, std::span<const Stage> stages, std::vector<Finding>& findings) {
  for (const Stage& stage : stages) {
    find_shadowed(program, stage.repeated, findings);
    if (stage.rules.size() < 2 || stage.rules[0]->pass != nullptr) continue;
    StageCheck check(program, stage);
    for (uint32_t i = 0; i < stage.rules.size(); ++i) {
      if (!is_own(program, *stage.rules[i])) continue;
      const std::set<uint32_t> shadows = check.shadows_of(i);
      if (!shadows.empty()) findings.push_back(shadowed(stage, *stage.rules[i], shadows));
    }
  }
}

}  // namespace rw::author
