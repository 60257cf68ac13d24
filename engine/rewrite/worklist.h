// The nodes that still have to be tried. It starts with all that a rule can start at, outputs first, and then takes
// only the nodes near a change, so a stage costs time linear in nodes plus rewrites. A node is in it at most once.
#pragma once

#include <utility>

#include "engine/graph/graph.h"

namespace rw {

class Worklist {
 public:
  static constexpr size_t kWide = 16;

  explicit Worklist(const Graph& graph) : graph_(graph) {}

  void push_all(ScopeId scope, const auto& is_wanted) {
    for (const NodeId node : graph_.nodes(scope)) {
      if (is_wanted(node) && enlist(node)) stack_.push_back(node);
    }
  }

  // False if it was there already.
  [[gnu::always_inline]] bool push(NodeId node) {
    // Trying a node costs its operands and results, so a wide one waits until the changes to all of them are done.
    if (!enlist(node)) return false;
    (std::max(graph_[node].operands.size(), graph_[node].results.size()) > kWide ? wide_ : stack_).push_back(node);
    return true;
  }

  // Each change to a node costs its readers, so one that has many waits too, if it is listed.
  void postpone(NodeId node) {
    if (index_of(node) < listed_.size() && listed_[node] != kAbsent) listed_[node] = kPostponed;
  }

  // Adds `node`, and what reads it up to `distance` ops away, the farthest on top.
  void push_with_users(NodeId node, int distance) {
    level_.clear();
    if (push(node)) level_.push_back(node);
    for (size_t start = 0; distance > 0 && start < level_.size(); --distance) {
      for (const size_t end = level_.size(); start < end; ++start) {
        for (const ValueId result : graph_[level_[start]].results) {
          if (graph_[result].use_count > kWide) postpone(level_[start]);
          for (const UseId use : graph_.uses(result)) {
            if (push(graph_[use].user)) level_.push_back(graph_[use].user);
          }
        }
      }
    }
  }

  size_t size() const { return stack_.size() + wide_.size(); }

  // None when it is empty.
  NodeId pop() {
    for (;;) {
      if (stack_.empty()) stack_.swap(wide_);
      if (stack_.empty()) return NodeId::None;
      const NodeId node = stack_.back();
      stack_.pop_back();
      if (std::exchange(listed_[node], kAbsent) == kPostponed && enlist(node)) {
        wide_.push_back(node);
        continue;
      }
      if (!graph_[node].erased) return node;
    }
  }

 private:
  enum State : uint8_t { kAbsent, kListed, kPostponed };

  bool enlist(NodeId node) {
    if (index_of(node) >= listed_.size()) listed_.resize(graph_.node_ids().size());
    if (listed_[node] != kAbsent) return false;
    listed_[node] = kListed;
    return true;
  }

  const Graph& graph_;
  std::vector<NodeId> stack_;
  std::vector<NodeId> wide_;
  std::vector<NodeId> level_;
  IdVector<NodeId, State> listed_;
};

}  // namespace rw
