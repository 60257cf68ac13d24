// Keys that tell where a vertex lies in its model. They depend on no name of an inner value, and on no order of nodes.
#include <ranges>

#include "author/diff/outline.h"

namespace rw::diff {
namespace {

using Colours = IdVector<VertexId, Key>;

// The strongly connected components, each after those that it needs.
struct Components {
  std::vector<VertexId> order;
  IdVector<VertexId, uint32_t> numbers;
};

// Tarjan's algorithm, with a stack of its own.
Components components_of(const Outline& outline) {
  constexpr uint32_t kNotYet = UINT32_MAX;
  struct Frame {
    VertexId id;
    uint32_t entered;
    uint32_t next_link = 0;
  };
  Components found{{}, IdVector<VertexId, uint32_t>(outline.vertices.size(), kNotYet)};
  IdVector<VertexId, uint32_t> lowest(outline.vertices.size(), kNotYet);
  std::vector<Frame> path;
  std::vector<VertexId> open;
  uint32_t clock = 0;
  const auto enter = [&](VertexId id) {
    path.push_back({id, lowest[id] = clock++});
    open.push_back(id);
  };
  for (const VertexId root : outline.order) {
    if (lowest[root] == kNotYet) enter(root);
    while (!path.empty()) {
      Frame& frame = path.back();
      if (frame.next_link < outline[frame.id].links.size()) {
        const VertexId to = outline[frame.id].links[frame.next_link].to;
        if (lowest[to] == kNotYet) {
          enter(to);
          continue;
        }
        if (found.numbers[to] == kNotYet) lowest[frame.id] = std::min(lowest[frame.id], lowest[to]);
        ++frame.next_link;
        continue;
      }
      while (lowest[frame.id] == frame.entered && found.numbers[frame.id] == kNotYet) {
        found.numbers[found.order.emplace_back(open.back())] = frame.entered;
        open.pop_back();
      }
      path.pop_back();
    }
  }
  return found;
}

// Each colour takes in those of all that `links` lead to. Inside a cycle, that is its neighbours and the cycle's sum.
Colours spread(const Outline& outline, const Components& components, const Colours& colours, bool along_users) {
  Colours spread(colours.size());
  const size_t count = components.order.size();
  const auto at = [&](size_t i) { return components.order[along_users ? count - 1 - i : i]; };
  for (size_t start = 0, end = 0; start < count; start = end) {
    const uint32_t number = components.numbers[at(start)];
    Key sum = 0;
    for (; end < count && components.numbers[at(end)] == number; ++end) {
      Key around = 0;
      for (const Link& link : along_users ? outline[at(end)].users : outline[at(end)].links) {
        around += mix(components.numbers[link.to] == number ? colours[link.to] : spread[link.to],
                      Key{link.port} << 32 | link.result);
      }
      sum += spread[at(end)] = mix(colours[at(end)], around);
    }
    for (size_t i = start; i < end; ++i) spread[at(i)] = mix(spread[at(i)], sum);
  }
  return spread;
}

}  // namespace

void relate(Outline& outline) {
  for (const VertexId id : outline.order) {
    for (const Link& link : outline[id].links) outline.vertices[link.to].users.push_back({id, link.port, link.result});
  }
  const Components components = components_of(outline);
  for (const VertexId id : components.order) {
    Vertex& vertex = outline.vertices[id];
    for (const Link& link : vertex.links) vertex.depth = std::max(vertex.depth, outline[link.to].depth + 1);
  }
  for (const VertexId id : std::views::reverse(components.order)) {
    Vertex& vertex = outline.vertices[id];
    for (const Link& link : vertex.users) vertex.height = std::max(vertex.height, outline[link.to].height + 1);
  }

  Colours labels;
  Colours whole;
  for (const Vertex& vertex : outline.vertices) {
    labels.push_back(vertex.keys.label);
    whole.push_back(outline.types_are_hints ? vertex.keys.label : vertex.keys.typed);
  }
  const Colours below = spread(outline, components, labels, false);
  const Colours above = spread(outline, components, labels, true);
  // Each turn lets a difference pass one more fork. The alignment settles what is left along the links.
  constexpr int kTurns = 6;
  for (int turn = 0; turn < kTurns; ++turn) whole = spread(outline, components, whole, turn % 2 == 1);
  for (const VertexId id : outline.order) {
    Keys& keys = outline.vertices[id].keys;
    keys.below = below[id];
    keys.above = above[id];
    keys.whole = whole[id];
  }
}

}  // namespace rw::diff
