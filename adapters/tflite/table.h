// Reads FlatBuffer tables through a schema. A buffer is verified once, whole, and then read without checks.
#pragma once

#include <cstring>
#include <string_view>

#include "adapters/bytes.h"
#include "adapters/tflite/schema.h"
#include "engine/io/mapped_pages.h"

namespace rw::tflite {

inline const char* follow(const char* offset) { return offset + load<uint32_t>(offset); }
int64_t load_integer(const char* bytes, Stored stored);

// A vector of numbers or of tables.
template <typename Item>
class Vector {
 public:
  static constexpr size_t kStride = std::is_arithmetic_v<Item> ? sizeof(Item) : sizeof(uint32_t);

  struct Iterator {
    const char* position;
    bool is_spread;
    Item operator*() const {
      if constexpr (std::is_arithmetic_v<Item>) {
        return load<Item>(position);
      } else {
        if (is_spread) note_read({follow(position), 1});
        return Item(follow(position));
      }
    }
    void operator++() { position += kStride; }
    bool operator==(const Iterator& other) const { return position == other.position; }
  };

  // Null is an empty vector.
  explicit Vector(const char* start = nullptr)
      : items_(start == nullptr ? nullptr : start + 4), size_(start == nullptr ? 0 : load<uint32_t>(start)) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Iterator begin() const { return {items_, is_spread()}; }
  Iterator end() const { return {items_ + size_ * kStride, false}; }
  Item operator[](size_t index) const { return *Iterator{items_ + index * kStride, is_spread()}; }
  std::string_view bytes() const { return {items_, size_ * kStride}; }

 private:
  // Whether its tables have weights between them.
  bool is_spread() const {
    if (std::is_arithmetic_v<Item> || empty()) return false;
    return std::abs(follow(items_) - follow(items_ + (size_ - 1) * kStride)) > kWeightsBetween * std::ssize(*this);
  }

  const char* items_;
  size_t size_;
};

// An absent table reads as one with no fields.
class Table {
 public:
  explicit Table(const char* start = nullptr) : start_(start) {}

  explicit operator bool() const { return start_ != nullptr; }
  const char* start() const { return start_; }
  size_t slot_count() const { return start_ == nullptr ? 0 : (std::max<size_t>(load<uint16_t>(vtable()), 4) - 4) / 2; }
  size_t inline_size() const { return load<uint16_t>(vtable() + 2); }
  // Where the field lies, or null.
  const char* find(size_t slot) const {
    const size_t offset = slot < slot_count() ? load<uint16_t>(vtable() + 4 + 2 * slot) : 0;
    return offset == 0 ? nullptr : start_ + offset;
  }
  // What an offset field points to, or null.
  const char* target(const Field& field) const {
    return find(field.slot) == nullptr ? nullptr : follow(find(field.slot));
  }

  int64_t integer(const Field& field) const {
    const char* at = find(field.slot);
    return at == nullptr ? field.fallback : load_integer(at, field.stored);
  }
  Table table(const Field& field) const { return Table(target(field)); }
  Vector<Table> tables(const Field& field) const { return Vector<Table>(target(field)); }
  template <typename Number>
  Vector<Number> numbers(const Field& field) const {
    return Vector<Number>(target(field));
  }
  // Of a string or a vector of bytes.
  std::string_view bytes(const Field& field) const { return Vector<char>(target(field)).bytes(); }
  uint8_t union_tag(const Field& field) const {
    return find(field.slot - 1) == nullptr ? 0 : load<uint8_t>(find(field.slot - 1));
  }
  // The schema of the table in a Table or Union field. One that is newer than ours has no known fields.
  const TableSchema& schema_of(const Field& field) const;
  bool has_unknown_fields(const TableSchema& schema) const;

 private:
  const char* vtable() const { return start_ - load<int32_t>(start_); }
  const char* start_;
};

struct VerifiedBuffer {
  Table root;
  std::string_view bytes;  // up to the end of the last known object
};

// Throws FormatError, with the path to what is damaged.
VerifiedBuffer verify(std::string_view bytes, const TableSchema& root);

}  // namespace rw::tflite
