#include "engine/ops/op.h"

#include <algorithm>

namespace rw {
namespace {

using Kind = Datum::Kind;

const OpDefinition& definition_of_unknown_op() {
  static const OpDefinition kDefinition = [] {
    OpDefinition definition;
    definition.operands.push_back({.name = "operands", .variadic = true});
    definition.takes_other_attributes = true;
    return definition;
  }();
  return kDefinition;
}

bool accepts_one(const AttributeType& type, const Datum& value) {
  switch (type.element) {
    using enum AttributeType::Element;
    case Any: return true;
    case Bool: return value.is(Kind::Bool) || (value.is(Kind::Int) && (value.integer == 0 || value.integer == 1));
    case Int: return value.is(Kind::Int) || value.is(Kind::Bool);
    case Int32: return value.is(Kind::Int) && value.integer == static_cast<int32_t>(value.integer);
    case Float: return value.is(Kind::Int) || value.is(Kind::Float);
    case String: return value.is(Kind::String);
    case DType: return value.is(Kind::DType);
    case Graph: return value.is(Kind::Scope);
    case Tensor: return value.is(Kind::Tensor) || value.is_number() || value.is(Kind::List);
    case Enum: break;
  }
  // An adapter gives a member that is newer than its tables as a number, and marks it.
  return (value.is(Kind::Int) && value.encoding != 0) ||
         std::ranges::any_of(type.enumeration->members, [&](const Attribute& member) {
           return member.value.kind == value.kind && (value.is(Kind::String) ? member.value.text() == value.text()
                                                                             : member.value.integer == value.integer);
         });
}

}  // namespace

bool AttributeType::accepts(const Datum& value) const {
  if (!is_list) return accepts_one(*this, value);
  return value.is(Kind::List) &&
         std::ranges::all_of(value.list(), [&](const Datum& item) { return accepts_one(*this, item); });
}

std::string AttributeType::description() const {
  constexpr auto kNames =
      std::to_array<std::string_view>({"anything", "true or false", "an integer", "a 32-bit integer", "a number",
                                       "a string", "an element type", "a graph", "an array", ""});
  std::string text = is_list ? "a list, each item " : "";
  text += kNames[static_cast<size_t>(element)];
  for (size_t i = 0; enumeration != nullptr && i < enumeration->members.size(); ++i) {
    text += i == 0 ? "" : i + 1 == enumeration->members.size() ? " or " : ", ";
    text += enumeration->members[i].name;
  }
  return text;
}

const AttributeDefinition* OpDefinition::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeDefinition::name);
  return found == attributes.end() ? nullptr : &*found;
}

size_t OpDefinition::fewest_operands() const {
  size_t fewest = 0;
  size_t fixed = 0;
  for (const OperandDefinition& operand : operands) {
    fixed += operand.variadic ? 0 : 1;
    if (!operand.optional && !operand.variadic) fewest = fixed;
  }
  return fewest;
}

size_t OpDefinition::most_operands() const {
  return std::ranges::any_of(operands, &OperandDefinition::variadic) ? SIZE_MAX : operands.size();
}

const OperandDefinition* OpDefinition::operand_at(size_t position, size_t count) const {
  const size_t variadic = std::ranges::find_if(operands, &OperandDefinition::variadic) - operands.begin();
  if (position < variadic) return &operands[position];
  if (variadic == operands.size()) return nullptr;
  const size_t from_end = count - position;
  return from_end < operands.size() - variadic ? &operands[operands.size() - from_end] : &operands[variadic];
}

Conventions OpTable::conventions() const {
  const auto stated = [&](std::string_view name) {
    return role(name) == nullptr ? Datum() : role(name)->body.constant;
  };
  const Datum integers = stated("integer_type");
  return {integers.is_none() ? DType::I32 : integers.dtype(), stated("types_are_hints").is_true(),
          static_cast<int>(stated("newest_opset").integer), static_cast<int>(stated("test_opset").integer)};
}

Op::Op(std::string name) : name_(std::move(name)), definition_(&definition_of_unknown_op()) {}

Op::Op(std::string name, std::vector<std::string_view> tags, std::function<const OpDefinition*()> compile)
    : name_(std::move(name)), tags_(std::move(tags)), compile_(std::move(compile)) {
  for (size_t i = 0; i < kTraitNames.size(); ++i) traits_ |= has_tag(kTraitNames[i]) ? 1U << i : 0;
}

bool Op::has_tag(std::string_view tag) const { return std::ranges::find(tags_, tag) != tags_.end(); }

}  // namespace rw
