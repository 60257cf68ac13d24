#include "adapters/tf/hint_stub.h"

#include <fmt/format.h>

#include "engine/tensor/elements.h"

namespace rw::tf {
namespace {

const Type* type_of(Graph& graph, const Port& port) {
  Type type = *graph[port.markers[0]].type;
  if (port.is_stacked && type.ranked) type.shape.insert(type.shape.begin(), std::ssize(port.markers));
  return graph.interner.type(type);
}

IdRange<ValueId> add(Graph& graph, std::string_view op, std::string_view name, std::span<const ValueId> operands,
                     std::span<const Type* const> types, std::initializer_list<Attribute> attributes, NodeId before) {
  const IdRange<ValueId> results(static_cast<ValueId>(graph.value_ids().size()), static_cast<uint32_t>(types.size()));
  for (size_t i = 0; i < types.size(); ++i) {
    graph.add_value(graph[before].scope, types[i],
                    graph.interner.text(i == 0 ? std::string(name) : fmt::format("{}:{}", name, i)));
  }
  graph.add_node({.op = graph.interner.op(op),
                  .attributes = graph.interner.attributes(attributes),
                  .results = results,
                  .scope = graph[before].scope},
                 operands, before);
  return results;
}

ValueId operand_for(Graph& graph, const Port& port, NodeId before) {
  if (!port.is_stacked) return port.markers[0];
  const Type* type = type_of(graph, port);
  return add(graph, "Pack", fmt::format("OpHintStack-{}", graph[port.markers[0]].name), port.markers, {&type, 1},
             {{"N", Datum::of_size(port.markers.size())}, {"T", Datum::of(type->dtype)}}, before)
      .first;
}

IdRange<ValueId> items_for(Graph& graph, const Port& port, ValueId result, NodeId before) {
  if (!port.is_stacked) return {result, 1};
  const std::vector<const Type*> types(port.markers.size(), graph[port.markers[0]].type);
  return add(graph, "Unpack", fmt::format("OpHintUnstack-{}", graph[port.markers[0]].name), {&result, 1}, types,
             {{"num", Datum::of_size(types.size())}, {"T", Datum::of(types[0]->dtype)}}, before);
}

}  // namespace

void add_stub(Graph& graph, const Hint& hint, std::vector<NodeId>& fed, std::vector<ValueId>& released) {
  const NodeId before = hint.output_markers[0];
  const Tensor absent = tensor_of(DType::F32, {1}, std::vector{-1.0});
  const Type* absent_type = graph.interner.type(Type::of(absent));
  std::vector<ValueId> operands(hint.inputs.rbegin()->first + 1);
  if (operands.size() > hint.inputs.size()) {
    const ValueId filler =
        graph.add_value(graph[before].scope, absent_type, graph.interner.text(fmt::format("Const{}", hint.uuid)));
    graph.set_constant(filler, absent);
    std::ranges::fill(operands, filler);
  }
  std::vector<Datum> indices;
  for (const auto& [index, port] : hint.inputs) {
    operands[index] = operand_for(graph, port, before);
    indices.push_back(Datum::of_int(index));
  }
  std::vector<const Type*> types(hint.outputs.rbegin()->first + 1, absent_type);
  for (const auto& [index, port] : hint.outputs) types[index] = type_of(graph, port);
  const IdRange<ValueId> results = add(graph, fmt::format("custom.{}", hint.name), hint.uuid, operands, types,
                                       {{kInputIndices, Datum::of(std::span<const Datum>(indices))}}, before);
  for (const auto& [index, port] : hint.outputs) {
    const IdRange<ValueId> items = items_for(graph, port, results[index], before);
    for (size_t i = 0; i < items.size(); ++i) {
      const NodeId marker = graph[port.markers[i]].producer;
      released.push_back(graph.operand(marker, 0));
      graph.reform(marker, graph[marker].op, std::array{items[i]}, graph[marker].attributes);
      fed.push_back(marker);
    }
  }
}

}  // namespace rw::tf
