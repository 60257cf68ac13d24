#pragma once

#include "author/search/changes.h"

namespace rw::search {

// A guess at a graph that the rule's pattern matches. Most are invalid, so it takes many.
std::optional<Sketch> sketch_from_pattern(Library& library, const Module& module, const Syntax& rule, Chance& chance);

}  // namespace rw::search
