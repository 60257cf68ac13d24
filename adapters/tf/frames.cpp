#include "adapters/tf/frames.h"

#include <fmt/format.h>

#include "adapters/adapter.h"
#include "engine/text/notation.h"

namespace rw::tf {

Frames::Frames(const Source& source, const Graph& graph, ScopeId scope) {
  if (!graph.has_loops) return;
  std::map<std::pair<size_t, std::string_view>, size_t> by_name;
  const auto is = [&](NodeId node, std::string_view op) {
    return graph.op_name(node) == op || graph.op_name(node) == fmt::format("Ref{}", op);
  };
  for (const NodeId node : graph.nodes(scope)) {
    size_t frame = 0;
    graph.for_each_predecessor(node, [&](NodeId earlier) { frame = std::max(frame, places_[earlier].gives_to); });
    Place& place = places_[node] = {frame, is(node, "Exit") ? frames_[frame].parent : frame};
    if (frame != 0 && frames_[frame].anchor == NodeId::None && is(node, "Merge")) frames_[frame].anchor = node;
    if (const Datum* name = find_attribute(graph.attributes(node), "frame_name");
        name != nullptr && is(node, "Enter")) {
      place.gives_to = by_name.try_emplace({frame, name->text()}, frames_.size()).first->second;
      if (place.gives_to == frames_.size()) frames_.push_back({frame});
    }
  }
  // What a rule computes from constants alone lies where it is read.
  for (NodeId node = graph[scope].last; node != NodeId::None; node = graph[node].previous) {
    const size_t frame = places_[node].runs_in;
    if (graph[node].role != Node::Role::Compute) continue;
    graph.for_each_predecessor(node, [&](NodeId earlier) {
      if (places_[earlier].gives_to == frame) return;
      if (places_[earlier].gives_to != 0 || index_of(earlier) < source.node_count ||
          graph[earlier].role != Node::Role::Compute) {
        throw FormatError(
            fmt::format("{} reads {} across the border of a loop", describe(graph, node), describe(graph, earlier)));
      }
      places_[earlier] = {frame, frame};
    });
  }
}

NodeId Frames::anchor_of(NodeId node) const {
  const auto place = places_.find(node);
  return place == places_.end() ? NodeId::None : frames_[place->second.runs_in].anchor;
}

}  // namespace rw::tf
