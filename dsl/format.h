// The one style of rule files. It keeps where the author broke lines, and decides all other white space.
#pragma once

#include "dsl/source.h"

namespace rw {

// The result has the same tokens, comments and tree. Throws Error if the text does not parse.
std::string formatted(Source source);

}  // namespace rw
