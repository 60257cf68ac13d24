// Runs a replacement's statements, and settles the types of what they made.
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/eval/functions.h"
#include "engine/eval/operators.h"
#include "engine/rewrite/rewriter.h"
#include "engine/tensor/layout.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

bool is_starred(const Target& target) { return target.starred; }

}  // namespace

bool Rewriter::run_statement(const Statement& statement) {
  span_ = statement.value.span;
  if (statement.let) {
    evaluator_.assign(*statement.let, evaluator_.evaluate(statement.value));
    return true;
  }

  const std::vector<Target>& targets = statement.targets;
  const auto starred = std::ranges::find_if(targets, is_starred);
  const bool unpacks = targets.size() > 1 || starred != targets.end();
  Datum count = unpacks && starred == targets.end() ? Datum::of_size(targets.size()) : Datum::none();
  if (starred != targets.end() && starred->replaced != kNoSlot && evaluator_.slot(starred->replaced).is(Kind::List)) {
    count = Datum::of_size(targets.size() - 1 + evaluator_.slot(starred->replaced).size);
  }
  const bool replaces_node =
      !unpacks &&
      (targets.empty() || (targets[0].replaced != kNoSlot && evaluator_.slot(targets[0].replaced).is(Kind::Node)));
  if (replaces_node) count = Datum::of_int(0);

  const Datum value = evaluator_.evaluate_assigned(statement.value, count);
  if (value.is_unknown()) return refuse_unknown(value);
  if (replaces_node) return true;
  try {
    if (!unpacks) {
      return assign(targets[0],
                    value.is(Kind::List) && value.has(Datum::kResults) && value.size > 0 ? value.items[0] : value);
    }
    const bool one_result = value.is(Kind::Value) && statement.value.is(Code::Kind::Make);
    const Datum list = one_result ? evaluator_.arena.list({&value, 1}) : as_list(evaluator_, value);
    if (list.is_unknown()) return refuse_unknown(list);
    std::span<const Datum> rest = list.list();
    const size_t fixed = targets.size() - (starred == targets.end() ? 0 : 1);
    if (starred == targets.end() ? rest.size() != fixed : rest.size() < fixed) {
      return refuse("{} cannot be assigned to {}", counted(rest.size(), "value"), counted(fixed, "name"));
    }
    for (const Target& target : targets) {
      const size_t taken = target.starred ? list.size - fixed : 1;
      if (!assign(target, target.starred ? Datum::of(rest.first(taken)) : rest[0])) return false;
      rest = rest.subspan(taken);
    }
    return true;
  } catch (const Misuse& misuse) {
    throw Error(statement.value.span, misuse.what());
  }
}

bool Rewriter::assign(const Target& target, Datum value) {
  if (target.type) {
    const Datum stated = evaluator_.evaluate(*target.type);
    if (stated.is_unknown()) return refuse_unknown(stated);
    const Type& type = *type_of(evaluator_, stated);
    const auto typed = [&](Datum item) {
      if (item.is(Kind::Value)) return item;
      Type elements = type;
      if (elements.scaling == Type::Scaling::Open) elements.scaling = Type::Scaling::Settled;
      const Tensor tensor = as_tensor(evaluator_, item);
      const Datum shaped =
          evaluator_.keep(type.is_static() && tensor.rank() == 0 ? broadcast_to(tensor, type.shape) : tensor);
      return Datum::of(draft_.store(shaped, elements, type.scaling == Type::Scaling::Needed));
    };
    value = target.starred ? evaluator_.arena.list_of(value.list(), typed) : typed(value);
    for (const Datum& item : target.starred ? value.list() : std::span(&value, 1)) {
      const ValueId id = item.value();
      if (draft_.node_of(id) != nullptr ? draft_.refine(id, type) : merged(*graph_[id].type, type).has_value()) {
        continue;
      }
      span_ = target.span;
      return refuse("the value is {}, not {}", notation(graph_, graph_[id].type), notation(graph_, &type));
    }
  }
  if (target.name && value.is(Kind::Value)) {
    const Datum name = evaluator_.evaluate(*target.name);
    if (name.is_unknown()) return refuse_unknown(name);
    namings_.push_back({value.value(), graph_.interner.text(as_text(name))});
  }

  if (target.replaced != kNoSlot) {
    const Datum old = evaluator_.slot(target.replaced);
    if (old.is(Kind::List)) {
      const Datum values = as_list(evaluator_, value);
      if (values.is_unknown()) return refuse_unknown(values);
      if (values.size != old.size) return refuse("{} cannot replace {}", counted(values.size, "value"), old.size);
      for (size_t i = 0; i < old.size; ++i) {
        if (!add_redirect(old.items[i], values.items[i])) return false;
      }
    } else if (!add_redirect(old, value)) {
      return false;
    } else if (const Redirect* redirect = redirect_of(old.value())) {
      value = Datum::of(redirect->replacement);
    }
  }
  if (target.slot != kNoSlot) evaluator_.slot(target.slot) = value;
  return true;
}

// A number fills the shape of what it replaces.
ValueId Rewriter::constant_replacing(ValueId old, const Datum& literal) {
  const Type& type = *graph_[old].type;
  Tensor tensor = as_tensor(evaluator_, literal);
  if (tensor.weak && type.dtype == DType::Unknown) {
    throw NotKnown("the element type of the replaced value is not known");
  }
  if (tensor.rank() == 0) {
    if (!type.is_static()) throw NotKnown("a number cannot fill a dynamic shape");
    tensor = broadcast_to(tensor, type.shape);
  }
  return draft_.store(evaluator_.keep(tensor), type, /*own_range=*/false);
}

bool Rewriter::add_redirect(const Datum& old, Datum value) {
  if (value.is_unknown()) return refuse_unknown(value);
  if (old.is_none()) return refuse("the value to replace is absent");
  if (!old.is(Kind::Value)) throw Misuse(fmt::format("only a value can be replaced, not {}", kind_name(old)));
  if (value.is_none() || (value.is(Kind::List) && value.has(Datum::kResults) && value.size == 0)) {
    return refuse("nothing is given to replace {}", notation(graph_, old));
  }
  const bool is_one_new_value = value.is(Kind::List) && value.size == 1 && value.items[0].is(Kind::Value) &&
                                draft_.is_new(value.items[0].value());
  if (is_one_new_value || (value.is(Kind::List) && value.has(Datum::kResults))) value = value.items[0];
  if (value.is(Kind::List) && value.size > 0 && value.items[0].is(Kind::Value) &&
      resolved(evaluator_, value.items[0]).is_unknown()) {
    return refuse("a list of {} cannot replace one value", counted(value.size, "value"));
  }
  if (value.is(Kind::Value) && value.value() == old.value()) return true;
  const bool stays_as_stored = value.is(Kind::Value) && graph_[value.value()].storage != Value::Storage::Sparse;
  const ValueId replacement = stays_as_stored         ? value.value()
                              : value.is(Kind::Value) ? draft_.add_constant(graph_.constant(value.value()))
                                                      : constant_replacing(old.value(), value);
  if (graph_[old.value()].scope != evaluator_.scope || !graph_.is_visible(replacement, evaluator_.scope)) {
    return refuse("{} and its replacement lie in different graphs", notation(graph_, old));
  }
  if (graph_[old.value()].storage == Value::Storage::State || graph_[replacement].storage == Value::Storage::State) {
    return refuse("a variable changes in place, so it can neither replace a value nor be replaced");
  }
  if (graph_[old.value()].is_attribute) {
    if (!graph_[replacement].is_constant()) {
      return refuse("this opset needs {} to be a constant", notation(graph_, old));
    }
    graph_.mark_as_attribute(replacement);
  }
  uint32_t& place = marks_of(old.value()).redirect;
  if (place == 0) {
    redirects_.emplace_back();
    place = redirects_.size();
  }
  redirects_[place - 1] = {old.value(), replacement, replacement};
  return true;
}

// From the surest source of a type to the least sure.
void Rewriter::settle_open_types() {
  const auto value_at = [&](const Boundary& boundary) {
    const NodeView& node = draft_.nodes()[boundary.draft].view;
    return node.op->is(Trait::Output) ? node.operands[0].value() : node.results.first;
  };
  size_t outputs = 0;
  for (const Boundary& boundary : boundaries_) {
    const bool is_output = draft_.nodes()[boundary.draft].view.op->is(Trait::Output);
    if (is_output && outputs < output_types_.size()) draft_.lend(value_at(boundary), *output_types_[outputs++]);
  }
  draft_.propagate();
  draft_.assume_usual_types();
  for (const Boundary& boundary : boundaries_) {
    if (boundary.replaced != NodeId::None) {
      draft_.lend(value_at(boundary), *graph_[graph_.boundary_value(boundary.replaced)].type);
    }
  }
  for (const DraftNode& node : builds_test_ ? draft_.nodes() : std::span<DraftNode>()) {
    if (draft_.propagate() || node.settled || node.operands.empty() || !node.operands[0].is(Kind::Value)) continue;
    if (evaluator_.conventions.types_are_hints && node.view.op->is_declared()) continue;
    Type guess = *graph_[node.operands[0].value()].type;
    guess.ranked = guess.ranked && !node.view.op->is_declared();
    for (const ValueId result : node.view.results) draft_.lend(result, guess);
  }
  draft_.settle();
}

bool Rewriter::settle_types() {
  for (const Redirect& redirect : redirects_) {
    const Type* old_type = graph_[redirect.old].type;
    const ValueId value = redirect.replacement;
    const Type* new_type = graph_[value].type;
    draft_.need(value);
    if (old_type->dtype == DType::Unknown) draft_.may_stay_untyped = true;
    if (old_type == new_type) continue;
    const std::optional<Type> both = merged(*old_type, *new_type);
    if (!both) {
      return refuse("{} is {}, but its replacement is {}", quote(graph_[redirect.old].name), notation(graph_, old_type),
                    notation(graph_, new_type));
    }
    if (draft_.node_of(value) != nullptr) graph_.set_type(value, graph_.interner.type(*both));
  }
  const std::span<DraftNode> nodes = draft_.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    const bool stands_alone =
        nodes[i].view.results.empty() || nodes[i].view.op->is(Trait::Input) || nodes[i].view.op->is(Trait::Writes);
    if (stands_alone && i >= first_draft_in_effect_) draft_.need(nodes[i]);
  }
  pair_boundaries();
  if (!draft_.propagate()) settle_open_types();
  draft_.settle_bodies();
  first_identity_ = draft_.nodes().size();
  return true;
}

}  // namespace rw
