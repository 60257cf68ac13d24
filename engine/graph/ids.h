#pragma once

#include <cstdint>
#include <vector>

namespace rw {

enum class NodeId : uint32_t { None = UINT32_MAX };
enum class ValueId : uint32_t { None = UINT32_MAX };
enum class UseId : uint32_t { None = UINT32_MAX };
enum class ScopeId : uint32_t { None = UINT32_MAX };
constexpr ScopeId kMain{};
enum class OpId : uint32_t { Input, Output };
enum class AttributesId : uint32_t { Empty };

// An adapter's handle to what a node, a value or a scope was read from.
using Origin = uint32_t;
constexpr Origin kNoOrigin = UINT32_MAX;

template <typename Id>
  requires std::is_enum_v<Id>
constexpr uint32_t index_of(Id id) {
  return static_cast<uint32_t>(id);
}

// A vector that only its own kind of id can index.
template <typename Id, typename Item>
class IdVector : public std::vector<Item> {
 public:
  using std::vector<Item>::vector;
  Item& operator[](Id id) { return std::vector<Item>::operator[](index_of(id)); }
  const Item& operator[](Id id) const { return std::vector<Item>::operator[](index_of(id)); }
  Id next_id() const { return static_cast<Id>(this->size()); }
  Id add(Item item) {
    this->push_back(std::move(item));
    return static_cast<Id>(this->size() - 1);
  }
};

// Consecutive ids, such as a node's results.
template <typename Id>
struct IdRange {
  struct Iterator {
    uint32_t index;
    Id operator*() const { return static_cast<Id>(index); }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  Id first{};
  uint32_t count = 0;

  Iterator begin() const { return {index_of(first)}; }
  Iterator end() const { return {index_of(first) + count}; }
  size_t size() const { return count; }
  bool empty() const { return count == 0; }
  Id operator[](size_t offset) const { return static_cast<Id>(index_of(first) + offset); }
};

}  // namespace rw
