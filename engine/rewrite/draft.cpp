// Making drafted nodes and constants. Typing them is in draft_types.cpp.
#include "engine/rewrite/draft.h"

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/ops/opsets.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/quantize.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

Datum converted(const AttributeType& type, Datum value, Arena& arena) {
  if (value.has(Datum::kReference)) return value;
  if (value.is(Kind::List)) {
    value.items = arena.list_of(value.list(), [&](Datum item) { return converted(type, item, arena); }).items;
  } else if (type.element == AttributeType::Element::Float) {
    const Datum single = Datum::of_single(static_cast<float>(value.number()));
    value = value.has(Datum::kHint) ? single.flagged(Datum::kHint) : single;
  } else if (type.element == AttributeType::Element::Bool) {
    value.kind = Kind::Bool;
  } else if (type.element == AttributeType::Element::Int) {
    value.kind = Kind::Int;
  }
  return value;
}

bool is_plain(const Datum& datum) {
  constexpr size_t kShort = 16;
  if (datum.is(Kind::List)) return datum.size <= kShort && std::ranges::all_of(datum.list(), is_plain);
  return datum.is_number() || datum.is_none() || datum.is(Kind::String) || datum.is(Kind::DType);
}

}  // namespace

void Draft::begin() {
  first_value_ = static_cast<ValueId>(graph_.value_ids().size());
  nodes_.clear();
  bodies_.clear();
  producers_.clear();
  current_span_ = {};
  may_stay_untyped = false;
  evaluator_.maker = this;
}

void Draft::end(bool committed) {
  if (!committed) graph_.truncate_values(first_value_);
  evaluator_.maker = nullptr;
  evaluator_.known_values.forget_passing();
}

DraftNode* Draft::node_of(ValueId value) {
  const size_t place = is_new(value) ? index_of(value) - index_of(first_value_) : SIZE_MAX;
  const uint32_t node = place < producers_.size() ? producers_[place] : kNoNode;
  return node == kNoNode ? nullptr : &nodes_[node];
}

const NodeView* Draft::producer_of(ValueId value) const {
  const DraftNode* node = const_cast<Draft*>(this)->node_of(value);
  return node == nullptr ? nullptr : &node->view;
}

ValueId Draft::add_value(const Type* type, uint32_t producer) {
  producers_.push_back(producer);
  return graph_.add_value(evaluator_.scope, type);
}

ValueId Draft::add_constant(Tensor tensor) {
  const Type type = Type::of(tensor);
  require_fitting_quantization(type);
  const ValueId value = add_value(graph_.interner.type(type), kNoNode);
  graph_.set_constant(value, std::move(tensor));
  return value;
}

ValueId Draft::store(Datum literal, const Type& type, bool own_range) {
  const Tensor tensor = as_tensor(evaluator_, literal);
  const bool quantized = type.quantization || type.scaling == Type::Scaling::Needed;
  if (quantized && !own_range) return add_constant(quantize(tensor, type.dtype, type.quantization, Overflow::Refuse));
  if (quantized) {
    const bool usable = tensor.dtype == type.dtype && tensor.quantization;
    return add_constant(usable ? tensor : quantize_over_own_range(tensor, type.dtype));
  }
  if (type.dtype != DType::Unknown) return add_constant(fitted(tensor, type.dtype));
  if (!tensor.weak) return add_constant(tensor);
  return add_constant(fitted(tensor, usual_dtype(tensor)));
}

void Draft::on_behalf_of(const DraftNode& node, absl::FunctionRef<void()> action) {
  current_span_ = node.span;
  try {
    action();
  } catch (const Undefined& cause) {
    throw Undefined(fmt::format("{}: {}", op_notation(graph_.dialect(), node.view.op->name()), cause.what()));
  }
}

// Only a node of settled values and plain attributes has one.
std::optional<TypeMemo::Key> Draft::memo_key(const NodeView& asked) {
  if (asked.operands.size() > TypeMemo::kMostOperands) return std::nullopt;
  TypeMemo::Key key{.op = asked.op, .opset = graph_[evaluator_.scope].opset};
  for (size_t i = 0; i < asked.operands.size(); ++i) {
    if (!asked.operands[i].is(Kind::Value)) return std::nullopt;
    const Value& operand = graph_[asked.operands[i].value()];
    if (!operand.type->has_settled_elements() || operand.storage == Value::Storage::Sparse) return std::nullopt;
    key.operands[i] = operand.type;
  }
  if (!std::ranges::all_of(asked.attributes, is_plain, &Attribute::value)) return std::nullopt;
  key.attributes = graph_.interner.attributes(asked.attributes);
  return key;
}

bool Draft::recall(DraftNode& node, const TypeMemo::Key& key) {
  const TypeMemo::Answer* known = evaluator_.type_memo.find(key);
  if (known == nullptr) return false;
  node.operands = evaluator_.arena.array<Datum>(node.view.operands.size());
  std::ranges::transform(node.view.operands, node.operands.begin(),
                         [](Datum given) { return Datum::of(given.value()); });
  node.view = {node.view.op,
               node.operands,
               graph_.interner.attributes(known->attributes),
               {add_value(known->type.type, kNoNode), 1}};
  node.version = known->version;
  node.settled = true;
  current_span_ = node.span;
  return true;
}

Datum Draft::make(const NodeView& asked, Datum result_count, Span span) {
  DraftNode node{.view = asked, .span = span};
  node.view.results = {ValueId::None, 0};
  const std::optional<TypeMemo::Key> key = result_count.is_none() ? memo_key(asked) : std::nullopt;
  if (!key || !recall(node, *key)) {
    const std::pair before(evaluator_.close_looks, producers_.size() + 1);
    on_behalf_of(node, [&] {
      check_operands(node);
      check_attributes(node);
      infer(node, result_count, /*last_chance=*/false);
    });
    if (key && node.settled && node.view.results.size() == 1 && node.operands.size() == asked.operands.size() &&
        before == std::pair(evaluator_.close_looks, producers_.size())) {
      evaluator_.type_memo.keep(*key, {Datum::of(graph_[node.view.results.first].type),
                                       graph_.interner.attributes(node.view.attributes), node.version});
    }
  }
  for (const ValueId result : node.view.results) producers_[index_of(result) - index_of(first_value_)] = nodes_.size();
  nodes_.push_back(node);
  if (node.view.results.size() == 1) return Datum::of(node.view.results.first);
  return evaluator_.arena.list_of(node.view.results, [](ValueId value) { return Datum::of(value); })
      .flagged(Datum::kResults);
}

void Draft::check_operands(DraftNode& node) {
  const Op& op = *node.view.op;
  const OpDefinition& definition = op.definition();
  size_t count = node.view.operands.size();
  while (count > 0 && node.view.operands[count - 1].is_none()) --count;
  if (count < definition.fewest_operands() || count > definition.most_operands()) {
    const bool too_few = count < definition.fewest_operands();
    throw Undefined(fmt::format("it takes at {} {}, not {}", too_few ? "least" : "most",
                                counted(too_few ? definition.fewest_operands() : definition.most_operands(), "operand"),
                                count));
  }

  const bool has_list = definition.most_operands() == SIZE_MAX;
  node.operands = evaluator_.arena.array<Datum>(has_list ? std::max(count, definition.operands.size() - 1)
                                                         : definition.operands.size());
  for (size_t i = 0; i < node.operands.size(); ++i) {
    Datum operand = i < count ? node.view.operands[i] : Datum::none();
    if (operand.is(Kind::List) && operand.has(Datum::kResults) && operand.size > 0) operand = operand.items[0];
    if (operand.is_unknown()) throw_unknown(operand);
    const OperandDefinition& parameter = *definition.operand_at(i, count);
    if (operand.is_none() && !parameter.optional && !(parameter.variadic && parameter.types.empty())) {
      throw Undefined(fmt::format("its operand `{}` is absent", parameter.name));
    }
    if (operand.is(Kind::Value)) {
      const Value& value = graph_[operand.value()];
      const bool densify = value.storage == Value::Storage::Sparse && !op.is(Trait::Sparse) && op.is_declared();
      operand = Datum::of(densify ? add_constant(graph_.constant(operand.value())) : operand.value());
    }
    node.operands[i] = operand;
  }
  node.view.operands = node.operands;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const OperandDefinition& parameter = *definition.operand_at(i, count);
    if (!node.operands[i].is_none() || !parameter.fallback) continue;
    node.operands[i] = OpFrame(evaluator_, node.view).evaluate(*parameter.fallback);
    if (node.operands[i].is_unknown()) throw_unknown(node.operands[i]);
  }
  while (!op.is(Trait::Padded) && !node.operands.empty() && node.operands.back().is_none()) {
    node.operands = node.operands.first(node.operands.size() - 1);
  }
  node.view.operands = node.operands;
}

// Arrays become lists, except where the definition or the file has an array.
Datum Draft::attribute_value(const AttributeDefinition* attribute, Datum given) {
  if (given.is_none() || given.has(Datum::kReference)) return given;
  if (attribute == nullptr || attribute->type.element != AttributeType::Element::Tensor) {
    return as_plain_data(evaluator_, given);
  }
  const Tensor tensor = as_tensor(evaluator_, given);
  return evaluator_.keep(tensor.weak ? fitted(tensor, usual_dtype(tensor)) : tensor);
}

DType Draft::usual_dtype(const Tensor& literal) const {
  return is_float(literal.dtype)     ? DType::F32
         : is_integer(literal.dtype) ? evaluator_.conventions.integer_type
                                     : literal.dtype;
}

void Draft::check_attributes(DraftNode& node) {
  const OpDefinition& definition = node.view.op->definition();
  if (node.view.attributes.empty() && definition.attributes.empty()) return;
  absl::InlinedVector<Attribute, 12> kept;
  for (const Attribute& given : node.view.attributes) {
    const AttributeDefinition* attribute = definition.find(given.name);
    const bool dispensable = given.value.has(Datum::kIsDefault) || given.value.has(Datum::kHint);
    Datum value = attribute_value(attribute, given.value);
    if (value.is_none()) continue;
    if (given.value.has(Datum::kHint)) value = value.flagged(Datum::kHint);
    // An adapter's own note on an op travels with its attributes.
    if (attribute == nullptr && !definition.takes_other_attributes && !given.name.starts_with('_')) {
      if (dispensable) continue;
      throw Undefined(fmt::format("it has no attribute `{}`", printable(given.name)));
    }
    if (attribute != nullptr) {
      if (!attribute->type.accepts(value) && !value.has(Datum::kReference)) {
        throw Undefined(
            fmt::format("`{}` must be {}, not {}", given.name, attribute->type.description(), notation(graph_, value)));
      }
      value = converted(attribute->type, value, evaluator_.arena);
    }
    value.axis_rank = 0;
    auto* const earlier = std::ranges::find(kept, given.name, &Attribute::name);
    if (earlier == kept.end()) {
      kept.push_back({given.name, dispensable ? value.flagged(Datum::kIsDefault) : value});
    } else if (earlier->value.has(Datum::kIsDefault)) {
      earlier->value = value;
    } else if (!dispensable && !equal(evaluator_, earlier->value, value).is_true()) {
      throw Undefined(
          fmt::format("`{0}` is given as both {1} and {2}; to replace it, name it in the pattern as `{0}=_`",
                      printable(given.name), notation(graph_, earlier->value), notation(graph_, value)));
    }
  }
  for (const AttributeDefinition& attribute : definition.attributes) {
    if (!attribute.default_value && !attribute.derived &&
        std::ranges::find(kept, attribute.name, &Attribute::name) == kept.end()) {
      throw Undefined(fmt::format("it needs `{}=`", attribute.name));
    }
  }
  node.view.attributes = evaluator_.arena.copy<Attribute>({kept.data(), kept.size()});
}

// Checks the requirements, and fills in the version and all attributes.
void Draft::finish(DraftNode& node) {
  OpFrame frame(evaluator_, node.view);
  const OpDefinition& definition = frame.definition();
  if (!definition.requirements.empty() || definition.version) frame.run_lets();
  for (const Requirement& requirement : definition.requirements) {
    const Datum holds = frame.test(requirement.condition);
    // An unknown passes its text on, which for a reference is the name of the caller's attribute.
    const bool may_fail = holds.is_unknown() && std::ranges::any_of(node.view.attributes, [&](const Attribute& given) {
                            return given.value.has(Datum::kReference) && given.value.text() == holds.text();
                          });
    if (holds.is_false() || holds.is_fault() || may_fail) throw Undefined(std::string(requirement.message));
  }
  if (definition.version) {
    const Datum version = frame.evaluate(*definition.version);
    if (version.is_unknown()) throw Undefined(fmt::format("its version is not known, since {}", version.text()));
    node.version = static_cast<uint16_t>(as_int(evaluator_, version));
  }
  node.settled = true;
  if (!definition.attributes.empty()) complete_attributes(node, frame);
  if (graph_[evaluator_.scope].opset < definition.last_change) stored_form(evaluator_, node.view, /*strict=*/true);
}

// In the order of the definition.
void Draft::complete_attributes(DraftNode& node, OpFrame& frame) {
  const OpDefinition& definition = frame.definition();

  absl::InlinedVector<Attribute, 12> all;
  for (const AttributeDefinition& attribute : definition.attributes) {
    const Datum* given = find_attribute(node.view.attributes, attribute.name);
    Datum value = frame.attribute(attribute.name);
    if (value.is_none() || (value.is_unknown() && !value.has(Datum::kReference)) || !frame.counts(attribute)) continue;
    if (attribute.derived && given != nullptr && !given->has(Datum::kIsDefault) &&
        equal(evaluator_, *given, value).is_false()) {
      throw Undefined(
          fmt::format("`{}` is {}, not {}", attribute.name, notation(graph_, value), notation(graph_, *given)));
    }
    value = converted(attribute.type, attribute_value(&attribute, value), evaluator_.arena);
    value.axis_rank = 0;
    value.flags &= ~Datum::kIsDefault;
    all.push_back({attribute.name, value});
  }
  for (const Attribute& given : node.view.attributes) {
    if (definition.find(given.name) == nullptr) all.push_back(given);
  }
  node.view.attributes = evaluator_.arena.copy<Attribute>({all.data(), all.size()});
}

}  // namespace rw
