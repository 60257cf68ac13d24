// Between an attribute's text, which is mostly what Python printed, and its value.
#pragma once

#include <optional>
#include <string>

#include "engine/graph/datum.h"

namespace rw::mxnet {

// As op_table.h spells them.
enum class TextKind : char {
  Any = 'a',
  Bool = 'b',
  Int = 'i',
  Float = 'f',
  Double = 'd',
  Ints = 'I',
  Floats = 'F',
  String = 's',
  DType = 't',
};

// Nothing if the text is not of that kind. Strings are views of `text`.
std::optional<Datum> parse_attribute(TextKind kind, std::string_view text, Arena& arena);
// Equal values of one kind get the same text. Throws FormatError for a value that has none.
std::string attribute_text(TextKind kind, const Datum& value);
// "a tuple of integers"
std::string_view description(TextKind kind);

// The name of a note for training, in the form `__lr_mult__`; empty for any other attribute.
std::string note_name(std::string_view name);

// Unknown for a code that MXNet lacks.
DType dtype_of_code(int64_t code);
// Throws FormatError for a type that MXNet lacks.
int32_t code_of(DType dtype);

}  // namespace rw::mxnet
