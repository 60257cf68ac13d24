#pragma once

#include "author/diff/difference.h"

namespace rw::learn {

// The `run` statements that may give the first model the interface of the second: each is only worth a try. They see
// the model as it is now, so each must be asked for anew once another has run.
enum class Surgery : uint8_t { Rename, Shape, Expose, Reorder };
std::string statements_for(const diff::Difference& difference, Surgery surgery);

}  // namespace rw::learn
