// Moves a graph whose ops rules have lowered to another dialect into a model of that dialect.
#pragma once

#include "engine/graph/graph.h"
#include "engine/standard_library.h"

namespace rw {

// Fills the empty main graph of `to`, where `darknet.route` is spelled `route`. `from` must outlive it.
void translate(const Graph& from, Graph& to, const StandardLibrary& standard);

}  // namespace rw
