// `base.member`
#include <limits>

#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

constexpr auto kMembers = std::to_array<NamedMember>({
    {"name", Member::Name},       {"dtype", Member::DType},
    {"rank", Member::Rank},       {"shape", Member::Shape},
    {"size", Member::Size},       {"static", Member::Static},
    {"type", Member::Type},       {"quantized", Member::Quantized},
    {"scale", Member::Scale},     {"zero_point", Member::ZeroPoint},
    {"axis", Member::Axis},       {"range", Member::Range},
    {"sparse", Member::Sparse},   {"uses", Member::Uses},
    {"users", Member::Users},     {"op", Member::Op},
    {"attrs", Member::Attrs},     {"inputs", Member::Inputs},
    {"outputs", Member::Outputs}, {"node_name", Member::NodeName},
    {"value", Member::Value},     {"control_inputs", Member::ControlInputs},
});

[[noreturn]] void no_such_member(const Datum& base, std::string_view name) {
  throw Misuse(fmt::format("{} has no `.{}`", kind_name(base), name));
}

Datum one_or_list(Evaluator& evaluator, const auto& numbers, auto convert) {
  return numbers.size() == 1 ? convert(numbers[0]) : evaluator.arena.list_of(numbers, convert);
}

// The real values that the type can hold.
Datum range_of(Evaluator& evaluator, const Type& type) {
  const auto pair = [&](Datum low, Datum high) { return evaluator.arena.list(std::array{low, high}); };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (!is_integer(type.dtype)) return pair(Datum::of_real(-kInfinity), Datum::of_real(kInfinity));
  if (!type.quantization) return pair(Datum::of_int(lowest(type.dtype)), Datum::of_int(highest(type.dtype)));
  double low = kInfinity;
  double high = -kInfinity;
  for (size_t i = 0; i < type.quantization->scale.size(); ++i) {
    const auto zero_point = static_cast<double>(type.quantization->zero_point[i]);
    low = std::min(low, (static_cast<double>(lowest(type.dtype)) - zero_point) * type.quantization->scale[i]);
    high = std::max(high, (static_cast<double>(highest(type.dtype)) - zero_point) * type.quantization->scale[i]);
  }
  return pair(Datum::of_single(static_cast<float>(low)), Datum::of_single(static_cast<float>(high)));
}

Datum quantization_member(Evaluator& evaluator, const Type& type, Member which) {
  if (which == Member::Quantized && type.scaling == Type::Scaling::Needed) return Datum::of_bool(true);
  if (type.scaling != Type::Scaling::Settled) return Datum::unknown("a value's quantization is still open");
  const Quantization* quantization = type.quantization.get();
  if (which == Member::Quantized) return Datum::of_bool(quantization != nullptr);
  if (quantization != nullptr && quantization->opaque != 0) {
    return Datum::unknown("a value has blockwise or custom quantization");
  }
  if (which == Member::Range) return range_of(evaluator, type);
  if (quantization == nullptr) return Datum::none();
  if (which == Member::Scale) return one_or_list(evaluator, quantization->scale, Datum::of_single);
  if (which == Member::ZeroPoint) return one_or_list(evaluator, quantization->zero_point, Datum::of_int);
  return quantization->per_axis() ? Datum::of_int(quantization->axis) : Datum::none();
}

Datum type_member(Evaluator& evaluator, const Type* type, Member which) {
  switch (which) {
    case Member::Type: return Datum::of(type);
    case Member::Static: return Datum::of_bool(type->is_static());
    case Member::DType:
      return type->dtype == DType::Unknown ? Datum::unknown("an element type is not known") : Datum::of(type->dtype);
    case Member::Rank:
    case Member::Shape:
    case Member::Size: break;
    default: return quantization_member(evaluator, *type, which);
  }
  if (!type->ranked) return Datum::unknown("a value's rank is not known");
  if (which == Member::Rank) return Datum::of_size(type->shape.size());
  if (which == Member::Shape) return shape_datum(evaluator, type->shape);
  return size_datum(evaluator, type->shape);
}

Datum users_of(Evaluator& evaluator, ValueId value) {
  const Graph& graph = evaluator.graph;
  std::vector<NodeId> users;
  for (const UseId use : graph.uses(value)) {
    if (graph[graph[use].user].role != Node::Role::Keep) users.push_back(graph[use].user);
  }
  std::ranges::sort(users, {}, [&](NodeId user) { return std::pair(graph[user].scope, graph[user].order); });
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return evaluator.arena.list_of(users, [&](NodeId user) { return evaluator.handle(user); });
}

Datum producer_member(Evaluator& evaluator, const Datum& base, Member which) {
  const NodeId producer = node_behind(evaluator.graph, base);
  // A view lists all the operands.
  if (producer != NodeId::None && which == Member::Op) return Datum::of(&evaluator.op_of(producer));
  if (producer != NodeId::None && which == Member::Outputs) return evaluator.listed(evaluator.graph[producer].results);
  const std::optional<NodeView> node = evaluator.producer_view(base);
  switch (which) {
    case Member::Op: return node ? Datum::of(node->op) : Datum::none();
    case Member::Attrs:
      return node ? OpFrame(evaluator, *node).all_attributes() : Datum::of(std::span<const Attribute>());
    case Member::Inputs: return Datum::of(node ? node->operands : std::span<const Datum>());
    default: return evaluator.listed(node ? node->results : IdRange<ValueId>());
  }
}

// The one that `graph` means.
ScopeId model_scope(const Evaluator& evaluator) {
  return evaluator.graph[evaluator.scope].kind == Scope::Kind::Entry ? evaluator.scope : ScopeId{};
}

Datum graph_member(Evaluator& evaluator, const Datum& base, Member which, std::string_view name) {
  const Graph& graph = evaluator.graph;
  if (base.is(Kind::Scope) && base.size > 0) {
    if (which != Member::Inputs && which != Member::Outputs) no_such_member(base, name);
    return Datum::of(evaluator.maker->boundary_of(base, which));
  }
  const ScopeId id = base.is(Kind::Scope) ? base.scope() : model_scope(evaluator);
  if (which == Member::Name) return Datum::of(graph[id].name);
  if (which != Member::Inputs && which != Member::Outputs) no_such_member(base, name);
  return evaluator.arena.list_of(which == Member::Inputs ? graph[id].inputs : graph[id].outputs,
                                 [&](NodeId node) { return Datum::of(graph.boundary_value(node)); });
}

Shape literal_shape(Evaluator& evaluator, const Datum& literal) {
  if (!literal.is(Kind::List)) {
    return literal.is(Kind::Tensor) || literal.is(Kind::Value) ? type_of(evaluator, literal)->shape : Shape();
  }
  Shape shape = literal.size == 0 ? Shape() : literal_shape(evaluator, literal.items[0]);
  shape.insert(shape.begin(), literal.size);
  return shape;
}

}  // namespace

std::span<const NamedMember> member_names() { return kMembers; }

std::optional<bool> is_in_interface(Evaluator& evaluator, const Datum& item, Member which) {
  if ((which != Member::Inputs && which != Member::Outputs) || !item.is(Kind::Value) ||
      evaluator.stored_constant(item.value()) != ValueId::None) {
    return std::nullopt;
  }
  const Graph& graph = evaluator.graph;
  const auto is_the_models = [&](NodeId node, Node::Role role) {
    return node != NodeId::None && graph[node].role == role && graph[node].scope == model_scope(evaluator);
  };
  const Value& value = graph[item.value()];
  if (which == Member::Inputs) return is_the_models(value.producer, Node::Role::Input);
  for (UseId use = value.first_use; value.boundary_uses > 0 && use != UseId::None; use = graph[use].next) {
    if (is_the_models(graph[use].user, Node::Role::Output)) return true;
  }
  return false;
}

const Type* type_of(Evaluator& evaluator, Datum datum) {
  if (datum.is(Kind::Value)) return evaluator.graph[datum.value()].type;
  if (datum.is(Kind::Type)) return datum.type;
  Type type = Type::open();
  if (datum.is(Kind::DType)) {
    type.dtype = datum.dtype();
    if (!is_integer(type.dtype)) type.scaling = Type::Scaling::Settled;
  } else if (datum.is(Kind::Tensor) && !datum.tensor->weak) {
    type = Type::of(*datum.tensor);
  } else if (datum.is(Kind::Tensor) || datum.is(Kind::List) || datum.is_number() || datum.is(Kind::Symbol)) {
    type.ranked = true;
    type.shape = datum.is(Kind::Tensor) ? datum.tensor->shape : literal_shape(evaluator, datum);
  } else if (datum.is_none()) {
    throw Undefined("an absent operand has no type");
  } else if (!datum.is_unknown()) {
    throw Misuse(fmt::format("{} has no type", kind_name(datum)));
  }
  return evaluator.graph.interner.type(type);
}

Datum member(Evaluator& evaluator, Datum base, Member which, std::string_view name) {
  const Graph& graph = evaluator.graph;
  if (base.is_unknown()) return base;
  if (base.is_none()) return Datum::fault(evaluator.text("none has no `.{}`", name));
  if (base.is(Kind::List) && base.has(Datum::kResults) && base.size > 0) base = base.items[0];
  if (base.is(Kind::Attributes)) {
    const Datum* found = find_attribute(base.attributes(), name);
    return found == nullptr ? Datum::none() : *found;
  }
  if (base.is(Kind::Op)) {
    return which == Member::Name ? Datum::of(base.op->name()) : Datum::of_bool(base.op->has_tag(name));
  }
  const bool is_of_type = which >= Member::DType && which <= Member::Range;
  if (is_of_type && base.is(Kind::Value)) return type_member(evaluator, graph[base.value()].type, which);
  if (base.kind >= Kind::Value) ++evaluator.close_looks;
  if (base.is(Kind::Scope) || base.is(Kind::Model)) return graph_member(evaluator, base, which, name);
  if (base.is(Kind::DType) && which == Member::Name) return Datum::of(name_of(base.dtype()));
  if (which == Member::Other) no_such_member(base, name);
  if (which >= Member::Op && which <= Member::Outputs && (base.is(Kind::Value) || base.is(Kind::Node))) {
    return producer_member(evaluator, base, which);
  }
  if (base.is(Kind::Node)) {
    if (which == Member::Name || which == Member::NodeName) return Datum::of(graph.node_name(base.node()));
    return Datum::fault(evaluator.text("an op without results has no `.{}`", name));
  }
  if (is_of_type) return type_member(evaluator, type_of(evaluator, base), which);
  if (which == Member::Value) return as_scalar(evaluator, base);
  if (which == Member::Sparse) {
    return Datum::of_bool(base.is(Kind::Value) && graph[base.value()].storage == Value::Storage::Sparse);
  }
  if (!base.is(Kind::Value)) no_such_member(base, name);

  const Value& value = graph[base.value()];
  if (which == Member::ControlInputs) {
    const auto awaited =
        value.producer == NodeId::None ? std::span<const NodeId>() : graph.control_inputs(value.producer);
    return evaluator.arena.list_of(awaited, [&](NodeId node) { return evaluator.handle(node); });
  }
  if (which == Member::Uses) return Datum::of_int(value.use_count + (value.shares_bytes ? 1 : 0));
  if (which == Member::Users) return users_of(evaluator, base.value());
  return Datum::of(which == Member::NodeName && value.producer != NodeId::None ? graph.node_name(value.producer)
                                                                               : value.name);
}

}  // namespace rw
