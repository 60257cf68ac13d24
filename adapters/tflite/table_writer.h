// Builds FlatBuffer tables through a schema, as copies of old ones with some fields changed, or anew.
#pragma once

#include <absl/container/inlined_vector.h>
#include <flatbuffers/flatbuffers.h>

#include "adapters/tflite/table.h"

namespace rw::tflite {

// A finished object, by its distance from the buffer's end; 0 is none.
using Ref = uint32_t;

// The new contents of some fields of one table.
class Fields {
 public:
  struct Entry {
    uint16_t slot;
    uint8_t size;  // 0: leave the field out
    bool is_ref;
    int64_t bits;
  };

  // A field that holds its default is left out.
  Fields& set(const Field& field, int64_t value) {
    return add({field.slot, value == field.fallback ? uint8_t{0} : size(field), false, value});
  }
  // Keeps the field's place even then, for a value that is filled in later.
  Fields& reserve(const Field& field) { return add({field.slot, size(field), false, 0}); }
  Fields& link(const Field& field, Ref object) {
    return add({field.slot, object == 0 ? uint8_t{0} : uint8_t{4}, true, object});
  }
  Fields& link_union(const Field& field, uint8_t tag, Ref object) {
    return add({static_cast<uint16_t>(field.slot - 1), tag == 0 ? uint8_t{0} : uint8_t{1}, false, tag})
        .link(field, object);
  }
  // An offset to `position` bytes past the end of the finished buffer.
  Fields& link_past_end(const Field& field, uint32_t position) {
    return add({field.slot, 4, true, -static_cast<int64_t>(position)});
  }

 private:
  friend class TableWriter;
  static uint8_t size(const Field& field) { return static_cast<uint8_t>(size_of(field.stored)); }
  Fields& add(Entry entry) {
    if (entry.size > 0) entries_.push_back(entry);
    sizes_ |= entry.size;
    slots_ |= uint64_t{1} << (entry.slot % 64);
    return *this;
  }
  absl::InlinedVector<Entry, 16> entries_;
  uint64_t slots_ = 0;  // a bit for each
  uint8_t sizes_ = 0;
};

class TableWriter {
 public:
  // `source` is the buffer that copied tables come from.
  explicit TableWriter(std::string_view source, size_t expected_size = 1024);

  // The `changed` fields, and all other fields of `old`, with what they point to. Throws FormatError for a field that
  // is newer than the schema and may be an offset, since nothing tells what it would point to.
  Ref table(const TableSchema& schema, Table old, const Fields& changed = {});
  Ref table(const Fields& fields) { return table({}, Table(), fields); }
  Ref string(std::string_view text);
  Ref vector(std::string_view bytes, size_t element_size, size_t alignment = 1);
  template <typename Number>
  Ref numbers(std::span<const Number> numbers) {
    return vector({reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()}, sizeof(Number));
  }
  Ref tables(std::span<const Ref> tables);
  // Lays the whole source at the end of the empty buffer, so that new tables can point into it through `in_place`.
  void keep_source();
  Ref in_place(const char* object) const {
    return object == nullptr ? 0 : kept_size_ - static_cast<Ref>(object - source_.data());
  }

  size_t size() const { return builder_.GetSize(); }
  // The finished buffer, whose size is a multiple of 16.
  std::span<char> finish(Ref root, const char* identifier);

 private:
  Ref copy_field(Table old, const Field& field);
  void add_unknown_fields(const TableSchema& schema, Table old, Fields& fields) const;
  void require_room(size_t more) const;

  std::string_view source_;
  flatbuffers::FlatBufferBuilder builder_;
  Ref kept_size_ = 0;
};

}  // namespace rw::tflite
