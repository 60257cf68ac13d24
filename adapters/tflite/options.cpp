#include "adapters/tflite/options.h"

#include <fmt/format.h>

#include <bit>

namespace rw::tflite {
namespace {

Datum number_datum(const Field& field, int64_t bits, size_t subgraph_count) {
  if (field.stored == Stored::F32) return Datum::of_single(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  if (field.stored == Stored::Bool) return Datum::of_bool(bits != 0);
  if (field.meaning == Meaning::Subgraph) {
    if (bits < 0 || bits >= static_cast<int64_t>(subgraph_count)) {
      throw FormatError(fmt::format("`{}` is {}, and there is no such subgraph", field.name, bits));
    }
    return Datum::of(static_cast<ScopeId>(bits));
  }
  if (field.meaning == Meaning::DType && dtype_of(bits) != DType::Unknown) return Datum::of(dtype_of(bits));
  if (bits >= 0 && bits < std::ssize(field.members)) return Datum::of(field.members[bits]);
  Datum number = Datum::of_int(bits);
  number.encoding =
      field.meaning == Meaning::DType || !field.members.empty() ? 1 : 0;  // a member that is newer than ours
  return number;
}

int64_t number_bits(const Field& field, const Datum& value, std::span<const int> subgraph_index) {
  switch (value.kind) {
    case Datum::Kind::Scope: return subgraph_index[index_of(value.scope())];
    case Datum::Kind::DType: return tensor_type_of(value.dtype());
    case Datum::Kind::String: return std::ranges::find(field.members, value.text()) - field.members.begin();
    default:
      return field.stored == Stored::F32 ? std::bit_cast<uint32_t>(static_cast<float>(value.number())) : value.integer;
  }
}

bool is_text(const Field& field) {
  return field.stored == Stored::String || (field.is_vector && field.stored == Stored::U8);
}

}  // namespace

DType dtype_of(int64_t tensor_type) {
  return tensor_type >= 0 && tensor_type < std::ssize(kTensorTypes) ? kTensorTypes[tensor_type] : DType::Unknown;
}

int64_t tensor_type_of(DType dtype) {
  const auto* found = std::ranges::find(kTensorTypes, dtype);
  if (found == kTensorTypes.end()) throw FormatError(fmt::format("TFLite has no element type {}", name_of(dtype)));
  return found - kTensorTypes.begin();
}

void read_options(Table options, const TableSchema& schema, size_t subgraph_count, Arena& arena,
                  AttributeList& attributes) {
  for (const Field& field : schema.fields) {
    if (!field.is_offset()) {
      attributes.push_back({field.name, number_datum(field, options ? options.integer(field) : 0, subgraph_count)});
    } else if (options.target(field) != nullptr && is_text(field)) {
      attributes.push_back({field.name, Datum::of(options.bytes(field))});
    } else if (const char* vector = options.target(field)) {
      const std::span<Datum> items = arena.array<Datum>(load<uint32_t>(vector));
      for (size_t i = 0; i < items.size(); ++i) {
        items[i] =
            number_datum(field, load_integer(vector + 4 + i * size_of(field.stored), field.stored), subgraph_count);
      }
      attributes.push_back({field.name, Datum::of(items)});
    }
  }
}

Fields option_fields(TableWriter& writer, const TableSchema& schema, std::span<const Attribute> attributes,
                     std::span<const int> subgraph_index, bool (*wanted)(const Field&)) {
  Fields fields;
  for (const Field& field : schema.fields) {
    if (!wanted(field)) continue;
    const Datum* value = find_attribute(attributes, field.name);
    if (!field.is_offset()) {
      fields.set(field, value == nullptr ? field.fallback : number_bits(field, *value, subgraph_index));
    } else if (value == nullptr) {
      fields.link(field, 0);
    } else if (is_text(field)) {
      fields.link(field, field.is_vector ? writer.vector(value->text(), 1, 16) : writer.string(value->text()));
    } else {
      std::string bytes;
      for (const Datum& item : value->list()) {
        const int64_t bits = number_bits(field, item, subgraph_index);
        bytes += raw_bytes(bits).substr(0, size_of(field.stored));
      }
      fields.link(field, writer.vector(bytes, size_of(field.stored)));
    }
  }
  return fields;
}

}  // namespace rw::tflite
