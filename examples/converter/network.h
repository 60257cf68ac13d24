// The converter's own graph, which knows nothing of rules.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace converter {

struct Tensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> weights;  // empty unless it is a constant
};

struct Layer {
  std::string kind;
  std::vector<Tensor*> inputs;
  Tensor* output = nullptr;
  bool relu = false;
  int source_line = 0;  // the converter's own note, which rules never see
};

struct Network {
  Tensor* add_tensor(Tensor tensor);
  Layer* add_layer(Layer layer);
  std::vector<float> run(const std::vector<float>& values) const;

  std::vector<std::unique_ptr<Tensor>> tensors;
  std::vector<std::unique_ptr<Layer>> layers;  // in running order
  Tensor* input = nullptr;
  Tensor* output = nullptr;
};

}  // namespace converter
