// `feeds`: where a value's floats flow. Answers are remembered, so all questions together cost time linear in the
// graph.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "engine/graph/graph.h"

namespace rw {

class Flow {
 public:
  explicit Flow(const Graph& graph) : graph_(graph) {}

  // Whether a path of floats leads from the value through nodes with these ops, in this order.
  bool feeds(ValueId value, const std::vector<OpId>& ops);
  void forget() { answers_.clear(); }

 private:
  using Place = std::pair<ValueId, size_t>;  // and how many of the ops lie behind it

  const Graph& graph_;
  std::map<std::vector<OpId>, absl::flat_hash_map<Place, bool>> answers_;
};

}  // namespace rw
