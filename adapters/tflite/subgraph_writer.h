// Writes one subgraph: what is untouched as a copy of its old table, and what is new from the graph.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "adapters/tflite/buffers.h"
#include "adapters/tflite/opcodes.h"

namespace rw::tflite {

// What the subgraphs of one model share.
struct Output {
  const Source& source;
  const Graph& graph;
  TableWriter writer;
  Buffers buffers;
  Opcodes opcodes;
  std::vector<int> subgraph_indices;                     // of each scope
  IdVector<ValueId, int> tensor_indices;                 // of each value, in its subgraph
  absl::flat_hash_map<int64_t, int32_t> stored_extents;  // of each dimension symbol, filled when first needed
};

class SubgraphWriter {
 public:
  // Numbers the tensors, and tells the buffers and opcodes which of them stay. `values` are the scope's live ones.
  SubgraphWriter(Output& output, ScopeId scope, std::span<const ValueId> values);

  Ref write();
  // -1 for one that is gone.
  int index_of_old_tensor(int64_t old_index) const {
    return old_index >= 0 && old_index < std::ssize(new_indices_) ? new_indices_[old_index] : -1;
  }
  // The control edges, as pairs of new operator indices.
  std::vector<std::pair<int, int>> dependencies() const;

 private:
  Table old_operator(NodeId node) const;
  bool keeps_opcode(NodeId node) const;
  void keep_tensor(int64_t old_index);
  Ref old_tensor(int64_t old_index, ValueId value);
  void add_shape(const Type& type, Fields& fields);
  Ref new_tensor(const Type& type, std::string_view name, uint32_t buffer, bool is_variable = false);
  Ref quantization(const Quantization& quantization);
  int32_t stored_extent(int64_t dimension);
  Ref indices(const auto& items, auto index_of_item);
  Ref write_operator(NodeId node);
  void add_new_options(NodeId node, Table lender, Fields& fields);

  Output& out_;
  const Graph& graph_;
  TableWriter& writer_;
  ScopeId scope_;
  Table old_;
  Vector<Table> old_tensors_;
  std::vector<ValueId> value_of_old_;
  std::vector<int> new_indices_;
  std::vector<ValueId> new_values_;
  std::vector<Ref> tensors_;
  std::vector<int32_t> scratch_;
};

}  // namespace rw::tflite
