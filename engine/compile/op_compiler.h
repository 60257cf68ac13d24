#pragma once

#include "engine/compile/library.h"

namespace rw {

// By AttributeType::Element.
constexpr auto kAttributeTypeNames =
    std::to_array<std::string_view>({"any", "bool", "int", "int32", "float", "str", "dtype", "graph", "tensor"});

// Compiles one `op` statement.
OpDefinition compile_op(Library& library, const Module& module, const Syntax& statement);

}  // namespace rw
