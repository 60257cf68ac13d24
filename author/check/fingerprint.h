// Hashes that are equal for what means the same, whatever its variables are called.
#pragma once

#include "engine/graph/graph.h"
#include "engine/match/plan.h"

namespace rw::author {

// One for each condition of the plan, where its variables are as `bindings` has them.
std::vector<uint64_t> condition_fingerprints(const Plan& plan, std::span<const Datum> bindings);
uint64_t fingerprint(const Plan& plan);
// Of what the first scope's outputs compute, and of the number of ops.
uint64_t fingerprint(const Graph& graph);

}  // namespace rw::author
