// Makes the graph's nodes, for nnet3 and nnet1 alike.
#include <fmt/format.h>

#include "adapters/formats.h"
#include "adapters/kaldi/source.h"
#include "engine/passes/surgery.h"
#include "engine/settle.h"

namespace rw::kaldi {
namespace {

std::vector<ValueId> operands_of(Graph& graph, Source& source, Component& component, ValueId input) {
  std::vector<ValueId> operands = {input};
  for (Weight& weight : component.weights) {
    if (weight.value == ValueId::None && weight.type.dtype != DType::Unknown) {
      const std::string name = fmt::format("{}/w{}", component.name, operands.size());
      weight.value = graph.add_value(kMain, graph.interner.type(weight.type), graph.interner.text(name),
                                     source.add({nullptr, &component, &weight}));
      if (weight.tensor) graph.set_constant(weight.value, *weight.tensor);
    }
    operands.push_back(weight.value);
  }
  return operands;
}

// The parts of a composite were nodes for as long as it took to learn their widths. The last becomes the whole.
void merge_parts(Graph& graph, Source& source, NodeId last, Component& composite, std::vector<ValueId>& released) {
  std::vector<NodeId> others;
  ValueId input = graph.operand(last, 0);
  for (; graph[input].name.empty(); input = graph.operand(others.back(), 0)) others.push_back(graph[input].producer);
  for (const UseId use : graph[last].operands) released.push_back(graph[use].value);
  graph.reform(last, graph.interner.op(op_name_of(composite)), operands_of(graph, source, composite, input),
               graph.interner.attributes(composite.attributes));
  for (const NodeId node : others) graph.erase_node(node, released);
}

// Rules leave a node that nothing reads only if it is held.
void hold_unused(Graph& graph, Source& source) {
  Region needed(graph, {});
  for (const NodeId output : graph[kMain].outputs) needed.add(output);
  for (NodeId node = graph[kMain].last; node != NodeId::None; node = graph[node].previous) {
    if (graph[node].role != Node::Role::Compute || graph[node].origin == kNoOrigin || needed.contains(node)) continue;
    needed.add(node);
    source.holders.push_back(
        graph.add_boundary(Node::Role::Keep, kMain, graph[node].results.first, graph[node].origin));
  }
}

}  // namespace

ValueId add_frames(Graph& graph, std::string_view name, int64_t width, Origin origin) {
  const Type type{DType::F32, Type::Scaling::Settled, true, {graph.interner.symbols.named("frames"), width}};
  return graph.add_value(kMain, graph.interner.type(type), name, origin);
}

NodeId add_op(Graph& graph, std::string_view op, std::span<const ValueId> operands, IdRange<ValueId> results,
              std::span<const Attribute> attributes, Origin origin) {
  return graph.add_node({.op = graph.interner.op(op),
                         .attributes = graph.interner.attributes(attributes),
                         .results = results,
                         .scope = kMain,
                         .origin = origin},
                        operands);
}

std::string op_name_of(const Component& component) {
  return fmt::format("{}{}", component.layout == nullptr ? kCustomPrefix : "", component.type);
}

NodeId add_component(Graph& graph, Source& source, Component& component, ValueId input, ValueId result) {
  component.is_used = true;
  if (component.parts.empty()) {
    return add_op(graph, op_name_of(component), operands_of(graph, source, component, input), {result, 1},
                  component.attributes, graph[result].origin);
  }
  for (Component& part : std::span(component.parts).first(component.parts.size() - 1)) {
    const ValueId inner = add_frames(graph, {}, part.output_width);
    graph.set_node_name(add_component(graph, source, part, std::exchange(input, inner), inner), component.name);
  }
  return add_component(graph, source, component.parts.back(), input, result);
}

void add_output(Graph& graph, ValueId value, std::string_view name, Origin origin) {
  if (graph.is_interface(value)) {
    const ValueId copy = add_frames(graph, name, kAnyExtent);
    add_op(graph, "Identity", {&value, 1}, {copy, 1});
    value = copy;
  } else {
    if (graph[value].origin != kNoOrigin) {
      graph.set_node_name(graph[value].producer, graph[value].name);
      graph.aliases.emplace(graph[value].name, value);
    }
    graph.rename(value, name);
  }
  graph.add_boundary(Node::Role::Output, kMain, value, origin);
}

void finish_graph(Graph& graph, Source& source) {
  try {
    settle(graph, standard_library());
  } catch (const Undefined& cause) {
    throw FormatError(cause.what());
  }
  std::vector<ValueId> released;
  for (const NodeId node : graph.node_ids()) {
    Component* component = source.entry(graph[node].origin).component;
    if (component == nullptr) continue;
    if (!component->parts.empty()) merge_parts(graph, source, node, *component, released);
    component->input_width = width_of(graph, graph.operand(node, 0));
    component->output_width = width_of(graph, graph[node].results.first);
  }
  for (const ValueId value : released) {
    if (value != ValueId::None && !graph[value].erased && graph[value].use_count == 0) graph.erase_value(value);
  }
  hold_unused(graph, source);
}

}  // namespace rw::kaldi
