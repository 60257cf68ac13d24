#include "network.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace converter {
namespace {

using Numbers = std::vector<float>;

// `Dense` has a row of weights for each output, and `PackedDense` a column.
Numbers product(const Numbers& x, const Numbers& weights, Numbers sums, bool is_packed) {
  for (size_t out = 0; out < sums.size(); ++out) {
    for (size_t in = 0; in < x.size(); ++in) {
      sums[out] += x[in] * weights[is_packed ? in * sums.size() + out : out * x.size() + in];
    }
  }
  return sums;
}

}  // namespace

Tensor* Network::add_tensor(Tensor tensor) {
  return tensors.emplace_back(std::make_unique<Tensor>(std::move(tensor))).get();
}

Layer* Network::add_layer(Layer layer) { return layers.emplace_back(std::make_unique<Layer>(std::move(layer))).get(); }

Numbers Network::run(const Numbers& values) const {
  std::map<const Tensor*, Numbers> known;
  for (const auto& tensor : tensors) known[tensor.get()] = tensor->weights;
  known[input] = values;
  for (const auto& layer : layers) {
    const auto operand = [&](size_t index) { return known.at(layer->inputs.at(index)); };
    Numbers y = operand(0);
    if (layer->inputs.size() == 3) y = product(y, operand(1), operand(2), layer->kind == "PackedDense");
    for (size_t i = 0; i < y.size(); ++i) {
      if (layer->kind == "Scale") y[i] *= operand(1)[i];
      if (layer->kind == "Tanh") y[i] = std::tanh(y[i]);
      if (layer->kind == "Relu" || layer->relu) y[i] = std::max(y[i], 0.0F);
    }
    known[layer->output] = y;
  }
  return known.at(output);
}

}  // namespace converter
