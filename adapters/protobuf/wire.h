// Protobuf's wire format, read in place and written around bytes that stay where they are.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <functional>
#include <string>
#include <vector>

#include "engine/tensor/tensor.h"

namespace rw::protobuf {

// No reader takes a larger message.
constexpr uint64_t kLargestMessage = INT32_MAX;

// Bytes that are no message. The caller knows which file `position` points into.
struct Damage : std::runtime_error {
  Damage(const char* at, const std::string& cause) : std::runtime_error(cause), position(at) {}
  const char* position;
};

struct Field {
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

  // These throw Damage for a field of another wire type.
  int64_t integer() const;
  float real() const;
  std::string_view bytes() const;
  // Of a repeated field, packed or not.
  void append_integers(std::vector<int64_t>& integers) const;
  // The little-endian bytes of a repeated float or double.
  std::string_view fixed_bytes() const;

  uint32_t number = 0;
  Wire wire = Wire::Varint;
  uint64_t varint = 0;
  std::string_view payload;
  std::string_view whole;  // with its tag
};

// `for (const Field& field : Fields(message))`
class Fields {
 public:
  explicit Fields(std::string_view message);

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
  void advance();

  std::string_view message_;
  google::protobuf::io::CodedInputStream stream_;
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
  Message& append(const Message& fields);
  // Whole fields, which must outlive the message.
  Message& raw(std::string_view fields);
  // The fields of `message`, but for those with these numbers.
  Message& copy(std::string_view message, std::initializer_list<uint32_t> except);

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
