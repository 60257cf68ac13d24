// Small steps through TensorFlow's messages.
#pragma once

#include "adapters/protobuf/wire.h"
#include "adapters/tf/schema.h"

namespace rw::tf {

using protobuf::all_of;
using protobuf::bytes_of;
using protobuf::Field;
using protobuf::Fields;
using protobuf::integer_of;
using protobuf::Message;

// An entry of a map.
constexpr uint32_t kKey = 1;
constexpr uint32_t kValue = 2;

inline Message entry(std::string_view key, const Message& value) {
  return Message().bytes(kKey, key).message(kValue, value);
}

// The value under `key` in the map with that field number, or nothing.
inline std::string_view lookup(std::string_view message, uint32_t number, std::string_view key) {
  for (const Field& field : Fields(message)) {
    if (field.number == number && bytes_of(field.bytes(), kKey) == key) return bytes_of(field.bytes(), kValue);
  }
  return {};
}

enum class Container : uint8_t { Graph, MetaGraph, SavedModel };

struct Form {
  Container container;
  bool is_text = false;
  bool operator==(const Form&) const = default;
};

// None of them has a magic number, so their first fields tell.
std::optional<Form> form_of(std::string_view bytes);

// Both throw FormatError.
std::string binary_of(std::string_view text, Container container);
std::string text_of(std::string_view binary, Container container);

}  // namespace rw::tf
