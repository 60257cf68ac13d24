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
  return may_last && lasts(value) ? lasting_[value] = copied(held) : passing_[value] = held;
}

void KnownValues::forget_all() {
  revision_ = graph_.revision();
  value_count_ = graph_.value_ids().size();
  if (lasting_.empty()) return;
  lasting_.clear();
  tensors_.clear();
  arena_.clear();
}

Datum KnownValues::copied(Datum datum) {
  if (datum.is(Datum::Kind::Tensor)) datum.tensor = &tensors_.emplace_back(*datum.tensor);
  if (datum.is_unknown() || datum.is(Datum::Kind::String)) datum.chars = arena_.text(datum.text()).data();
  if (datum.is(Datum::Kind::List)) {
    datum.items = arena_.list_of(datum.list(), [&](const Datum& item) { return copied(item); }).items;
  }
  return datum;
}

}  // namespace rw
