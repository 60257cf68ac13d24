#include "engine/eval/known_values.h"

namespace rw {

const Datum* KnownValues::find(ValueId value) const {
  if (const auto found = lasts(value) ? lasting_.find(value) : lasting_.end(); found != lasting_.end()) {
    return &found->second;
  }
  const auto found = passing_.find(value);
  return found == passing_.end() ? nullptr : &found->second;
}

Datum KnownValues::keep(ValueId value, Datum held, bool may_last) {
  return may_last && lasts(value) ? lasting_[value] = store_.copied(held) : passing_[value] = held;
}

void KnownValues::forget_all() {
  revision_ = graph_.revision();
  value_count_ = graph_.value_ids().size();
  if (lasting_.empty()) return;
  lasting_.clear();
  store_.clear();
}

}  // namespace rw
