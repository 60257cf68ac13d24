// Declarations as an editor shows them.
#pragma once

#include "engine/compile/library.h"

namespace rw::lsp {

// Null if it does not compile.
const OpDefinition* definition_of(const Op& op);

// On one line, and without its body: `def flat(c)`.
std::string heading(const Syntax& statement);
// `padding: Padding = SAME`
std::string signature(const AttributeDefinition& attribute);
// With the attributes of its groups, its tags and its type.
std::string signature(const Op& op, const Syntax& statement);
// The text of the `##` lines just above a statement.
std::string documentation(const Syntax& statement);

}  // namespace rw::lsp
