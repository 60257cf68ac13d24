// The names that may stand at a cursor. Completion lists them, and hover and go to definition pick the one that does.
#pragma once

#include "author/lsp/cursor.h"
#include "author/lsp/loading.h"

namespace rw::lsp {

struct Symbol {
  // As the protocol numbers the kinds of completion.
  enum class Kind : uint8_t {
    Function = 3,  // also a def, a pattern or a pass
    Member = 5,
    Variable = 6,
    Op = 7,
    Dialect = 9,
    Label = 10,  // an attribute or a parameter, as in `axis=`
    Constant = 12,
    Enum = 13,
    Keyword = 14,
    File = 17,
    Folder = 19,
    EnumMember = 20,
    Param = 21,
    Group = 22,
  };

  std::string name;
  Kind kind;
  std::string detail;       // its signature, in short
  Span place;               // of its definition; with no source if it is built in
  Declaration declaration;  // the statement that defines it, if it has one
  const Op* op = nullptr;
};

// The most likely first. They point into the document and the file.
std::vector<Symbol> candidates(const Cursor& cursor, LoadedFile& file);
std::optional<Symbol> symbol_at(Cursor cursor, LoadedFile& file);

}  // namespace rw::lsp
