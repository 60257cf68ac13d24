#include "engine/compile/pattern_compiler.h"

#include <absl/strings/match.h>

#include "dsl/text.h"
#include "engine/eval/evaluator.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;
using Do = Step::Kind;

bool is_star(const Syntax* item) { return item->is(Kind::Star); }
bool is_operand(const Syntax* argument) { return !argument->is(Kind::Keyword) && !argument->is(Kind::DoubleStar); }

// `padding=valid` would bind a variable, and so match any padding.
void refuse_misspelt_member(const Syntax& name, std::span<const Op* const> ops, std::string_view attribute) {
  const AttributeDefinition* definition = ops.empty() ? nullptr : ops[0]->definition().find(attribute);
  if (definition == nullptr || definition->type.enumeration == nullptr) return;
  for (const Attribute& member : definition->type.enumeration->members) {
    if (!absl::EqualsIgnoreCase(std::string(member.name), std::string(name.text()))) continue;
    throw Error(name.span, fmt::format("`{}` would be a variable, which matches any {}", name.text(), attribute),
                fmt::format("to compare, write {}",
                            is_capitalised(member.name) ? std::string(member.name) : quote(member.name)));
  }
}

// How many items a list of patterns can match.
std::pair<int32_t, int32_t> length_bounds(std::span<const Syntax* const> items) {
  int32_t fewest = 0;
  int32_t fixed = 0;
  for (const Syntax* item : items) {
    if (is_star(item)) continue;
    ++fixed;
    if (!may_be_absent(*item)) fewest = fixed;
  }
  return {fewest, std::ranges::any_of(items, is_star) ? INT32_MAX : fixed};
}

}  // namespace

bool may_be_absent(const Syntax& pattern) {
  switch (pattern.kind) {
    case Kind::Optional: return true;
    case Kind::Typed: return may_be_absent(pattern[0]);
    case Kind::Bind: return may_be_absent(pattern[1]);
    case Kind::Alternative: return may_be_absent(pattern[0]) || may_be_absent(pattern[1]);
    default: return pattern.is_name("none") || pattern.is_name("None");
  }
}

const Syntax& target_name(const Syntax& target) {
  if (target.is(Kind::Star) || target.is(Kind::Typed)) return target_name(target[0]);
  if (!target.is(Kind::Name)) {
    throw Error(target.span, "only names can stand before `=`", "to compare, write `==` in a `where`");
  }
  return target;  // NOLINT(bugprone-return-const-ref-from-parameter): syntax lives in its tree
}

Step& PatternCompiler::emit(Do kind, const Syntax& at, Slot in, Slot out) {
  return plan_.steps.emplace_back(Step{.kind = kind, .in = in, .out = out, .span = at.span});
}

Slot PatternCompiler::produce(Do kind, const Syntax& at, Slot in) {
  return emit(kind, at, in, variables_.temporary()).out;
}

// Makes the step at `jump` jump to the next one to be emitted.
void PatternCompiler::land(size_t jump) { plan_.steps[jump].jump = static_cast<int32_t>(plan_.steps.size() - jump); }

void PatternCompiler::compile_named(const Syntax& statement) {
  const std::vector<std::string_view> names = names_in(statement.back());
  for (const Syntax* parameter : statement[1].children) {
    if (std::ranges::find(names, parameter->text()) == names.end()) {
      throw Error(parameter->span, fmt::format("the pattern never binds `{}`", parameter->text()));
    }
  }
  pattern(statement.back(), {.slot = plan_.subject});
  emit(Do::Return, statement);
  plan_.frame_size = variables_.frame_size();
}

Code PatternCompiler::compile_is(ExpressionCompiler& expressions, const Syntax& is, bool negated) {
  Code code{.kind = Code::Kind::Is,
            .negated = negated != (is[1].text() != "is"),
            .args = {expressions.compile(is[0])},
            .span = is.span};
  const size_t outer = expressions.variables.visible.size();
  Plan& plan = expressions.library.plans.emplace_back();
  plan.subject = expressions.variables.temporary();
  PatternCompiler compiler(expressions, plan);
  compiler.pattern(is[2], {.slot = plan.subject});
  compiler.emit(Do::Accept, is);
  plan.frame_size = expressions.variables.frame_size();
  if (code.negated) expressions.variables.visible.resize(outer);
  code.plan = &plan;
  return code;
}

bool PatternCompiler::is_variable(const Syntax& syntax) {
  return syntax.is(Kind::Name) && !is_capitalised(syntax.text()) &&
         (variables_.find(syntax.text()) != nullptr || !expressions_.is_global(syntax.text()));
}

Slot PatternCompiler::variable(const Syntax& name, Nature nature) {
  Variable* known = variables_.find(name.text());
  if (known == nullptr) {
    known = &variables_.declare(name, nature);
    known->matched = known->slot;
  } else if (nature == Nature::Const) {
    known->nature = nature;
  }
  return known->slot;
}

void PatternCompiler::pattern(const Syntax& syntax, const Subject& subject) {
  switch (syntax.kind) {
    case Kind::Name: return name(syntax, subject);
    case Kind::Bind:
      if (!is_variable(syntax[0])) throw Error(syntax[0].span, "`:=` needs a variable on its left");
      name(syntax[0], subject);
      return pattern(syntax[1], subject);
    case Kind::Typed: return constrained(syntax, subject);
    case Kind::Optional:
      if (syntax[0].is(Kind::Name)) return name(syntax[0], subject);
      return if_present(syntax, subject.slot, [&] { pattern(syntax[0], subject); });
    case Kind::Alternative: {
      const auto branch = [&](const Syntax& side) {
        if (may_be_absent(syntax) && !may_be_absent(side)) emit(Do::Present, side, subject.slot);
        pattern(side, subject);
      };
      return either(syntax, [&] { branch(syntax[0]); }, [&] { branch(syntax[1]); });
    }
    case Kind::Call: return call(syntax, subject);
    case Kind::Star:
    case Kind::DoubleStar:
    case Kind::Keyword: throw Error(syntax.span, "this can stand only among an op's arguments");
    case Kind::Member:
      if (expressions_.names_op(syntax) && subject.attribute.empty()) {
        throw Error(syntax.span, "an op needs its operands", "write `(*_)` after it to match any");
      }
      return literal(syntax, subject);
    case Kind::List: {
      const std::function<bool(const Syntax*)> binds = [&](const Syntax* item) {
        return is_star(item) || is_variable(*item) || item->is(Kind::Bind) || item->is(Kind::Alternative) ||
               item->is(Kind::Typed) ||
               (item->is(Kind::Call) && (is_op_pattern((*item)[0]) || (*item)[0].is_name("approx"))) ||
               (item->is(Kind::List) && std::ranges::any_of(item->children, binds));
      };
      if (!binds(&syntax)) return literal(syntax, subject);
      Subject list = subject;
      list.slot = produce(Do::AsList, syntax, subject.slot);
      list.nature = Nature::Any;
      return sequence(syntax, syntax.children, list);
    }
    default: return literal(syntax, subject);
  }
}

void PatternCompiler::name(const Syntax& syntax, const Subject& subject) {
  if (syntax.is_name("_")) return;
  if (expressions_.names_op(syntax) && subject.attribute.empty()) {
    expressions_.library.op(*expressions_.module, syntax);
    throw Error(syntax.span, "an op needs its operands", fmt::format("write `{}(*_)` to match any", syntax.text()));
  }
  if (!is_variable(syntax)) return literal(syntax, subject);
  refuse_misspelt_member(syntax, subject.ops, subject.attribute);
  const Slot slot = variable(syntax, subject.nature);
  emit(Do::Unify, syntax, subject.slot, slot);
  if (bound_.insert(slot).second) on_bound(syntax.text());
}

void PatternCompiler::literal(const Syntax& syntax, const Subject& subject, Do kind) {
  const bool waits = branching_ == 0 && std::ranges::any_of(names_in(syntax), [&](std::string_view n) {
                       return pattern_names_.contains(n) && !is_bound(n);
                     });
  const auto compare = [=, this, &syntax, ops = std::vector(subject.ops.begin(), subject.ops.end())] {
    const Scoped no_ops(expressions_.may_make_ops, false);
    const Code& code =
        expressions_.library.codes.emplace_back(expressions_.compile_attribute(syntax, ops, subject.attribute));
    Step& step = emit(kind, syntax, subject.slot);
    step.code = &code;
    if (!subject.attribute.empty()) step.names = {subject.attribute};
  };
  if (!waits) return compare();
  deferred_.emplace_back(compare);
}

void PatternCompiler::either(const Syntax& at, const std::function<void()>& first,
                             const std::function<void()>& second) {
  const Scoped branching(branching_, branching_ + 1);
  const std::set<Slot> before = bound_;
  const size_t choice = plan_.steps.size();
  emit(Do::Try, at);
  first();
  const size_t done = plan_.steps.size();
  emit(Do::Jump, at);
  land(choice);
  const std::set<Slot> by_first = std::exchange(bound_, before);
  second();
  land(done);
  std::erase_if(bound_, [&](Slot slot) { return !by_first.contains(slot); });
}

void PatternCompiler::if_present(const Syntax& at, Slot slot, const std::function<void()>& body) {
  const Scoped branching(branching_, branching_ + 1);
  const Scoped bound(bound_, bound_);
  const size_t skip = plan_.steps.size();
  emit(Do::JumpIfAbsent, at, slot);
  body();
  land(skip);
}

void PatternCompiler::constrained(const Syntax& typed, const Subject& subject) {
  Subject inner = subject;
  const bool is_const = typed[1].is(Kind::Token);
  if (is_const) inner.nature = Nature::Const;
  const auto constraints = [&] {
    if (is_const) emit(Do::Constant, typed, subject.slot);
    if (!typed.back().is(Kind::Token)) type(typed.back(), subject.slot);
  };
  // The op comes first, since it says more about a miss; a variable last, since conditions wait for it.
  const bool is_op = typed[0].is(Kind::Call);
  if (is_op) pattern(typed[0], inner);
  may_be_absent(typed) ? if_present(typed, subject.slot, constraints) : constraints();
  if (!is_op) pattern(typed[0], inner);
}

Slot PatternCompiler::member(const Syntax& at, Slot value, Member which, std::string_view name) {
  const Slot result = produce(Do::Member, at, value);
  plan_.steps.back().member = which;
  plan_.steps.back().names = {name};
  return result;
}

void PatternCompiler::type(const Syntax& syntax, Slot value) {
  const auto part = [&](Member which, std::string_view name) {
    return Subject{member(syntax, value, which, name), Nature::Any, false, {}, name};
  };
  const auto shape = [&](std::span<const Syntax* const> dimensions) {
    Subject list = part(Member::Shape, "shape");
    list.slot = produce(Do::AsList, syntax, list.slot);
    list.attribute = "a dimension";
    sequence(syntax, dimensions, list);
  };
  if (syntax.is_name("_")) return;
  if (syntax.is(Kind::Alternative)) {
    return either(syntax, [&] { type(syntax[0], value); }, [&] { type(syntax[1], value); });
  }
  if (syntax.is(Kind::List)) return shape(syntax.children);
  if (syntax.is(Kind::Index)) {
    type(syntax[0], value);
    return shape(syntax.children.subspan(1));
  }
  if (syntax.is(Kind::Call) && dtype_named(syntax[0].text())) {
    type(syntax[0], value);
    const Code& yes = expressions_.library.codes.emplace_back(constant_code(Datum::of_bool(true), syntax.span));
    Step& is_quantized = emit(Do::Equals, syntax, member(syntax, value, Member::Quantized, "quantized"));
    is_quantized.code = &yes;
    is_quantized.names = {"quantized"};
    constexpr std::array<std::pair<std::string_view, Member>, 3> kParts = {
        {{"scale", Member::Scale}, {"zero_point", Member::ZeroPoint}, {"axis", Member::Axis}}};
    for (size_t i = 1; i < syntax.size(); ++i) {
      const bool named = syntax[i].is(Kind::Keyword);
      const auto* found = named ? std::ranges::find(kParts, syntax[i][0].text(), [](const auto& p) { return p.first; })
                                : kParts.begin() + std::min(i - 1, kParts.size());
      if (found == kParts.end()) throw Error(syntax[i].span, "a quantized type takes `scale`, `zero_point` and `axis`");
      pattern(named ? syntax[i][1] : syntax[i], part(found->second, found->first));
    }
    return;
  }
  if (syntax.is(Kind::Name) && variables_.find(syntax.text()) == nullptr && !expressions_.is_global(syntax.text())) {
    std::vector<std::string> known = {"const"};
    for (const DTypeInfo& dtype : std::span(kDTypes).subspan(1)) known.emplace_back(dtype.name);
    const std::string near = suggestion(syntax.text(), known);
    throw Error(syntax.span, fmt::format("unknown element type `{}`", syntax.text()),
                near.empty() ? "types are written f32, f16, i8, u8, i32, i64, bool and so on" : near);
  }
  literal(syntax, syntax.is(Kind::Call) ? part(Member::Type, "type") : part(Member::DType, "dtype"));
}

bool PatternCompiler::is_op_pattern(const Syntax& callee) {
  return callee.is(Kind::Alternative) || callee.is(Kind::Optional) ||
         (callee.is(Kind::Name) && callee.text()[0] == '$') || expressions_.names_op(callee);
}

std::vector<const Op*> PatternCompiler::ops_of(const Syntax& callee) {
  if (callee.is(Kind::Name) && callee.text()[0] == '$') return op_choices_[callee.text()];
  if (expressions_.names_op(callee)) return {&expressions_.library.op(*expressions_.module, callee)};
  if (!callee.is(Kind::Alternative) || callee.text().find('$') != std::string_view::npos) {
    throw Error(callee.span, "expected an op, or ops joined by `|`");
  }
  std::vector<const Op*> ops = ops_of(callee[0]);
  std::ranges::copy(ops_of(callee[1]), std::back_inserter(ops));
  return ops;
}

void PatternCompiler::call(const Syntax& syntax, const Subject& subject) {
  const Syntax& callee = syntax[0];
  if (callee.is(Kind::Optional)) {
    if (syntax.size() < 2 || !is_operand(&syntax[1]) || is_star(&syntax[1])) {
      throw Error(syntax.span, "an optional op needs a first operand to stand in for it");
    }
    return either(syntax, [&] { op(syntax, callee[0], subject); }, [&] { pattern(syntax[1], subject); });
  }
  if (is_op_pattern(callee)) return op(syntax, callee, subject);
  if (callee.is_name("approx")) {
    if (syntax.size() != 2 || !is_operand(&syntax[1])) throw Error(syntax.span, "`approx` takes one number or list");
    return literal(syntax[1], subject, Do::Approximates);
  }
  Declaration* declared =
      callee.is(Kind::Name) ? expressions_.library.find(*expressions_.module, callee.text()) : nullptr;
  if (declared != nullptr && declared->is(Kind::Pattern)) return named_pattern(syntax, *declared, subject);
  literal(syntax, subject);
}

// The named pattern binds its parameters, and then the arguments are matched against those.
void PatternCompiler::named_pattern(const Syntax& syntax, Declaration& declaration, const Subject& subject) {
  constexpr int kAssumedDepth = 4;
  const Plan& callee = expressions_.library.pattern(declaration);
  if (syntax.size() - 1 != callee.parameter_count) {
    throw Error(syntax.span, fmt::format("`{}` takes {}, not {}", syntax[0].text(),
                                         counted(callee.parameter_count, "argument"), syntax.size() - 1));
  }
  const Slot first = variables_.frame_size();
  emit(Do::Call, syntax, subject.slot, first).callee = &callee;
  for (Slot i = 0; i < callee.parameter_count; ++i) variables_.temporary();
  const Scoped depth(depth_, depth_ + kAssumedDepth);
  deepest_ = std::max(deepest_, depth_);
  for (Slot i = 0; i < callee.parameter_count; ++i) {
    const Syntax& argument = syntax[i + 1];
    const bool is_member = argument.is(Kind::Name) && expressions_.names_op(argument);
    pattern(
        argument,
        {.slot = first + i, .nature = Nature::Any, .attribute = is_member ? (*declaration.syntax)[1][i].text() : ""});
  }
}

void PatternCompiler::op(const Syntax& syntax, const Syntax& callee, const Subject& subject) {
  const Scoped depth(depth_, depth_ + 1);
  deepest_ = std::max(deepest_, depth_);
  const std::vector<const Op*> ops = ops_of(callee);
  std::vector<const Syntax*> items;
  std::ranges::copy_if(syntax.children.subspan(1), std::back_inserter(items), is_operand);
  const auto [fewest, most] = length_bounds(items);
  expressions_.check_operand_count(syntax, ops, fewest, most);

  const Slot node = produce(Do::Producer, syntax, subject.slot);
  Step& producer = plan_.steps.back();
  producer.ops = ops;
  producer.any_result = subject.any_result;
  std::tie(producer.low, producer.high) = std::pair(fewest, most);
  if (callee.text()[0] == '$') name(callee, {.slot = produce(Do::OpOf, callee, node), .nature = Nature::Op});
  operands(syntax, items, ops, node);
  attributes(syntax, ops, node);
}

void PatternCompiler::attributes(const Syntax& syntax, std::span<const Op* const> ops, Slot node) {
  std::vector<std::string_view> named;
  const Syntax* others = nullptr;
  for (const Syntax* argument : syntax.children.subspan(1)) {
    if (argument->is(Kind::DoubleStar)) {
      if (others != nullptr || !is_variable((*argument)[0])) {
        throw Error(argument->span, "an op takes one `**name` or `**_`");
      }
      others = &(*argument)[0];
    }
    if (!argument->is(Kind::Keyword)) continue;
    const std::string_view attribute = (*argument)[0].text();
    expressions_.check_attribute_name((*argument)[0], ops);
    if (std::ranges::find(named, attribute) != named.end()) {
      throw Error(argument->span, fmt::format("`{}` is named twice", attribute));
    }
    named.push_back(attribute);
    const Slot value = produce(Do::Attribute, *argument, node);
    plan_.steps.back().names = {attribute};
    pattern((*argument)[1], {value, Nature::Attribute, false, ops, attribute});
  }
  if (others == nullptr) {
    if (ops.empty() || !ops[0]->is_boundary()) emit(Do::NoOtherAttributes, syntax, node).names = named;
  } else if (!others->is_name("_")) {
    const Slot rest = produce(Do::OtherAttributes, *others, node);
    plan_.steps.back().names = named;
    name(*others, {.slot = rest, .nature = Nature::Attributes});
  }
}

void PatternCompiler::operands(const Syntax& syntax, std::span<const Syntax* const> items,
                               std::span<const Op* const> ops, Slot node) {
  const bool may_commute =
      items.size() > 1 &&
      (ops.empty() || std::ranges::any_of(ops, [](const Op* op) { return op->is(Trait::Commutative); }));
  const Slot order = may_commute ? produce(Do::Commute, syntax, node) : kNoSlot;
  if (std::ranges::any_of(items, is_star)) {
    if (items.size() == 1 && (*items[0])[0].is_name("_")) return;
    const Slot list = produce(Do::Operands, syntax, node);
    plan_.steps.back().other = order;
    return sequence(syntax, items, {.slot = list});
  }
  // Literals come last, since they read a constant's data.
  for (const bool literals : {false, true}) {
    for (size_t i = 0; i < items.size(); ++i) {
      const Syntax& item = *items[i];
      if (literals != (item.is(Kind::Integer) || item.is(Kind::Real) || item.is(Kind::Negate) ||
                       (item.is(Kind::Call) && item[0].is_name("approx")))) {
        continue;
      }
      const Slot operand = produce(Do::Operand, item, node);
      Step& step = plan_.steps.back();
      step.other = order;
      step.low = static_cast<int32_t>(i);
      step.optional = may_be_absent(item);
      pattern(item, {.slot = operand});
    }
  }
}

// Takes the single items off both ends. Between two starred ones, each place is tried.
void PatternCompiler::sequence(const Syntax& at, std::span<const Syntax* const> items, const Subject& list) {
  Step& length = emit(Do::Length, at, list.slot);
  std::tie(length.low, length.high) = length_bounds(items);
  const auto front = static_cast<int32_t>(std::ranges::find_if(items, is_star) - items.begin());
  const auto back = front == std::ssize(items)
                        ? 0
                        : static_cast<int32_t>(std::find_if(items.rbegin(), items.rend(), is_star) - items.rbegin());
  if (back > 0) length.low = static_cast<int32_t>(std::ranges::count_if(items, std::not_fn(is_star)));
  const auto with_slot = [&](Slot slot) {
    Subject part = list;
    part.slot = slot;
    return part;
  };
  for (int32_t i = 0; i < front + back; ++i) {
    const int32_t index = i < front ? i : i - front - back;
    const Syntax& item = *items[index < 0 ? items.size() + index : index];
    const Slot value = produce(Do::Item, item, list.slot);
    plan_.steps.back().low = index;
    plan_.steps.back().optional = may_be_absent(item);
    pattern(item, with_slot(value));
  }

  items = items.subspan(front, items.size() - front - back);
  if (items.empty()) return;
  Slot middle = list.slot;
  if (front + back > 0) {
    middle = produce(Do::Sublist, at, list.slot);
    std::tie(plan_.steps.back().low, plan_.steps.back().high) = std::pair(front, back);
  }
  if (items.size() == 1) return rest_of_list(*items[0], with_slot(middle));
  const Slot start = produce(Do::Split, at, middle);
  const Slot rest = plan_.steps.back().other = variables_.temporary();
  sequence(at, items.subspan(1), with_slot(rest));
  rest_of_list(*items[0], with_slot(start));
}

void PatternCompiler::rest_of_list(const Syntax& star, const Subject& list) {
  const Syntax& inner = star[0];
  if (inner.is(Kind::List) && inner.size() == 1 && inner[0].is(Kind::Comprehension)) return loop(inner[0], list);
  if (inner.is(Kind::Typed)) {
    throw Error(inner.span, "a constraint applies to one value", "write it for each: `*[x: const for x in xs]`");
  }
  Subject whole = list;
  whole.nature = list.nature == Nature::Value ? Nature::Values : Nature::Any;
  pattern(inner, whole);
}

void PatternCompiler::loop(const Syntax& comprehension, const Subject& list) {
  if (comprehension.size() != 2 || comprehension[1].size() != 2) {
    throw Error(comprehension.span, "a pattern takes one `for`, and no `if`", "put conditions in `where`");
  }
  const Syntax& items = comprehension[1][0];
  const Syntax& source = comprehension[1][1];
  const std::span<const Syntax* const> lists = source.is(Kind::Call) && source[0].is_name("zip")
                                                   ? source.children.subspan(1)
                                                   : comprehension[1].children.subspan(1);
  if (lists.size() != items.size() ||
      !std::ranges::all_of(lists, [&](const Syntax* name) { return is_variable(*name); })) {
    throw Error(comprehension[1].span, "in a pattern, write `for x in xs` or `for x, w in zip(xs, ws)`");
  }

  // If another statement makes the list, it runs on the first item. The others are then known, not searched for.
  MatchStatement* maker =
      branching_ == 0 && variables_.find(lists[0]->text()) == nullptr ? statement_making(lists[0]->text()) : nullptr;
  if (maker != nullptr && (maker->targets.size() != 1 || !maker->unpacks())) maker = nullptr;
  if (maker != nullptr) {
    Step& not_empty = emit(Do::Length, comprehension, list.slot);
    std::tie(not_empty.low, not_empty.high) = std::pair(1, INT32_MAX);
  }

  std::vector<LoopVariable> loop;
  for (const Syntax* name : lists) loop.push_back({kNoSlot, variable(*name, Nature::Values), variables_.temporary()});
  const size_t outer = variables_.visible.size();
  for (size_t i = 0; i < loop.size(); ++i) loop[i].item = variables_.declare(items[i], list.nature).slot;
  const Slot counter = variables_.temporary();
  const auto emit_loop_step = [&](Do kind, Slot out) {
    Step& step = emit(kind, comprehension, list.slot, out);
    step.other = counter;
    step.loop = loop;
    return plan_.steps.size() - 1;
  };
  {
    const Scoped branching(branching_, branching_ + 1);
    const std::set<Slot> before = bound_;
    Subject item = list;
    item.slot = variables_.temporary();
    emit_loop_step(Do::LoopBegin, kNoSlot);
    const size_t next = emit_loop_step(Do::LoopNext, item.slot);
    pattern(comprehension[0], item);
    bound_ = before;  // the list may be empty
    for (size_t i = 0; i < loop.size(); ++i) {
      if (variables_.visible[outer + i].nature != Nature::Value) {
        variables_.find(lists[i]->text())->nature = Nature::Any;
      }
    }
    variables_.visible.erase(variables_.visible.begin() + static_cast<ptrdiff_t>(outer),
                             variables_.visible.begin() + static_cast<ptrdiff_t>(outer + loop.size()));
    if (maker != nullptr) {
      const size_t skip = plan_.steps.size();
      emit(Do::JumpIfBound, comprehension, loop[0].list);
      plan_statement(*maker, loop[0].item);
      land(skip);
    }
    const size_t end = emit_loop_step(Do::LoopEnd, kNoSlot);
    plan_.steps[end].jump = -static_cast<int32_t>(end - next);
    land(next);
  }
  for (size_t i = 0; i < loop.size(); ++i) name(*lists[i], {.slot = loop[i].collected, .nature = Nature::Values});
}

}  // namespace rw
