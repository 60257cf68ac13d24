// Guarantee 3, that no work is duplicated, and guarantee 5, that effects hold.
#include <absl/container/flat_hash_set.h>

#include <set>

#include "dsl/text.h"
#include "engine/rewrite/rewriter.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

void append_scopes(const Datum& attribute, absl::InlinedVector<ScopeId, 4>& scopes) {
  if (attribute.is(Datum::Kind::Scope) && attribute.scope() != ScopeId::None) scopes.push_back(attribute.scope());
  for (const Datum& item : attribute.is(Datum::Kind::List) ? attribute.list() : std::span<const Datum>()) {
    append_scopes(item, scopes);
  }
}

// The nodes that `old` waits for through operands that its replacement no longer reads, as `x + 0` does if the 0 has a
// control edge. The search ends where `is_still_read`, and one op behind what the rule has seen or what dies with it.
// If a variable is written farther back, the node at which it ends is awaited itself. Where the replacements
// `lie_apart`, each may read only some of what is still read.
void append_awaited(Evaluator& evaluator, Effects& effects, ValueId old, bool lie_apart,
                    absl::FunctionRef<bool(ValueId)> is_still_read, absl::FunctionRef<bool(NodeId)> is_matched,
                    absl::flat_hash_set<NodeId>& seen, std::vector<NodeId>& awaited) {
  const Graph& graph = evaluator.graph;
  const auto is = [&](NodeId node, Trait trait) { return node != NodeId::None && evaluator.op_of(node).is(trait); };
  // These only tie a node to its branch or loop, which `check_gates` sees to.
  const auto is_pivot = [&](NodeId node) {
    return is(is(node, Trait::Identity) ? graph[graph.operand(node, 0)].producer : node, Trait::Fork);
  };
  for (std::vector<ValueId> pending = {old}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const NodeId node = graph[value].producer;
    if (node == NodeId::None) continue;
    if (is_still_read(value)) {
      if (lie_apart && value != old && effects.follows_a_write(node)) awaited.push_back(node);
      continue;
    }
    if (!seen.insert(node).second) continue;
    const bool is_gate = is(node, Trait::Gate);
    const bool goes_on = !is_gate && (is_matched(node) || is(node, Trait::Identity) || graph[value].use_count == 1);
    if ((!goes_on || effects.of(node) == Effect::Writes) && value != old && effects.follows_a_write(node)) {
      awaited.push_back(node);
      continue;
    }
    if (is_gate && value != old) continue;
    std::ranges::remove_copy_if(graph.control_inputs(node), std::back_inserter(awaited), is_pivot);
    if (is_gate) continue;
    for (const UseId use : graph[node].operands) {
      const ValueId operand = graph[use].value;
      if (operand != ValueId::None && (goes_on || evaluator.stored_constant(operand) != ValueId::None)) {
        pending.push_back(operand);
      }
    }
  }
}

// Whether each output of a body follows from one of the inputs that `counts` picks by their places.
bool all_outputs_follow(const Graph& graph, ScopeId body, absl::FunctionRef<bool(size_t)> counts) {
  absl::flat_hash_set<NodeId> following;
  for (size_t i = 0; i < graph[body].inputs.size(); ++i) {
    if (counts(i)) following.insert(graph[body].inputs[i]);
  }
  for (const NodeId node : graph.nodes(body)) {
    for (const UseId use : graph[node].operands) {
      if (graph[use].value != ValueId::None && following.contains(graph[graph[use].value].producer)) {
        following.insert(node);
      }
    }
  }
  return std::ranges::all_of(graph[body].outputs, [&](NodeId output) { return following.contains(output); });
}

}  // namespace

std::span<const ScopeId> Rewriter::scopes_of(const DraftNode& node) {
  absl::InlinedVector<ScopeId, 4> scopes;
  for (const Attribute& attribute : node.view.attributes) append_scopes(attribute.value, scopes);
  return scopes.empty() ? std::span<const ScopeId>() : evaluator_.arena.copy<ScopeId>({scopes.data(), scopes.size()});
}

Effect Rewriter::effect_of(const DraftNode& node) {
  const std::span<const ScopeId> scopes = scopes_of(node);
  if (scopes.empty() && !node.view.op->is_declared()) {
    return effects_.of(node.view, graph_.function_of(graph_.interner.op(node.view.op->name())));
  }
  return effects_.of(node.view, scopes);
}

// The commonest rewrite lets the readers of an inner value read an earlier one of its type. Among plain ops that
// breaks no guarantee, so it needs none of the checks.
bool Rewriter::only_forwards() {
  if (redirects_.size() != 1 || !draft_.values().empty() || !draft_.nodes().empty() || !namings_.empty() ||
      effects_.follow_edges() || graph_.has_loops || builds_test_ || gates_.exist()) {
    return false;
  }
  const Value& old = graph_[redirects_[0].old];
  const Value& replacement = graph_[redirects_[0].replacement];
  const auto is_plain = [&](const Claim& claim) {
    return graph_[claim.node].role == Node::Role::Compute && effects_.of(claim.node) == Effect::None;
  };
  return old.type == replacement.type && old.boundary_uses == 0 && !old.retyped && old.scope == replacement.scope &&
         old.producer != NodeId::None && std::ranges::count(claims_, old.producer, &Claim::node) > 0 &&
         (replacement.producer == NodeId::None || graph_[replacement.producer].order < graph_[old.producer].order) &&
         std::ranges::all_of(claims_, is_plain);
}

bool Rewriter::is_replaced(NodeId id, bool makes_writer) const {
  const Node& node = graph_[id];
  for (const ValueId result : node.results) {
    if (redirect_of(result) != nullptr) return true;
  }
  return has(id, kOfMainPattern) &&
         (node.role == Node::Role::Output || (node.results.empty() && (makes_writer || redirects_.empty())));
}

// This and the next give whether they marked anything new.
bool Rewriter::mark_inner_nodes(bool makes_writer) {
  bool spread = false;
  for (const NodeId id : matched_) {
    for (const ValueId result : graph_[id].results) {
      if (index_of(result) < value_marks_.size() && value_marks_[result].retained) mark(id, kKept);
    }
    if (is_replaced(id, makes_writer)) mark(id, kInner);
    for (const UseId use : graph_[id].operands) {
      const ValueId operand = graph_[use].value;
      if (operand == ValueId::None || !has(graph_[operand].producer, kClaimed)) continue;
      // What a kept node reads is kept too, unless it is replaced.
      const uint8_t passed = marks_[id] & (redirect_of(operand) == nullptr ? kInner | kKept : kInner);
      spread = spread || (passed & ~marks_[graph_[operand].producer]) != 0;
      mark(graph_[operand].producer, passed);
    }
  }
  return spread;
}

bool Rewriter::mark_dying_nodes(bool makes_writer) {
  bool spread = false;
  for (const NodeId id : matched_) {
    if (has(id, kDying) || has(id, kKept)) continue;
    bool unused = true;
    for (const ValueId result : graph_[id].results) {
      const bool redirected = redirect_of(result) != nullptr;
      for (UseId use = graph_[result].first_use; !redirected && unused && use != UseId::None; use = graph_[use].next) {
        unused = has(graph_[use].user, kDying);
      }
    }
    const bool may_go =
        graph_[id].role == Node::Role::Input
            ? has(id, kOfMainPattern)
            : has(id, kInner) && (is_replaced(id, makes_writer) || makes_writer || effects_.of(id) != Effect::Writes);
    if (!may_go || !unused) continue;
    mark(id, kDying);
    spread = true;
  }
  return spread;
}

// Users come before their producers in `matched_`, so one pass settles each node, except across a back edge.
void Rewriter::find_dying_nodes() {
  const bool makes_writer = std::ranges::any_of(
      draft_.nodes(), [&](const DraftNode& node) { return node.live && effect_of(node) == Effect::Writes; });
  for (bool again = true; again;) again = mark_inner_nodes(makes_writer) && graph_.has_loops;
  for (bool again = true; again;) again = mark_dying_nodes(makes_writer) && graph_.has_loops;
}

bool Rewriter::check_shared_work() {
  size_t made = 0;
  bool only_layout = true;
  for (const DraftNode& node : draft_.nodes().first(first_identity_)) {
    if (!node.live || node.view.op->is_boundary()) continue;
    ++made;
    only_layout = only_layout && node.view.op->is(Trait::Layout);
  }
  const auto computes = [&](NodeId node) { return graph_[node].role == Node::Role::Compute; };
  const size_t removed =
      std::ranges::count_if(matched_, [&](NodeId node) { return computes(node) && has(node, kDying); });
  if (made == 0 || rule_->shared || (only_layout && made <= removed)) return true;

  for (const NodeId node : matched_) {
    if (!computes(node) || !has(node, kInner) || has(node, kDying) || has(node, kKept)) continue;
    for (const ValueId result : graph_[node].results) {
      if (redirect_of(result) != nullptr || evaluator_.stored_constant(result) != ValueId::None) continue;
      for (const UseId use : graph_.uses(result)) {
        const NodeId user = graph_[use].user;
        if (has(user, kDying) || (has(user, kInner) && computes(user))) continue;
        const std::string how = computes(user)                          ? "read by " + describe(graph_, user)
                                : graph_[user].role == Node::Role::Keep ? "kept"
                                                                        : "an output";
        return refuse("{} is also {}, so its work would be done twice; [shared] allows that", describe(graph_, node),
                      how);
      }
    }
  }
  return true;
}

// `matched` holds the replaced nodes that read or write state, latest first.
bool Rewriter::check_state(std::span<const NodeId> matched) {
  const std::span<DraftNode> drafts = draft_.nodes();
  const auto is_taken_over = [&](ValueId state) {
    return index_of(state) < value_marks_.size() && value_marks_[state].retained;
  };
  size_t writers =
      std::ranges::count_if(stateful_drafts_, [&](uint32_t i) { return effect_of(drafts[i]) == Effect::Writes; });
  const bool makes_writer = writers > 0;
  for (const NodeId node : matched) {
    if (effects_.of(node) != Effect::Writes) continue;
    if (!has(node, kDying)) {
      if (makes_writer) {
        return refuse("{} writes state and is still in use, so the state would be written twice",
                      describe(graph_, node));
      }
      continue;
    }
    bool dropped = writers-- == 0;
    for (const UseId use : graph_[node].operands) {
      const ValueId operand = graph_[use].value;
      dropped = dropped || (operand != ValueId::None && graph_[operand].storage == Value::Storage::State &&
                            !is_taken_over(operand));
    }
    if (dropped) return refuse("{} writes state, so it cannot be dropped", describe(graph_, node));
  }
  if (matched.empty() || stateful_drafts_.empty()) return true;

  // The new nodes take the place of the old ones, which is one place only if nothing between them touches state.
  first_stateful_ = matched.back();
  last_stateful_ = matched.front();
  for (NodeId node = first_stateful_; node != last_stateful_; node = graph_[node].next) {
    if (std::ranges::find(matched, node) == matched.end() && effects_.of(node) >= Effect::Reads) {
      return refuse("{} touches state between the matched ops, so they cannot be merged", describe(graph_, node));
    }
  }
  return true;
}

// Without a new node, control edges move to the old ones around. That would lose them at an output or a join; a fork
// runs whichever branch is taken; and waiting for a call is not waiting for its results.
void Rewriter::add_carriers_of_control_edges() {
  absl::flat_hash_set<ValueId> read_by_replacements;
  for (const Redirect& redirect : redirects_) {
    const NodeId producer = graph_[redirect.replacement].producer;
    for (const UseId use : producer == NodeId::None ? IdRange<UseId>() : graph_[producer].operands) {
      read_by_replacements.insert(graph_[use].value);
    }
  }
  const bool lie_apart = std::ranges::any_of(redirects_, [&](const Redirect& redirect) {
    const ValueId first = redirects_[0].replacement;
    return graph_[redirect.replacement].producer != graph_[first].producer ||
           draft_.node_of(redirect.replacement) != draft_.node_of(first);
  });
  absl::flat_hash_set<NodeId> seen;
  for (const Redirect& redirect : redirects_) {
    append_awaited(
        evaluator_, effects_, redirect.old, lie_apart,
        [&](ValueId value) { return marks_of(value).retained || read_by_replacements.contains(value); },
        [&](NodeId node) { return has(node, kClaimed); }, seen, control_edges_.before);
  }
  bool waits = !control_edges_.before.empty();
  bool is_awaited = false;
  for (const NodeId node : matched_) {
    const IdRange<ValueId> results = graph_[node].results;
    if (!graph_[node].has_control_edges || (!results.empty() && marks_of(results.first).retained)) continue;
    waits = waits || !graph_.control_edges(node).before.empty();
    is_awaited = is_awaited || !graph_.control_edges(node).after.empty();
  }
  for (Redirect& redirect : redirects_) {
    if (draft_.node_of(redirect.replacement) != nullptr) continue;
    const NodeId producer = graph_[redirect.replacement].producer;
    bool is_needed = is_awaited && producer != NodeId::None &&
                     (evaluator_.op_of(producer).is(Trait::Fork) || evaluator_.op_of(producer).is(Trait::Calls));
    for (const UseId use : graph_.uses(redirect.old)) {
      const NodeId user = graph_[use].user;
      is_needed =
          is_needed || (waits && (graph_[user].role != Node::Role::Compute || evaluator_.op_of(user).is(Trait::Join)));
    }
    if (is_needed) redirect.at_boundary = redirect.replacement = draft_.identity_of(redirect.replacement);
  }
}

// Those of the old values that a new one is made from, and `kAlways`.
std::set<Gates::Condition> Rewriter::conditions_behind(ValueId made) {
  std::set<Gates::Condition> conditions = {Gates::kAlways};
  absl::flat_hash_set<const DraftNode*> seen;
  for (std::vector<ValueId> pending = {made}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!draft_.is_new(value)) conditions.insert(gates_.of(value));
    const DraftNode* node = draft_.node_of(value);
    if (node == nullptr || !seen.insert(node).second) continue;
    for (const Datum& operand : node->operands) {
      if (operand.is(Datum::Kind::Value)) pending.push_back(operand.value());
    }
  }
  return conditions;
}

// A rule that matches or makes a gate means to change what runs.
bool Rewriter::check_gates() {
  if (builds_test_ || !gates_.exist()) return true;
  const auto is_gate = [&](NodeId node) { return has(node, kDying) && evaluator_.op_of(node).is(Trait::Gate); };
  const auto makes_gate = [](const DraftNode& node) { return node.live && node.view.op->is(Trait::Gate); };
  if (std::ranges::any_of(matched_, is_gate) || std::ranges::any_of(draft_.nodes(), makes_gate)) return true;
  std::set<Gates::Condition> before = {Gates::kAlways};
  std::set<Gates::Condition> after = before;
  for (const NodeId node : matched_) {
    for (const UseId use : has(node, kDying) ? graph_[node].operands : IdRange<UseId>()) {
      const ValueId value = graph_[use].value;
      if (value != ValueId::None && !has(graph_[value].producer, kDying)) before.insert(gates_.of(value));
    }
  }
  for (const ValueId value : marked_values_) {
    if (!value_marks_[value].retained || draft_.is_new(value)) continue;
    // What wraps the replaced value lies where that does.
    if (redirect_of(value) == nullptr) after.insert(gates_.of(value));
  }
  // A call waits for all its operands, but its ops only for those that they read.
  for (const DraftNode& node : draft_.nodes()) {
    if (!node.live || !node.view.op->is(Trait::Inline)) continue;
    for (const Gates::Condition gate : after) {
      const auto is_behind = [&](size_t i) {
        return draft_.is_new(node.operands[i].value()) || gates_.of(node.operands[i].value()) == gate;
      };
      if (gate != Gates::kAlways && !all_outputs_follow(graph_, scopes_of(node)[0], is_behind)) {
        return refuse("a result of the inlined graph would not lie in the same branch or loop");
      }
    }
  }
  // What waits for a removed node will wait for the whole replacement.
  for (const NodeId node : matched_) {
    if (!has(node, kDying) || !graph_.is_awaited(node)) continue;
    const auto lies_elsewhere = [&](const Redirect& redirect) { return gates_.of(redirect.old) != gates_.of(node); };
    if (std::ranges::any_of(redirects_, lies_elsewhere)) {
      return refuse("{} is waited for, and the replacement would not lie in the same branch or loop",
                    describe(graph_, node));
    }
  }
  const auto moves = [&](const Redirect& redirect) {
    const Gates::Condition old = gates_.of(redirect.old);
    if (draft_.node_of(redirect.replacement) == nullptr) return gates_.of(redirect.replacement) != old;
    // Several replacements may together read all that the match did, and each only a part.
    return redirects_.size() > 1 &&
           conditions_behind(redirect.replacement) != (old == Gates::kAlways ? std::set{old} : after);
  };
  const bool only_inserts =
      before.size() == 1 && std::ranges::none_of(matched_, [&](NodeId n) { return has(n, kDying); });
  return ((before == after || only_inserts) && std::ranges::none_of(redirects_, moves)) ||
         refuse("the replacement would not lie in the same branch or loop");
}

void Rewriter::gather_control_edges() {
  std::erase_if(control_edges_.before, [&](NodeId node) { return has(node, kDying); });
  for (const NodeId node : matched_) {
    if (!has(node, kDying) || !graph_[node].has_control_edges) continue;
    const auto stays = [&](NodeId other) { return !has(other, kDying); };
    std::ranges::copy_if(graph_.control_edges(node).before, std::back_inserter(control_edges_.before), stays);
    std::ranges::copy_if(graph_.control_edges(node).after, std::back_inserter(control_edges_.after), stays);
  }
}

bool Rewriter::check_effects() {
  size_t new_random = 0;
  const std::span<DraftNode> drafts = draft_.nodes();
  for (uint32_t i = 0; i < drafts.size(); ++i) {
    if (!drafts[i].live) continue;
    const Effect effect = effect_of(drafts[i]);
    new_random += effect == Effect::Random ? 1 : 0;
    if (effect >= Effect::Reads) stateful_drafts_.push_back(i);
    if (drafts[i].home != kOutside && (effect >= Effect::Reads || drafts[i].view.op->is_boundary())) {
      return refuse("{} cannot be made inside a nested graph",
                    op_notation(graph_.dialect(), drafts[i].view.op->name()));
    }
  }

  absl::InlinedVector<NodeId, 2> stateful;
  size_t old_random = 0;
  size_t dying_random = 0;
  for (const NodeId node : matched_) {
    if (!has(node, kInner) && !has(node, kKept)) continue;
    const Effect effect = effects_.of(node);
    if (effect >= Effect::Reads && !has(node, kKept)) stateful.push_back(node);
    old_random += effect == Effect::Random ? 1 : 0;
    dying_random += effect == Effect::Random && has(node, kDying) ? 1 : 0;
  }
  if (old_random > 0 && new_random > dying_random) return refuse("a random op would be copied");

  // Two draws, or two readings of state, must not become one.
  for (const Redirect& redirect : redirects_) {
    const NodeId old = graph_[redirect.old].producer;
    const Effect effect = old == NodeId::None ? Effect::None : effects_.of(old);
    if (effect != Effect::Random && effect != Effect::Reads) continue;
    const NodeId other = graph_[redirect.replacement].producer;
    const auto shares = [&](const Redirect& r) { return &r != &redirect && r.replacement == redirect.replacement; };
    if ((other != NodeId::None && effects_.of(other) == effect) ||
        (!graph_[redirect.replacement].is_constant() && std::ranges::any_of(redirects_, shares))) {
      return refuse("{} gives another result each time, so it cannot be merged with another op", describe(graph_, old));
    }
  }
  return check_state({stateful.data(), stateful.size()});
}

}  // namespace rw
