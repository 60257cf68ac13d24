#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

// Compares two small scopes of the evaluator's graph, up to the names of inner values and the order of nodes, with
// constants within a tolerance. Gives the first difference, or nothing if they are alike.
std::optional<std::string> first_difference(Evaluator& evaluator, ScopeId actual, ScopeId expected);

}  // namespace rw
