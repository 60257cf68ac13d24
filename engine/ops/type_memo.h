// Remembers what op definitions said of nodes that are alike: the same op and attributes on the same types. Models
// repeat their blocks, so most nodes are typed by one lookup. An answer that rests on more than types is never kept.
#pragma once

#include <array>
#include <bit>

#include "engine/graph/graph.h"

namespace rw {

class TypeMemo {
 public:
  static constexpr size_t kMostOperands = 4;

  struct Key {
    const Op* op = nullptr;
    AttributesId attributes = AttributesId::Empty;
    int opset = 0;
    const Type* stated = nullptr;  // of the one result; null for a node that is being made
    std::array<const Type*, kMostOperands> operands{};

    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Key key;
    Datum type;
    AttributesId attributes = AttributesId::Empty;  // those that a new node gets
    uint16_t version = 1;
  };

  // The one place that can hold the key. It holds it if its own key is equal.
  Entry& place_of(const Key& key) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    uint64_t hash = (std::bit_cast<uint64_t>(key.op) + index_of(key.attributes)) * kOdd;
    for (const Type* type : {key.stated, key.operands[0], key.operands[1]}) {
      hash = (std::rotl(hash, 23) ^ std::bit_cast<uint64_t>(type)) * kOdd;
    }
    return entries_[hash >> (64 - kBits)];
  }

 private:
  static constexpr int kBits = 8;
  std::vector<Entry> entries_ = std::vector<Entry>(size_t{1} << kBits);
};

}  // namespace rw
