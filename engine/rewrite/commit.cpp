// Makes a checked rewrite real. Nothing here can fail.
#include "engine/rewrite/inference.h"
#include "engine/rewrite/rewriter.h"

namespace rw {

void Rewriter::commit() {
  allot_bodies();
  const auto first_new_node = static_cast<NodeId>(graph_.node_ids().size());
  add_nodes();
  for (const Redirect& redirect : redirects_) pass_on_declaration(evaluator_, redirect.old, redirect.at_boundary);
  graph_.redirect(redirects_, first_new_node, moved_uses_);
  evaluator_.note_moved(moved_uses_);
  if (!control_edges_.before.empty() || !control_edges_.after.empty()) move_control_edges();
  erase_unused();
  name_values();
  if (stateful_drafts_.empty()) return;
  effects_.forget(evaluator_.scope);
  for (const DraftBody& body : draft_.bodies()) effects_.forget(body.target);
}

void Rewriter::commit_forwarding() {
  graph_.redirect(redirects_, NodeId::None, moved_uses_);
  evaluator_.note_moved(moved_uses_);
  released_.push_back(redirects_[0].old);
  erase_released();
}

void Rewriter::add_nodes() {
  // Each anchor becomes a node to insert before, while the list is still as the schedule saw it.
  for (Anchor& placement : placements_) {
    NodeId before = placement.after == NodeId::None ? graph_[evaluator_.scope].first : graph_[placement.after].next;
    while (has(before, kHoisted)) before = graph_[before].next;
    placement.after = before;
  }
  const auto is_input = [&](const Boundary& boundary) {
    return draft_.nodes()[boundary.draft].view.op->is(Trait::Input);
  };
  for (const Boundary& boundary : boundaries_) {
    if (is_input(boundary)) add_boundary(boundary);
  }
  for (const auto& [before, item] : placements_) {
    if (item.node == NodeId::None) {
      made_.push_back(add_node(draft_.nodes()[item.draft], evaluator_.scope, before));
    } else {
      graph_.move_before(item.node, before);
    }
  }
  for (const Boundary& boundary : boundaries_) {
    if (!is_input(boundary)) add_boundary(boundary);
  }

  fill_bodies();
  for (const ValueId value : draft_.values()) {
    const Value& made = graph_[value];
    if (made.producer != NodeId::None && made.type->is_vague()) {
      graph_.set_type(value, graph_.interner.with_symbols(*made.type));
    }
  }
}

NodeId Rewriter::add_node(DraftNode& draft, ScopeId scope, NodeId before) {
  const Op& op = *draft.view.op;
  Node node{.op = graph_.interner.op(op.name()),
            .attributes = graph_.interner.attributes(draft.view.attributes),
            .results = draft.view.results,
            .scope = scope,
            .version = draft.version};
  // No definition tells the version of an op that nothing declares, so a copy has that of the original.
  for (size_t i = 0; !op.is_declared() && i < matched_.size(); ++i) {
    if (graph_[matched_[i]].op == node.op) node.version = graph_[matched_[i]].version;
  }
  operands_.clear();
  for (const Datum& operand : draft.operands) {
    operands_.push_back(operand.is_none() ? ValueId::None : inside(draft.home, operand.value()));
  }
  return graph_.add_node(node, operands_, before);
}

// So that the adapter can keep what it knows of the old value beyond its type.
void Rewriter::inherit_origin(ValueId value, ValueId old) {
  const bool alike =
      graph_[value].type == graph_[old].type && !graph_[value].is_constant() && graph_[old].producer != NodeId::None;
  if (draft_.is_new(value) && graph_[value].origin == kNoOrigin && alike) graph_.set_origin(value, graph_[old].origin);
  // What the file declares under the old one's name is as stale for its heir.
  if (graph_[old].retyped && (draft_.is_new(value) || graph_[value].boundary_uses > 0)) {
    graph_.retype(value, graph_[value].type);
  }
}

void Rewriter::add_boundary(const Boundary& boundary) {
  const NodeView& draft = draft_.nodes()[boundary.draft].view;
  const NodeId node = draft.op->is(Trait::Input)
                          ? graph_.add_boundary(Node::Role::Input, evaluator_.scope, draft.results.first)
                          : graph_.add_boundary(Node::Role::Output, evaluator_.scope, draft.operands[0].value());
  if (boundary.replaced != NodeId::None) {
    inherit_origin(graph_.boundary_value(node), graph_.boundary_value(boundary.replaced));
    graph_.take_place_of(boundary.replaced);
  }
  if (const Datum* index = find_attribute(draft.attributes, "index")) graph_.move_in_interface(node, index->integer);
  made_.push_back(node);
}

// What the removed nodes waited for, the replacement waits for; what waited for them waits for it.
void Rewriter::move_control_edges() {
  const auto connect = [&](NodeId before, NodeId after) {
    after = graph_.ancestor_in(evaluator_.scope, after);
    const bool computes = graph_[before].role == Node::Role::Compute && graph_[after].role == Node::Role::Compute;
    if (computes && graph_[before].order < graph_[after].order) graph_.add_control_edge(before, after);
  };
  const auto only_names = [&](NodeId node) {
    return std::ranges::any_of(redirects_, [&](const Redirect& redirect) {
      return redirect.at_boundary != redirect.replacement && graph_[redirect.at_boundary].producer == node;
    });
  };
  for (const NodeId before : control_edges_.before) {
    for (const NodeId made : made_) connect(before, made);
    for (const NodeId after : control_edges_.after) connect(before, after);
    for (const UseId use : moved_uses_) {
      if (draft_.node_of(graph_[use].value) == nullptr) connect(before, graph_[use].user);
    }
  }
  for (const NodeId after : control_edges_.after) {
    for (const NodeId made : made_) {
      if (!only_names(made)) connect(made, after);
    }
    for (const Redirect& redirect : redirects_) {
      const Value& replacement = graph_[redirect.replacement];
      if (replacement.producer != NodeId::None && replacement.scope == evaluator_.scope) {
        connect(replacement.producer, after);
      }
    }
  }
}

void Rewriter::erase_unused() {
  for (const NodeId node : matched_) {
    if (!has(node, kDying)) continue;
    if (effects_.of(node) != Effect::None) effects_.forget(graph_[node].scope);  // it may have been the last one there
    graph_.erase_node(node, released_);
  }
  for (const Redirect& redirect : redirects_) {
    released_.push_back(redirect.old);
    released_.push_back(redirect.replacement);  // in case the old value had no use either
  }
  for (const ValueId value : draft_.values()) {
    if (graph_[value].producer == NodeId::None && graph_[value].use_count == 0) graph_.erase_value(value);
  }

  erase_released();
}

bool Rewriter::has_used_result(NodeId node) {
  constexpr size_t kMany = 16;
  const IdRange<ValueId> results = graph_[node].results;
  size_t first = 0;
  size_t& place = results.size() > kMany ? used_results_[node] : first;
  for (size_t left = results.size(); left > 0; --left, place = place + 1 < results.size() ? place + 1 : 0) {
    if (graph_[results[place]].use_count > 0) return true;
  }
  return false;
}

size_t Rewriter::erase_released() {
  size_t erased = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows
  for (size_t i = 0; i < released_.size(); ++i) {
    const Value& value = graph_[released_[i]];
    if (value.erased || value.use_count > 0) continue;
    if (value.producer == NodeId::None) {
      graph_.erase_value(released_[i]);
      ++erased;
      continue;
    }
    const Node& node = graph_[value.producer];
    const bool needed = node.role != Node::Role::Compute || graph_.is_awaited(value.producer);
    if (needed || has_used_result(value.producer)) continue;
    const Effect effect = effects_.of(value.producer);
    if (effect == Effect::Writes) continue;
    if (effect != Effect::None) effects_.forget(node.scope);
    graph_.erase_node(value.producer, released_);
    ++erased;
  }
  return erased;
}

// A new value takes the name of the one that it replaces, if that one is gone. Other names are made from that.
void Rewriter::name_values() {
  Names& names = evaluator_.names;
  for (const Naming& naming : namings_) {
    if (naming.taken_from != ValueId::None) marks_of(naming.taken_from).loses_name = true;
  }
  for (const Redirect& redirect : redirects_) {
    const Value old = graph_[redirect.old];
    for (const ValueId value : {redirect.at_boundary, redirect.replacement}) {
      inherit_origin(value, redirect.old);
      if (!draft_.is_new(value) || !old.erased) continue;
      if (marks_of(redirect.old).loses_name || marks_of(value).named) continue;
      marks_of(value).named = true;
      old.unnamed ? names.name_later(value, old.name) : names.rename(value, old.name);
      const NodeId producer = graph_[value].producer;
      if (producer != NodeId::None && old.producer != NodeId::None && graph_.has_own_name(old.producer)) {
        graph_.set_node_name(producer, graph_.node_name(old.producer));
      }
    }
  }

  const std::string_view stem = !redirects_.empty() ? graph_[redirects_[0].old].name
                                : !matched_.empty() ? graph_.node_name(matched_[0])
                                                    : std::string_view();
  for (const ValueId value : draft_.values()) {
    if (!graph_[value].erased && graph_[value].name.empty() && !graph_[value].unnamed) names.name_later(value, stem);
  }
  for (const Naming& naming : namings_) {
    const bool displaces = naming.taken_from != ValueId::None && naming.taken_from != naming.value;
    if (displaces && !graph_[naming.taken_from].erased) names.name_later(naming.taken_from, naming.name);
  }
  for (const Naming& naming : namings_) names.rename(naming.value, naming.name);
}

}  // namespace rw
