// Finds a place for each new node, and thereby any cycle that the rewrite would make.
//
// A replacement is anchored right after the node that it replaces. A depth-first search from it goes back through
// the graph as it will be, but only over nodes that lie after the anchor, and as a rule there are none. What it
// finishes moves to the anchor in that order; what it meets while still inside it is a cycle. In a graph that has
// loops, the search is then tried once more, and stops at each op that `delays`, whose operands may come later than it
// does.
#include "engine/rewrite/rewriter.h"
#include "engine/text/notation.h"

namespace rw {

bool Rewriter::schedule() {
  // Old nodes keep their order if they can, so before any is moved the new ones try the latest place instead.
  const auto is_old = [](const Anchor& placement) { return placement.item.node != NodeId::None; };
  if ((place_all(/*as_late_as_possible=*/false) && std::ranges::none_of(placements_, is_old)) ||
      place_all(/*as_late_as_possible=*/true)) {
    return true;
  }
  const Scoped makes_back_edges(makes_back_edges_, true);
  return graph_.has_loops && place_all(/*as_late_as_possible=*/false);
}

bool Rewriter::place_all(bool as_late_as_possible) {
  for (const NodeId node : marked_nodes_) marks_[node] &= ~(kVisiting | kHoisted);
  draft_marks_.assign(draft_.nodes().size(), 0);
  placements_.clear();
  find_anchors(as_late_as_possible);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows
  for (size_t i = 0; i < anchors_.size(); ++i) {
    if (!place(Anchor(anchors_[i]))) return false;
  }
  return true;
}

NodeId Rewriter::before_first_use(ValueId value) const {
  NodeId first = NodeId::None;
  for (const UseId use : graph_.uses(value)) {
    const NodeId user = graph_.ancestor_in(evaluator_.scope, graph_[use].user);
    if (graph_.is_back_edge(use) || has(user, kDying)) continue;
    if (first == NodeId::None || graph_[user].order < graph_[first].order) first = user;
  }
  return first == NodeId::None ? graph_[evaluator_.scope].last : graph_[first].previous;
}

void Rewriter::find_anchors(bool as_late_as_possible) {
  const auto order = [&](NodeId node) { return node == NodeId::None ? 0 : graph_[node].order; };
  anchors_.clear();
  const auto anchor_pending = [&](NodeId after) {
    for (const NodeId waiting : control_edges_.after) {
      after = std::ranges::min(after, graph_[waiting].previous, {}, order);
    }
    for (const Item& item : pending_) anchors_.push_back({after, item});
    pending_.clear();
  };

  pending_.clear();
  for (const Redirect& redirect : redirects_) {
    push_producer(redirect.replacement);
    if (redirect.at_boundary != redirect.replacement) push_producer(redirect.at_boundary);
    // With no new node, the users wait for what the old one waited for.
    for (const NodeId awaited : control_edges_.before) pending_.push_back({.node = awaited});
    const NodeId producer = graph_[redirect.old].producer;
    anchor_pending(as_late_as_possible || producer == NodeId::None ? before_first_use(redirect.old) : producer);
  }
  if (last_stateful_ != NodeId::None) {
    pending_.push_back({stateful_drafts_.back()});
    anchor_pending(last_stateful_);
  }
  const std::span<DraftNode> drafts = draft_.nodes();
  for (uint32_t i = 0; i < drafts.size(); ++i) {
    const NodeView& node = drafts[i].view;
    if (!drafts[i].live || (!node.results.empty() && !node.op->is(Trait::Writes))) continue;
    if (node.op->is(Trait::Output)) {
      push_producer(node.operands[0].value());
    } else {
      pending_.push_back({i});
    }
    anchor_pending(node.op->is(Trait::Output) || matched_.empty() ? graph_[evaluator_.scope].last : matched_[0]);
  }
  if (anchors_.size() > 1) {
    std::ranges::stable_sort(anchors_, {}, [&](const Anchor& anchor) { return order(anchor.after); });
  }
}

void Rewriter::push_producer(ValueId value) {
  if (const DraftNode* drafted = draft_.node_of(value)) {
    if (!drafted->view.op->is(Trait::Input) && drafted->home == kOutside) {
      pending_.push_back({static_cast<uint32_t>(drafted - draft_.nodes().data())});
    }
  } else if (graph_[value].producer != NodeId::None && graph_[value].scope == evaluator_.scope) {
    pending_.push_back({.node = graph_[value].producer});
  }
}

// Nested graphs are not part of the replacement, so what they read is redirected.
void Rewriter::push_captures(std::span<const ScopeId> scopes) {
  for (std::vector<ScopeId> nested(scopes.begin(), scopes.end()); !nested.empty();) {
    const ScopeId scope = nested.back();
    nested.pop_back();
    if (graph_[scope].kind != Scope::Kind::Nested) continue;
    for (const NodeId node : graph_.nodes(scope)) {
      std::ranges::copy(graph_.scopes_of(node), std::back_inserter(nested));
      for (const UseId use : graph_[node].operands) {
        const ValueId value = graph_[use].value;
        if (value != ValueId::None) {
          push_producer(redirect_of(value) == nullptr ? value : redirect_of(value)->replacement);
        }
      }
    }
  }
}

void Rewriter::push_captures_of_drafts(uint32_t owner) {
  for (Home home = 1; home <= draft_.bodies().size(); ++home) {
    if (draft_.bodies()[home - 1].owner != owner) continue;
    for (const DraftNode& node : draft_.nodes()) {
      if (!node.live || !draft_.lies_in(node.home, home)) continue;
      for (const Datum& operand : node.operands) {
        if (!operand.is_none()) push_producer(operand.value());
      }
      push_captures(scopes_of(node));
    }
  }
}

// Old nodes stay where they are, and new ones go last.
void Rewriter::leave_behind_back_edge(size_t first_pending) {
  for (const Item& item : std::span(pending_).subspan(first_pending)) {
    if (item.node == NodeId::None) anchors_.push_back({graph_[evaluator_.scope].last, item});
  }
  pending_.resize(first_pending);
}

bool Rewriter::push_dependencies(const Item& item) {
  const size_t start = pending_.size();
  if (item.node == NodeId::None) {
    const DraftNode& node = draft_.nodes()[item.draft];
    for (const Datum& operand : node.operands) {
      if (!operand.is_none()) push_producer(operand.value());
    }
    push_captures(scopes_of(node));
    push_captures_of_drafts(item.draft);
    for (const NodeId awaited : control_edges_.before) pending_.push_back({.node = awaited});
    const auto stateful = std::ranges::lower_bound(stateful_drafts_, item.draft);
    if (stateful != stateful_drafts_.begin() && stateful != stateful_drafts_.end() && *stateful == item.draft) {
      pending_.push_back({stateful[-1]});
    }
  } else {
    const Node& node = graph_[item.node];
    if (std::ranges::find(control_edges_.after, item.node) != control_edges_.after.end()) {
      return refuse("{} would have to run both before and after the replacement", describe(graph_, item.node));
    }
    if (effects_.of(item.node) >= Effect::Reads) {
      return refuse("{} touches state, and would have to move", describe(graph_, item.node));
    }
    for (const UseId use : node.operands) {
      const ValueId value = graph_[use].value;
      if (value == ValueId::None || graph_.is_back_edge(use)) continue;
      push_producer(redirect_of(value) == nullptr ? value : redirect_of(value)->replacement);
    }
    push_captures(graph_.scopes_of(item.node));
    for (const NodeId awaited :
         node.has_control_edges ? graph_.control_edges(item.node).before : std::span<const NodeId>()) {
      pending_.push_back({.node = awaited});
    }
  }
  if (makes_back_edges_) {
    const Op& op = item.node == NodeId::None ? *draft_.nodes()[item.draft].view.op : evaluator_.op_of(item.node);
    if (op.is(Trait::Delays)) leave_behind_back_edge(start);
  }
  std::reverse(pending_.begin() + static_cast<ptrdiff_t>(start), pending_.end());  // the first operand goes first
  return true;
}

bool Rewriter::place(const Anchor& anchor) {
  const uint64_t bound = anchor.after == NodeId::None ? 0 : graph_[anchor.after].order;
  for (pending_.assign(1, anchor.item); !pending_.empty();) {
    const Item item = pending_.back();
    pending_.pop_back();
    const bool is_old = item.node != NodeId::None;
    if (is_old && graph_[item.node].order <= bound && !item.expanded) continue;
    const auto add_mark = [&](Mark added) {
      is_old ? mark(item.node, added) : void(draft_marks_[item.draft] |= added);
    };
    const auto has_mark = [&](Mark asked) {
      return is_old ? has(item.node, asked) : (draft_marks_[item.draft] & asked) != 0;
    };
    if (has_mark(kHoisted)) continue;
    if (item.expanded) {
      add_mark(kHoisted);
      placements_.push_back({anchor.after, item});
      continue;
    }
    if (has_mark(kVisiting)) {
      return refuse("the replacement would depend on the value that it replaces, which makes a cycle");
    }
    if (!is_old && first_stateful_ != NodeId::None && std::ranges::binary_search(stateful_drafts_, item.draft) &&
        bound < graph_[first_stateful_].order && anchor.after != graph_[first_stateful_].previous) {
      return refuse("an op that touches state would have to move");
    }
    add_mark(kVisiting);
    pending_.push_back({item.draft, item.node, true});
    if (!push_dependencies(item)) return false;
  }
  return true;
}

}  // namespace rw
