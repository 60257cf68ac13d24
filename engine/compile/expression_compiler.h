// Syntax to Code: resolves names, checks what can be checked without a model, and folds literals.
#pragma once

#include "engine/compile/library.h"
#include "engine/compile/variables.h"

namespace rw {

class ExpressionCompiler {
 public:
  ExpressionCompiler(Library& library, const Module& module) : library(library), module(&module) {}

  Code compile(const Syntax& expression);
  // The value after `name=`, for one of `ops`; with no ops, for any op.
  Code compile_attribute(const Syntax& value, std::span<const Op* const> ops, std::string_view name);
  // The names that a `let` or a `for` binds.
  Code compile_target(const Syntax& names, Nature nature = Nature::Any);
  Let compile_let(const Syntax& let);
  // `like(x, name=...)` is the only place for a name, which then goes to `name`.
  Code compile_type(const Syntax& type, std::optional<Code>& name);
  // A call of `run`, which needs no parentheses if it has no arguments.
  Code compile_run(const Syntax& call, const Function& signature);
  static Code call_function(std::string_view name, Code argument);

  Nature nature_of(const Syntax& expression);
  // Whether it is a capitalised or dotted name that starts with no variable.
  bool names_op(const Syntax& expression);
  // Whether a name means something without being a variable: `f32`, `none`, a param.
  bool is_global(std::string_view name) const;
  // Throws unless some of `ops` takes that many operands, or has that attribute.
  void check_operand_count(const Syntax& call, std::span<const Op* const> ops, size_t fewest, size_t most) const;
  void check_attribute_name(const Syntax& name, std::span<const Op* const> ops) const;

  Library& library;
  const Module* module;
  Variables variables;
  bool in_test = false;
  bool may_make_ops = true;

 private:
  struct Parameter {
    std::string_view name;
    bool optional = false;
    bool rest = false;
    const Syntax* fallback = nullptr;
  };

  // expression_compiler.cpp
  Code compile_each(Code::Kind kind, const Syntax& parent);
  Code compile_name(const Syntax& name);
  static Code compile_number(const Syntax& number);
  Code compile_list(const Syntax& list);
  Code compile_comprehension(const Syntax& comprehension);
  Code compile_index(const Syntax& index);
  void check_attribute_member(const Syntax& name) const;
  Code compile_member(const Syntax& access);
  Code compile_arithmetic(const Syntax& expression);
  Code compile_comparison(const Syntax& comparison, bool elementwise);
  Code compile_dimension(const Syntax& dimension);
  void require_constant(const Syntax& operand, std::string_view symbol, size_t operands);

  // call_compiler.cpp
  Code compile_call(const Syntax& call);
  Code compile_make(const Syntax& call);
  Code compile_function(const Syntax& call, const Function& function, std::optional<Code>* name = nullptr);
  Code compile_def(const Syntax& call, Declaration& declaration);
  Code compile_quantized_type(const Syntax& call, DType dtype);
  Code compile_load(const Syntax& call);
  std::vector<Code> bind_arguments(const Syntax& call, std::span<const Parameter> parameters,
                                   const std::function<Code(const Syntax&, size_t)>& compile_argument);

  const Enum* expected_enum_ = nullptr;
};

Code constant_code(Datum value, Span span);
// `true`, `none`, `f32` and the like.
std::optional<Datum> constant_named(std::string_view name);
const Function* function_named(std::string_view name);

// Appends the names that `syntax` reads or binds: not those of functions, members or attributes.
void collect_names(const Syntax& syntax, std::vector<std::string_view>& names);
inline std::vector<std::string_view> names_in(const Syntax& syntax) {
  std::vector<std::string_view> names;
  collect_names(syntax, names);
  return names;
}

}  // namespace rw
