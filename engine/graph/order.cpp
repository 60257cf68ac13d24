// The list of a scope's nodes, and the labels that compare two places in it in O(1).
#include "engine/graph/graph.h"

namespace rw {
namespace {

constexpr uint64_t kSpacing = uint64_t{1} << 24;
constexpr uint64_t kFirstLabel = uint64_t{1} << 62;  // leaves room to grow at both ends

}  // namespace

void Graph::link_node(NodeId id, NodeId before) {
  Node& node = nodes_[id];
  Scope& scope = scopes_[node.scope];
  const NodeId after = before == NodeId::None ? scope.last : nodes_[before].previous;
  if (after == NodeId::None) {
    node.order = before == NodeId::None ? kFirstLabel : nodes_[before].order - kSpacing;
  } else if (before == NodeId::None) {
    node.order = nodes_[after].order + kSpacing;
  } else {
    if (nodes_[before].order - nodes_[after].order < 2) make_room_after(after);
    node.order = nodes_[after].order + (nodes_[before].order - nodes_[after].order) / 2;
  }
  node.previous = after;
  node.next = before;
  (after == NodeId::None ? scope.first : nodes_[after].next) = id;
  (before == NodeId::None ? scope.last : nodes_[before].previous) = id;
}

void Graph::unlink_node(NodeId id) {
  const Node& node = nodes_[id];
  Scope& scope = scopes_[node.scope];
  (node.previous == NodeId::None ? scope.first : nodes_[node.previous].next) = node.next;
  (node.next == NodeId::None ? scope.last : nodes_[node.next].previous) = node.previous;
}

// Spreads out the shortest following run whose labels span more than the square of its length (Dietz and Sleator).
void Graph::make_room_after(NodeId start) {
  const uint64_t base = nodes_[start].order;
  uint64_t count = 1;
  NodeId end = nodes_[start].next;
  for (; end != NodeId::None && nodes_[end].order - base <= (count + 1) * (count + 1); ++count) end = nodes_[end].next;
  const uint64_t step = end == NodeId::None ? kSpacing : (nodes_[end].order - base) / count;
  uint64_t label = base;
  for (NodeId id = nodes_[start].next; id != end; id = nodes_[id].next) nodes_[id].order = label += step;
}

}  // namespace rw
