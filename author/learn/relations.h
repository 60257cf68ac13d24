// The ways to state a new constant or a number by what a pattern matches. Each is tried with the engine's own
// arithmetic, and counts only if it gives the same bits.
#pragma once

#include "author/learn/example.h"

namespace rw::learn {

// A matched value.
struct Source {
  std::string mark;
  const diff::Edge* edge;
};

// Transposes, reshapes, casts and gathers of one constant.
Fillings rearrangements(const Tensor& wanted, std::span<const Source> sources);
// One operator on one or two constants.
Fillings calculations(const Tensor& wanted, std::span<const Source> sources);

// A list of these numbers that takes them from the shapes of the sources. With `in_part`, some may stay literals.
Fillings extents(std::span<const int64_t> wanted, std::span<const Source> sources, bool in_part);
// Likewise for one number.
Fillings extent(int64_t wanted, std::span<const Source> sources);

// The number that all elements equal, if there are several floats or very many integers.
std::optional<std::string> uniform_value(const diff::Constant& constant);
// The elements of a short constant of integers; empty for any other.
std::vector<int64_t> integers_of(const diff::Constant& constant);
// Whether the constant is what gives the op's result its shape.
bool states_result_shape(const Outline& outline, VertexId reader, const diff::Constant& constant);

}  // namespace rw::learn
