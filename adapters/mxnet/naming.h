// The names in the file. The graph names values, and MXNet names an output after its node and that node's op.
#pragma once

#include <deque>

#include "adapters/mxnet/source.h"

namespace rw::mxnet {

class Naming {
 public:
  Naming(const Source& source, const Graph& graph);

  std::string_view of_node(NodeId node) const;
  // Of an input or a constant.
  std::string_view of_variable(ValueId value) const { return variables_.at(value); }
  // Not null for a value of the interface that needs another op to carry its name.
  const Label* carrier_of(ValueId value) const;

 private:
  Label label_of(ValueId value) const;
  void name_interface(ValueId value);
  void name_variables();
  std::string wanted_name(ValueId constant) const;

  const Source& source_;
  const Graph& graph_;
  absl::flat_hash_map<NodeId, std::string_view> nodes_;  // those that the interface names
  absl::flat_hash_map<ValueId, std::string_view> variables_;
  absl::flat_hash_map<ValueId, Label> carriers_;
  std::deque<std::string> made_;
};

// An input of the model, or a constant.
bool is_variable(const Graph& graph, ValueId value);

}  // namespace rw::mxnet
