// The syntax tree. Patterns and expressions share one notation, so they share their nodes; what a node means in
// its place is the compiler's business.
#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>

#include "dsl/source.h"

namespace rw {

struct Syntax {
  // Each comment lists the children, with [optional] ones in brackets.
  enum class Kind : uint8_t {
    Name,           // x, RELU, $f, none
    Integer,        //
    Real,           //
    String,         //
    Token,          // an operator or a marker, known by its text
    Group,          // parentheses, which leave no node but widen the span of what they hold
    List,           // items, or one Comprehension; also (a, b)
    Comprehension,  // element, For...
    For,            // Items, iterable, conditions...
    Call,           // callee, arguments...
    Keyword,        // Name, value
    Star,           // value
    DoubleStar,     // value
    Index,          // base, subscripts...
    Slice,          // start, stop, [step]; a bound that is left out is Empty
    Empty,          //
    Member,         // base, Name or String
    Optional,       // base
    Negate,         // operand
    Binary,         // left, Token, right
    Compare,        // operand, (Token, operand)...
    Is,             // value, Token, pattern
    Not,            // operand
    And,            // left, right
    Or,             // left, right
    Coalesce,       // left, right
    Conditional,    // value, condition, otherwise
    Typed,          // pattern, [Token `const`], [type]
    Alternative,    // left, right
    Bind,           // Name, pattern

    Items,       // values...
    Line,        // Items, [Items]: a pattern or an expression, after the names that it is assigned to
    Return,      // Items
    Where,       // condition, [message]; also `require`
    Let,         // Items, value
    Options,     // Name or Keyword...
    Parameters,  // Parameter...
    Parameter,   // [Token `*` or `**`], Name, [Optional], [Annotation], [Default or Derived], [When]
    Annotation,  // [Token `const`], type
    Default,     // value
    Derived,     // value
    When,        // condition
    Before,      // Integer, then Where, or else Name, [Name], [Default]
    Match,       // Line...
    Replace,     // Line, Let or Return...; also `given` and `expect`
    Arrow,       // value: the right of `=>`, or of `->`

    File,        // statements...
    Dialect,     // Name
    Import,      // String
    Param,       // Name, value
    Def,         // Name, Parameters, value
    ExternDef,   // Name, Parameters
    Pattern,     // Name, Parameters, pattern
    Rule,        // [Name], [Options], Match, then Arrow or Replace, and Where and Let clauses
    Stage,       // [Name]
    Repeat,      // statements...
    Run,         // call
    Forbid,      // String, Match, Where and Let clauses
    Test,        // String, [Options], [Parameters], then two Arrow or two Replace
    Op,          // name, Parameters, [Options], [Arrow], [Default], Where, Let and Before clauses
    Enum,        // Name, Parameters
    Attributes,  // Name, Parameters, Where and Before clauses
  };

  Kind kind;
  uint16_t height;
  Span span;
  std::span<const Syntax* const> children;

  bool is(Kind other) const { return kind == other; }
  bool is_name(std::string_view name) const { return kind == Kind::Name && text() == name; }
  std::string_view text() const { return span.text(); }
  size_t size() const { return children.size(); }
  const Syntax& operator[](size_t index) const { return *children[index]; }
  const Syntax& back() const { return *children.back(); }

  // The first child of that kind, or null.
  const Syntax* find(Kind wanted) const {
    for (const Syntax* child : children) {
      if (child->kind == wanted) return child;
    }
    return nullptr;
  }
};

// A text and its tree, which points into it.
struct SyntaxTree {
  Source source;
  std::pmr::monotonic_buffer_resource memory;
  const Syntax* root = nullptr;
};

enum class Grammar : uint8_t {
  File,        // a File
  Untested,    // a File that is formatted, less its tests
  Snippet,     // a File in which a rule needs no name, as on the command line
  Query,       // a Rule with no replacement: a pattern and its conditions
  Expression,  // one value
};

// Throws Error.
std::unique_ptr<SyntaxTree> parse(Source source, Grammar grammar = Grammar::File);

// The bytes that a String node stands for.
std::string string_value(const Syntax& literal);

}  // namespace rw
