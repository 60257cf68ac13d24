#pragma once

#include <cstdio>

namespace rw::lsp {

// Answers an editor until it says `exit` or goes away. True if it asked for a shutdown first, as it should.
bool serve(std::FILE* in, std::FILE* out);

}  // namespace rw::lsp
