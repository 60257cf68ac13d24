#pragma once

#include "engine/compile/library.h"

namespace rw {

// Compiles one `op` statement.
OpDefinition compile_op(Library& library, const Module& module, const Syntax& statement);

}  // namespace rw
