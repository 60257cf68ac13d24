// Documents as the compiler sees them. `texts` holds what is open in the editor, by real paths.
#pragma once

#include "author/lsp/document.h"
#include "engine/compile/library.h"

namespace rw::lsp {

// A file, or `std/NAME`, with all that it imports. It needs no section for the dialect.
struct LoadedFile {
  // Throws Error.
  LoadedFile(const std::string& path, const std::string& dialect, FileTexts open_texts);

  FileTexts texts;
  Library library;
  const Module& module;
  std::vector<std::unique_ptr<SyntaxTree>> names;  // that the library was asked about, and may point to
};

// What a document declares and imports, less the statements that are at fault.
std::unique_ptr<LoadedFile> load_what_is_sound(const Document& document, const std::string& dialect, FileTexts texts);

// The string token of the import through which a document reads a file, however indirectly.
std::optional<int> import_that_reads(const Document& document, const std::string& file, const std::string& dialect,
                                     const FileTexts& texts);
// The token of a document that an error comes from: where it points, or else an import. None if it is neither.
std::optional<int> token_at_fault(const Document& document, const Error& error, const std::string& dialect,
                                  const FileTexts& texts);

}  // namespace rw::lsp
