// A graph that a program describes as plain data, and the journal that tells it what became of that.
#pragma once

#include "engine/graph/exchange.h"
#include "rewrite/adapter.h"

namespace rw::described {

// The description must outlive the graph. Throws FormatError for a mistake in it.
Graph build(const rewrite::Graph& description);

rewrite::Journal journal(const rewrite::Graph& description, const Graph& graph, const Owner& owner);

}  // namespace rw::described
