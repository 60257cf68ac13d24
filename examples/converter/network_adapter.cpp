// The id of a tensor, or of a layer, is its place in the network's list.
#include "network_adapter.h"

#include <algorithm>

namespace converter {

rewrite::Graph NetworkAdapter::describe() {
  rewrite::Graph graph;
  std::map<const Tensor*, rewrite::Id> ids;
  for (const auto& tensor : network_.tensors) {
    ids[tensor.get()] = graph.values.size();
    rewrite::Value& value =
        graph.values.emplace_back(rewrite::Value{tensor->name, {rewrite::DType::F32, tensor->shape}});
    const std::string_view bytes(reinterpret_cast<const char*>(tensor->weights.data()),
                                 tensor->weights.size() * sizeof(float));
    if (!bytes.empty()) value.constant.emplace(rewrite::DType::F32, tensor->shape, bytes, nullptr);
  }
  for (const auto& layer : network_.layers) {
    rewrite::Node& node = graph.nodes.emplace_back(rewrite::Node{layer->kind, {}, {ids.at(layer->output)}});
    for (const Tensor* input : layer->inputs) node.operands.push_back(ids.at(input));
    if (layer->relu) node.attributes["relu"] = true;
  }
  graph.inputs = {ids.at(network_.input)};
  graph.outputs = {ids.at(network_.output)};
  return graph;
}

void NetworkAdapter::replay(const rewrite::Journal& journal) {
  auto& tensors = network_.tensors;
  for (const auto& [id, value] : journal.added_values) {
    network_.add_tensor({value.name, value.type.shape.value(),
                         value.constant ? value.constant->elements<float>() : std::vector<float>()});
  }
  for (const auto& [id, value] : journal.changed_values) tensors[id]->name = value.name;

  const auto connect = [&](Layer& layer, const rewrite::Node& node) {
    layer.inputs.clear();
    for (const rewrite::Id operand : node.operands) layer.inputs.push_back(tensors[operand].get());
    layer.output = tensors[node.results.at(0)].get();
    layer.relu = node.attributes.count("relu") == 1 && node.attributes.at("relu").as<bool>();
  };
  for (const auto& [id, node] : journal.added_nodes) connect(*network_.add_layer({node.op}), node);
  for (const auto& [id, node] : journal.changed_nodes) connect(*network_.layers[id], node);
  network_.input = tensors[journal.inputs.at(0)].get();
  network_.output = tensors[journal.outputs.at(0)].get();

  // Removed layers are those that the order leaves out.
  std::vector<std::unique_ptr<Layer>> ordered;
  for (const rewrite::Id id : journal.order) ordered.push_back(std::move(network_.layers[id]));
  network_.layers = std::move(ordered);
  for (const rewrite::Id id : journal.removed_values) tensors[id].reset();
  tensors.erase(std::remove(tensors.begin(), tensors.end(), nullptr), tensors.end());
}

}  // namespace converter
