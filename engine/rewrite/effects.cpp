#include "engine/rewrite/effects.h"

#include "engine/graph/walk.h"

namespace rw {
namespace {

// An op without results can only be there for its effect.
Effect declared_effect(const Op& op, bool has_results) {
  if (op.is_boundary() || op.is(Trait::Inert)) return Effect::None;
  if (op.is(Trait::Writes) || !has_results) return Effect::Writes;
  return op.is(Trait::Reads) ? Effect::Reads : op.is(Trait::Random) ? Effect::Random : Effect::None;
}

}  // namespace

inline Effect Effects::of_operand(const Op& op, ValueId operand) const {
  if (operand == ValueId::None || op.is_boundary()) return Effect::None;
  const Value& value = graph_[operand];
  const bool may_write =
      value.storage == Value::Storage::State || (value.type->dtype == DType::Resource && !op.is_declared());
  return may_write ? Effect::Writes : Effect::None;
}

Effect Effects::own(NodeId node) {
  const Op& op = evaluator_.op_of(node);
  Effect effect = declared_effect(op, !graph_[node].results.empty());
  for (const UseId use : graph_[node].operands) effect = std::max(effect, of_operand(op, graph_[use].value));
  return effect;
}

Effect Effects::of(const NodeView& node, std::span<const ScopeId> scopes) {
  Effect effect = std::max(declared_effect(*node.op, !node.results.empty()), of_scopes(scopes));
  for (const Datum& operand : node.operands) {
    if (!operand.is_none()) effect = std::max(effect, of_operand(*node.op, operand.value()));
  }
  return effect;
}

// An op that has neither a result nor a resource can only check or print.
bool Effects::writes_a_variable(NodeId node) {
  const auto is_resource = [&](ValueId value) {
    return value != ValueId::None && graph_[value].type->dtype == DType::Resource;
  };
  return of(node) == Effect::Writes &&
         (!graph_[node].results.empty() || std::ranges::any_of(graph_.operands_of(node), is_resource));
}

bool Effects::follows_a_write(NodeId node) {
  settle_upstream(graph_, node, follows_a_write_, [&](NodeId next) {
    bool follows = writes_a_variable(next);
    graph_.for_each_predecessor(next, [&](NodeId earlier) { follows = follows || follows_a_write_[earlier]; });
    return follows;
  });
  return follows_a_write_[node];
}

Effect Effects::of_scopes(std::span<const ScopeId> scopes) {
  Effect strongest = Effect::None;
  for (const ScopeId scope : scopes) {
    if (of_scope_.try_emplace(scope, Effect::None).second) survey(scope);
    strongest = std::max(strongest, of_scope_[scope]);
  }
  return strongest;
}

// Settles all that it calls as well, so that each graph is read once. Calls may recur.
void Effects::survey(ScopeId start) {
  absl::flat_hash_map<ScopeId, std::vector<ScopeId>> callers;
  std::vector<std::pair<ScopeId, Effect>> found;
  for (std::vector<ScopeId> pending = {start}; !pending.empty();) {
    const ScopeId scope = pending.back();
    pending.pop_back();
    Effect effect = Effect::None;
    for (const NodeId node : graph_.nodes(scope)) {
      effect = std::max(effect, own(node));
      for (const ScopeId called : graph_.scopes_of(node)) {
        if (of_scope_.try_emplace(called, Effect::None).second) pending.push_back(called);
        effect = std::max(effect, of_scope_[called]);
        callers[called].push_back(scope);
      }
    }
    found.emplace_back(scope, effect);
  }
  while (!found.empty()) {
    const auto [scope, effect] = found.back();
    found.pop_back();
    if (effect <= of_scope_[scope]) continue;
    of_scope_[scope] = effect;
    for (const ScopeId caller : callers[scope]) found.emplace_back(caller, effect);
  }
}

}  // namespace rw
