// Protobuf's wire format, read in place and written around bytes that stay where they are.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "adapters/adapter.h"

namespace rw::protobuf {

// No reader takes a larger message.
constexpr uint64_t kLargestMessage = INT32_MAX;

// Bytes that are no message. The caller knows which file `position` points into.
struct Damage : FormatError {
  Damage(const char* at, const std::string& cause)
      : FormatError("the input is damaged: " + cause), position(at), cause(cause) {}
  const char* position;
  std::string cause;
};

struct Field {
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

  // These throw Damage for a field of another wire type.
  int64_t integer() const;
  std::string_view bytes() const {
    if (wire != Wire::Delimited) reject();
    return payload;
  }
  // Of a repeated field, packed or not.
  void append_integers(std::vector<int64_t>& integers) const;
  void append_singles(std::vector<Datum>& singles) const;
  // The little-endian bytes of a repeated float or double.
  std::string_view fixed_bytes() const;
  [[noreturn]] void reject() const;

  uint32_t number = 0;
  Wire wire = Wire::Varint;
  uint64_t varint = 0;
  std::string_view payload;
  std::string_view whole;  // with its tag
};

// `for (const Field& field : Fields(message))`
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  struct Iterator {
    Fields* fields;
    const Field& operator*() const { return fields->field_; }
    void operator++() const { fields->advance(); }
    bool operator==(std::default_sentinel_t) const { return fields->field_.number == 0; }
  };
  Iterator begin() {
    advance();
    return {this};
  }
  static std::default_sentinel_t end() { return {}; }

 private:
  // Most fields are short texts, with a byte each for the tag and the size.
  void advance() {
    const auto byte = [&](size_t index) { return static_cast<uint8_t>(rest_[index]); };
    field_.number = 0;
    if (rest_.empty()) return;
    if (rest_.size() < 2 || (byte(0) & 0x87U) != 2 || byte(0) == 2 ||
        byte(1) > std::min<size_t>(0x7f, rest_.size() - 2)) {
      return read_any();
    }
    field_ = {byte(0) / 8U, Field::Wire::Delimited, byte(1), {rest_.data() + 2, byte(1)}, {rest_.data(), byte(1) + 2U}};
    rest_.remove_prefix(field_.whole.size());
  }
  void read_any();

  std::string_view rest_;
  Field field_;
};

// The last such field's payload, or nothing.
std::string_view bytes_of(std::string_view message, uint32_t number);
// Likewise, or 0.
int64_t integer_of(std::string_view message, uint32_t number);
std::vector<std::string_view> all_of(std::string_view message, uint32_t number);

// A message in the making. It holds its structure, and only refers to its bulk.
class Message {
 public:
  Message& integer(uint32_t number, int64_t value);
  Message& real(uint32_t number, float value);
  Message& bytes(uint32_t number, std::string_view value);
  Message& bytes(uint32_t number, const Tensor& value);
  Message& message(uint32_t number, const Message& value);
  // Takes over a large structure instead of copying it.
  Message& message(uint32_t number, Message&& value);
  Message& append(const Message& fields);
  // Whole fields, which must outlive the message.
  Message& raw(std::string_view fields);
  // The fields of `message`, but for those with these numbers.
  Message& copy(std::string_view message, std::initializer_list<uint32_t> except);

  void reserve(size_t size) { structure_.reserve(size); }
  // Keeps its memory.
  Message& clear();

  uint64_t size() const { return structure_.size() + bulk_size_; }
  void write(const std::function<void(std::string_view)>& write) const;
  std::string str() const;

 private:
  void varint(uint64_t value);
  void tag(uint32_t number, Field::Wire wire) { varint(number << 3U | static_cast<uint32_t>(wire)); }
  void bulk(const Tensor& bytes);

  std::string structure_;
  std::vector<std::pair<size_t, Tensor>> bulk_;  // each with its place in the structure
  uint64_t bulk_size_ = 0;
};

}  // namespace rw::protobuf
