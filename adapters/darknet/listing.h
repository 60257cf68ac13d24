// Turns a graph's edges back into Darknet's list, in which a layer reads the one before it, no index can name the
// input, and the outputs are the layers that nothing reads.
#pragma once

#include "engine/graph/graph.h"

namespace rw::darknet {

// Stands for the index of the network's input, which only the first layer can read.
constexpr int64_t kNetInput = -1;

// One layer. If it has no node, it only passes a value on: as a `[route]`, or as a pool of size 1 for the input.
struct Entry {
  NodeId node = NodeId::None;
  ValueId value = ValueId::None;
  std::vector<int64_t> inputs;  // the indices of the layers that it reads
  bool is_output = false;
};

// Layers keep their order, unless that of the outputs asks for another. Throws FormatError.
std::vector<Entry> list_layers(const Graph& graph);

// How many operands are layers. The rest are weights.
size_t layer_operand_count(const Graph& graph, NodeId node);

}  // namespace rw::darknet
