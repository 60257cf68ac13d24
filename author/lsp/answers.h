// The results of the requests about a place in a document.
#pragma once

#include "author/lsp/protocol.h"
#include "author/lsp/symbols.h"

namespace rw::lsp {

// An editor asks unbidden after certain characters, and should then get nothing after the `=` of a `let`, say.
Json completion(const Cursor& cursor, LoadedFile& file, bool is_unbidden);
// Null if there is nothing to say.
Json hover(const Cursor& cursor, LoadedFile& file, bool in_markdown);
// Null if it is built in, or unknown.
Json definition(const Cursor& cursor, LoadedFile& file);

}  // namespace rw::lsp
