// Decides in which order a rule's statements and conditions run.
//
// The search starts at a statement that no other one reads. Each further statement is reached along an edge: down
// to the producer of a name that it assigns, or else up through the users of a value that it reads. A cheap
// condition runs as soon as its variables are bound.
#include "engine/compile/pattern_compiler.h"
#include "engine/eval/evaluator.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;
using Do = Step::Kind;

bool overlap(std::span<const std::string_view> a, std::span<const std::string_view> b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool is_cheap(const Syntax& syntax) {
  if (syntax.is(Kind::Is) || syntax.is(Kind::Comprehension) || (syntax.is(Kind::Call) && !syntax[0].is_name("len"))) {
    return false;
  }
  return std::ranges::all_of(syntax.children, [](const Syntax* child) { return is_cheap(*child); });
}

}  // namespace

void PatternCompiler::compile_rule(const Syntax& statement, Rule& rule) {
  const Syntax& match = *statement.find(Kind::Match);
  plan_.subject = variables_.temporary();
  read_statements(match);
  read_conditions(statement);

  MatchStatement& root = root_statement();
  plan_statement(root, plan_.subject);
  plan_remaining_statements();
  plan_deferred_literals();
  plan_late_conditions(rule);
  emit(Do::Accept, match);

  rule.paths = probe({}, *root.pattern, {}, 0);
  rule.matches_constants = root_may_be_constant_;
  constexpr int kFarthestRevisit = 8;
  rule.depth = std::min(deepest_, kFarthestRevisit);
  for (const std::string_view name : names_in(statement)) {
    const Variable* bound = variables_.find(name);
    if (bound != nullptr && bound->matched != kNoSlot &&
        std::ranges::find(rule.bindings, name, &Binding::name) == rule.bindings.end()) {
      rule.bindings.push_back({name, bound->slot});
    }
  }
}

void PatternCompiler::read_statements(const Syntax& match) {
  if (match.size() == 0) throw Error(match.span, "`match` needs a pattern");
  for (const Syntax* line : match.children) {
    if (line->back().size() != 1) throw Error(line->back()[1].span, "a line holds one pattern");
    statements_.push_back(
        {line->size() == 2 ? (*line)[0].children : std::span<const Syntax* const>(), &line->back()[0]});
    for (const Syntax* target : statements_.back().targets) target_name(*target);
  }
  for (const std::string_view name : names_in(match)) {
    if (!is_capitalised(name) && name != "_" && name != "custom" && !expressions_.is_global(name)) {
      pattern_names_.insert(name);
    }
  }
}

void PatternCompiler::read_conditions(const Syntax& statement) {
  for (const Syntax* clause : statement.children) {
    if (clause->is(Kind::Where)) add_condition((*clause)[0]);
    if (clause->is(Kind::Let)) conditions_.push_back({clause, names_in(*clause)});
  }
}

void PatternCompiler::add_condition(const Syntax& condition) {
  if (condition.is(Kind::And)) {
    add_condition(condition[0]);
    return add_condition(condition[1]);
  }
  Condition added{&condition, names_in(condition), is_cheap(condition)};
  std::erase_if(added.names, [&](std::string_view name) {
    return is_capitalised(name) || name == "custom" || expressions_.is_global(name);
  });
  added.early = added.early &&
                std::ranges::all_of(added.names, [&](std::string_view name) { return pattern_names_.contains(name); });
  conditions_.push_back(std::move(added));

  const bool chooses_ops =
      condition.is(Kind::Compare) && condition.size() == 3 && condition[1].text() == "in" &&
      condition[0].is(Kind::Name) && condition[0].text()[0] == '$' && condition[2].is(Kind::List) &&
      std::ranges::all_of(condition[2].children, [&](const Syntax* op) { return expressions_.names_op(*op); });
  for (size_t i = 0; chooses_ops && i < condition[2].size(); ++i) {
    op_choices_[condition[0].text()].push_back(&expressions_.library.op(*expressions_.module, condition[2][i]));
  }
}

PatternCompiler::MatchStatement& PatternCompiler::root_statement() {
  for (MatchStatement& statement : statements_) {
    std::vector<std::string_view> assigned;
    for (const Syntax* target : statement.targets) assigned.push_back(target_name(*target).text());
    std::erase(assigned, "_");
    const auto reads_it = [&](const MatchStatement& other) {
      return &other != &statement && overlap(assigned, names_in(*other.pattern));
    };
    if (std::ranges::none_of(statements_, reads_it)) return statement;
  }
  return statements_[0];
}

void PatternCompiler::plan_statement(MatchStatement& statement, Slot subject) {
  statement.planned = true;
  pattern(*statement.pattern, {.slot = subject, .any_result = statement.unpacks()});
  if (statement.unpacks()) {
    sequence(*statement.targets[0], statement.targets, {.slot = produce(Do::Results, *statement.pattern, subject)});
  } else if (!statement.targets.empty()) {
    pattern(*statement.targets[0], {.slot = subject});
  }
}

bool PatternCompiler::is_bound(std::string_view name) {
  const Variable* known = variables_.find(name);
  return known != nullptr && bound_.contains(known->slot);
}

PatternCompiler::MatchStatement* PatternCompiler::statement_making(std::string_view name) {
  const auto found = std::ranges::find_if(statements_, [&](const MatchStatement& statement) {
    return !statement.planned &&
           std::ranges::any_of(statement.targets, [&](const Syntax* t) { return target_name(*t).text() == name; });
  });
  return found == statements_.end() ? nullptr : &*found;
}

void PatternCompiler::on_bound(std::string_view name) {
  if (branching_ > 0) return;
  plan_early_conditions();
  if (MatchStatement* maker = statement_making(name)) plan_from_targets(*maker);
}

// Only some branches bind this variable. After the others, its statement has to be searched for.
Slot PatternCompiler::bound_or_any(const Syntax& at, Slot variable) {
  const size_t if_bound = plan_.steps.size();
  emit(Do::JumpIfBound, at, variable);
  const Slot value = produce(Do::User, at, kNoSlot);
  land(if_bound);
  emit(Do::Unify, at, variable, value);
  return value;
}

bool PatternCompiler::plan_from_targets(MatchStatement& statement) {
  for (const Syntax* target : statement.targets) {
    const Variable* known = variables_.find(target_name(*target).text());
    if (known == nullptr) continue;
    Slot value = known->slot;
    if (target->is(Kind::Star)) {
      value = produce(Do::Item, *target, produce(Do::AsList, *target, value));
    } else if (!bound_.contains(value)) {
      value = bound_or_any(*target, value);
    }
    plan_statement(statement, value);
    return true;
  }
  return false;
}

std::optional<PatternCompiler::Link> PatternCompiler::link_of(const Syntax& pattern,
                                                              const std::map<std::string_view, Slot>& aliases) {
  switch (pattern.kind) {
    case Kind::Name: {
      if (const auto alias = aliases.find(pattern.text()); alias != aliases.end()) return Link{alias->second};
      const Variable* known = variables_.find(pattern.text());
      const bool is_value =
          known != nullptr && (known->nature == Nature::Value || known->nature == Nature::Values ||
                               known->nature == Nature::Any || (known->nature == Nature::Const && links_constants_));
      return is_value && bound_.contains(known->slot) ? std::optional(Link{known->slot}) : std::nullopt;
    }
    case Kind::Typed:
    case Kind::Star: return link_of(pattern[0], aliases);
    case Kind::Bind: return link_of(pattern[is_bound(pattern[0].text()) ? 0 : 1], aliases);
    case Kind::Alternative:
      return link_of(pattern[0], aliases) == link_of(pattern[1], aliases) ? link_of(pattern[0], aliases) : std::nullopt;
    case Kind::List: {
      const Syntax* clause = pattern.size() == 1 ? pattern[0].find(Kind::For) : nullptr;
      if (clause == nullptr || !is_bound((*clause)[1].text())) return std::nullopt;
      return link_of(pattern[0][0], {{(*clause)[0].text(), variables_.find((*clause)[1].text())->slot}});
    }
    case Kind::Call: break;
    default: return std::nullopt;
  }
  std::optional<Link> nearest;
  for (size_t i = 1; i < pattern.size() && is_op_pattern(pattern[0]) && !pattern[0].is(Kind::Optional); ++i) {
    const std::optional<Link> link = link_of(pattern[i], aliases);
    if (link && (!nearest || link->distance + 1 < nearest->distance)) nearest = Link{link->slot, link->distance + 1};
  }
  return nearest;
}

void PatternCompiler::plan_remaining_statements() {
  const auto plan_from_below = [&](MatchStatement& statement, bool links_constants = false) {
    links_constants_ = links_constants;
    const std::optional<Link> link = link_of(*statement.pattern, {});
    if (!link) return false;
    Slot value = link->slot;
    for (int i = 0; i < link->distance; ++i) value = produce(Do::User, *statement.pattern, value);
    plan_statement(statement, value);
    return true;
  };
  // A constant leads to the readers of all that equal it, so any other value is the better link.
  const auto plan_from_constant = [&](MatchStatement& statement) { return plan_from_below(statement, true); };
  const auto plan_one = [&](auto how) {
    return std::ranges::any_of(statements_, [&](MatchStatement& s) { return !s.planned && how(s); });
  };
  while (plan_one([&](MatchStatement& s) { return plan_from_targets(s); }) || plan_one(plan_from_below) ||
         plan_one(plan_from_constant) ||
         plan_one([&](MatchStatement& s) { return plan_statement(s, produce(Do::User, *s.pattern, kNoSlot)), true; })) {
    plan_early_conditions();
  }
}

void PatternCompiler::plan_deferred_literals() {
  for (const std::function<void()>& compare : std::exchange(deferred_, {})) compare();
}

// A condition does not overtake an earlier one on the same variable, which may be its guard.
void PatternCompiler::plan_early_conditions() {
  std::vector<std::string_view> waiting;
  for (Condition& condition : conditions_) {
    if (condition.planned) continue;
    if (condition.early && !overlap(condition.names, waiting) &&
        std::ranges::all_of(condition.names, [&](std::string_view n) { return is_bound(n); })) {
      plan_condition(condition);
    } else {
      std::ranges::copy(condition.names, std::back_inserter(waiting));
    }
  }
}

void PatternCompiler::plan_condition(Condition& condition) {
  condition.planned = true;
  const Syntax& syntax = *condition.syntax;
  const Scoped no_ops(expressions_.may_make_ops, false);
  const bool extends_match = syntax.is(Kind::Is) && syntax[1].text() == "is";
  const Code& code = expressions_.library.codes.emplace_back(expressions_.compile(extends_match ? syntax[0] : syntax));
  if (!extends_match) {
    emit(Do::Check, syntax).code = &code;
    return;
  }
  // Here an `is` is part of the search: later conditions can make it try another way, and the guarantees see its ops.
  const Slot value = produce(Do::Evaluate, syntax[0], kNoSlot);
  plan_.steps.back().code = &code;
  emit(Do::NewGroup, syntax);
  const Scoped branching(branching_, branching_ + 1);
  pattern(syntax[2], {.slot = value});
  if (syntax[0].is(Kind::Name) && syntax[2].is(Kind::Typed) && syntax[2][1].is(Kind::Token)) {
    variable(syntax[0], Nature::Const);
  }
}

void PatternCompiler::plan_late_conditions(Rule& rule) {
  std::vector<bool> needed(conditions_.size());
  std::vector<std::string_view> read_later;
  for (size_t i = conditions_.size(); i-- > 0;) {
    const Syntax& syntax = *conditions_[i].syntax;
    needed[i] = !syntax.is(Kind::Let) || overlap(names_in(syntax[0]), read_later);
    if (needed[i]) std::ranges::copy(conditions_[i].names, std::back_inserter(read_later));
  }
  for (size_t i = 0; i < conditions_.size(); ++i) {
    const Syntax& syntax = *conditions_[i].syntax;
    if (!syntax.is(Kind::Let)) {
      if (!conditions_[i].planned) plan_condition(conditions_[i]);
      continue;
    }
    const Scoped ops(expressions_.may_make_ops, !needed[i]);
    Let let = expressions_.compile_let(syntax);
    if (needed[i]) {
      emit(Do::Let, syntax).let = &expressions_.library.lets.emplace_back(std::move(let));
    } else {
      rule.replacement.push_back({{}, std::move(let.target), std::move(let.value)});
    }
  }
}

}  // namespace rw
