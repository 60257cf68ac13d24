// Where a format has branches and loops but no nested graphs, an op runs only if all that it reads has been let
// through. So a replacement must lie behind the same gates as what it replaces.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "engine/rewrite/trait_watch.h"

namespace rw {

class Gates {
 public:
  // Values with one number exist at the same times. Two numbers say nothing.
  using Condition = uint32_t;
  static constexpr Condition kAlways = 0;

  explicit Gates(Evaluator& evaluator)
      : evaluator_(evaluator), graph_(evaluator.graph), gates_(evaluator, Trait::Gate) {}

  bool exist() { return gates_.has_seen_it(); }
  Condition of(ValueId value);
  Condition of(NodeId node);
  void forget() { of_node_.clear(); }

 private:
  Condition combined(NodeId node);

  Evaluator& evaluator_;
  const Graph& graph_;
  TraitWatch gates_;
  Condition last_ = kAlways;
  absl::flat_hash_map<NodeId, Condition> of_node_;
  absl::flat_hash_map<std::tuple<ValueId, Condition, uint32_t>, Condition> of_branch_;
};

}  // namespace rw
