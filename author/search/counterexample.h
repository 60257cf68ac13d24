#pragma once

#include "author/search/changes.h"
#include "author/search/search.h"
#include "author/search/workbench.h"

namespace rw::search {

// Shrinks a sketch that was judged a fault, and finds the rule to blame. Nothing if the fault does not come again.
std::optional<Counterexample> counterexample_from(Workbench& bench, Sketch sketch, Chance& chance);

}  // namespace rw::search
