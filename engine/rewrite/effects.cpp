#include "engine/rewrite/effects.h"

#include <absl/container/flat_hash_set.h>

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

Effect Effects::of_scopes(std::span<const ScopeId> scopes) {
  Effect strongest = Effect::None;
  for (const ScopeId start : scopes) {
    const auto [known, is_new] = of_scope_.try_emplace(start, Effect::None);
    absl::flat_hash_set<ScopeId> seen = {start};
    for (std::vector<ScopeId> pending(is_new ? 1 : 0, start); !pending.empty();) {
      const ScopeId scope = pending.back();
      pending.pop_back();
      for (const NodeId node : graph_.nodes(scope)) {
        known->second = std::max(known->second, own(node));
        for (const ScopeId called : graph_.scopes_of(node)) {
          if (seen.insert(called).second) pending.push_back(called);
        }
      }
    }
    strongest = std::max(strongest, known->second);
  }
  return strongest;
}

}  // namespace rw
