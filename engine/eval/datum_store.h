// Holds copies of datums, which so outlast the evaluator's arena.
#pragma once

#include <deque>

#include "engine/graph/datum.h"
#include "engine/tensor/tensor.h"

namespace rw {

class DatumStore {
 public:
  Datum copied(Datum datum) {
    if (datum.is(Datum::Kind::Tensor)) datum.tensor = &tensors_.emplace_back(*datum.tensor);
    if (datum.is_unknown() || datum.is(Datum::Kind::String)) datum.chars = arena_.text(datum.text()).data();
    if (datum.is(Datum::Kind::List)) {
      datum.items = arena_.list_of(datum.list(), [&](const Datum& item) { return copied(item); }).items;
    }
    if (datum.is(Datum::Kind::Attributes)) {
      const std::span<Attribute> entries = arena_.array<Attribute>(datum.size);
      for (size_t i = 0; i < entries.size(); ++i) entries[i] = {datum.entries[i].name, copied(datum.entries[i].value)};
      datum.entries = entries.data();
    }
    return datum;
  }
  void clear() {
    tensors_.clear();
    arena_.clear();
  }

 private:
  Arena arena_;
  std::deque<Tensor> tensors_;
};

}  // namespace rw
