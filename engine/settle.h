// For the adapter of a format whose files state neither the order of their nodes nor the sizes of their values.
#pragma once

#include "engine/graph/graph.h"
#include "engine/standard_library.h"

namespace rw {

// Sorts the nodes, with a back edge into an op that `delays` wherever a cycle needs one, and fills in the extents that
// the ops' definitions give. Throws Undefined, naming the node, for any other cycle and for a node that breaks its
// definition. The graph has one scope, and its values have their ranks.
void settle(Graph& graph, const StandardLibrary& standard);

}  // namespace rw
