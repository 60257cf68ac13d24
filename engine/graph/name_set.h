// A set of values with distinct names, which is looked up by name. It takes five bytes a place, since the names stay
// in the graph; so they must not change while it is in use.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "engine/graph/graph.h"

namespace rw {

class NameSet {
 public:
  explicit NameSet(const Graph& graph) : values_(0, ByName{&graph}, ByName{&graph}) {}

  void reserve_more(size_t count) { values_.reserve(values_.size() + count); }
  // False if another has its name.
  bool insert(ValueId value) { return values_.insert(value).second; }
  void erase(std::string_view name) { values_.erase(name); }
  ValueId find(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? ValueId::None : *found;
  }

 private:
  // Both the hash and the equality.
  struct ByName {
    using is_transparent = void;
    std::string_view name(ValueId value) const { return (*graph)[value].name; }
    static std::string_view name(std::string_view name) { return name; }
    size_t operator()(const auto& key) const {
      return absl::HashOf(absl::string_view(name(key).data(), name(key).size()));
    }
    bool operator()(const auto& a, const auto& b) const { return name(a) == name(b); }
    const Graph* graph;
  };

  absl::flat_hash_set<ValueId, ByName, ByName> values_;
};

}  // namespace rw
