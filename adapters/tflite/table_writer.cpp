#include "adapters/tflite/table_writer.h"

#include <fmt/format.h>

#include "adapters/adapter.h"

namespace rw::tflite {
namespace {

constexpr size_t kAlignment = 16;

}  // namespace

TableWriter::TableWriter(std::string_view source, size_t expected_size) : source_(source), builder_(expected_size) {
  builder_.Align(kAlignment);
}

void TableWriter::require_room(size_t more) const {
  constexpr size_t kSlack = 1 << 16;
  if (builder_.GetSize() + more + kSlack > FLATBUFFERS_MAX_BUFFER_SIZE) {
    throw FormatError("the model's structure, without its weights, would pass the 2 GiB that a FlatBuffer can hold");
  }
}

Ref TableWriter::string(std::string_view text) {
  require_room(text.size());
  return builder_.CreateString(text.empty() ? "" : text.data(), text.size()).o;
}

Ref TableWriter::vector(std::string_view bytes, size_t element_size, size_t alignment) {
  require_room(bytes.size());
  builder_.PreAlign(bytes.size(), std::max({element_size, alignment, sizeof(uint32_t)}));
  builder_.PushBytes(reinterpret_cast<const uint8_t*>(bytes.empty() ? "" : bytes.data()), bytes.size());
  return builder_.PushElement(static_cast<uint32_t>(bytes.size() / element_size));
}

Ref TableWriter::tables(std::span<const Ref> tables) {
  require_room(tables.size_bytes());
  for (size_t i = tables.size(); i-- > 0;) builder_.PushElement(builder_.ReferTo(tables[i]));
  return builder_.PushElement(static_cast<uint32_t>(tables.size()));
}

void TableWriter::keep_source() {
  builder_.PreAlign(source_.size(), kAlignment);
  builder_.PushBytes(reinterpret_cast<const uint8_t*>(source_.data()), source_.size());
  kept_size_ = builder_.GetSize();
}

Ref TableWriter::copy_field(Table old, const Field& field) {
  if (!field.is_vector) {
    return field.stored == Stored::String ? string(old.bytes(field)) : table(old.schema_of(field), old.table(field));
  }
  if (field.stored == Stored::Table) {
    std::vector<Ref> copies;
    for (const Table item : old.tables(field)) copies.push_back(table(*field.table, item));
    return tables(copies);
  }
  // Kernels read byte vectors in place as wider types.
  const char* start = old.target(field);
  const size_t width = size_of(field.stored);
  return vector({start + 4, load<uint32_t>(start) * width}, width, field.stored == Stored::U8 ? kAlignment : 1);
}

// The vtable gives no widths. The widest that fits before the next field can only add padding.
void TableWriter::add_unknown_fields(const TableSchema& schema, Table old, Fields& fields) const {
  for (size_t slot = schema.fields.empty() ? 0 : schema.fields.back().slot + 1; slot < old.slot_count(); ++slot) {
    const char* at = old.find(slot);
    if (at == nullptr) continue;
    const char* end = old.start() + old.inline_size();
    const auto damaged = [&] {
      return FormatError(fmt::format("field {} of {} lies outside its table", slot, schema.name));
    };
    if (at >= end) throw damaged();
    const char* next = end;
    for (size_t other = 0; other < old.slot_count(); ++other) {
      if (old.find(other) > at) next = std::min(next, old.find(other));
    }
    size_t size = 8;
    while (size > static_cast<size_t>(next - at) || (at - source_.data()) % size != 0) size /= 2;
    const size_t offset = size < 4 ? 0 : load<uint32_t>(at);
    if (offset % 4 == 0 && offset >= static_cast<size_t>(end - at) &&
        offset + 4 <= static_cast<size_t>(source_.data() + source_.size() - at)) {
      throw FormatError(
          fmt::format("field {} of {} is newer than this program, and may point to data that cannot be carried over",
                      slot, schema.name));
    }
    int64_t bits = 0;
    std::memcpy(&bits, at, size);
    fields.add({static_cast<uint16_t>(slot), static_cast<uint8_t>(size), false, bits});
  }
}

Ref TableWriter::table(const TableSchema& schema, Table old, const Fields& changed) {
  Fields fields;
  const size_t slot_count = old.slot_count();
  for (const Field& field : schema.fields) {
    if (field.slot >= slot_count) break;
    if ((changed.slots_ >> field.slot & 1) != 0 || old.find(field.slot) == nullptr) continue;
    if (field.is_offset()) {
      fields.link(field, copy_field(old, field));
    } else {
      fields.add({field.slot, Fields::size(field), false, old.integer(field)});
    }
  }
  if (old.has_unknown_fields(schema)) add_unknown_fields(schema, old, fields);
  for (const Fields::Entry& entry : changed.entries_) fields.add(entry);

  require_room(0);
  const uint32_t start = builder_.StartTable();
  for (const size_t size : {8, 4, 2, 1}) {  // widest first needs the least padding
    if ((fields.sizes_ & size) == 0) continue;
    for (const Fields::Entry& entry : fields.entries_) {
      if (entry.size != size) continue;
      if (entry.is_ref) builder_.Align(4);
      const int64_t bits = entry.is_ref ? builder_.GetSize() + 4 - entry.bits : entry.bits;
      const uint32_t position = size == 8   ? builder_.PushElement(bits)
                                : size == 4 ? builder_.PushElement(static_cast<uint32_t>(bits))
                                : size == 2 ? builder_.PushElement(static_cast<uint16_t>(bits))
                                            : builder_.PushElement(static_cast<uint8_t>(bits));
      builder_.TrackField(flatbuffers::FieldIndexToOffset(entry.slot), position);
    }
  }
  return builder_.EndTable(start);
}

std::span<char> TableWriter::finish(Ref root, const char* identifier) {
  builder_.Finish(flatbuffers::Offset<void>(root), identifier);
  return {reinterpret_cast<char*>(builder_.GetBufferPointer()), builder_.GetSize()};
}

}  // namespace rw::tflite
