// Remembers what op definitions said of nodes that are alike: the same op and attributes on the same types. Models
// repeat their blocks, so most nodes are typed by one lookup. An answer that rests on more than types is never kept.
#pragma once

#include <absl/container/flat_hash_map.h>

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
  struct Answer {
    Datum type;
    AttributesId attributes = AttributesId::Empty;  // those that a new node gets
    uint16_t version = 1;
  };

  // It lasts until the next `keep`.
  const Answer* find(const Key& key) const {
    const auto found = answers_.find(key);
    return found == answers_.end() ? nullptr : &found->second;
  }
  void keep(const Key& key, const Answer& answer) {
    constexpr size_t kMostKept = 4096;
    if (answers_.size() == kMostKept) answers_.clear();
    answers_.emplace(key, answer);
  }

 private:
  struct Hash {
    size_t operator()(const Key& key) const {
      const auto turned = [](const void* pointer, int bits) {
        return std::rotl(std::bit_cast<uint64_t>(pointer), bits);
      };
      return absl::HashOf(turned(key.op, 0) + index_of(key.attributes) + turned(key.stated, 11) +
                          turned(key.operands[0], 22) + turned(key.operands[1], 33) + turned(key.operands[2], 44));
    }
  };

  absl::flat_hash_map<Key, Answer, Hash> answers_;
};

}  // namespace rw
