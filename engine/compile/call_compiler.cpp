// Calls: of ops, of built-in functions, and of defs.
#include <re2/re2.h>

#include "dsl/text.h"
#include "engine/compile/expression_compiler.h"
#include "engine/eval/functions.h"
#include "engine/io/input_file.h"
#include "engine/tensor/npy.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

bool is_open(const Op* op) { return op->definition().takes_other_attributes; }

void check_regex(const Code& pattern) {
  if (!pattern.is(Code::Kind::Constant) || !pattern.constant.is(Datum::Kind::String)) return;
  const RE2 regex(std::string(pattern.constant.text()), RE2::Quiet);
  if (!regex.ok()) throw Error(pattern.span, "bad regular expression: " + printable(regex.error()));
}

std::string how_it_is_written(const Library& library, const Op& op) {
  std::string signature;
  for (const OperandDefinition& operand : op.definition().operands) {
    signature += fmt::format("{}{}{}{}", signature.empty() ? "" : ", ", operand.variadic ? "*" : "", operand.name,
                             operand.optional ? "?" : "");
  }
  return fmt::format("it is written {}({})", op_notation(library.dialect(), op.name()), signature);
}

}  // namespace

const Function* function_named(std::string_view name) {
  for (const std::span<const Function> functions : all_functions()) {
    if (const auto found = std::ranges::find(functions, name, &Function::name); found != functions.end()) {
      return &*found;
    }
  }
  return nullptr;
}

Code ExpressionCompiler::call_function(std::string_view name, Code argument) {
  Code code{.kind = Code::Kind::Function, .function = function_named(name), .span = argument.span};
  code.args.push_back(std::move(argument));
  return code;
}

Code ExpressionCompiler::compile_call(const Syntax& call) {
  const Scoped<const Enum*> no_enum(expected_enum_, nullptr);
  const Syntax& callee = call[0];
  if (callee.is(Kind::Member) && callee[0].is_name("graph") && callee[1].text() == "value") {
    return compile_function(call, *function_named("graph.value"));
  }
  if (!callee.is(Kind::Name) || nature_of(callee) == Nature::Op || callee.text()[0] == '$') return compile_make(call);

  const std::string_view name = callee.text();
  if (const std::optional<DType> dtype = dtype_named(name)) return compile_quantized_type(call, *dtype);
  Declaration* declared = library.find(*module, name);
  if (declared != nullptr && (declared->is(Kind::Def) || declared->is(Kind::ExternDef))) {
    return compile_def(call, *declared);
  }
  if (name == "load") return compile_load(call);
  if (name == "random" && !in_test) throw Error(callee.span, "`random` makes constants for tests only");
  if (const Function* function = function_named(name)) return compile_function(call, *function);
  if (name == "approx" || (declared != nullptr && declared->is(Kind::Pattern))) {
    throw Error(callee.span, fmt::format("`{}` is a pattern, not a function", name),
                fmt::format("in a condition, write `v is {}(...)`", name));
  }

  std::vector<std::string> known = library.names_of(*module, {Kind::Def, Kind::ExternDef, Kind::Pattern});
  for (const std::span<const Function> functions : all_functions()) {
    for (const Function& function : functions) known.emplace_back(function.name);
  }
  known.insert(known.end(), {"load", "approx"});
  std::ranges::copy(library.op_names(), std::back_inserter(known));
  if (library.find_op(name) != nullptr) known = {op_notation(library.dialect(), name)};
  throw Error(callee.span, fmt::format("unknown function or pattern `{}`", name), suggestion(name, known));
}

std::vector<Code> ExpressionCompiler::bind_arguments(
    const Syntax& call, std::span<const Parameter> parameters,
    const std::function<Code(const Syntax&, size_t)>& compile_argument) {
  const std::string_view callee = call[0].text();
  std::vector<std::optional<Code>> given(parameters.size());
  size_t next = 0;
  for (const Syntax* argument : call.children.subspan(1)) {
    if (argument->is(Kind::Keyword)) {
      const std::string_view name = (*argument)[0].text();
      const size_t index = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
      if (index == parameters.size() || parameters[index].rest) {
        std::vector<std::string> known;
        for (const Parameter& parameter : parameters) known.emplace_back(parameter.name);
        throw Error((*argument)[0].span, fmt::format("`{}` has no parameter `{}`", callee, name),
                    suggestion_or_list(name, known, "parameters"));
      }
      if (given[index]) throw Error(argument->span, fmt::format("`{}` is given twice", name));
      given[index] = compile_argument((*argument)[1], index);
    } else if (next == parameters.size()) {
      throw Error(argument->span, fmt::format("`{}` takes at most {}", callee, counted(parameters.size(), "argument")));
    } else if (parameters[next].rest) {
      if (!given[next]) given[next] = Code{.kind = Code::Kind::List, .span = argument->span};
      given[next]->args.push_back(argument->is(Kind::Star) ? compile_each(Code::Kind::Star, *argument)
                                                           : compile_argument(*argument, next));
    } else {
      if (given[next]) throw Error(argument->span, fmt::format("`{}` is given twice", parameters[next].name));
      given[next] = compile_argument(*argument, next);
      ++next;
    }
  }

  std::vector<Code> arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (!given[i] && !parameter.optional && !parameter.rest) {
      throw Error(call.span, fmt::format("`{}` needs `{}`", callee, parameter.name));
    }
    arguments.push_back(std::move(given[i]).value_or(
        constant_code(parameter.rest ? Datum::of(std::span<const Datum>()) : Datum::none(), {})));
  }
  return arguments;
}

Code ExpressionCompiler::compile_function(const Syntax& call, const Function& function, std::optional<Code>* name) {
  std::vector<Parameter> parameters;
  for (std::string_view rest = function.parameters; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    const size_t start = word.starts_with('*') ? 1 : 0;
    parameters.push_back({word.substr(start, word.find('?') - start), word.ends_with('?'), start == 1});
  }
  if (name != nullptr) parameters.push_back({"name", true});

  Code code{.kind = Code::Kind::Function, .function = &function, .span = call.span};
  const bool takes_mask =
      function.name == "all" || function.name == "any" || function.name == "where" || function.name == "sum";
  code.args = bind_arguments(call, parameters, [&](const Syntax& argument, size_t index) {
    if (index == 0 && function.needs == Function::Needs::Numbers) require_constant(argument, "", 0);
    return index == 0 && takes_mask && argument.is(Kind::Compare) ? compile_comparison(argument, /*elementwise=*/true)
                                                                  : compile(argument);
  });
  if (name != nullptr) {
    if (code.args.back().span.source != nullptr) *name = std::move(code.args.back());
    code.args.pop_back();
  }
  if (function.name == "matches") check_regex(code.args[1]);
  return code;
}

Code ExpressionCompiler::compile_run(const Syntax& call, const Function& signature) {
  const Scoped no_ops(may_make_ops, false);
  const Syntax* name = &call;
  return compile_function(call.is(Kind::Call) ? call : Syntax{Kind::Call, 1, call.span, {&name, 1}}, signature);
}

Code ExpressionCompiler::compile_type(const Syntax& type, std::optional<Code>& name) {
  return type.is(Kind::Call) && type[0].is_name("like") ? compile_function(type, *function_named("like"), &name)
                                                        : compile(type);
}

Code ExpressionCompiler::compile_def(const Syntax& call, Declaration& declaration) {
  std::vector<Parameter> parameters;
  for (const Syntax* parameter : (*declaration.syntax)[1].children) {
    const Syntax* fallback = parameter->find(Kind::Default);
    parameters.push_back(
        {parameter->find(Kind::Name)->text(), fallback != nullptr, (*parameter)[0].is(Kind::Token), fallback});
  }
  Code code{.kind = Code::Kind::Def, .def = &library.def(declaration), .span = call.span};
  code.args = bind_arguments(call, parameters, [&](const Syntax& argument, size_t) { return compile(argument); });
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (code.args[i].span.source != nullptr || parameters[i].fallback == nullptr) continue;
    const Scoped its_module(module, declaration.module);
    const Scoped no_variables(variables.visible, {});
    code.args[i] = compile((*parameters[i].fallback)[0]);
  }
  return code;
}

// `i8(0.1, -128)` is `like(i8, scale=0.1, zero_point=-128)`.
Code ExpressionCompiler::compile_quantized_type(const Syntax& call, DType dtype) {
  if (!is_integer(dtype)) {
    throw Error(call.span, fmt::format("{} cannot be quantized", name_of(dtype)),
                "to convert a constant, write `cast(v, f32)`");
  }
  const std::array<Parameter, 3> parameters = {{{"scale"}, {"zero_point", true}, {"axis", true}}};
  const std::vector<Code> given =
      bind_arguments(call, parameters, [&](const Syntax& argument, size_t) { return compile_dimension(argument); });
  const Code left_out = constant_code(Datum::none(), call.span);
  Code code = call_function("like", constant_code(Datum::of(dtype), call.span));
  code.args.insert(code.args.end(), {left_out, left_out, given[0], given[1], given[2], left_out});
  return code;
}

Code ExpressionCompiler::compile_load(const Syntax& call) {
  const Code path = bind_arguments(call, std::array{Parameter{"file"}},
                                   [&](const Syntax& argument, size_t) { return compile(argument); })[0];
  if (!path.is(Code::Kind::Constant) || !path.constant.is(Datum::Kind::String)) {
    throw Error(path.span, "`load` takes a quoted path, or a param that holds one");
  }
  try {
    return constant_code(
        Datum::of(&library.tensors.emplace_back(read_npy(InputFile(module->folder / path.constant.text()).bytes()))),
        call.span);
  } catch (const Undefined& cause) {
    throw Error(path.span, fmt::format("cannot load {}: {}", printable(path.constant.text()), cause.what()));
  } catch (const Error& error) {
    throw Error(path.span, error.message());
  }
}

void ExpressionCompiler::check_operand_count(const Syntax& call, std::span<const Op* const> ops, size_t fewest,
                                             size_t most) const {
  const auto fits = [&](const Op* op) {
    return most >= op->definition().fewest_operands() && fewest <= op->definition().most_operands();
  };
  if (ops.empty() || std::ranges::any_of(ops, fits)) return;
  const OpDefinition& definition = ops[0]->definition();
  const bool too_few = most < definition.fewest_operands();
  const bool exact = definition.fewest_operands() == definition.most_operands();
  throw Error(call.span,
              fmt::format("{} takes {}{}, not {}", op_notation(library.dialect(), ops[0]->name()),
                          exact     ? ""
                          : too_few ? "at least "
                                    : "at most ",
                          counted(too_few ? definition.fewest_operands() : definition.most_operands(), "operand"),
                          too_few ? most : fewest),
              how_it_is_written(library, *ops[0]));
}

void ExpressionCompiler::check_attribute_name(const Syntax& name, std::span<const Op* const> ops) const {
  const std::string_view text = name.text();
  if (text.starts_with('_') || (ops.empty() && module->standard) ||
      std::ranges::any_of(ops, [&](const Op* op) { return is_open(op) || op->definition().find(text) != nullptr; })) {
    return;
  }
  std::vector<std::string> known = ops.empty() ? library.attribute_names() : std::vector<std::string>();
  for (const Op* op : ops) {
    for (const AttributeDefinition& attribute : op->definition().attributes) known.emplace_back(attribute.name);
  }
  // Any op may be a custom one, so only what looks like a slip of the finger is refused.
  constexpr size_t kLongName = 12;
  if (ops.empty() &&
      (std::ranges::find(known, text) != known.end() || text.size() < kLongName || suggestion(text, known).empty())) {
    return;
  }
  const bool is_operand =
      !ops.empty() && std::ranges::count(ops[0]->definition().operands, text, &OperandDefinition::name) > 0;
  throw Error(
      name.span,
      fmt::format("{} attribute `{}`",
                  ops.empty() ? "no op has the" : op_notation(library.dialect(), ops[0]->name()) + " has no", text),
      is_operand ? "that is an operand: " + how_it_is_written(library, *ops[0])
                 : suggestion_or_list(text, known, "attributes"));
}

Code ExpressionCompiler::compile_attribute(const Syntax& value, std::span<const Op* const> ops, std::string_view name) {
  const AttributeDefinition* attribute = nullptr;
  for (size_t i = 0; i < ops.size() && attribute == nullptr; ++i) attribute = ops[i]->definition().find(name);
  const Enum* enumeration = attribute == nullptr ? nullptr : attribute->type.enumeration;
  if (enumeration != nullptr && (value.is(Kind::String) || (value.is(Kind::Name) && names_op(value)))) {
    const std::string text = value.is(Kind::String) ? string_value(value) : std::string(value.text());
    if (const Datum* member = find_attribute(enumeration->members, text)) return constant_code(*member, value.span);
    std::vector<std::string> known;
    for (const Attribute& member : enumeration->members) known.emplace_back(member.name);
    throw Error(value.span, fmt::format("`{}` cannot be `{}`", name, printable(text)),
                suggestion_or_list(text, known, "choices"));
  }
  const Scoped expected(expected_enum_, enumeration);
  return compile(value);
}

Code ExpressionCompiler::compile_make(const Syntax& call) {
  const Syntax& callee = call[0];
  if (callee.is(Kind::Optional) || callee.is(Kind::Alternative)) {
    throw Error(callee.span, "a replacement makes one op; this belongs in a pattern");
  }
  if (callee.is(Kind::Member) && nature_of(callee) != Nature::Op) {
    const std::string_view name = callee[1].text() == "astype" ? "cast" : callee[1].text();
    throw Error(callee[1].span, "a value has no methods",
                function_named(name) == nullptr ? "" : fmt::format("call the function instead: `{}(x, ...)`", name));
  }
  Code code{.kind = Code::Kind::Make, .args = {compile(callee)}, .span = call.span};
  if (!may_make_ops) {
    throw Error(call.span, "an op can be made only in a replacement", "to look for one, write `v is Op(...)`");
  }
  const Datum fixed = code.args[0].constant;
  if (code.args[0].is(Code::Kind::Constant) && !fixed.is(Datum::Kind::Op)) library.op(*module, callee);
  const std::span<const Op* const> ops(&fixed.op, fixed.is(Datum::Kind::Op) ? 1 : 0);

  size_t operands = 0;
  bool more_operands = false;
  bool more_attributes = false;
  for (const Syntax* argument : call.children.subspan(1)) {
    if (argument->is(Kind::Keyword)) {
      const std::string_view name = (*argument)[0].text();
      check_attribute_name((*argument)[0], ops);
      if (std::ranges::any_of(code.args, [&](const Code& earlier) {
            return earlier.is(Code::Kind::Keyword) && earlier.name == name;
          })) {
        throw Error(argument->span, fmt::format("`{}` is given twice", name));
      }
      const Code value = compile_attribute((*argument)[1], ops, name);
      const AttributeDefinition* attribute = ops.empty() ? nullptr : ops[0]->definition().find(name);
      const bool is_literal =
          value.is(Code::Kind::Constant) && !value.constant.is_none() && value.constant.kind <= Datum::Kind::List;
      if (attribute != nullptr && is_literal && !attribute->type.accepts(value.constant)) {
        throw Error(value.span, fmt::format("`{}` must be {}", name, attribute->type.description()));
      }
      code.args.push_back({.kind = Code::Kind::Keyword, .args = {value}, .name = name, .span = argument->span});
    } else if (argument->is(Kind::DoubleStar) || argument->is(Kind::Star)) {
      (argument->is(Kind::Star) ? more_operands : more_attributes) = true;
      code.args.push_back(
          compile_each(argument->is(Kind::Star) ? Code::Kind::Star : Code::Kind::DoubleStar, *argument));
    } else {
      if (nature_of(*argument) == Nature::Values) {
        throw Error(argument->span, "this is a list of values",
                    fmt::format("pass its items as `*{}`", argument->text()));
      }
      ++operands;
      code.args.push_back(compile(*argument));
    }
  }
  check_operand_count(call, ops, operands, more_operands ? SIZE_MAX : operands);
  for (size_t i = 0; !ops.empty() && !more_attributes && i < ops[0]->definition().attributes.size(); ++i) {
    const AttributeDefinition& attribute = ops[0]->definition().attributes[i];
    if (!attribute.default_value && !attribute.derived && std::ranges::none_of(code.args, [&](const Code& a) {
          return a.is(Code::Kind::Keyword) && a.name == attribute.name;
        })) {
      throw Error(call.span,
                  fmt::format("{} needs `{}=`", op_notation(library.dialect(), ops[0]->name()), attribute.name));
    }
  }
  return code;
}

}  // namespace rw
