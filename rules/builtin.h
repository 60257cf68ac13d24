#pragma once

#include "engine/standard_library.h"

namespace rw {

// Every `.rw` file in this folder, as the build embeds them.
std::span<const StandardLibrary::File> builtin_rule_files();

}  // namespace rw
