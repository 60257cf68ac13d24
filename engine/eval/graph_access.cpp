// The part of the evaluator that ties the program's ops to the graph's nodes.
#include <re2/re2.h>

#include "dsl/limits.h"
#include "engine/eval/evaluator.h"
#include "engine/ops/op_frame.h"

namespace rw {

Evaluator::Evaluator(const OpTable& ops, Graph& graph)
    : table(ops),
      conventions(ops.conventions()),
      graph(graph),
      names(graph),
      flow(graph),
      known_values(graph),
      arena(first_block_) {}
Evaluator::~Evaluator() = default;

const re2::RE2& Evaluator::regex(std::string_view pattern) {
  auto found = regexes_.find(pattern);
  if (found == regexes_.end()) {
    found = regexes_.emplace(pattern, std::make_unique<RE2>(std::string(pattern), RE2::Quiet)).first;
  }
  if (!found->second->ok()) throw Misuse("bad regular expression: " + found->second->error());
  return *found->second;
}

const Op& Evaluator::link(OpId id) {
  ops_.resize(graph.interner.op_count());
  const std::string_view name = graph.interner.op_name(id);
  const Op* declared = table.find_op(name);
  return *(ops_[id] = declared != nullptr ? declared : &undeclared_ops_.emplace_back(std::string(name)));
}

NodeView Evaluator::view(NodeId id) {
  const Node& node = graph[id];
  IdRange<UseId> operands = node.operands;
  while (!operands.empty() && graph[operands[operands.size() - 1]].value == ValueId::None) --operands.count;
  NodeView view{&op_of(id), arena.list_of(operands, [&](UseId use) { return Datum::of(graph[use].value, use); }).list(),
                graph.attributes(id), node.results};
  if (node.role != Node::Role::Compute) {
    const Scope& scope = graph[node.scope];
    const std::vector<NodeId>& interface = node.role == Node::Role::Input ? scope.inputs : scope.outputs;
    view.attributes = arena.copy<Attribute>(
        std::array<Attribute, 2>{{{"name", Datum::of(graph.node_name(id))},
                                  {"index", Datum::of_int(std::ranges::find(interface, id) - interface.begin())}}});
  }
  return view;
}

std::optional<NodeView> Evaluator::producer_view(Datum value) {
  ++close_looks;
  const NodeId node = value.is(Datum::Kind::Node) ? value.node() : graph[value.value()].producer;
  if (node != NodeId::None) return view(node);
  const NodeView* drafted = maker == nullptr ? nullptr : maker->producer_of(value.value());
  return drafted == nullptr ? std::nullopt : std::optional(*drafted);
}

ValueId Evaluator::stored_constant(ValueId value) {
  ++close_looks;
  while (!graph[value].is_constant()) {
    const NodeId producer = graph[value].producer;
    if (producer == NodeId::None || !op_of(producer).is(Trait::Identity) || graph[producer].operands.empty()) {
      return ValueId::None;
    }
    const UseId use = graph[producer].operands.first;
    if (graph[use].value == ValueId::None || graph.is_back_edge(use)) return ValueId::None;
    value = graph[use].value;
  }
  return value;
}

Datum Evaluator::known_value(ValueId value) {
  if (const ValueId stored = stored_constant(value); stored != ValueId::None) return Datum::of(&graph.constant(stored));
  if (const Datum* found = known_values.find(value)) return *found;
  const uint64_t stops = depth_stops_;
  Datum result = Datum::unknown("a value is not known before the model runs");
  const std::optional<NodeView> producer = producer_view(Datum::of(value));
  if (producer && value_depth_ < limits::kValueDepth) {
    const Scoped depth(value_depth_, value_depth_ + 1);
    const Datum computed = OpFrame(*this, *producer).value_of(value);
    if (!computed.is_unknown()) result = computed;
  } else if (producer) {
    ++depth_stops_;
  }
  // From a nearer start, the limit would not have been met.
  return known_values.keep(value, result, stops == depth_stops_ || result.is(Datum::Kind::Tensor));
}

}  // namespace rw
