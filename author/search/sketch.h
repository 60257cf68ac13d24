// The graph of a test as plain data that is easy to change. It may be nonsense: it becomes a graph only by way of its
// text, where the parser and the op definitions judge it. So a printed counterexample is just what was run.
#pragma once

#include "engine/compile/library.h"
#include "engine/eval/evaluator.h"

namespace rw::search {

using Number = long double;  // it holds every i64

// The place of a term in its sketch.
using Ref = int;
constexpr Ref kAbsent = -1;

// A value, or the numbers of an attribute.
struct Term {
  enum class Role : uint8_t { Input, Random, Literal, Result, Parameter };
  // How much of its type the text states. The rest follows from the op definitions.
  enum class Stated : uint8_t { Nothing, Elements, All };

  Role role = Role::Literal;
  Stated stated = Stated::Nothing;
  Type type;                    // of a result, as it was last seen
  std::vector<Number> numbers;  // of a literal; real ones, if it is quantized
  std::string name;             // an input has one, and a result if rules may ask for it
  bool is_index = false;        // it holds sizes or axes, not data

  bool is_constant() const { return role == Role::Random || role == Role::Literal; }
  bool is_data() const { return (role == Role::Input || is_constant()) && !is_index; }
  bool is_real() const { return is_float(type.dtype) || type.quantization; }
};

struct Body {
  std::vector<Ref> inputs;
  std::vector<Ref> outputs;
};

// An attribute. It holds a graph, or else a word, or else numbers.
struct Setting {
  std::string name;
  bool is_given = true;  // otherwise this is its default
  std::optional<Body> body;
  std::string word;
  Term value;
};

struct Call {
  const Op* op = nullptr;
  std::vector<Ref> operands;
  std::vector<Setting> settings;
  std::vector<Ref> results;
};

struct Sketch {
  std::vector<Term> terms;
  std::vector<Call> calls;  // in running order, with those of nested graphs before their owner
  std::vector<Ref> outputs;
  std::string_view dialect;  // of the library
  int opset = 0;             // 0 for that of tests

  Ref add(Term term);
  Ref add_input(Type type);
};

// sketch.cpp

Term literal(DType dtype, Shape shape, std::vector<Number> numbers);
Term literal(const Tensor& tensor);
bool is_uniform(const Term& term);
// Gives it another shape, and as many numbers and scales as that needs. False if it would grow large.
bool resize(Term& term, const Shape& shape);
// Each place where a term is read: operands that are present, and the outputs of all graphs.
std::vector<Ref*> reads(Sketch& sketch);
// Drops what no output needs.
void prune(Sketch& sketch);

// sketch_text.cpp

// A `test` statement, which expects `expected`, or else no change.
std::string test_text(const Sketch& given, std::string_view title, const Sketch* expected = nullptr);

// sketch_reader.cpp

// With all types stated. Nothing if the graph holds what a test cannot. A result keeps its name if `rule_text` quotes
// it.
std::optional<Sketch> read_sketch(const Library& library, Graph& graph, std::string_view rule_text);
Setting setting_of(const Graph& graph, std::string_view name, const AttributeDefinition* definition, Datum value);
// Notes the types that the results have in the graph that was built from the sketch.
void learn_types(Sketch& sketch, const Graph& graph);

}  // namespace rw::search
