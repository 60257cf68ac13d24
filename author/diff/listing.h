// Regions in words and in the notation of rules. All text from the models is printable.
#pragma once

#include "author/diff/difference.h"

namespace rw::diff {

struct Line {
  char sign;  // `-`, `+`, or a space
  std::string text;
};

std::vector<Line> lines_of(const Difference& difference, const Region& region);

// `CONV_2D, RELU → CONV_2D`, or `CONV_2D: stride_w`
std::string title_of(const Difference& difference, const Region& region);
// The quoted name of its last value.
std::string place_of(const Difference& difference, const Region& region);
// A line for each constant that holds other numbers, with its largest change.
std::vector<std::string> changed_constants(const Difference& difference, const Region& region);

struct Group {
  std::string title;
  std::vector<const Region*> regions;
};

// Regions of one kind have the same ops, wired alike, and the same changes of attributes. The largest group is first.
std::vector<Group> groups_by_kind(const Difference& difference);

// `3 changed regions, 2 kinds; 8 → 6 ops`
std::string summary_of(const Difference& difference, std::span<const Group> groups, std::string_view noun);

// With `…` for its middle, if it has more characters than that.
std::string shortened(const std::string& text, size_t longest);

// A short constant in full, and another by its type.
std::string constant_text(const Outline& outline, ValueId value);

// Whether the setting differs from that of the vertex's twin. False if it has none.
bool has_changed(const Difference& difference, Side side, VertexId id, const Setting& setting);

}  // namespace rw::diff
