// How FlatBuffer tables are described. schema_tables.h describes TFLite's with these types.
#pragma once

#include <span>
#include <stdexcept>

#include "engine/tensor/dtype.h"

namespace rw::tflite {

enum class Stored : uint8_t { Bool, I8, U8, U16, I32, U32, I64, U64, F32, String, Table, Union };
enum class Meaning : uint8_t { Plain, DType, Subgraph };

struct TableSchema;

struct Field {
  std::string_view name;
  uint16_t slot = 0;
  Stored stored = Stored::I32;
  bool is_vector = false;
  int fallback = 0;
  std::span<const std::string_view> members;  // of an enum
  const TableSchema* table = nullptr;
  std::span<const TableSchema* const> choices;  // of a union, by the tag in the slot before
  Meaning meaning = Meaning::Plain;

  constexpr bool is_offset() const { return is_vector || stored >= Stored::String; }
};

// Of one element.
constexpr size_t size_of(Stored stored) {
  return stored <= Stored::U8 ? 1 : stored == Stored::U16 ? 2 : stored == Stored::I64 || stored == Stored::U64 ? 8 : 4;
}

struct TableSchema {
  std::string_view name;
  std::span<const Field> fields;  // in the order of their slots

  consteval const Field& operator[](std::string_view field_name) const {
    for (const Field& field : fields) {
      if (field.name == field_name) return field;
    }
    throw std::logic_error("no such field");
  }
};

struct Builtin {
  std::string_view name;
  uint8_t options_union = 0;  // 0 for `builtin_options`, 1 for `builtin_options_2`
  uint8_t options_tag = 0;    // 0 if it has no options
};

}  // namespace rw::tflite
