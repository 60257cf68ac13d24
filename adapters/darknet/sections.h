// Makes a section's keys say what a node's attributes and edges do, changing as little of its text as it can.
// All of these throw FormatError.
#pragma once

#include "adapters/darknet/layout.h"

namespace rw::darknet {

// `are_whole` says that the attributes came from this section, so that a key which they lack is to go.
void state_attributes(Section& section, std::span<const Attribute> attributes, bool is_new, bool are_whole);

// Each index stays relative or absolute as it was. `own` is that of the section.
void state_indices(Section& section, std::string_view key, std::span<const int64_t> indices, int64_t own);

// Fills in `[net]`. `needs_area` rules out a bare `inputs`.
void state_input(Section& net, const Type& type, bool needs_area);

}  // namespace rw::darknet
