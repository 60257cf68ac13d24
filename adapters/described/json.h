// The described graph as a JSON file, for programs in any language. docs/json_graph.md has the format.
#pragma once

#include "adapters/adapter.h"

namespace rw::described {

const Adapter& adapter();

}  // namespace rw::described
