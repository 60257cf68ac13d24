// An operator's options as attributes, and back: builtin ones by their schema, custom ones as a FlexBuffer map.
#pragma once

#include <absl/container/inlined_vector.h>

#include "adapters/tflite/source.h"
#include "adapters/tflite/table_writer.h"

namespace rw::tflite {

using AttributeList = absl::InlinedVector<Attribute, 12>;

// The operator's field for a builtin's options.
inline const Field& options_field(const Builtin& builtin) {
  return builtin.options_union == 0 ? kOperator["builtin_options"] : kOperator["builtin_options_2"];
}

// Unknown for a type that is newer than this program.
DType dtype_of(int64_t tensor_type);
// Throws FormatError if TFLite has no such type.
int64_t tensor_type_of(DType dtype);

// Lists are made in `arena`. An absent table reads as zeros, as it does in the runtime.
void read_options(Table options, const TableSchema& schema, size_t subgraph_count, Arena& arena,
                  AttributeList& attributes);
// Sets the fields of `schema` that `wanted` picks. `subgraph_index` gives each scope's new number.
Fields option_fields(TableWriter& writer, const TableSchema& schema, std::span<const Attribute> attributes,
                     std::span<const int> subgraph_index, bool (*wanted)(const Field&));

// A map gives one attribute for each key; any other bytes give the one attribute `options`.
void read_custom_options(std::string_view bytes, Arena& arena, AttributeList& attributes);
std::string custom_options_of(std::span<const Attribute> attributes);

}  // namespace rw::tflite
