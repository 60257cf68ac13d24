// What a node does besides computing its results.
#pragma once

#include "engine/rewrite/trait_watch.h"

namespace rw {

// In rising order of what they forbid.
enum class Effect : uint8_t { None, Random, Reads, Writes };

class Effects {
 public:
  explicit Effects(Evaluator& evaluator)
      : evaluator_(evaluator), graph_(evaluator.graph), writers_(evaluator, Trait::Writes) {}

  // A node has the effects of the graphs that it calls.
  Effect of(NodeId node) {
    const std::span<const ScopeId> scopes = graph_.scopes_of(node);
    return scopes.empty() ? own(node) : std::max(own(node), of_scopes(scopes));
  }
  Effect of(const NodeView& node, std::span<const ScopeId> scopes);
  // Whether an edge may be there to make a node run, or run first. An open graph runs only what is needed.
  bool follow_edges() { return graph_.has_control_edges() || (graph_.is_open && writers_.has_seen_it()); }
  // Whether running the node makes a writer of a variable run first. No rewrite changes that.
  bool follows_a_write(NodeId node);
  // Call it when a node with an effect has entered or left this graph. No answer rests on one that was never surveyed.
  void forget(ScopeId changed) {
    if (of_scope_.contains(changed)) of_scope_.clear();
  }

 private:
  Effect own(NodeId node);
  bool writes_a_variable(NodeId node);
  Effect of_operand(const Op& op, ValueId operand) const;
  Effect of_scopes(std::span<const ScopeId> scopes);
  void survey(ScopeId start);

  Evaluator& evaluator_;
  const Graph& graph_;
  TraitWatch writers_;
  absl::flat_hash_map<ScopeId, Effect> of_scope_;
  absl::flat_hash_map<NodeId, bool> follows_a_write_;
};

}  // namespace rw
