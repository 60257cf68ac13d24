#include "engine/ops/op_frame.h"

#include "engine/eval/operators.h"
#include "engine/tensor/elements.h"

namespace rw {
namespace {

using Kind = Datum::Kind;
using AttributeList = absl::InlinedVector<Attribute, 12>;

Datum stored_list(Evaluator& evaluator, const AttributeList& attributes) {
  return Datum::of(evaluator.arena.copy<Attribute>({attributes.data(), attributes.size()}));
}

NodeView view_without_operands(Evaluator& evaluator, NodeId id) {
  const Node& node = evaluator.graph[id];
  if (node.role != Node::Role::Compute) return evaluator.view(id);
  return {&evaluator.op_of(id), {}, evaluator.graph.attributes(id), node.results};
}

uint8_t as_rank(const Datum& rank) { return rank.is(Kind::Int) ? static_cast<uint8_t>(rank.integer) : 0; }

}  // namespace

OpFrame::OpFrame(Evaluator& evaluator, const NodeView& node, Datum count)
    : evaluator_(evaluator), node_(node), definition_(node.op->definition()), count_(count) {}

OpFrame::OpFrame(Evaluator& evaluator, NodeId node) : OpFrame(evaluator, view_without_operands(evaluator, node)) {
  id_ = node;
}

OpFrame::~OpFrame() {
  if (frame_ != SIZE_MAX) evaluator_.slots.resize(frame_);
}

void OpFrame::bind() {
  if (id_ != NodeId::None) node_ = evaluator_.view(std::exchange(id_, NodeId::None));
  frame_ = evaluator_.slots.size();
  evaluator_.slots.resize(frame_ + definition_.frame_size);
  const auto set = [&](Slot slot, Datum value) { evaluator_.slots[frame_ + slot] = value; };

  const bool has_results = !node_.results.empty();
  const Datum not_yet = Datum::unknown("the results are not known yet");
  set(OpDefinition::kCount, has_results ? Datum::of_size(node_.results.size()) : count_);
  set(OpDefinition::kResults, has_results ? evaluator_.listed(node_.results) : not_yet);
  set(OpDefinition::kResult, has_results ? Datum::of(node_.results.first) : not_yet);

  set(OpDefinition::kOperands, Datum::of(node_.operands));
  std::span<const Datum> rest = node_.operands;
  for (size_t i = 0; i < definition_.operands.size(); ++i) {
    const bool variadic = definition_.operands[i].variadic;
    const size_t taken = variadic ? rest.size() - std::min(rest.size(), definition_.operands.size() - i - 1)
                                  : std::min<size_t>(rest.size(), 1);
    set(OpDefinition::kFirstOperand + i, variadic     ? Datum::of(rest.first(taken))
                                         : taken == 0 ? Datum::none()
                                                      : rest[0]);
    rest = rest.subspan(taken);
  }

  // First what is stored, since defaults and derived attributes may refer to it.
  for (const Attribute& stored : node_.attributes) {
    if (const AttributeDefinition* attribute = definition_.find(stored.name)) {
      set(definition_.attribute_slot(attribute - definition_.attributes.data()), stored.value);
    }
  }
  for (size_t i = 0; i < definition_.attributes.size(); ++i) {
    const AttributeDefinition& attribute = definition_.attributes[i];
    const Slot slot = definition_.attribute_slot(i);
    if (attribute.derived) {
      if (const Datum derived = evaluate(*attribute.derived); !derived.is_unknown()) set(slot, derived);
    } else if (evaluator_.slots[frame_ + slot].is_none()) {
      set(slot, default_of(attribute));
    }
  }
}

Datum OpFrame::evaluate(const Code& code) {
  if (code.is(Code::Kind::Constant)) return code.constant;
  // `x.rank`, which each axis asks for, is not worth a frame.
  if (id_ != NodeId::None && code.is(Code::Kind::Member) && code.member == Member::Rank &&
      code.args[0].is(Code::Kind::Load) && code.args[0].slot == OpDefinition::kFirstOperand &&
      !definition_.operands.empty() && !definition_.operands[0].variadic && !evaluator_.graph[id_].operands.empty()) {
    const ValueId first = evaluator_.graph.operand(id_, 0);
    if (first != ValueId::None && evaluator_.graph[first].type->ranked) {
      return Datum::of_size(evaluator_.graph[first].type->shape.size());
    }
  }
  if (frame_ == SIZE_MAX) bind();
  const Scoped own_frame(evaluator_.frame, frame_);
  Datum value = evaluator_.evaluate(code);
  value.flags &= ~Datum::kReference;  // what is computed from one is only unknown
  return value;
}

Datum OpFrame::test(const Code& code) { return truth(evaluator_, evaluate(code)); }

void OpFrame::run_lets() {
  if (std::exchange(ran_lets_, true)) return;
  for (const Let& let : definition_.lets) {
    if (frame_ == SIZE_MAX) bind();
    const Scoped own_frame(evaluator_.frame, frame_);
    evaluator_.assign(let.target, evaluator_.evaluate(let.value));
  }
}

Datum OpFrame::default_of(const AttributeDefinition& attribute) {
  const Datum value = attribute.default_value ? evaluate(*attribute.default_value) : Datum::none();
  // A runtime holds it in 32 bits, as a file would.
  const bool is_real = attribute.type.element == AttributeType::Element::Float && value.is(Kind::Float);
  return is_real ? Datum::of_single(static_cast<float>(value.real)) : value;
}

Datum OpFrame::with_axis_rank(const AttributeDefinition& attribute, Datum value) {
  if (attribute.axis_rank) value.axis_rank = as_rank(evaluate(*attribute.axis_rank));
  return value;
}

Datum OpFrame::value_of(const AttributeDefinition& attribute) {
  if (attribute.derived) return evaluate(*attribute.derived);
  const Datum* stored = find_attribute(node_.attributes, attribute.name);
  return with_axis_rank(attribute, stored != nullptr ? *stored : default_of(attribute));
}

bool OpFrame::is_default(const AttributeDefinition& attribute, const Datum& value) {
  return attribute.default_value && equal(evaluator_, value, default_of(attribute)).is_true();
}

bool OpFrame::counts(const AttributeDefinition& attribute) {
  return !attribute.when || !test(*attribute.when).is_false();
}

Datum OpFrame::attribute(std::string_view name) {
  if (const AttributeDefinition* attribute = definition_.find(name)) return value_of(*attribute);
  const Datum* stored = find_attribute(node_.attributes, name);
  return stored != nullptr ? *stored : Datum();
}

Datum OpFrame::significant_attributes(std::span<const std::string_view> excluded) {
  AttributeList significant;
  for (Attribute stored : node_.attributes) {
    if (stored.value.has(Datum::kHint) || std::ranges::find(excluded, stored.name) != excluded.end()) continue;
    if (const AttributeDefinition* attribute = definition_.find(stored.name)) {
      if (attribute->derived || is_default(*attribute, stored.value) || !counts(*attribute)) continue;
      stored.value = with_axis_rank(*attribute, stored.value);
      if (attribute->axis_rank && is_default(*attribute, stored.value)) continue;
    }
    significant.push_back(stored);
  }
  return stored_list(evaluator_, significant);
}

Datum OpFrame::copied_attributes(std::span<const std::string_view> excluded) {
  const auto is_wanted = [&](std::string_view name) { return std::ranges::find(excluded, name) == excluded.end(); };
  AttributeList copied;
  for (const AttributeDefinition& attribute : definition_.attributes) {
    if (!is_wanted(attribute.name) || (attribute.derived && !attribute.restates_results)) continue;
    const Datum value = value_of(attribute);
    if (value.is_none() || (value.is_unknown() && !value.has(Datum::kReference))) continue;
    const bool dispensable = attribute.derived || is_default(attribute, value) || !counts(attribute);
    copied.push_back({attribute.name, dispensable ? value.flagged(Datum::kIsDefault) : value});
  }
  for (const Attribute& stored : node_.attributes) {
    if (is_wanted(stored.name) && definition_.find(stored.name) == nullptr) copied.push_back(stored);
  }
  return stored_list(evaluator_, copied);
}

Datum OpFrame::all_attributes() {
  const std::span<const Attribute> copied = copied_attributes({}).attributes();
  AttributeList all(copied.begin(), copied.end());
  for (const AttributeDefinition& attribute : definition_.attributes) {
    if (attribute.derived && !attribute.restates_results) {
      all.push_back({attribute.name, value_of(attribute).flagged(Datum::kIsDefault)});
    }
  }
  return stored_list(evaluator_, all);
}

uint8_t OpFrame::axis_rank_of_operand(size_t position) {
  const size_t count = id_ == NodeId::None ? node_.operands.size() : evaluator_.graph[id_].operands.size();
  const OperandDefinition* operand = definition_.operand_at(position, count);
  return operand != nullptr && operand->axis_rank ? as_rank(evaluate(*operand->axis_rank)) : 0;
}

Datum OpFrame::types_of(const std::optional<Code>& code) {
  if (!code) return Datum::unknown("the op's definition gives no types");
  run_lets();
  const Datum types = evaluate(*code);
  if (types.is_unknown()) return types;
  return evaluator_.arena.list_of(types.is(Kind::List) ? types.list() : std::span(&types, 1),
                                  [&](const Datum& type) { return Datum::of(type_of(evaluator_, type)); });
}

bool OpFrame::has_unknown_attribute() const {
  return !definition_.takes_other_attributes && std::ranges::any_of(node_.attributes, [&](const Attribute& stored) {
    return !stored.name.starts_with('_') && definition_.find(stored.name) == nullptr;
  });
}

Datum OpFrame::value_of(ValueId result) {
  const Type& type = *evaluator_.graph[result].type;
  const Datum unknown = Datum::unknown("the op's definition gives no value");
  if (!definition_.value || node_.op->is(Trait::Random) || has_unknown_attribute()) return unknown;
  run_lets();
  if (values_.is(Kind::Unbound)) values_ = evaluate(*definition_.value);
  Datum value = values_;
  if (node_.results.size() > 1) {
    if (!value.is(Kind::List) || value.size != node_.results.size()) return unknown;
    value = value.items[index_of(result) - index_of(node_.results.first)];
  }
  value = resolved(evaluator_, value);
  if (value.is_unknown()) return value;
  const std::span<const Datum> items = value.is(Kind::List) ? value.list() : std::span(&value, 1);
  if (std::ranges::any_of(items, [](const Datum& item) { return item.is(Kind::Symbol) || item.is_unknown(); })) {
    // Only an integer that is wide enough is sure to hold a dimension.
    const bool fits =
        type.dtype == DType::Bool
            ? std::ranges::none_of(items, [](const Datum& item) { return item.is(Kind::Symbol); })
            : type.dtype == DType::Unknown || (is_signed(type.dtype) && bits(type.dtype) >= 32 && !type.quantization);
    const bool has_its_rank = !type.ranked || type.shape.size() == (value.is(Kind::List) ? 1 : 0);
    return fits && has_its_rank ? value : unknown;
  }
  if (!value.is(Kind::Tensor)) value = evaluator_.keep(as_tensor(evaluator_, value));
  if (!merged(type.shape_only(), Type::of(*value.tensor).shape_only())) return unknown;
  // A quantized kernel rounds in its own way, so only what is merely moved is known.
  if (type.quantization) return same_quantization(type.quantization, value.tensor->quantization) ? value : unknown;
  if (value.tensor->dtype == type.dtype && !value.tensor->weak && !value.tensor->quantization) return value;
  return is_number(type.dtype) && is_number(value.tensor->dtype) ? evaluator_.keep(cast(*value.tensor, type.dtype))
                                                                 : unknown;
}

}  // namespace rw
