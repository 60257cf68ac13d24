// One HTML page that needs no script and no other file. Its size grows with the kinds of change, not with the model.
#pragma once

#include "author/diff/listing.h"

namespace rw::diff {

// `noun` is what a group stands for.
std::string page_of(const Difference& difference, std::span<const Group> groups, std::string_view noun,
                    const Both<std::string>& names);

}  // namespace rw::diff
