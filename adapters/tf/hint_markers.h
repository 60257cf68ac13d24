// What the markers of an OpHint say. A marker is an Identity on a value that enters or leaves the hinted region.
#pragma once

#include "engine/graph/graph.h"

namespace rw::tf {

// The markers that make one operand or one result of a stub.
struct Port {
  std::vector<ValueId> markers;  // their results; one, unless they are stacked
  bool is_stacked = false;
};

struct Hint {
  std::string_view uuid;
  std::string_view name;
  NodeId first_marker = NodeId::None;
  bool is_parent = false;  // it gets no stub: its children stand for it
  std::map<int64_t, Port> inputs;
  std::map<int64_t, Port> outputs;
  // With those that "first" and "last" leave out.
  std::vector<NodeId> input_markers;
  std::vector<NodeId> output_markers;
};

bool is_input_marker(const Graph& graph, NodeId node);
std::string_view uuid_of(const Graph& graph, NodeId marker);
// A parent's is higher than its children's.
int64_t level_of(const Graph& graph, NodeId marker);

// The markers among `nodes`, hint by hint.
std::vector<std::vector<NodeId>> group_markers(const Graph& graph, std::span<const NodeId> nodes);

Hint read_hint(const Graph& graph, std::span<const NodeId> markers);

// Gives the children, of which there is at least one, the ports of their parent and of each other.
void connect_children(const Graph& graph, const Hint& parent, std::span<Hint> children);

}  // namespace rw::tf
