// A node as the component that is written for it.
#pragma once

#include "adapters/kaldi/source.h"

namespace rw::kaldi {

struct Layer {
  std::string name;  // for messages
  std::string_view op;
  const Layout* layout = nullptr;
  std::span<const Attribute> attributes;
  std::vector<ValueId> weights;
  int64_t input_width = kAnyExtent;
  int64_t output_width = kAnyExtent;
  // The component that it was, or took its weights from, or replaced; null if there is none.
  const Component* model = nullptr;
  bool is_unchanged = false;  // so the model's bytes will do
};

// All throw FormatError, naming the node.
Layer layer_of(const Graph& graph, const Source& source, NodeId node);
// What the layer leaves unsaid comes from its model, if that has the same type.
void write_fields(const Graph& graph, const Layer& layer, Encoder& encoder);
std::string config_line(const Graph& graph, const Layer& layer, const std::string& name);
int64_t known_width(int64_t width, std::string_view owner);

}  // namespace rw::kaldi
