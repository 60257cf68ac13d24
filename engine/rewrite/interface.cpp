// Guarantee 4: inputs and outputs keep their names, order and types, unless the rule matched them.
#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/rewrite/rewriter.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

bool is_awaited(const Graph& graph, NodeId node) { return node != NodeId::None && graph.is_awaited(node); }

// Whether a copy of the constant takes no more of the file than an identity op would.
bool is_cheap_to_copy(const Value& constant) {
  constexpr size_t kSizeOfAnOp = 128;
  return byte_count(constant.type->dtype, element_count(constant.type->shape)) <= kSizeOfAnOp;
}

}  // namespace

// Marks what the replacement reads, and gives new Inputs and Outputs the places of matched ones, in order.
void Rewriter::pair_boundaries() {
  const std::span<DraftNode> nodes = draft_.nodes();
  for (const Redirect& redirect : redirects_) marks_of(redirect.replacement).retained = true;
  for (const DraftNode& node : nodes) {
    for (const Datum& operand : node.live ? node.operands : std::span<Datum>()) {
      if (operand.is(Datum::Kind::Value)) marks_of(operand.value()).retained = true;
    }
  }

  std::array<size_t, 2> next_claim = {0, 0};
  for (uint32_t i = 0; i < nodes.size(); ++i) {
    if (!nodes[i].live || !nodes[i].view.op->is_boundary()) continue;
    const bool is_input = nodes[i].view.op->is(Trait::Input);
    const auto is_free = [&](const Claim& claim) {
      const Node& node = graph_[claim.node];
      if (claim.group != kMainGroup) return false;
      return is_input ? node.role == Node::Role::Input && !marks_of(node.results.first).retained
                      : node.role == Node::Role::Output;
    };
    size_t& next = next_claim[is_input ? 0 : 1];
    while (next < claims_.size() && !is_free(claims_[next])) ++next;
    boundaries_.push_back({i, next < claims_.size() ? claims_[next++].node : NodeId::None});
  }
}

// Whether an Output or Keep node that the rule did not match reads the value.
bool Rewriter::needs_its_name(ValueId value) const {
  return graph_[value].boundary_uses >
         (index_of(value) < value_marks_.size() ? value_marks_[value].matched_outputs : 0);
}

// Makes `value` something that can carry `name`, which `holder` has now: itself, a copy, or an identity of it.
bool Rewriter::give_name(ValueId& value, std::string_view name, ValueId holder, bool may_stay_unnamed) {
  const auto is_input = [&](ValueId id) {
    const DraftNode* drafted = draft_.node_of(id);
    const NodeId producer = graph_[id].producer;
    return drafted != nullptr ? drafted->view.op->is(Trait::Input)
                              : producer != NodeId::None && graph_[producer].role == Node::Role::Input;
  };
  // In an open graph, results are named after their node.
  const auto shares_its_name = [&](ValueId id) {
    return graph_.is_open && graph_[id].producer != NodeId::None && graph_[graph_[id].producer].results.size() > 1;
  };
  // The file of an open graph may tell an output only by the fact that nothing reads it, so that must stay true.
  const auto gains_readers = [&] {
    if (!graph_.is_open || graph_[evaluator_.scope].kind != Scope::Kind::Entry || holder == ValueId::None ||
        graph_[holder].use_count > graph_[holder].boundary_uses || is_awaited(graph_, graph_[holder].producer)) {
      return false;
    }
    const auto is_one_awaited = [&](NodeId node) { return is_awaited(graph_, node); };
    if (graph_.has_control_edges() && std::ranges::any_of(matched_, is_one_awaited)) return true;
    for (ValueId link = draft_.is_new(value) ? holder : value; link != holder;) {
      if (graph_[link].use_count != 1 || is_awaited(graph_, graph_[link].producer)) return true;
      const NodeId user = graph_[graph_[link].first_use].user;
      if (!has(user, kClaimed) || graph_[user].results.size() != 1) return true;
      link = graph_[user].results.first;
    }
    return false;
  };
  if (value == holder && graph_[value].name == name) {
    marks_of(value).named = true;
    return true;
  }
  const bool is_free =
      !marks_of(value).named && !is_input(value) && !needs_its_name(value) && graph_[value].scope == evaluator_.scope &&
      (draft_.is_new(value) || graph_[value].producer != NodeId::None) && !shares_its_name(value) && !gains_readers();
  if (!is_free && graph_[value].is_constant() && (draft_.is_new(value) || is_cheap_to_copy(graph_[value]))) {
    value = draft_.add_constant(graph_.constant(value));
  } else if (!is_free) {
    value = draft_.identity_of(value);
  }
  marks_of(value).named = true;

  const bool holder_keeps_it = holder != ValueId::None && marks_of(holder).retained &&
                               (is_input(holder) || (redirect_of(holder) == nullptr && needs_its_name(holder)));
  if (holder_keeps_it && !may_stay_unnamed) {
    return refuse("{} is an input and an output, so both would need that name", quote(name));
  }
  if (!holder_keeps_it) namings_.push_back({value, name, holder});
  return true;
}

// Nobody sees the names at a nested graph's boundary, so an input can be an output too.
bool Rewriter::passes_an_input_on(const Redirect& redirect) {
  const Value& value = graph_[redirect.replacement];
  const bool passes = graph_[evaluator_.scope].kind == Scope::Kind::Nested && value.scope == evaluator_.scope &&
                      value.producer != NodeId::None && graph_[value.producer].role == Node::Role::Input &&
                      value.boundary_uses == 0 && graph_[redirect.old].boundary_uses == 1 &&
                      !evaluator_.op_of(graph_[evaluator_.scope].owner).is(Trait::OwnOutputs) &&
                      !marks_of(redirect.replacement).named;
  if (passes) marks_of(redirect.replacement).named = true;
  return passes;
}

bool Rewriter::keep_interface_names() {
  // The names that the rule states come first in `namings_`.
  for (const Naming& stated : namings_) {
    for (const Redirect& redirect : redirects_) {
      const std::string_view name = graph_[redirect.old].name;
      if (redirect.replacement == stated.value && needs_its_name(redirect.old) && name != stated.name) {
        return refuse("{} is part of the interface; to rename it, match its Output", quote(name));
      }
    }
    if (!draft_.is_new(stated.value) && graph_.is_interface(stated.value)) {
      return refuse("{} is part of the interface; to rename it, match its Input or Output",
                    quote(graph_[stated.value].name));
    }
  }
  for (const Boundary& boundary : boundaries_) {
    const NodeView node = draft_.nodes()[boundary.draft].view;
    const bool is_input = node.op->is(Trait::Input);
    const ValueId old = boundary.replaced == NodeId::None ? ValueId::None : graph_.boundary_value(boundary.replaced);
    ValueId value = is_input ? node.results.first : node.operands[0].value();
    const auto stated = marks_of(value).named ? namings_.end() : std::ranges::find(namings_, value, &Naming::value);
    std::string_view name;
    if (const Datum* given = find_attribute(node.attributes, "name")) {
      name = graph_.interner.text(given->text());
    } else if (stated != namings_.end()) {
      name = stated->name;
    } else if (old != ValueId::None) {
      name = graph_[old].name;
    } else if (builds_test_) {
      name = graph_.interner.text(fmt::format("{}{}", is_input ? "input" : "output", &boundary - boundaries_.data()));
    } else {
      return refuse("an {} that takes no matched one's place needs `name=`", node.op->name());
    }
    const ValueId holder = old != ValueId::None && graph_[old].name == name ? old
                           : graph_[value].name == name                     ? value
                                                                            : ValueId::None;
    if (is_input) {
      marks_of(value).named = true;
      namings_.push_back({value, name, holder});
    } else if (give_name(value, name, holder, /*may_stay_unnamed=*/true)) {
      draft_.nodes()[boundary.draft].operands[0] = Datum::of(value);
    } else {
      return false;
    }
  }
  for (Redirect& redirect : redirects_) {
    if (!needs_its_name(redirect.old) || passes_an_input_on(redirect)) continue;
    if (!give_name(redirect.at_boundary, graph_[redirect.old].name, redirect.old, /*may_stay_unnamed=*/false)) {
      return false;
    }
  }

  // A name from outside the graph may already be in use.
  for (Naming& naming : namings_) {
    if (naming.taken_from != ValueId::None || builds_test_) continue;
    for (const ValueId other : evaluator_.names.find(naming.name)) {
      if (other == naming.value || graph_[other].scope != evaluator_.scope) continue;
      const NodeId producer = graph_[other].producer;
      const bool stays_an_input =
          producer != NodeId::None && graph_[producer].role == Node::Role::Input && !has(producer, kOfMainPattern);
      if (stays_an_input || needs_its_name(other)) {
        return refuse("the interface already has a value named {}", quote(naming.name));
      }
      naming.taken_from = other;
    }
  }
  return true;
}

bool Rewriter::check_inputs_and_outputs() {
  const Scope& scope = graph_[evaluator_.scope];
  if (!boundaries_.empty() && scope.kind != Scope::Kind::Entry) {
    return refuse("a body cannot gain an Input or an Output");
  }
  size_t outputs = scope.outputs.size();
  for (const Boundary& boundary : boundaries_) {
    const NodeView& node = draft_.nodes()[boundary.draft].view;
    outputs += node.op->is(Trait::Output) ? 1 : 0;
    if (!node.op->is(Trait::Input)) continue;
    if (boundary.replaced != NodeId::None && !has(boundary.replaced, kDying)) {
      return refuse("the input {} is still used elsewhere", quote(graph_.node_name(boundary.replaced)));
    }
    if (!builds_test_ && !graph_[node.results.first].type->ranked) {
      return refuse("the shape of the new Input is not known; state its type");
    }
  }
  for (const NodeId node : matched_) outputs -= graph_[node].role == Node::Role::Output && has(node, kDying) ? 1 : 0;
  return outputs > 0 || scope.outputs.empty() || refuse("the model would have no output left");
}

}  // namespace rw
