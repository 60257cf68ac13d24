// Guarantee 2: each new node satisfies its op's definition.
#include <cmath>

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/rewrite/draft.h"
#include "engine/tensor/quantize.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Datum::Kind;
using Scaling = Type::Scaling;

bool is_literal(const Datum& operand) { return !operand.is(Kind::Value) && !operand.is_none(); }

// Converters multiply scales in their own ways, so a bias's scale may be off by a rounding.
bool nearly_same_quantization(const Quantization& a, const Quantization& b) {
  constexpr float kRounding = 1e-4F;
  return a.zero_point == b.zero_point &&
         std::ranges::equal(a.scale, b.scale, [](float x, float y) { return std::abs(x - y) <= kRounding * y; });
}

// What an operand's definition asks. A type ties the quantization too; a value or an element type does not.
struct Wanted {
  const Type* type = nullptr;
  bool tied = false;
  bool needs_quantization = false;
};

Wanted wanted_by(Evaluator& evaluator, Datum stated) {
  if (stated.is_fault()) throw_unknown(stated);
  if (stated.is_unknown() || stated.is_none()) return {};
  const Type* type = type_of(evaluator, stated);
  if (type->dtype == DType::Unknown) return {};
  return {type, stated.is(Kind::Type), type->quantization || type->scaling == Scaling::Needed};
}

}  // namespace

bool Draft::refine(ValueId value, const Type& type) {
  const Type* before = graph_[value].type;
  if (before == &type) return true;
  const std::optional<Type> both = merged(*before, type);
  if (!both) return false;
  graph_.set_type(value, graph_.interner.type(*both));
  refinements_ += graph_[value].type == before ? 0 : 1;
  return true;
}

void Draft::lend(ValueId value, const Type& type) {
  if (node_of(value) == nullptr) return;
  refine(value, type.elements_only());
  if (!graph_[value].type->ranked) refine(value, type.shape_only());
}

// False if the operand has to wait for the type of another.
bool Draft::type_operand(const OperandDefinition& definition, std::span<const Datum> types, Datum& operand,
                         bool last_chance) {
  const Wanted first = types.empty() ? Wanted() : wanted_by(evaluator_, types[0]);
  if (is_literal(operand)) {
    const bool open = first.type == nullptr ? !types.empty() : first.tied && first.type->scaling != Scaling::Settled;
    if (open && !last_chance) return false;
    const bool has_own_type = operand.is(Kind::Tensor) && !operand.tensor->weak;
    if (first.type == nullptr && open && types[0].is(Kind::Value) && !has_own_type) {
      throw Undefined(fmt::format("the element type that its operand `{}` needs is not known", definition.name));
    }
    const bool own_type =
        first.type == nullptr || (operand.is(Kind::Tensor) && !operand.tensor->weak && types.size() > 1 &&
                                  contains(evaluator_, Datum::of(types), Datum::of(operand.tensor->dtype)).is_true());
    operand = Datum::of(store(operand, own_type ? Type::open() : *first.type, !first.tied || open));
    return true;
  }

  const ValueId value = operand.value();
  if (first.type == nullptr) return true;
  if (is_new(value) && !graph_[value].type->has_settled_elements() && types.size() == 1) {
    refine(value, first.tied ? first.type->elements_only() : Type{first.type->dtype, Scaling::Open});
  }
  const Type& actual = *graph_[value].type;
  if (actual.dtype == DType::Unknown) return false;
  const auto fits = [&](const Wanted& wanted) {
    if (wanted.type == nullptr) return true;
    if (wanted.tied) return merged(actual.elements_only(), wanted.type->elements_only()).has_value();
    return wanted.type->dtype == actual.dtype &&
           (actual.scaling != Scaling::Settled || wanted.type->scaling == Scaling::Open ||
            wanted.needs_quantization == (actual.quantization != nullptr));
  };
  if (fits(first)) return true;
  std::string expected = notation(graph_, first.tied ? graph_.interner.type(first.type->elements_only())
                                                     : graph_.interner.type({first.type->dtype}));
  for (const Datum& other : types.subspan(1)) {
    if (fits(wanted_by(evaluator_, other))) return true;
    expected += " or " + notation(graph_, other);
  }

  ++evaluator_.close_looks;
  // A bias can follow its op to a new scale; it has the bits to spare.
  if (graph_[value].is_constant() && actual.dtype == first.type->dtype && bits(actual.dtype) >= 32 &&
      actual.quantization && first.type->quantization) {
    if (!nearly_same_quantization(*actual.quantization, *first.type->quantization)) {
      operand = Datum::of(
          add_constant(quantize(graph_.constant(value), actual.dtype, first.type->quantization, Overflow::Refuse)));
    }
    return true;
  }
  throw Undefined(fmt::format("its operand `{}` must be {}{}, not {}", definition.name,
                              !first.tied && first.needs_quantization ? "quantized " : "", expected,
                              notation(graph_, graph_.interner.type(actual.elements_only()))));
}

// Literals come first, since the other operands are checked against them.
bool Draft::type_operands(DraftNode& node, bool last_chance) {
  const OpDefinition& definition = node.view.op->definition();
  bool complete = true;
  for (const bool literals : {true, false}) {
    const OperandDefinition* asked = nullptr;
    Datum types;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      Datum& operand = node.operands[i];
      const OperandDefinition& parameter = *definition.operand_at(i, node.operands.size());
      if (operand.is_none() || is_literal(operand) != literals || (!literals && parameter.types.empty())) continue;
      if (std::exchange(asked, &parameter) != &parameter) {
        OpFrame frame(evaluator_, node.view);
        types = evaluator_.arena.list_of(parameter.types, [&](const Code& type) { return frame.evaluate(type); });
      }
      complete = type_operand(parameter, types.list(), operand, last_chance) && complete;
    }
  }
  return complete;
}

void Draft::type_results(DraftNode& node, Datum count) {
  const Datum types = OpFrame(evaluator_, node.view, count).result_types();
  if (types.is_fault()) throw_unknown(types);
  if (node.view.results.first == ValueId::None) {
    const size_t made = !types.is_unknown() ? types.size : count.is_none() ? 1 : count.integer;
    node.view.results = {static_cast<ValueId>(graph_.value_ids().size()), static_cast<uint32_t>(made)};
    for (size_t i = 0; i < made; ++i) {
      add_value(types.is_unknown() ? graph_.interner.type(Type::open()) : types.items[i].type, kNoNode);
    }
    return;
  }
  if (types.is_unknown()) return;
  if (types.size != node.view.results.size()) {
    throw Undefined(fmt::format("it has {}, not {}", counted(types.size, "result"), node.view.results.size()));
  }
  for (size_t i = 0; i < types.size; ++i) {
    const ValueId result = node.view.results[i];
    if (!refine(result, *types.items[i].type)) {
      throw Undefined(fmt::format("it gives {}, but {} is needed", notation(graph_, types.items[i]),
                                  notation(graph_, graph_[result].type)));
    }
  }
}

void Draft::infer(DraftNode& node, Datum count, bool last_chance) {
  bool complete = type_operands(node, last_chance);
  type_results(node, count);
  for (const Datum& operand : node.operands) {
    complete = complete && (operand.is_none() || graph_[operand.value()].type->has_settled_elements());
  }
  for (const ValueId result : node.view.results) {
    Type type = *graph_[result].type;
    if (last_chance && type.dtype == DType::Unknown && !evaluator_.conventions.types_are_hints && !may_stay_untyped) {
      throw Undefined("the type of its result is not known; state it, as in `t: like(x) = ...`");
    }
    if (last_chance && type.scaling == Scaling::Needed) {
      throw Undefined("the quantization of its result is not known; state it, as in `t: like(x, range=[0, 6]) = ...`");
    }
    if (type.scaling == Scaling::Open && (last_chance || (type.dtype != DType::Unknown && !is_integer(type.dtype)))) {
      type.scaling = Scaling::Settled;
      graph_.set_type(result, graph_.interner.type(type));
    }
    complete = complete && type.has_settled_elements() && type.ranked;
    if (complete || last_chance) require_fitting_quantization(type);
  }
  if (complete || last_chance) finish(node);
}

// An op keeps a part of a type if, given that part for an operand, its definition gives it for the result.
void Draft::lend_backwards(DraftNode& node) {
  if (node.view.results.empty()) return;
  const Type& result = *graph_[node.view.results.first].type;
  const auto inferred = [&] {
    const Datum types = OpFrame(evaluator_, node.view).result_types();
    return types.is_unknown() || types.size == 0 ? Type::open() : *types.items[0].type;
  };
  const auto part_of = [](const Type& type, int part) {
    if (part == 0) return Type{type.dtype, Scaling::Open};
    if (part == 1) return Type{DType::Unknown, type.scaling, false, {}, type.quantization};
    return type.shape_only();
  };
  // For a shape that is a guess: a sum over an axis of 1 keeps it, too. Only a file that must state shapes needs one.
  const auto is_scalar = [&](const Datum& operand) {
    return operand.is_none() || (operand.is(Kind::Value) && graph_[operand.value()].type->ranked &&
                                 graph_[operand.value()].type->shape.empty());
  };
  const bool lends_shape = !evaluator_.conventions.types_are_hints ||
                           (node.view.op->is(Trait::Elementwise) &&
                            std::ranges::count_if(node.operands, is_scalar) + 1 == std::ssize(node.operands));
  for (const Datum& operand : node.operands) {
    if (!operand.is(Kind::Value) || node_of(operand.value()) == nullptr) continue;
    for (const int part : {0, 1, 2}) {
      const Type* before = graph_[operand.value()].type;
      const bool open = part == 0   ? before->dtype == DType::Unknown
                        : part == 1 ? before->scaling != Scaling::Settled
                                    : !before->ranked && lends_shape;
      const Type wanted = part_of(result, part);
      if (!open || part_of(inferred(), part) == wanted) continue;
      const uint64_t refinements = refinements_;
      if (refine(operand.value(), wanted) && part_of(inferred(), part) == wanted) continue;
      graph_.set_type(operand.value(), before);
      refinements_ = refinements;
    }
  }
}

bool Draft::propagate() {
  const auto is_open = [](const DraftNode& node) { return node.live && !node.settled; };
  while (std::ranges::any_of(nodes_, is_open)) {
    const uint64_t before = refinements_;
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (is_open(nodes_[i])) lend_backwards(nodes_[i]);
    }
    for (DraftNode& node : nodes_) {
      if (!is_open(node)) continue;
      on_behalf_of(node, [&] { infer(node, Datum::none(), /*last_chance=*/false); });
    }
    if (refinements_ == before) break;
  }
  return std::ranges::none_of(nodes_, is_open);
}

void Draft::assume_usual_types() {
  for (DraftNode& node : nodes_) {
    const std::optional<Code>& usual = node.view.op->definition().usual_type;
    if (!usual || !node.live || node.settled || node.view.results.empty()) continue;
    const Datum type = OpFrame(evaluator_, node.view).evaluate(*usual);
    if (type.is_unknown() || type.is_none()) continue;
    lend(node.view.results.first, *type_of(evaluator_, type));
    propagate();
  }
}

void Draft::settle() {
  if (propagate()) return;
  assume_usual_types();
  for (DraftNode& node : nodes_) {
    if (!node.live || node.settled) continue;
    on_behalf_of(node, [&] { infer(node, Datum::none(), /*last_chance=*/true); });
  }
}

}  // namespace rw
