// Which variables are weights, and whether a .params file fits its network.

#include <absl/container/flat_hash_set.h>
#include <fmt/ranges.h>

#include "adapters/formats.h"
#include "adapters/mxnet/source.h"
#include "dsl/text.h"
#include "engine/compile/library.h"
#include "engine/ops/op_frame.h"
#include "engine/rewrite/inference.h"
#include "engine/text/notation.h"

namespace rw::mxnet {
namespace {

// A variable that a layer learns.
struct Weight {
  ValueId value;
  UseId use;
  Shape shape;  // as far as the layer's attributes tell it; empty if they do not even tell its rank
};

int64_t integer_attribute(const Graph& graph, NodeId node, std::string_view name, int64_t fallback = kAnyExtent) {
  const Datum* found = find_attribute(graph.attributes(node), name);
  return found != nullptr && found->is(Datum::Kind::Int) && found->integer > 0 ? found->integer : fallback;
}

Shape stated_shape(const Graph& graph, UseId use) {
  const NodeId layer = graph[use].user;
  const std::string_view op = graph.op_name(layer);
  const std::string_view role = operand_info(graph, use).name;
  const auto number = [&](std::string_view name) { return integer_attribute(graph, layer, name); };
  const int64_t width = std::max(number("num_filter"), number("num_hidden"));
  if (op == "LeakyReLU" || op.find("quantized") != std::string_view::npos) return {};
  if (role != "weight") return Shape{width};
  if (op == "FullyConnected") return Shape{width, kAnyExtent};
  if (op == "Embedding") return Shape{number("input_dim"), number("output_dim")};
  const Datum* kernel = find_attribute(graph.attributes(layer), "kernel");
  const Datum* layout = find_attribute(graph.attributes(layer), "layout");
  if (kernel == nullptr || !kernel->is(Datum::Kind::List)) return {};
  Shape shape = {width, kAnyExtent};
  if (op == "Deconvolution") {
    shape = {kAnyExtent, width < 0 ? width : width / integer_attribute(graph, layer, "num_group", 1)};
  }
  for (const Datum& size : kernel->list()) shape.push_back(size.integer);
  if (layout != nullptr && layout->is(Datum::Kind::String) && layout->text().ends_with('C')) {
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  }
  return shape;
}

// A bias may also be a column.
bool fits(Shape actual, const Shape& stated) {
  if (stated.size() == 1 && actual.size() == 2 && actual[1] == 1) actual.pop_back();
  return stated.empty() || std::ranges::equal(actual, stated, [](int64_t a, int64_t s) { return s < 0 || a == s; });
}

std::vector<Weight> weights_of(const Source& source, const Graph& graph) {
  std::vector<Weight> weights;
  for (const ValueId value : graph.value_ids()) {
    const UseId use = graph[value].origin < source.variables.size() ? learned_use(graph, value) : UseId::None;
    if (use == UseId::None) continue;
    weights.push_back({value, use, graph[use].value == value ? stated_shape(graph, use) : Shape()});
  }
  return weights;
}

std::string layer_of(const Graph& graph, const Weight& weight) { return describe(graph, graph[weight.use].user); }

// As `save_checkpoint` orders them.
std::vector<Weight> with_states_last(const Graph& graph, std::vector<Weight> weights) {
  std::ranges::stable_partition(weights, [&](const Weight& w) { return !operand_info(graph, w.use).is_auxiliary; });
  return weights;
}

struct Loss {
  const Weight* weight = nullptr;
  bool is_certain = true;
};

// The names come last, so they are lost. But MXNet saves in the graph's order, with or without the auxiliary states at
// the end, unless Python 2 shuffled them; so each shape goes to the first weight that can have it.
Loss first_loss(const Params& params, const Graph& graph, std::vector<Weight>& weights) {
  constexpr ptrdiff_t kFarthest = 2048;
  std::vector<Shape> shapes;
  for (const Array& array : params.arrays) shapes.push_back(array.tensor ? array.tensor->shape : Shape());
  if (params.broken_shape) shapes.push_back(*params.broken_shape);
  const auto is_of = [](const Shape& shape, const Weight& weight) { return fits(shape, weight.shape); };
  const auto explains = [&](const auto& order) {
    return std::ranges::mismatch(shapes, order, is_of).in1 == shapes.end();
  };
  std::vector<Weight> states_last = with_states_last(graph, weights);
  if (explains(states_last) || !explains(weights)) weights = std::move(states_last);
  const bool is_in_order = explains(weights);
  auto next = weights.begin();
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto end = next + std::min(kFarthest, weights.end() - next);
    const auto found = std::find_if(next, end, [&](const Weight& weight) { return is_of(shapes[i], weight); });
    if (found == end) continue;
    std::rotate(next, found, found + 1);
    if (i < params.arrays.size()) ++next;
  }
  return {next == weights.end() ? nullptr : &*next, is_in_order};
}

[[noreturn]] void report_early_end(const Params& params, const Graph& graph, std::vector<Weight> weights) {
  std::string where = fmt::format("in array {} of {}", params.arrays.size() + 1, params.stated_count);
  Loss loss;
  if (params.end == Params::End::InArrays) {
    if (params.stated_count == 0) where = "before its first array";
    loss = first_loss(params, graph, weights);
  } else {
    where = "in the names of its arrays";
    weights = with_states_last(graph, weights);
    absl::flat_hash_set<std::string_view> named;
    for (const Array& array : params.arrays) named.insert(array.name());
    const auto found =
        std::ranges::find_if(weights, [&](const Weight& w) { return !named.contains(graph[w.value].name); });
    if (found != weights.end()) loss.weight = &*found;
  }
  if (loss.weight == nullptr) throw FormatError(fmt::format("is cut short {}", where));
  throw FormatError(fmt::format("is cut short {}, so {}{} lacks {}", where, layer_of(graph, *loss.weight),
                                loss.is_certain ? "" : ", or a layer like it,", quote(graph[loss.weight->value].name)));
}

// The op definitions know what each layer asks of its weights, given the layers before it.
void check_requirements(Graph& graph) {
  const Library library(graph.dialect(), standard_library(), {});
  Evaluator evaluator(library, graph);
  Forms forms(evaluator);
  prepare(evaluator, forms);
  for (const NodeId node : graph.node_ids()) {
    bool has_weights = false;
    for (const UseId use : graph[node].operands) has_weights = has_weights || graph[graph[use].value].is_constant();
    if (!has_weights || graph[node].role != Node::Role::Compute) continue;
    evaluator.reset(0);
    evaluator.scope = graph[node].scope;
    OpFrame frame(evaluator, node);
    if (frame.has_unknown_attribute()) continue;
    frame.run_lets();
    for (const Requirement& requirement : frame.definition().requirements) {
      if (!frame.test(requirement.condition).is_false()) continue;
      std::vector<std::string> operands;
      for (const UseId use : graph[node].operands) {
        const Value& value = graph[graph[use].value];
        operands.push_back(fmt::format("{}: {}", quote(value.name), notation(graph, value.type)));
      }
      throw FormatError(fmt::format("does not fit {}: {}\n  it reads {}", describe(graph, node), requirement.message,
                                    fmt::join(operands, ", ")));
    }
  }
}

}  // namespace

UseId learned_use(const Graph& graph, ValueId variable) {
  constexpr int kFarthest = 3;
  ValueId value = variable;
  for (int step = 0; step < kFarthest && graph[value].use_count > 0; ++step) {
    for (const UseId use : graph.uses(value)) {
      if (operand_info(graph, use).is_learned()) return use;
    }
    const NodeId user = graph[graph[value].first_use].user;
    const std::string_view op = graph.op_name(user);
    if (op != "amp_cast" && op != "Reshape" && op != "_rnn_param_concat") break;
    value = graph[user].results.first;
    if (graph[value].use_count > 1) break;
  }
  return UseId::None;
}

// A layer may also take its weights from the caller, but they are then not named as MXNet names its own.
void mark_missing_weights(Graph& graph) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"weight", "bias", "gamma", "beta", "_mean", "_var", "_avg", "parameters", "alpha"});
  for (const NodeId input : graph[kMain].inputs) {
    const ValueId value = graph.boundary_value(input);
    const auto ends_it = [&](std::string_view ending) { return graph[value].name.ends_with(ending); };
    if (std::ranges::any_of(kEndings, ends_it) && learned_use(graph, value) != UseId::None) {
      graph.set_constant(value, {}, Value::Storage::Missing);
    }
  }
}

void check_weights(const Source& source, Graph& graph) {
  const std::vector<Weight> weights = weights_of(source, graph);
  if (source.params.end != Params::End::Whole) report_early_end(source.params, graph, weights);
  const bool is_foreign = source.strays.size() == source.params.arrays.size();
  for (const Weight& weight : weights) {
    const Value& value = graph[weight.value];
    const SymbolNode* stored = source.variables[value.origin].node;
    if (value.is_constant() && !fits(value.type->shape, weight.shape)) {
      const Type* needed = graph.interner.type({value.type->dtype, Type::Scaling::Settled, true, weight.shape});
      throw FormatError(fmt::format("does not fit {}: {} is {}, and the layer needs {}", layer_of(graph, weight),
                                    quote(value.name), notation(graph, value.type), notation(graph, needed)));
    }
    const bool is_expected = value.storage == Value::Storage::Missing || (is_foreign && !value.is_constant());
    if (is_expected && (stored == nullptr || stored->find(kExternalNote) == nullptr)) {
      throw FormatError(fmt::format("does not fit {}: it lacks {}", layer_of(graph, weight), quote(value.name)));
    }
  }
  check_requirements(graph);
}

}  // namespace rw::mxnet
