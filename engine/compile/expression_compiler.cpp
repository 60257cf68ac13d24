#include "engine/compile/expression_compiler.h"

#include <absl/strings/numbers.h>

#include <numbers>

#include "dsl/text.h"
#include "engine/compile/pattern_compiler.h"
#include "engine/eval/functions.h"
#include "engine/eval/operators.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

Operator operator_for(std::string_view symbol) {
  using enum Operator;
  constexpr auto kOperators = std::to_array<std::pair<std::string_view, Operator>>({
      {"+", Add},
      {"-", Subtract},
      {"*", Multiply},
      {"/", Divide},
      {"//", FloorDivide},
      {"%", Modulo},
      {"**", Power},
      {"@", MatMul},
      {"<", Less},
      {"<=", LessEqual},
      {">", Greater},
      {">=", GreaterEqual},
      {"==", Equal},
      {"!=", NotEqual},
  });
  return std::ranges::find(kOperators, symbol, &std::pair<std::string_view, Operator>::first)->second;
}

template <typename... Codes>
Code code_of(Code::Kind kind, Span span, Codes... args) {
  Code code{.kind = kind, .span = span};
  (code.args.push_back(std::move(args)), ...);
  return code;
}

}  // namespace

Code constant_code(Datum value, Span span) { return {.constant = value, .span = span}; }

std::optional<Datum> constant_named(std::string_view name) {
  if (name == "true" || name == "True" || name == "false" || name == "False") {
    return Datum::of_bool(name.ends_with("rue"));
  }
  if (name == "none" || name == "None") return Datum::none();
  if (name == "unknown") return Datum::unknown("it is left open");
  if (name == "inf") return Datum::of_real(std::numeric_limits<double>::infinity());
  if (name == "pi") return Datum::of_real(std::numbers::pi);
  if (name == "graph") return Datum::model();
  if (const std::optional<DType> dtype = dtype_named(name)) return Datum::of(*dtype);
  return std::nullopt;
}

void collect_names(const Syntax& syntax, std::vector<std::string_view>& names) {
  if (syntax.is(Kind::Name)) names.push_back(syntax.text());
  for (size_t i = 0; i < syntax.size(); ++i) {
    const bool is_label = (syntax.is(Kind::Keyword) && i == 0) || (syntax.is(Kind::Member) && i == 1) ||
                          (syntax.is(Kind::Call) && i == 0 && syntax[0].is(Kind::Name) && syntax[0].text()[0] != '$');
    if (!is_label) collect_names(syntax[i], names);
  }
}

Code ExpressionCompiler::compile(const Syntax& expression) {
  const Span span = expression.span;
  switch (expression.kind) {
    case Kind::Name: return compile_name(expression);
    case Kind::Integer:
    case Kind::Real: return compile_number(expression);
    case Kind::String: return constant_code(Datum::of(library.arena.text(string_value(expression))), span);
    case Kind::Empty: return constant_code(Datum::none(), span);
    case Kind::List:
    case Kind::Items: return compile_list(expression);
    case Kind::Call: return compile_call(expression);
    case Kind::Index: return compile_index(expression);
    case Kind::Member: return compile_member(expression);
    case Kind::Negate:
    case Kind::Binary: return compile_arithmetic(expression);
    case Kind::Compare: return compile_comparison(expression, /*elementwise=*/false);
    case Kind::Is: return PatternCompiler::compile_is(*this, expression, /*negated=*/false);
    case Kind::Not:
      return expression[0].is(Kind::Is) ? PatternCompiler::compile_is(*this, expression[0], /*negated=*/true)
                                        : compile_each(Code::Kind::Not, expression);
    case Kind::And: return compile_each(Code::Kind::And, expression);
    case Kind::Or: return compile_each(Code::Kind::Or, expression);
    case Kind::Coalesce: return compile_each(Code::Kind::Coalesce, expression);
    case Kind::Conditional: {
      Code condition = compile(expression[1]);  // first, since an `is` in it binds names
      Code value = compile(expression[0]);
      return code_of(Code::Kind::Conditional, span, std::move(value), std::move(condition), compile(expression[2]));
    }
    case Kind::Typed:
      // A line of `rewrite print` works in a test: its constants get random contents.
      if (in_test && expression.size() == 3) return call_function("random", compile(expression[2]));
      throw Error(span, "a constraint belongs in a pattern",
                  "state a new value's type where it is assigned: `t: f32[1, 8] = ...`");
    case Kind::Optional:
      throw Error(span, "`?` belongs in a pattern", "an absent operand is passed on by its name alone");
    case Kind::Star: throw Error(span, "`*` unpacks a list only among operands or inside another list");
    default: throw Error(span, "this belongs in a pattern, not in an expression");
  }
}

Code ExpressionCompiler::compile_each(Code::Kind kind, const Syntax& parent) {
  Code code{.kind = kind, .span = parent.span};
  for (const Syntax* child : parent.children) {
    const bool unpacks = child->is(Kind::Star) && kind == Code::Kind::List;
    code.args.push_back(unpacks ? compile_each(Code::Kind::Star, *child) : compile(*child));
  }
  return code;
}

bool ExpressionCompiler::is_global(std::string_view name) const {
  const Declaration* declared = library.find(*module, name);
  return constant_named(name) || name == "opset" || (declared != nullptr && declared->is(Kind::Param));
}

bool ExpressionCompiler::names_op(const Syntax& expression) {
  if (expression.is(Kind::Name)) return is_capitalised(expression.text()) && !constant_named(expression.text());
  const Syntax* first = &expression;
  while (first->is(Kind::Member)) first = &(*first)[0];
  if (first == &expression || !first->is(Kind::Name) || first->text()[0] == '$' || is_capitalised(first->text())) {
    return false;
  }
  if (variables.find(first->text()) != nullptr || is_global(first->text())) return false;
  // `y.shape` with an unknown `y` is a mistyped variable, not an op.
  if (expression[0].is(Kind::Member) && expression[0][1].text() == "attrs") return false;
  return first->text() == "custom" ||
         std::ranges::find(member_names(), expression[1].text(), &NamedMember::name) == member_names().end() ||
         library.try_op(*module, expression) != nullptr;
}

Code ExpressionCompiler::compile_name(const Syntax& name) {
  const std::string_view text = name.text();
  if (const Variable* variable = text == "_" ? nullptr : variables.find(text)) {
    return {.kind = Code::Kind::Load, .slot = variable->slot, .span = name.span};
  }
  if (const Datum* member = expected_enum_ == nullptr ? nullptr : find_attribute(expected_enum_->members, text)) {
    return constant_code(*member, name.span);
  }
  if (const std::optional<Datum> constant = constant_named(text)) return constant_code(*constant, name.span);
  if (text == "opset") return {.kind = Code::Kind::Function, .function = function_named(text), .span = name.span};
  if (is_capitalised(text)) {
    const Datum* member = library.try_op(*module, name) == nullptr ? library.enum_member(*module, text) : nullptr;
    return constant_code(member != nullptr ? *member : Datum::of(&library.op(*module, name)), name.span);
  }
  Declaration* declared = library.find(*module, text);
  if (declared != nullptr && declared->is(Kind::Param)) {
    const Def& param = library.def(*declared);
    return param.body.is(Code::Kind::Constant) ? constant_code(param.body.constant, name.span)
                                               : Code{.kind = Code::Kind::Def, .def = &param, .span = name.span};
  }
  if (text == "_") throw Error(name.span, "`_` matches anything and keeps nothing; give it a name in the pattern");

  std::vector<std::string> known = library.names_of(*module, {Kind::Param});
  for (const Variable& variable : variables.visible) known.emplace_back(variable.name);
  if (text.size() > 2) {
    for (const DTypeInfo& dtype : kDTypes) known.emplace_back(dtype.name);
    known.insert(known.end(), {"true", "false", "none", "graph"});
  }
  known.resize(text.size() > 2 && suggestion(text, known).empty() ? known.size() - kDTypes.size() - 4 : known.size());
  const bool is_function = (declared != nullptr && !declared->module->standard) || function_named(text) != nullptr;
  throw Error(name.span, fmt::format("unknown variable `{}`", text),
              is_function ? fmt::format("`{0}` is a function; call it as `{0}(...)`", text)
                          : suggestion_or_list(text, known, "variables"));
}

Code ExpressionCompiler::compile_number(const Syntax& number) {
  std::string digits(number.text());
  std::erase(digits, '_');
  int64_t integer = 0;
  double real = 0;
  if (number.is(Kind::Real) && absl::SimpleAtod(digits, &real) && std::isfinite(real)) {
    return constant_code(Datum::of_real(real), number.span);
  }
  const bool hexadecimal = digits.find_first_of("xX") == 1;
  if (number.is(Kind::Integer) &&
      (hexadecimal ? absl::SimpleHexAtoi(digits, &integer) : absl::SimpleAtoi(digits, &integer))) {
    return constant_code(Datum::of_int(integer), number.span);
  }
  throw Error(number.span, "this number does not fit 64 bits");
}

Code ExpressionCompiler::compile_list(const Syntax& list) {
  if (list.size() == 1 && list[0].is(Kind::Comprehension)) return compile_comprehension(list[0]);
  Code code = compile_each(Code::Kind::List, list);
  if (!std::ranges::all_of(code.args, [](const Code& item) { return item.is(Code::Kind::Constant); })) return code;
  return constant_code(library.arena.list_of(code.args, [](const Code& item) { return item.constant; }), list.span);
}

Code ExpressionCompiler::compile_comprehension(const Syntax& comprehension) {
  const size_t outer = variables.visible.size();
  Code code = code_of(Code::Kind::Comprehension, comprehension.span, Code());
  for (const Syntax* clause : comprehension.children.subspan(1)) {
    Code items = compile((*clause)[1]);
    Code target = compile_target((*clause)[0], nature_of((*clause)[1]) == Nature::Values ? Nature::Value : Nature::Any);
    Code loop = code_of(Code::Kind::For, clause->span, std::move(target), std::move(items));
    for (const Syntax* condition : clause->children.subspan(2)) loop.args.push_back(compile(*condition));
    code.args.push_back(std::move(loop));
  }
  code.args[0] = compile(comprehension[0]);
  variables.visible.resize(outer);
  return code;
}

Code ExpressionCompiler::compile_target(const Syntax& names, Nature nature) {
  if (names.is(Kind::Name)) {
    return {.kind = Code::Kind::Load, .slot = variables.declare(names, nature).slot, .span = names.span};
  }
  if (names.is(Kind::Items) && names.size() == 1) return compile_target(names[0], nature);
  Code parts{.kind = Code::Kind::List, .span = names.span};
  for (const Syntax* part : names.children) parts.args.push_back(compile_target(*part));
  return parts;
}

Let ExpressionCompiler::compile_let(const Syntax& let) {
  Code value = compile(let[1]);
  for (const Syntax* name : let[0].children) {
    const Variable* earlier = variables.find(name->text());
    if (earlier != nullptr && earlier->matched != kNoSlot) {
      throw Error(name->span, fmt::format("the pattern already binds `{}`; choose another name", name->text()));
    }
  }
  return {compile_target(let[0], nature_of(let[1])), std::move(value)};
}

// In a type, `_` leaves a part open.
Code ExpressionCompiler::compile_dimension(const Syntax& dimension) {
  if (dimension.is(Kind::Star)) return compile_each(Code::Kind::Star, dimension);
  return dimension.is_name("_") ? constant_code(*constant_named("unknown"), dimension.span) : compile(dimension);
}

Code ExpressionCompiler::compile_index(const Syntax& index) {
  require_constant(index[0], "", 0);
  Code code = code_of(Code::Kind::Index, index.span, compile(index[0]));
  for (const Syntax* subscript : index.children.subspan(1)) {
    code.args.push_back(subscript->is(Kind::Slice) ? compile_each(Code::Kind::Slice, *subscript)
                                                   : compile_dimension(*subscript));
    if (subscript->is(Kind::Slice)) code.args.back().args.resize(3, constant_code(Datum::none(), subscript->span));
  }
  return code;
}

// One that the node lacks is none, so a slip would pass unseen.
void ExpressionCompiler::check_attribute_member(const Syntax& name) const {
  if (module->standard) return;  // their tests would show it, and each start would pay for the search
  const std::vector<std::string> known = library.attribute_names();
  if (name.is(Kind::String) || std::ranges::find(known, name.text()) != known.end()) return;
  if (const std::string near = suggestion(name.text(), known); !near.empty()) {
    throw Error(name.span, fmt::format("no op has the attribute `{}`", name.text()),
                fmt::format("{} That of a custom op is written `.\"{}\"`", near, name.text()));
  }
}

Code ExpressionCompiler::compile_member(const Syntax& access) {
  if (names_op(access)) return constant_code(Datum::of(&library.op(*module, access)), access.span);
  Code code = code_of(Code::Kind::Member, access.span, compile(access[0]));
  code.name = access[1].is(Kind::String) ? library.arena.text(string_value(access[1])) : access[1].text();
  const auto known = std::ranges::find(member_names(), code.name, &NamedMember::name);
  const Nature base = nature_of(access[0]);
  if (known != member_names().end()) code.member = known->member;
  if (base == Nature::Attributes) check_attribute_member(access[1]);
  if (base == Nature::Attributes ||
      (known != member_names().end() && (base != Nature::Op || code.member == Member::Name))) {
    return code;
  }

  std::vector<std::string> names =
      base == Nature::Op || base == Nature::Any ? library.tag_names() : std::vector<std::string>();
  if (std::ranges::find(names, code.name) != names.end()) return code;
  for (const NamedMember& member : member_names()) {
    if (base != Nature::Op || member.member == Member::Name) names.emplace_back(member.name);
  }
  throw Error(access[1].span,
              fmt::format("{} has no `.{}`", base == Nature::Op ? "an op" : "a value", printable(code.name)),
              suggestion_or_list(code.name, names, "members"));
}

Nature ExpressionCompiler::nature_of(const Syntax& expression) {
  if (names_op(expression)) return Nature::Op;
  switch (expression.kind) {
    case Kind::Name: {
      const Variable* variable = variables.find(expression.text());
      return variable == nullptr ? Nature::Any : variable->nature;
    }
    case Kind::Call: return nature_of(expression[0]) == Nature::Op ? Nature::Value : Nature::Any;
    case Kind::Member:
      return expression[1].text() == "attrs" ? Nature::Attributes
             : expression[1].text() == "op"  ? Nature::Op
                                             : Nature::Any;
    case Kind::Index:
      if (expression.size() != 2 || nature_of(expression[0]) != Nature::Values) return Nature::Any;
      return expression[1].is(Kind::Slice) ? Nature::Values : Nature::Value;
    default: return Nature::Any;
  }
}

void ExpressionCompiler::require_constant(const Syntax& operand, std::string_view symbol, size_t operands) {
  if (nature_of(operand) != Nature::Value || (operands == 0 && operand.is(Kind::Call))) return;
  const std::string op = operands == 0 ? "" : library.op_for_operator(symbol, operands);
  const std::string by_op =
      op.empty() ? "use an op to add a node" : fmt::format("`{}({})` adds a node", op, operands == 1 ? "x" : "a, b");
  throw Error(operand.span,
              fmt::format("`{}` is not declared const, so it cannot be computed with while rewriting",
                          printable(operand.text())),
              operand.is(Kind::Name)
                  ? fmt::format("{}; to match only constants, write `{}: const` in the pattern", by_op, operand.text())
                  : by_op);
}

Code ExpressionCompiler::compile_arithmetic(const Syntax& expression) {
  const bool negates = expression.is(Kind::Negate);
  const std::string_view symbol = negates ? "-" : expression[1].text();
  for (const Syntax* operand : {&expression[0], &expression.back()}) {
    require_constant(*operand, symbol, negates ? 1 : 2);
    if (operand->is(Kind::List) && (symbol == "+" || symbol == "*")) {
      throw Error(
          expression[1].span, fmt::format("`{}` on a list literal is ambiguous", symbol),
          symbol == "+"
              ? "write `[*a, *b]` to join lists, or `array(a) + b` to add their elements"
              : "write `[x for _ in range(n)]` to repeat, `[*a, *b]` to join, or `array(a) * b` to multiply elements");
    }
  }
  Code left = compile(expression[0]);
  if (negates && left.is(Code::Kind::Constant) && left.constant.is_number()) {
    return constant_code(left.constant.is(Datum::Kind::Float) ? Datum::of_real(-left.constant.real)
                                                              : Datum::of_int(-left.constant.integer),
                         expression.span);
  }
  Code code = code_of(Code::Kind::Binary, expression.span, std::move(left),
                      negates ? constant_code(Datum::of_int(-1), expression.span) : compile(expression[2]));
  code.op = negates ? Operator::Multiply : operator_for(symbol);
  return code;
}

// `a < b < c` is `a < b and b < c`.
Code ExpressionCompiler::compile_comparison(const Syntax& comparison, bool elementwise) {
  Code all;
  for (size_t i = 1; i < comparison.size(); i += 2) {
    const std::string_view symbol = comparison[i].text();
    const bool membership = symbol.ends_with("in");
    const bool whole = !membership && !elementwise && operator_for(symbol) >= Operator::Equal;
    if (!membership && !whole) {
      require_constant(comparison[i - 1], symbol, 2);
      require_constant(comparison[i + 1], symbol, 2);
    }
    Code left = compile(comparison[i - 1]);
    Code one = code_of(membership ? Code::Kind::In
                       : whole    ? Code::Kind::Equal
                                  : Code::Kind::Binary,
                       comparison.span, std::move(left), compile(comparison[i + 1]));
    if (!membership) one.op = operator_for(symbol);
    if (symbol.starts_with("not") || (whole && symbol == "!=")) {
      one = code_of(Code::Kind::Not, comparison.span, std::move(one));
    }
    all = i == 1 ? std::move(one) : code_of(Code::Kind::And, comparison.span, std::move(all), std::move(one));
  }
  return all;
}

}  // namespace rw
