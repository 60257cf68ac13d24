// What `rewrite info` shows of any graph.
#pragma once

#include <map>

#include "engine/graph/graph.h"
#include "engine/standard_library.h"

namespace rw {

struct Summary {
  std::vector<ValueId> inputs;  // of the main graph
  std::vector<ValueId> outputs;
  std::map<std::string_view, size_t> ops;  // nested graphs included
  size_t op_count = 0;
  size_t constant_count = 0;
  size_t constant_bytes = 0;  // as dense; bytes that several constants share count once
};

// With `targets`, only what those values need. A name that the model lacks is an Error.
Summary summarize(Graph& graph, std::span<const std::string> targets = {});

// Gives each value the type that the op definitions imply.
void infer_types(Graph& graph, const StandardLibrary& standard);

}  // namespace rw
