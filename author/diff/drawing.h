#pragma once

#include "author/diff/difference.h"

namespace rw::diff {

// The text as HTML and SVG hold it, in an element or in a quoted attribute.
std::string escaped(std::string_view text);

// One side of a region with its nearest neighbours, as an `<svg>` element that the page's style sheet colours.
std::string drawing_of(const Difference& difference, const Region& region, Side side);

}  // namespace rw::diff
