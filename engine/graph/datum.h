// What an attribute holds, and what an expression evaluates to: 16 bytes that are copied freely and own nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>

#include "engine/graph/ids.h"
#include "engine/tensor/dtype.h"

namespace rw {

class Op;
class Tensor;
struct Attribute;
struct Type;

struct Datum {
  enum class Kind : uint8_t {
    Unbound,  // an empty slot
    None,
    Unknown,
    Bool,
    Int,
    Float,
    Symbol,  // a dynamic dimension
    String,
    DType,
    Type,
    List,
    Attributes,
    Tensor,
    Value,
    Node,  // stands in for a node that has no result
    Scope,
    Op,
    Model,  // `graph`
  };
  enum Flag : uint8_t {
    kSingle = 1,        // a Float that was stored in 32 bits, and is compared and printed so
    kFault = 2,         // an Unknown that comes from a mistake, not from a lack of knowledge
    kIsDefault = 4,     // an attribute that holds its default
    kResults = 8,       // a List of a new op's results, which stands for the first where one value is needed
    kSlice = 16,        // a List of start, stop and step
    kElementwise = 32,  // a List of comparisons, which has no truth of its own
    kReference = 64,    // an Unknown that is an attribute of the function's caller; its text is that one's name
    kHint = 128,        // an attribute that changes no result, so a pattern need not name it
  };

  Kind kind = Kind::Unbound;
  uint8_t flags = 0;
  uint8_t axis_rank = 0;  // not 0: an Int or a List of axes, which compare modulo this rank
  uint8_t encoding = 0;   // an adapter's note on how the file stored this attribute
  uint32_t size = 0;      // a length; for a Value, the use that a pattern reached it by; for a Scope, its draft
  union {
    int64_t integer = 0;
    double real;
    const char* chars;  // also the reason for an Unknown
    const Datum* items;
    const Attribute* entries;
    const rw::Type* type;
    const rw::Tensor* tensor;
    const rw::Op* op;
  };

  static Datum none() { return tagged(Kind::None, 0); }
  static Datum model() { return tagged(Kind::Model, 0); }
  static Datum of_bool(bool value) { return tagged(Kind::Bool, value ? 1 : 0); }
  static Datum of_int(int64_t value) { return tagged(Kind::Int, value); }
  static Datum of_size(size_t value) { return of_int(static_cast<int64_t>(value)); }
  static Datum of_real(double value) {
    return with(Kind::Float, 0, [&](Datum& d) { d.real = value; });
  }
  static Datum of_single(float value) { return of_real(value).flagged(kSingle); }
  static Datum of_symbol(int64_t dimension) { return tagged(Kind::Symbol, dimension); }
  static Datum of(std::string_view text) {
    return with(Kind::String, text.size(), [&](Datum& d) { d.chars = text.data(); });
  }
  static Datum of(rw::DType dtype) { return tagged(Kind::DType, static_cast<int64_t>(dtype)); }
  static Datum of(const rw::Type* type) {
    return with(Kind::Type, 0, [&](Datum& d) { d.type = type; });
  }
  static Datum of(const rw::Tensor* tensor) {
    return with(Kind::Tensor, 0, [&](Datum& d) { d.tensor = tensor; });
  }
  static Datum of(const rw::Op* op) {
    return with(Kind::Op, 0, [&](Datum& d) { d.op = op; });
  }
  static Datum of(std::span<const Datum> list) {
    return with(Kind::List, list.size(), [&](Datum& d) { d.items = list.data(); });
  }
  static Datum of(std::span<const Attribute> attributes);
  static Datum of(NodeId node) { return tagged(Kind::Node, index_of(node)); }
  static Datum of(ScopeId scope) { return tagged(Kind::Scope, index_of(scope)); }
  // An absent operand is none.
  static Datum of(ValueId value, UseId use = UseId::None) {
    if (value == ValueId::None) return none();
    return with(Kind::Value, index_of(use), [&](Datum& d) { d.integer = index_of(value); });
  }
  static Datum unknown(std::string_view reason) {
    return with(Kind::Unknown, reason.size(), [&](Datum& d) { d.chars = reason.data(); });
  }
  static Datum fault(std::string_view reason) { return unknown(reason).flagged(kFault); }

  bool is(Kind other) const { return kind == other; }
  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool is_none() const { return kind == Kind::None || kind == Kind::Unbound; }
  bool is_unknown() const { return kind == Kind::Unknown; }
  bool is_fault() const { return is_unknown() && has(kFault); }
  bool is_number() const { return kind == Kind::Bool || kind == Kind::Int || kind == Kind::Float; }
  bool is_true() const { return kind == Kind::Bool && integer != 0; }
  bool is_false() const { return kind == Kind::Bool && integer == 0; }

  Datum flagged(Flag flag) const {
    Datum copy = *this;
    copy.flags |= flag;
    return copy;
  }

  double number() const { return kind == Kind::Float ? real : static_cast<double>(integer); }
  std::string_view text() const { return {chars, size}; }
  std::span<const Datum> list() const { return {items, size}; }
  std::span<const Attribute> attributes() const;
  rw::DType dtype() const { return static_cast<rw::DType>(integer); }
  ValueId value() const { return static_cast<ValueId>(integer); }
  UseId use() const { return static_cast<UseId>(size); }
  NodeId node() const { return static_cast<NodeId>(integer); }
  ScopeId scope() const { return static_cast<ScopeId>(integer); }

 private:
  static Datum tagged(Kind kind, int64_t payload) {
    return with(kind, 0, [&](Datum& d) { d.integer = payload; });
  }
  template <typename SetPayload>
  static Datum with(Kind kind, size_t size, SetPayload set_payload) {
    Datum datum;
    datum.kind = kind;
    datum.size = static_cast<uint32_t>(size);
    set_payload(datum);
    return datum;
  }
};

struct Attribute {
  std::string_view name;
  Datum value;
};

inline Datum Datum::of(std::span<const Attribute> attributes) {
  return with(Kind::Attributes, attributes.size(), [&](Datum& d) { d.entries = attributes.data(); });
}
inline std::span<const Attribute> Datum::attributes() const { return {entries, size}; }

inline const Datum* find_attribute(std::span<const Attribute> attributes, std::string_view name) {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

// Memory for lists and strings, all freed at once.
class Arena {
 public:
  Arena() = default;
  // Starts with that memory, and comes back to it after each `clear`.
  explicit Arena(std::span<std::byte> initial) : memory_(initial.data(), initial.size()) {}

  template <typename Item>
  std::span<Item> array(size_t count) {
    Item* items = allocate<Item>(count);
    std::uninitialized_default_construct_n(items, count);
    return {items, count};
  }
  template <typename Item>
  std::span<const Item> copy(std::span<const Item> items) {
    Item* copied = allocate<Item>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), copied);
    return {copied, items.size()};
  }
  std::string_view text(std::string_view text) { return {copy<char>(text).data(), text.size()}; }
  Datum list(std::span<const Datum> items) { return Datum::of(copy(items)); }
  // The list of `convert(item)` for each item.
  Datum list_of(const auto& items, auto convert) {
    auto* converted = allocate<Datum>(items.size());
    size_t count = 0;
    for (const auto& item : items) std::construct_at(converted + count++, convert(item));
    return Datum::of(std::span(converted, count));
  }
  size_t size() const { return size_; }
  void clear() {
    if (size_ > 0) memory_.release();
    size_ = 0;
  }

 private:
  template <typename Item>
  Item* allocate(size_t count) {
    const size_t bytes = std::max<size_t>(count, 1) * sizeof(Item);
    size_ += bytes;
    return static_cast<Item*>(memory_.allocate(bytes, alignof(Item)));
  }

  std::pmr::monotonic_buffer_resource memory_;
  size_t size_ = 0;
};

}  // namespace rw
