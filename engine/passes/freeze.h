// What an adapter needs of the engine to turn its variables into constants.
#pragma once

#include "engine/rewrite/driver.h"

namespace rw {

// Follows a variable, or the handle that stands for it, through gates, identities and calls.
class Handles {
 public:
  struct Reach {
    std::vector<ValueId> copies;
    std::vector<NodeId> writers;  // all that may change it
  };

  explicit Handles(Evaluator& evaluator);

  Reach reach_of(ValueId variable);
  // Afterwards the ops that read the handle read its value, and the dialect's `ops/freeze` rules replace them.
  void store(Driver& driver, ValueId variable, const Reach& reach, const Tensor& value);

 private:
  Evaluator& evaluator_;
  Graph& graph_;
  absl::flat_hash_map<ScopeId, std::vector<NodeId>> calls_;
};

}  // namespace rw
