// The op that stands for a hinted region, with the Pack and Unpack ops of its stacked ports.
#pragma once

#include "adapters/tf/hint_markers.h"

namespace rw::tf {

// Lists the operands of a stub that are no fillers.
constexpr std::string_view kInputIndices = "_tflite_input_indices";

// The markers of the hint's outputs then read the stub. Appends them to `fed`, and what they read before to `released`.
// The scope needs sorting afterwards.
void add_stub(Graph& graph, const Hint& hint, std::vector<NodeId>& fed, std::vector<ValueId>& released);

}  // namespace rw::tf
