// AttributeProto, to the engine's datums and back. A datum's `encoding` holds its AttributeKind where nothing else
// would tell it: for an empty list, an array, a reference, and what rules cannot look into.
#pragma once

#include <deque>

#include "adapters/onnx/tensors.h"

namespace rw::onnx {

class AttributeReader {
 public:
  AttributeReader(SideFiles& side_files, std::function<ScopeId(std::string_view)> read_graph)
      : side_files_(side_files), read_graph_(std::move(read_graph)) {}

  // It lives as long as the reader. None for an element type that is left open.
  Attribute read(std::string_view proto, bool of_standard_op);

  // For an attribute or a graph that is copied whole, and so goes on naming the input's side files.
  void note_copied(std::vector<std::string_view> attributes, std::vector<std::string_view> graphs = {});

  bool saw_external_data = false;
  bool copies_external_data = false;

 private:
  Datum tensor(std::string_view proto);

  SideFiles& side_files_;
  std::function<ScopeId(std::string_view)> read_graph_;
  Arena arena_;
  std::deque<Tensor> tensors_;
};

// Throws Undefined for a value that no attribute can hold.
Message write_attribute(const Attribute& attribute, TensorWriter& tensors,
                        const std::function<Message(ScopeId)>& write_graph);

}  // namespace rw::onnx
