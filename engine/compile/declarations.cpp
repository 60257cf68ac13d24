// Compiles what a module declares, each thing once.
#include <fmt/format.h>

#include "dsl/limits.h"
#include "engine/compile/op_compiler.h"
#include "engine/compile/pattern_compiler.h"
#include "engine/eval/evaluator.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

// The names of a def's or a pattern's parameters become its first variables.
void declare_parameters(Variables& variables, const Syntax& statement) {
  for (const Syntax* parameter : statement[1].children) {
    const Syntax& name = *parameter->find(Kind::Name);
    const bool is_rest = (*parameter)[0].text() == "*";
    const size_t plain_size = statement.is(Kind::Pattern)                            ? 1
                              : is_rest || parameter->find(Kind::Default) != nullptr ? 2
                                                                                     : 1;
    if (parameter->size() != plain_size) {
      throw Error(parameter->span, statement.is(Kind::Pattern)
                                       ? "a pattern's parameter is a plain name"
                                       : "a def's parameter is `name`, `name=default` or `*name`");
    }
    variables.declare_once(name);
  }
}

int one_deeper(int depth, const Syntax& statement) {
  if (depth == limits::kCallDepth) {
    throw Error(statement[0].span,
                fmt::format("definitions may build on each other at most {} deep", limits::kCallDepth));
  }
  return depth + 1;
}

}  // namespace

const Def& Library::def(Declaration& declaration) {
  const Syntax& statement = *declaration.syntax;
  if (declaration.def != nullptr) return *declaration.def;
  const Scoped depth(depth_, one_deeper(depth_, statement));
  Def& def = defs_.emplace_back();
  declaration.def = &def;  // before its body, which may call it
  def.name = statement[0].text();
  def.external = statement.is(Kind::ExternDef);
  if (const auto supplied = externals_.find(def.name); supplied != externals_.end()) def.supplied = &supplied->second;
  def.body.kind = Code::Kind::Load;  // not a constant, until it is known to be one
  if (statement.is(Kind::Param)) {
    def.body = param_value(declaration, def);
    return def;
  }
  ExpressionCompiler compiler(*this, *declaration.module);
  declare_parameters(compiler.variables, statement);
  if (!def.external) def.body = compiler.compile(statement.back());
  def.frame_size = compiler.variables.frame_size();
  return def;
}

// A set value is read as the same kind of thing as the default: a string needs no quotes, and a list no brackets.
Code Library::param_value(const Declaration& declaration, Def& def) {
  ExpressionCompiler compiler(*this, *declaration.module);
  const Syntax& fallback = declaration.syntax->back();
  Code value = compiler.compile(fallback);
  if (const auto set = params_.find(std::string(def.name)); set != params_.end()) {
    std::string text = set->second;
    const bool is_quoted = text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
    const bool may_be_text =
        fallback.is(Kind::String) ||
        (fallback.is_name("none") && text.find_first_of("[-.0123456789") != 0 && !constant_named(text));
    if (may_be_text && !is_quoted) return constant_code(Datum::of(arena.text(text)), fallback.span);
    if (fallback.is(Kind::List) && !text.starts_with('[')) text = "[" + text + "]";
    const Syntax& given = *param_trees_.emplace_back(parse({"--set " + set->first, text}, Grammar::Expression))->root;
    const bool wants_number = value.constant.is_number();
    const bool wants_truth = value.constant.is(Datum::Kind::Bool);
    const bool is_word = given.is(Kind::Name) && !compiler.is_global(given.text());
    value = wants_number && is_word ? constant_code(Datum::of(given.text()), given.span) : compiler.compile(given);
    if (wants_number && value.is(Code::Kind::Constant) && !value.constant.is_number() && !value.constant.is_none()) {
      throw Error(given.span, fmt::format("`{}` is {}, like its default {}", def.name,
                                          wants_truth ? "true or false" : "a number", fallback.text()));
    }
  }
  def.frame_size = compiler.variables.frame_size();
  return value;
}

const Plan& Library::pattern(Declaration& declaration) {
  if (declaration.plan != nullptr) return *declaration.plan;
  const Syntax& statement = *declaration.syntax;
  const Scoped depth(depth_, one_deeper(depth_, statement));
  Plan& plan = plans.emplace_back();
  declaration.plan = &plan;
  plan.parameter_count = statement[1].size();
  ExpressionCompiler compiler(*this, *declaration.module);
  while (compiler.variables.frame_size() < Plan::kFirstParameter) compiler.variables.temporary();
  declare_parameters(compiler.variables, statement);
  PatternCompiler(compiler, plan).compile_named(statement);
  return plan;
}

const Enum& Library::enumeration(Declaration& declaration) {
  if (declaration.enumeration != nullptr) return *declaration.enumeration;
  const Syntax& statement = *declaration.syntax;
  Enum& result = enums_.emplace_back(Enum{statement[0].text(), {}});
  declaration.enumeration = &result;
  for (const Syntax* member : statement[1].children) {
    const std::string_view name = member->find(Kind::Name)->text();
    const Syntax* stated = member->find(Kind::Default);
    const Code value = stated == nullptr ? constant_code(Datum::of(name), member->span)
                                         : ExpressionCompiler(*this, *declaration.module).compile((*stated)[0]);
    if (!value.is(Code::Kind::Constant)) throw Error(member->span, "an enum's member is `NAME`, or `NAME=literal`");
    result.members.push_back({name, value.constant});
  }
  return result;
}

const OpDefinition* Library::definition(OpEntry& entry) {
  const std::scoped_lock lock(mutex_);
  if (entry.definition != nullptr) return entry.definition;
  if (std::exchange(entry.compiling, true)) {
    throw Error((*entry.syntax)[0].span, "an op's definition cannot make the op itself");
  }
  OpDefinition& definition = op_definitions_.emplace_back(compile_op(*this, *entry.module, *entry.syntax));
  for (const Change& change : definition.changes) {
    definition.last_change = std::max(definition.last_change, change.opset);
  }
  return entry.definition = &definition;
}

const Def* Library::role(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  Declaration* declaration = find(*preludes_.at(dialect_), name);
  for (size_t i = 0; dialect_ == kCustom && declaration == nullptr && i < modules_.size(); ++i) {
    if (modules_[i].dialect == kCustom) declaration = find(modules_[i], name);
  }
  // Ops of another dialect are made for the opset in which `translate` will write them.
  for (const auto& [dialect, prelude] : preludes_) {
    if (declaration == nullptr && name == "test_opset") declaration = find(*prelude, name);
  }
  // Compiling on first use does not change what the library means.
  return declaration == nullptr ? nullptr : &const_cast<Library*>(this)->def(*declaration);
}

void Library::compile_declarations(const Module& module) {
  // By index, since compiling may load another dialect.
  for (size_t i = 0; i < declarations_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Declaration& declaration = declarations_[i];
    if (declaration.module != &module || declaration.is(Kind::Attributes)) continue;
    if (declaration.is(Kind::Pattern)) {
      pattern(declaration);
    } else if (declaration.is(Kind::Enum)) {
      enumeration(declaration);
    } else {
      def(declaration);
    }
  }
  for (size_t i = 0; i < op_entries_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (op_entries_[i].module == &module) op_entries_[i].op->definition();
  }
}

}  // namespace rw
