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
  const IdRange<UseId> operands{node.operands.first, static_cast<uint32_t>(present_operand_count(graph, id))};
  NodeView view{&op_of(id), arena.list_of(operands, [&](UseId use) { return Datum::of(graph[use].value, use); }).list(),
                graph.attributes(id), node.results};
  if (node.role != Node::Role::Compute) {
    view.attributes = arena.copy<Attribute>(std::array<Attribute, 2>{
        {{"name", Datum::of(graph.node_name(id))}, {"index", Datum::of_size(graph.place_in_interface(id))}}});
  }
  return view;
}

Datum Evaluator::listed(IdRange<ValueId> values) {
  constexpr size_t kLong = 64;
  if (values.size() < kLong) return arena.list_of(values, [](ValueId value) { return Datum::of(value); });
  std::vector<Datum>& items = long_lists_[{values.first, values.count}];
  while (items.size() < values.size()) items.push_back(Datum::of(values[items.size()]));
  return Datum::of(items);
}

std::optional<NodeView> Evaluator::producer_view(Datum value) {
  ++close_looks;
  const NodeId node = value.is(Datum::Kind::Node) ? value.node() : graph[value.value()].producer;
  if (node != NodeId::None) return view(node);
  const NodeView* drafted = maker == nullptr ? nullptr : maker->producer_of(value.value());
  return drafted == nullptr ? std::nullopt : std::optional(*drafted);
}

ValueId Evaluator::behind_identities(ValueId value) {
  constexpr size_t kLong = 16;
  const auto copied_by = [&](ValueId copy) {
    const NodeId producer = graph[copy].producer;
    if (producer == NodeId::None || !op_of(producer).is(Trait::Identity) || graph[producer].operands.empty()) {
      return ValueId::None;
    }
    const UseId use = graph[producer].operands.first;
    return graph[use].value == ValueId::None || graph.is_back_edge(use) ? ValueId::None : graph[use].value;
  };
  ValueId start = value;
  size_t length = 0;
  for (ValueId earlier = copied_by(start); earlier != ValueId::None; earlier = copied_by(start), ++length) {
    if (const auto known = chain_starts_.find(start); known != chain_starts_.end()) {
      start = known->second;
      break;
    }
    start = earlier;
  }
  for (size_t i = 0; length > kLong && i < length; ++i, value = copied_by(value)) chain_starts_[value] = start;
  return start;
}

void Evaluator::note_moved(std::span<const UseId> uses) {
  for (size_t i = 0; !chain_starts_.empty() && i < uses.size(); ++i) {
    const Use& use = graph[uses[i]];
    if (!op_of(use.user).is(Trait::Identity)) continue;
    const auto source = chain_starts_.find(use.value);
    const ValueId start = source == chain_starts_.end() ? use.value : source->second;
    for (const ValueId copy : graph[use.user].results) {
      const auto known = chain_starts_.find(copy);
      if (known != chain_starts_.end() && known->second != start) forget_identities();
    }
  }
}

ValueId Evaluator::stored_constant(ValueId value) {
  ++close_looks;
  if (graph[value].is_constant()) return value;
  const ValueId start = behind_identities(value);
  return graph[start].is_constant() ? start : ValueId::None;
}

Datum Evaluator::known_value(ValueId value) {
  if (const ValueId stored = stored_constant(value); stored != ValueId::None) return Datum::of(&graph.constant(stored));
  if (const Datum* found = known_values.find(value)) return *found;
  const uint64_t stops = depth_stops_;
  const auto remember = [&](ValueId result, Datum held) {
    if (held.is_none() || held.is_unknown()) held = Datum::unknown("a value is not known before the model runs");
    // From a nearer start, the limit would not have been met.
    return known_values.keep(result, held, stops == depth_stops_ || held.is(Datum::Kind::Tensor));
  };
  const std::optional<NodeView> producer = producer_view(Datum::of(value));
  if (!producer || value_depth_ >= limits::kValueDepth) {
    depth_stops_ += producer ? 1 : 0;
    return remember(value, Datum::none());
  }
  const Scoped depth(value_depth_, value_depth_ + 1);
  OpFrame frame(*this, *producer);
  // A definition gives all results at once.
  constexpr size_t kManyResults = 16;
  for (const ValueId other : producer->results.size() > kManyResults ? producer->results : IdRange<ValueId>()) {
    if (other != value && known_values.find(other) == nullptr) remember(other, frame.value_of(other));
  }
  return remember(value, frame.value_of(value));
}

}  // namespace rw
