// What `.value` has worked out. Shape arithmetic is asked about from many nodes, so the answers outlast one search,
// until the graph changes.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "engine/eval/datum_store.h"
#include "engine/graph/graph.h"

namespace rw {

class KnownValues {
 public:
  explicit KnownValues(const Graph& graph) : graph_(graph) {}

  const Datum* find(ValueId value) const;
  // One that does not last points into the evaluator's arena.
  Datum keep(ValueId value, Datum held, bool may_last);
  void forget_passing() {
    if (!passing_.empty()) passing_.clear();
  }
  // Nothing may point to an answer when these are called.
  void start_search() {
    forget_passing();
    if (revision_ != graph_.revision()) forget_all();
  }
  void forget_all();

 private:
  bool lasts(ValueId value) const { return revision_ == graph_.revision() && index_of(value) < value_count_; }

  const Graph& graph_;
  uint64_t revision_ = UINT64_MAX;
  size_t value_count_ = 0;  // later ones are drafted
  absl::flat_hash_map<ValueId, Datum> lasting_;
  absl::flat_hash_map<ValueId, Datum> passing_;
  DatumStore store_;
};

}  // namespace rw
