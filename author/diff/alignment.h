// Pairs the vertices of two models by their structure, in time that is near linear.
//
// Vertices that are one of a kind on both sides are paired first, and pairs grow along links. Where growth meets a
// change, a bounded search on both sides finds the place at which they agree again. Names only break ties.
#pragma once

#include <array>

#include "author/diff/outline.h"

namespace rw::diff {

enum Side : uint8_t { kBefore, kAfter };
inline constexpr std::array<Side, 2> kSides = {kBefore, kAfter};
constexpr Side opposite(Side side) { return side == kBefore ? kAfter : kBefore; }

template <typename T>
using Both = std::array<T, 2>;

// For each vertex the one that it is paired with, or None. Twins have one op, and their scopes are twins.
using Twins = Both<IdVector<VertexId, VertexId>>;

// Where the second graph was edited from the first, a node that both have is its own twin.
enum class Kinship : bool { Strangers, Edited };

Twins align(const Outline& before, const Outline& after, Kinship kinship);

}  // namespace rw::diff
