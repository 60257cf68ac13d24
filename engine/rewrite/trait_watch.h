// Whether a model has, or had, an op with some trait. Each op is looked at once, however often this is asked.
#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

class TraitWatch {
 public:
  TraitWatch(Evaluator& evaluator, Trait trait) : evaluator_(evaluator), trait_(trait) {}

  bool has_seen_it() {
    for (; ops_seen_ < evaluator_.graph.interner.op_count(); ++ops_seen_) {
      has_seen_it_ = has_seen_it_ || evaluator_.op_of(OpId{ops_seen_}).is(trait_);
    }
    return has_seen_it_;
  }

 private:
  Evaluator& evaluator_;
  Trait trait_;
  uint32_t ops_seen_ = 0;
  bool has_seen_it_ = false;
};

}  // namespace rw
