#include "engine/compile/rule_compiler.h"

#include "dsl/text.h"
#include "engine/compile/pattern_compiler.h"
#include "engine/match/matcher.h"
#include "engine/passes/passes.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

// `inexact`, or `inexact=condition` on params.
bool is_inexact(const ExpressionCompiler& compiler, const Syntax& option) {
  if (!option.is(Kind::Keyword)) return true;
  ExpressionCompiler own(compiler.library, *compiler.module);
  own.may_make_ops = false;
  const Code condition = own.compile(option[1]);
  Graph empty(compiler.library.dialect());
  empty.add_scope(Scope::Kind::Entry);
  Evaluator evaluator(compiler.library, empty);
  const Matcher matcher(evaluator);
  evaluator.reset(own.variables.frame_size());
  const Datum value = evaluator.evaluate(condition);
  if (!value.is(Datum::Kind::Bool)) {
    throw Error(option.span, "`inexact` stands alone, or takes a condition on params, as in [inexact=not exact]");
  }
  return value.is_true();
}

void read_options(ExpressionCompiler& compiler, const Syntax& options, Rule& rule) {
  for (const Syntax* option : options.children) {
    const Syntax& name = option->is(Kind::Keyword) ? (*option)[0] : *option;
    if (option->is_name("once") || option->is_name("shared")) {
      (option->is_name("once") ? rule.once : rule.shared) = true;
    } else if (option->is_name("fallback") || option->is_name("last")) {
      (option->is_name("last") ? rule.last : rule.fallback) = true;
    } else if (name.is_name("inexact")) {
      rule.inexact = is_inexact(compiler, *option);
    } else if (name.is_name("priority")) {
      const Code value = option->is(Kind::Keyword) ? compiler.compile((*option)[1]) : Code();
      if (!value.constant.is(Datum::Kind::Int)) {
        throw Error(option->span, "a priority is an integer, as in [priority=1]");
      }
      rule.priority = value.constant.integer;
    } else {
      const std::vector<std::string> known = {"once", "shared", "priority", "fallback", "inexact", "last"};
      throw Error(option->span, fmt::format("unknown option `{}`", printable(option->text())),
                  suggestion_or_list(name.text(), known, "options"));
    }
  }
}

Code make_code(const Op* op, Span span) {
  return {.kind = Code::Kind::Make, .args = {constant_code(Datum::of(op), span)}, .span = span};
}

class ReplacementCompiler {
 public:
  ReplacementCompiler(ExpressionCompiler& compiler, Rule& rule)
      : compiler_(compiler), variables_(compiler.variables), rule_(rule) {}

  void add_block(const Syntax& block) {
    for (const Syntax* step : block.children) {
      if (step->is(Kind::Let)) {
        Let let = compiler_.compile_let(*step);
        rule_.replacement.push_back({{}, std::move(let.target), std::move(let.value)});
      } else if (step->is(Kind::Return)) {
        if (!compiler_.in_test || step != &block.back()) {
          throw Error(step->span, "`return` ends the graph of a test",
                      "a replacement assigns to the names that `match` bound");
        }
        add_outputs((*step)[0].children, step->span);
      } else {
        add_line(*step);
      }
    }
    if (compiler_.in_test && block.find(Kind::Return) == nullptr) {
      throw Error(block.span, "a test's graph ends with `return`");
    }
  }

  // `pattern => value` replaces the root, or the names that the pattern is assigned to.
  void add_arrow(const Syntax& match_line, const Syntax& arrow) {
    const Syntax& value = arrow.is(Kind::Star) ? arrow[0] : arrow;
    Statement statement{.value = compiler_.compile(value)};
    if (match_line.size() == 1) statement.targets.push_back({.replaced = rule_.plan.subject, .span = value.span});
    for (const Syntax* target : match_line.size() == 1 ? std::span<const Syntax* const>() : match_line[0].children) {
      const Variable* matched = variables_.find(target_name(*target).text());
      statement.targets.push_back({.replaced = matched == nullptr ? kNoSlot : matched->slot,
                                   .starred = target->is(Kind::Star),
                                   .span = value.span});
    }
    const bool replaces_output = std::ranges::all_of(
        rule_.paths, [](const ProbePath& path) { return path[0].op != nullptr && path[0].op->is(Trait::Output); });
    const Nature nature = compiler_.nature_of(value);
    const Datum made = statement.value.is(Code::Kind::Make) ? statement.value.args[0].constant : Datum();
    if (replaces_output && (nature == Nature::Value || nature == Nature::Const) &&
        !(made.is(Datum::Kind::Op) && made.op->is(Trait::Output))) {
      throw Error(value.span, "an Output is replaced by another",
                  "write `Output(...)` around this, or `none` to drop the output");
    }
    rule_.replacement.push_back(std::move(statement));
  }

  void add_input(const Syntax& parameter) {
    const Syntax* annotation = parameter.find(Kind::Annotation);
    if (annotation == nullptr || parameter.size() != 2 || annotation->back().is(Kind::Token)) {
      throw Error(parameter.span, "a test's input needs a name and a type, as in `x: f32[2, 3]`");
    }
    const bool is_const = annotation->size() == 2;
    const Code type = compiler_.compile(annotation->back());
    Statement statement{.value = is_const ? ExpressionCompiler::call_function("random", type)
                                          : make_code(compiler_.library.find_op("Input"), parameter.span)};
    if (variables_.find(parameter[0].text()) != nullptr) variables_.declare_once(parameter[0]);
    statement.targets.push_back(target(parameter[0], is_const ? Nature::Const : Nature::Value));
    statement.targets[0].type = type;
    rule_.replacement.push_back(std::move(statement));
  }

  // `[Output(value) for value in [...]]`, where an op gives all its results.
  void add_outputs(std::span<const Syntax* const> values, Span span) {
    Code list{.kind = Code::Kind::List, .span = span};
    for (const Syntax* value : values) {
      Code item = compiler_.compile(value->is(Kind::Star) ? (*value)[0] : *value);
      const bool is_list =
          value->is(Kind::Star) || item.is(Code::Kind::Make) || compiler_.nature_of(*value) == Nature::Values;
      list.args.push_back(is_list ? Code{.kind = Code::Kind::Star, .args = {std::move(item)}, .span = span}
                                  : std::move(item));
    }
    const Code each{.kind = Code::Kind::Load, .slot = variables_.temporary(), .span = span};
    Code output = make_code(compiler_.library.find_op("Output"), span);
    output.args.push_back(each);
    const Code loop{.kind = Code::Kind::For, .args = {each, list}, .span = span};
    rule_.replacement.push_back({.value = {.kind = Code::Kind::Comprehension, .args = {output, loop}, .span = span}});
  }

 private:
  void add_line(const Syntax& line) {
    const Syntax& values = line.back();
    const bool is_one = values.size() == 1 && !values[0].is(Kind::Star);
    Statement statement{.value = compiler_.compile(is_one ? values[0] : values)};
    if (line.size() == 1) {
      const Datum made = statement.value.is(Code::Kind::Make) ? statement.value.args[0].constant : Datum();
      const bool has_effect =
          !made.is(Datum::Kind::Op) || made.op->is_boundary() || made.op->is(Trait::Writes) || !made.op->is_declared();
      if (!has_effect || statement.value.is(Code::Kind::Load)) {
        throw Error(line.span, "nothing uses this", "assign it to a name that `match` bound, as in `y = ...`");
      }
    }
    const Nature nature = is_one && compiler_.nature_of(values[0]) == Nature::Value ? Nature::Value : Nature::Any;
    for (const Syntax* name : line.size() == 1 ? std::span<const Syntax* const>() : line[0].children) {
      statement.targets.push_back(target(*name, nature));
    }
    if (std::ranges::count_if(statement.targets, &Target::starred) > 1) {
      throw Error(line[0].span, "only one name can be starred");
    }
    rule_.replacement.push_back(std::move(statement));
  }

  Target target(const Syntax& syntax, Nature nature) {
    Target target{.starred = syntax.is(Kind::Star), .span = syntax.span};
    const Syntax& typed = target.starred ? syntax[0] : syntax;
    const Syntax& name = target_name(syntax);
    if (typed.is(Kind::Typed) && !typed.back().is(Kind::Token)) {
      target.type = compiler_.compile_type(typed.back(), target.name);
    }
    if (name.is_name("_")) return target;
    if (compiler_.in_test && !target.name) target.name = constant_code(Datum::of(name.text()), name.span);
    if (const Variable* earlier = variables_.find(name.text()); earlier != nullptr && earlier->matched != kNoSlot) {
      if (earlier->nature >= Nature::Attribute) {
        throw Error(name.span, fmt::format("`{}` is not a value, so it cannot be replaced", name.text()),
                    "choose another name");
      }
      target.replaced = earlier->matched;
    }
    Variable& variable = variables_.declare(name, target.starred && nature == Nature::Value ? Nature::Values
                                                  : target.starred                          ? Nature::Any
                                                                                            : nature);
    variable.matched = target.replaced;
    target.slot = variable.slot;
    return target;
  }

  ExpressionCompiler& compiler_;
  Variables& variables_;
  Rule& rule_;
};

// A block that redirects nothing is a slip, unless its work lies in ops without results or at the boundary.
void require_effect(const Syntax& block, const Rule& rule) {
  const auto redirects = [](const Statement& statement) {
    return (statement.targets.empty() && !statement.let) ||
           std::ranges::any_of(statement.targets, [](const Target& t) { return t.replaced != kNoSlot; });
  };
  if (block.size() == 0 || std::ranges::any_of(rule.replacement, redirects)) return;
  std::vector<std::string> bound;
  for (const Binding& binding : rule.bindings) bound.emplace_back(binding.name);
  const Syntax& last = block.back().is(Kind::Line) ? target_name(block.back()[0][0]) : block.back();
  throw Error(last.span, "this replaces nothing: it assigns to no name that `match` bound",
              suggestion_or_list(last.text(), bound, "names that it bound"));
}

int opset_of_test(Library& library, const Module& module, const Syntax& test) {
  const Conventions conventions = library.conventions();
  const Syntax* options = test.find(Kind::Options);
  if (options == nullptr || options->size() == 0) return conventions.test_opset;
  const Syntax& option = options->back();
  if (conventions.newest_opset == 0 || options->size() > 1 || !option.is(Kind::Keyword) ||
      !option[0].is_name("opset")) {
    throw Error(option.span,
                fmt::format("a test of {} rules takes no option `{}`", module.dialect, printable(option.text())));
  }
  const Datum opset = ExpressionCompiler(library, module).compile(option[1]).constant;
  if (!opset.is(Datum::Kind::Int) || opset.integer < 1 || opset.integer > conventions.newest_opset) {
    throw Error(option[1].span, fmt::format("an opset is a number from 1 to {}", conventions.newest_opset));
  }
  return static_cast<int>(opset.integer);
}

// One graph of a test, after those in `earlier`.
size_t compile_graph(Library& library, const Module& module, const Syntax& test, const Syntax* earlier,
                     const Syntax& graph, Rule& rule) {
  ExpressionCompiler compiler(library, module);
  compiler.in_test = true;
  ReplacementCompiler replacement(compiler, rule);
  if (const Syntax* parameters = test.find(Kind::Parameters)) {
    for (const Syntax* parameter : parameters->children) replacement.add_input(*parameter);
  }
  if (earlier != nullptr && earlier->is(Kind::Replace)) replacement.add_block(*earlier);
  const size_t own_start = rule.replacement.size();
  if (graph.is(Kind::Replace)) {
    replacement.add_block(graph);
  } else {
    replacement.add_outputs(graph[0].is(Kind::List) && graph[0].text()[0] == '(' ? graph[0].children : graph.children,
                            graph[0].span);
  }
  rule.span = graph.span;
  rule.plan.frame_size = compiler.variables.frame_size();
  return own_start;
}

}  // namespace

Rule compile_rule(Library& library, const Module& module, const Syntax& statement) {
  Rule rule;
  const bool has_title = statement[0].is(Kind::Name) || statement[0].is(Kind::String);
  rule.span = has_title ? statement[0].span : statement.span;
  if (has_title) rule.name = statement[0].is(Kind::String) ? string_value(statement[0]) : statement[0].text();
  rule.from_standard_library = module.standard;

  ExpressionCompiler compiler(library, module);
  if (const Syntax* options = statement.find(Kind::Options)) read_options(compiler, *options, rule);
  PatternCompiler(compiler, rule.plan).compile_rule(statement, rule);
  ReplacementCompiler replacement(compiler, rule);
  if (const Syntax* arrow = statement.find(Kind::Arrow)) {
    replacement.add_arrow((*statement.find(Kind::Match))[0], (*arrow)[0]);
  }
  if (const Syntax* block = statement.find(Kind::Replace)) {
    replacement.add_block(*block);
    require_effect(*block, rule);
  }
  rule.plan.frame_size = compiler.variables.frame_size();
  return rule;
}

Rule compile_run(Library& library, const Module& module, const Syntax& statement) {
  const Syntax& name = statement[0].is(Kind::Call) ? statement[0][0] : statement[0];
  std::vector<std::string> known;
  for (const Pass& pass : all_passes()) {
    if (known.emplace_back(pass.signature.name) != name.text()) continue;
    ExpressionCompiler compiler(library, module);
    Rule call{.name = known.back(),
              .span = statement[0].span,
              .from_standard_library = module.standard,
              .pass = &pass,
              .folder = module.folder};
    call.arguments = compiler.compile_run(statement[0], pass.signature).args;
    if (call.name == "adapter" && call.arguments[0].constant.is(Datum::Kind::String)) {
      call.name = printable(call.arguments[0].constant.text());
    }
    call.plan.frame_size = compiler.variables.frame_size();
    return call;
  }
  throw Error(name.span, fmt::format("unknown pass `{}`", printable(name.text())),
              suggestion_or_list(name.text(), known, "passes"));
}

Test compile_test(Library& library, const Module& module, const Syntax& statement) {
  const Syntax& given = statement[statement.size() - 2];
  const Syntax& expected = statement.back();
  Test test{string_value(statement[0]), statement[0].span};
  test.opset = opset_of_test(library, module, statement);
  compile_graph(library, module, statement, nullptr, given, test.given);
  test.expects_unchanged =
      expected.size() == 1 && (expected[0].text() == "unchanged" || expected[0].text() == "return unchanged");
  if (!test.expects_unchanged) {
    test.first_expected = compile_graph(library, module, statement, &given, expected, test.expected);
  }
  return test;
}

}  // namespace rw
