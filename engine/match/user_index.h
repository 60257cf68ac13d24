// Narrows the search for a pattern's further roots, which would otherwise try, for each first root, all readers of a
// value, or for a constant all nodes. It is built as it is asked, and follows rewrites.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "engine/eval/evaluator.h"
#include "engine/match/plan.h"

namespace rw {

class UserIndex {
 public:
  // A place in a list of uses; 0 lies past the end.
  using Link = uint32_t;

  explicit UserIndex(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph) {}

  // The place before the uses of `value` by the ops that `producer` takes.
  Link start(ValueId value, const Step& producer);
  // Likewise before all such nodes of the evaluator's scope, whose links have no value.
  Link start(const Step& producer);
  Link next(ValueId value, Link link);
  NodeId user_at(Link link) const { return links_[link].user; }

  // The nodes of the evaluator's scope that may read an equal constant, the last first. Nothing if they are many.
  std::optional<std::vector<NodeId>> readers_of_equals(ValueId constant);

  // A use that leaves a value and comes back can hide others, and so can what a pass does.
  void forget();

 private:
  struct Entry {
    NodeId user = NodeId::None;
    UseId use = UseId::None;
    Link next = 0;
  };
  struct Uses {
    Link start = 0;
    absl::flat_hash_set<UseId> seen;
  };

  struct Nodes {
    Link start = 0;
    uint32_t seen = 0;
  };

  Link add_start();
  // Gives the new link, or `after` if the producer does not take that node.
  Link add(Link after, const Step& producer, NodeId user, UseId use = UseId::None);

  Evaluator& evaluator_;
  const Graph& graph_;
  absl::flat_hash_map<std::pair<ValueId, const Step*>, Uses> uses_;
  absl::flat_hash_map<std::pair<ScopeId, const Step*>, Nodes> nodes_;
  std::vector<Entry> links_{1};
  absl::flat_hash_map<size_t, std::vector<ValueId>> constants_;  // by fingerprint
  absl::flat_hash_set<int64_t> sizes_of_recipes_;                // which have none until they are computed
  uint32_t values_seen_ = 0;
};

}  // namespace rw
