// In a version-1 loop, an op can read only what lies in the loop's frame. A constant gets there by a control edge.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "adapters/tf/source.h"

namespace rw::tf {

class Frames {
 public:
  // Throws FormatError if an op reads across the border of a loop.
  Frames(const Source& source, const Graph& graph, ScopeId scope);

  // A node that runs in each turn of the loop that this one lies in; None outside all loops.
  NodeId anchor_of(NodeId node) const;

 private:
  struct Frame {
    size_t parent = 0;
    NodeId anchor = NodeId::None;
  };
  struct Place {
    size_t runs_in = 0;
    size_t gives_to = 0;
  };

  std::vector<Frame> frames_ = {{}};
  absl::flat_hash_map<NodeId, Place> places_;
};

}  // namespace rw::tf
