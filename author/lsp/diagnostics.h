#pragma once

#include "author/lsp/document.h"
#include "engine/rules.h"

namespace rw::lsp {

struct Diagnostic {
  enum class Severity : uint8_t { Error = 1, Warning = 2 };  // as the protocol numbers them

  Location location;  // in the document, or in a file that it imports
  Severity severity = Severity::Error;
  std::string message;
};

// What is wrong with a document, in each dialect that it has a section for. A fault in an imported file is listed both
// there and at the import. `texts` holds what is open in the editor, by real paths.
std::vector<Diagnostic> diagnose(const Document& document, const FileTexts& texts);

}  // namespace rw::lsp
