// Datums as `.rw` spells them. Floats read back bit for bit, and names are safe to show on a terminal.
#pragma once

#include <string>

#include "engine/graph/graph.h"

namespace rw {

// A value is shown by its quoted name.
std::string notation(const Graph& graph, const Datum& datum);
inline std::string notation(const Graph& graph, const Type* type) { return notation(graph, Datum::of(type)); }

// As a rule of that dialect has to write it: `darknet.route` for an op that starts with no capital, and
// `custom."any-name"` for one whose name is no identifier.
std::string op_notation(std::string_view dialect, std::string_view name);

// `CONV_2D "conv1"`, for messages.
std::string describe(const Graph& graph, NodeId node);
// Likewise for the root of a match, which may be a constant.
std::string describe_root(const Graph& graph, Datum root);

}  // namespace rw
