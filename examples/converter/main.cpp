// Lowers a small network for an accelerator, and checks that it computes what it did.
#include <rewrite/rewrite.h>

#include <cmath>
#include <iostream>

#include "network_adapter.h"

namespace converter {
namespace {

Network example() {
  Network network;
  Tensor* x = network.input = network.add_tensor({"x", {3}});
  const auto append = [&](const std::string& kind, int64_t size, const std::vector<Tensor>& constants) {
    const int line = static_cast<int>(network.layers.size()) + 1;
    Layer layer{kind, {x}, network.add_tensor({"t" + std::to_string(line), {size}}), false, line};
    for (const Tensor& constant : constants) layer.inputs.push_back(network.add_tensor(constant));
    x = network.output = network.add_layer(layer)->output;
  };
  append("Dense", 2, {{"w1", {2, 3}, {1, -2, 3, 0.5, 1, -1}}, {"b1", {2}, {0.25, 1}}});
  append("Scale", 2, {{"k", {2}, {0.5, -3}}});
  append("Relu", 2, {});
  append("Tanh", 2, {});
  append("Dense", 5, {{"w2", {5, 2}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}, {"b2", {5}, {1, 2, 3, 4, 5}}});
  return network;
}

rewrite::Data fits_accelerator(const rewrite::List& arguments) {
  constexpr int64_t kMostOutputs = 4;
  return arguments[0].as<rewrite::Array>().shape()[0] <= kMostOutputs;
}

rewrite::Data pack_weights(const rewrite::List& arguments) {
  const auto& weights = arguments[0].as<rewrite::Array>();
  const int64_t rows = weights.shape()[0];
  const int64_t columns = weights.shape()[1];
  const std::vector<float> plain = weights.elements<float>();
  std::vector<float> packed(plain.size());
  for (size_t i = 0; i < plain.size(); ++i) packed[i % columns * rows + i / columns] = plain[i];
  return rewrite::Array({columns, rows}, packed);
}

bool lowers_rightly(const char* rule_file) {
  Network network = example();
  const std::vector<float> input = {0.5, -0.25, 0.125};
  const std::vector<float> before = network.run(input);
  const Layer* tanh = network.layers[3].get();

  rewrite::RuleOptions options;
  options.functions = {{"fits_accelerator", fits_accelerator}, {"pack_weights", pack_weights}};
  NetworkAdapter adapter(network);
  const rewrite::Report report = rewrite::Rules::load(rule_file, options).apply(adapter);

  std::string listing;
  for (const auto& layer : network.layers) listing += layer->kind + ":" + std::to_string(layer->source_line) + " ";
  for (const rewrite::RuleReport& rule : report.rules) std::cout << rule.name << " " << rule.count << "\n";
  std::cout << listing << "\n";
  const std::vector<float> after = network.run(input);
  const auto is_near = [](float a, float b) { return std::abs(a - b) < 1e-5; };
  return listing == "PackedDense:0 Tanh:4 Dense:5 " && network.layers[1].get() == tanh &&
         std::equal(before.begin(), before.end(), after.begin(), after.end(), is_near);
}

}  // namespace
}  // namespace converter

int main(int argc, char** argv) try {
  return converter::lowers_rightly(argc > 1 ? argv[1] : "lower.rw") ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
