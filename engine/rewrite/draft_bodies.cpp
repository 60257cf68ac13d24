// Drafted graphs, and which drafted nodes go inside them: those that nothing outside needs.

#include <absl/container/flat_hash_set.h>

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/copy.h"
#include "engine/rewrite/draft.h"

namespace rw {

Datum Draft::add_body(const DraftBody& body) {
  bodies_.push_back(body);
  Datum datum = Datum::of(body.source);
  datum.size = bodies_.size();
  return datum;
}

Datum Draft::make_body(std::span<const Datum> input_types) {
  return add_body({.inputs = evaluator_.arena
                                 .list_of(input_types,
                                          [&](const Datum& stated) {
                                            Type type = *type_of(evaluator_, stated);
                                            type.scaling = Type::Scaling::Settled;
                                            return Datum::of(add_value(graph_.interner.with_symbols(type), kNoNode));
                                          })
                                 .list()});
}

Datum Draft::with_outputs(Datum body, std::span<const Datum> outputs) {
  DraftBody made{body.scope(), member(evaluator_, body, Member::Inputs).list(),
                 evaluator_.arena.array<Datum>(outputs.size())};
  for (size_t i = 0; i < outputs.size(); ++i) {
    Datum output = outputs[i].has(Datum::kResults) && outputs[i].size > 0 ? outputs[i].items[0] : outputs[i];
    if (output.is_unknown()) throw_unknown(output);
    made.outputs[i] =
        output.is(Datum::Kind::Value) ? output : Datum::of(store(output, Type::open(), /*own_range=*/true));
  }
  return add_body(made);
}

std::span<const Datum> Draft::boundary_of(Datum body, Member which) const {
  const DraftBody& drafted = bodies_[body.size - 1];
  return which == Member::Inputs ? drafted.inputs : drafted.outputs;
}

Home Draft::around(Home home) const {
  return bodies_[home - 1].owner == kNoNode ? kOutside : nodes_[bodies_[home - 1].owner].home;
}

bool Draft::lies_in(Home inner, Home outer) const {
  while (inner != outer && inner != kOutside) inner = around(inner);
  return inner == outer;
}

void Draft::need(ValueId value, Home home) {
  if (DraftNode* node = node_of(value)) need(*node, home);
}

void Draft::need(DraftNode& first, Home first_home) {
  pending_.assign(1, {&first, first_home});
  const auto push = [&](std::span<const Datum> values, Home home) {
    for (const Datum& value : values) {
      if (DraftNode* producer = value.is(Datum::Kind::Value) ? node_of(value.value()) : nullptr) {
        pending_.emplace_back(producer, home);
      }
    }
  };
  while (!pending_.empty()) {
    DraftNode& node = *pending_.back().first;
    Home home = pending_.back().second;
    pending_.pop_back();
    while (node.live && !lies_in(node.home, home)) home = around(home);
    if (std::exchange(node.live, true) && node.home == home) continue;
    node.home = home;
    push(node.operands, home);
    if (bodies_.empty()) continue;
    with_scopes(evaluator_.arena, Datum::of(node.view.attributes), [&](const Datum& scope) {
      const auto owner = static_cast<uint32_t>(&node - nodes_.data());
      if (scope.size > 0) {
        const uint32_t earlier = std::exchange(bodies_[scope.size - 1].owner, owner);
        if (earlier != kNoNode && earlier != owner) throw Undefined("a new graph would belong to two nodes");
        push(bodies_[scope.size - 1].outputs, scope.size);
      }
      return scope.scope();
    });
  }
}

bool Draft::is_own(ValueId value, Home home) {
  const DraftNode* node = node_of(value);
  if (node != nullptr) return node->home == home;
  const DraftBody& body = bodies_[home - 1];
  const auto is_it = [&](const Datum& input) { return input.value() == value; };
  return (!is_new(value) && graph_[value].scope == body.source) || std::ranges::any_of(body.inputs, is_it);
}

void Draft::require_visible(ValueId value, Home home) {
  for (; home != kOutside; home = around(home)) {
    if (is_own(value, home)) return;
    const ScopeId source = bodies_[home - 1].source;
    if (source != ScopeId::None && graph_[source].kind != Scope::Kind::Nested && !graph_[value].is_constant()) {
      throw Undefined(fmt::format("{} lies outside a graph that can capture nothing", quote(graph_[value].name)));
    }
  }
  const bool is_inner_input = is_new(value) && node_of(value) == nullptr && !graph_[value].is_constant();
  if (is_inner_input || !graph_.is_visible(value, evaluator_.scope)) {
    throw Undefined(fmt::format("{} lies in another graph", quote(graph_[value].name)));
  }
}

ValueId Draft::identity_of(ValueId value, Home home) {
  const Def* identity = evaluator_.table.role("identity");
  if (identity == nullptr) throw Undefined("one value would need two names, and the dialect has no identity op");
  const Datum copy = evaluator_.call(*identity, std::array{Datum::of(value)});
  if (!copy.is(Datum::Kind::Value)) throw Undefined("one value would need two names, and no identity op can copy it");
  lend(copy.value(), *graph_[value].type);
  need(copy.value(), home);
  settle();
  return copy.value();
}

void Draft::settle_bodies() {
  // Each output of a graph is a value of its own.
  for (Home home = 1; home <= bodies_.size(); ++home) {
    const std::span<Datum> outputs =
        bodies_[home - 1].owner == kNoNode ? std::span<Datum>() : bodies_[home - 1].outputs;
    absl::flat_hash_set<ValueId> seen;
    for (Datum& output : outputs) {
      const ValueId value = output.value();
      const bool is_repeated = !seen.insert(value).second;
      const NodeId producer = graph_[value].producer;
      const bool is_computed =
          node_of(value) != nullptr || (producer != NodeId::None && graph_[producer].role == Node::Role::Compute);
      if (is_repeated || !is_computed || !is_own(value, home)) output = Datum::of(identity_of(value, home));
    }
  }
  for (const DraftNode& node : nodes_) {
    if (!node.live) continue;
    on_behalf_of(node, [&] {
      for (const Datum& operand : node.operands) {
        if (!operand.is_none()) require_visible(operand.value(), node.home);
      }
    });
  }
}

}  // namespace rw
