#include "adapters/protobuf/wire.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "adapters/bytes.h"
#include "engine/io/mapped_pages.h"

namespace rw::protobuf {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using Wire = Field::Wire;

// Anything shorter is cheaper to copy than to refer to.
constexpr size_t kBulky = 1024;

const uint8_t* unsigned_bytes(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

void require(const Field& field, bool fits) {
  if (!fits) field.reject();
}

}  // namespace

int64_t Field::integer() const {
  require(*this, wire == Wire::Varint);
  return static_cast<int64_t>(varint);
}

void Field::reject() const { throw Damage(whole.data(), fmt::format("field {} has the wrong wire type", number)); }

std::string_view Field::fixed_bytes() const {
  require(*this, wire != Wire::Varint);
  return payload;
}

void Field::append_integers(std::vector<int64_t>& integers) const {
  if (wire != Wire::Delimited) return integers.push_back(integer());
  CodedInputStream stream(unsigned_bytes(payload), static_cast<int>(payload.size()));
  for (uint64_t value = 0; stream.CurrentPosition() < std::ssize(payload);
       integers.push_back(static_cast<int64_t>(value))) {
    if (!stream.ReadVarint64(&value)) throw Damage(whole.data(), "a list of numbers is cut short");
  }
}

void Field::append_singles(std::vector<Datum>& singles) const {
  for (std::string_view rest = fixed_bytes(); rest.size() >= sizeof(float); rest.remove_prefix(sizeof(float))) {
    singles.push_back(Datum::of_single(load<float>(rest.data())));
  }
}

void Fields::read_any() {
  CodedInputStream stream(unsigned_bytes(rest_), static_cast<int>(rest_.size()));
  const uint32_t tag = stream.ReadTagNoLastTag();
  field_.number = tag >> 3U;
  field_.wire = static_cast<Wire>(tag & 7U);
  const bool has_varint = field_.wire == Wire::Varint || field_.wire == Wire::Delimited;
  if (field_.number == 0 || (!has_varint && field_.wire != Wire::Fixed32 && field_.wire != Wire::Fixed64)) {
    throw Damage(rest_.data(), "no field starts there");
  }
  const bool is_whole = !has_varint || stream.ReadVarint64(&field_.varint);
  const uint64_t size = field_.wire == Wire::Delimited ? field_.varint
                        : has_varint                   ? 0
                        : field_.wire == Wire::Fixed32 ? 4
                                                       : 8;
  const size_t position = stream.CurrentPosition();
  if (!is_whole || size > rest_.size() - position) {
    throw Damage(rest_.data(), fmt::format("field {} runs past the end of what holds it", field_.number));
  }
  field_.payload = rest_.substr(position, size);
  field_.whole = rest_.substr(0, position + size);
  rest_.remove_prefix(field_.whole.size());
  if (size < kBulky) return;
  // The fields on both sides of weights are read, and the kernel maps weights along with them.
  note_read(field_.whole.substr(0, 1));
  note_read(field_.whole.substr(field_.whole.size() - 1));
}

int64_t integer_of(std::string_view message, uint32_t number) {
  int64_t found = 0;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.integer();
  }
  return found;
}

std::vector<std::string_view> all_of(std::string_view message, uint32_t number) {
  std::vector<std::string_view> parts;
  for (const Field& field : Fields(message)) {
    if (field.number == number) parts.push_back(field.bytes());
  }
  return parts;
}

std::string_view bytes_of(std::string_view message, uint32_t number) {
  std::string_view found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.bytes();
  }
  return found;
}

void Message::varint(uint64_t value) {
  if (value < 0x80) return structure_.push_back(static_cast<char>(value));
  std::array<uint8_t, 10> bytes{};
  structure_.append(bytes.data(), CodedOutputStream::WriteVarint64ToArray(value, bytes.data()));
}

void Message::bulk(const Tensor& bytes) {
  bulk_.emplace_back(structure_.size(), bytes);
  bulk_size_ += bytes.byte_size();
}

Message& Message::integer(uint32_t number, int64_t value) {
  tag(number, Wire::Varint);
  varint(value);
  return *this;
}

Message& Message::real(uint32_t number, float value) {
  tag(number, Wire::Fixed32);
  structure_ += raw_bytes(value);
  return *this;
}

Message& Message::bytes(uint32_t number, std::string_view value) {
  tag(number, Wire::Delimited);
  varint(value.size());
  structure_ += value;
  return *this;
}

Message& Message::bytes(uint32_t number, const Tensor& value) {
  if (value.byte_size() < kBulky) return bytes(number, value.bytes_to_read().view);
  tag(number, Wire::Delimited);
  varint(value.byte_size());
  bulk(value);
  return *this;
}

Message& Message::message(uint32_t number, const Message& value) {
  tag(number, Wire::Delimited);
  varint(value.size());
  return append(value);
}

Message& Message::message(uint32_t number, Message&& value) {
  constexpr size_t kWorthMoving = size_t{1} << 16;
  if (value.structure_.size() < kWorthMoving || !value.bulk_.empty()) return message(number, value);
  const auto size = std::ssize(value.structure_);
  return bytes(number, Tensor::owning(DType::U8, {size}, std::move(value).structure_));
}

Message& Message::clear() {
  structure_.clear();
  bulk_.clear();
  bulk_size_ = 0;
  return *this;
}

Message& Message::append(const Message& fields) {
  for (const auto& [place, bytes] : fields.bulk_) bulk_.emplace_back(structure_.size() + place, bytes);
  bulk_size_ += fields.bulk_size_;
  structure_ += fields.structure_;
  return *this;
}

Message& Message::raw(std::string_view fields) {
  if (fields.size() < kBulky) {
    structure_ += fields;
  } else {
    bulk(Tensor::viewing(DType::U8, {std::ssize(fields)}, fields));
  }
  return *this;
}

Message& Message::copy(std::string_view message, std::initializer_list<uint32_t> except) {
  for (const Field& field : Fields(message)) {
    if (std::ranges::find(except, field.number) == except.end()) raw(field.whole);
  }
  return *this;
}

std::string Message::str() const {
  std::string bytes;
  write([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

void Message::write(const std::function<void(std::string_view)>& write) const {
  size_t written = 0;
  for (const auto& [place, bytes] : bulk_) {
    write(std::string_view(structure_).substr(written, place - written));
    bytes.write(write);
    written = place;
  }
  write(std::string_view(structure_).substr(written));
}

}  // namespace rw::protobuf
