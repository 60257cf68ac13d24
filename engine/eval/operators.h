// What the language's operators do to datums. Lists of numbers may hold symbols and unknowns, and are computed item
// by item; all else goes through tensors.
#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

// Conversions (conversions.cpp). A graph value stands for what it is known to hold.

// "a string", for messages.
std::string_view kind_name(const Datum& datum);
Datum resolved(Evaluator& evaluator, Datum datum);
// Also turns a tensor of rank 0 into a number.
Datum as_scalar(Evaluator& evaluator, Datum datum);
// A List, or an Unknown.
Datum as_list(Evaluator& evaluator, Datum datum);
// Tensors become lists and ops become their names, as an attribute needs.
Datum as_plain_data(Evaluator& evaluator, Datum datum);
// These throw NotKnown or Undefined for a datum that is not fully known.
std::span<const Datum> items_of(Evaluator& evaluator, Datum datum);
Tensor as_tensor(Evaluator& evaluator, Datum datum);
int64_t as_int(Evaluator& evaluator, Datum datum);
// A number counts as a list of one.
Shape as_ints(Evaluator& evaluator, Datum datum);
[[noreturn]] void throw_unknown(const Datum& unknown);
// These throw Undefined for none, and Misuse for a datum of another kind.
std::string_view as_text(const Datum& datum);
DType as_dtype(const Datum& datum);

// Whether it is a List of numbers, symbols and unknowns.
bool is_flat(const Datum& datum);
// Whether it is a symbol, or such a List that no tensor can hold.
bool is_symbolic(Evaluator& evaluator, Datum datum);
Datum dimension_datum(int64_t dimension);
Datum shape_datum(Evaluator& evaluator, const Shape& shape);
Datum size_datum(Evaluator& evaluator, std::span<const int64_t> dimensions);
// Strings name symbols, and -1 or an unknown leaves a dimension open.
Shape as_dimensions(Evaluator& evaluator, std::span<const Datum> list);

// Operators. Those that ask a question give true, false or Unknown.

Datum truth(Evaluator& evaluator, Datum datum);
inline Datum negation(Datum truth) { return truth.is_unknown() ? truth : Datum::of_bool(!truth.is_true()); }
Datum calculate(Evaluator& evaluator, Operator op, Datum left, Datum right);
Datum equal(Evaluator& evaluator, Datum left, Datum right);
// One value, or constants with the same type and bits; for other datums, `equal`.
Datum same(Evaluator& evaluator, Datum left, Datum right);
// Within 1e-3 of `expected`, relatively, or one quantization step.
Datum approximately(Evaluator& evaluator, Datum constant, Datum expected);
Datum contains(Evaluator& evaluator, Datum container, Datum item);
Datum subscript(Evaluator& evaluator, Datum base, std::span<const Datum> subscripts);

// Members (members.cpp)

struct NamedMember {
  std::string_view name;
  Member member;
};
std::span<const NamedMember> member_names();
Datum member(Evaluator& evaluator, Datum base, Member which, std::string_view name = {});
// `item in graph.inputs` or `graph.outputs`, without listing them. Nothing where contents would have to be compared.
std::optional<bool> is_in_interface(Evaluator& evaluator, const Datum& item, Member which);
// Of a value, a constant, a type or an element type. A literal has a shape, but no element type yet.
const Type* type_of(Evaluator& evaluator, Datum datum);

}  // namespace rw
