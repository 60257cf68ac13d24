#pragma once

#include "engine/compile/program.h"

namespace rw {

// Builds the given graph, applies the program's rules, and compares. Gives what is wrong, or nothing for a pass.
std::optional<std::string> run_test(const Program& program, const Test& test);

// Builds the given graph in the empty main scope, as the test's opset stores it.
void build_given(const Program& program, const Test& test, Graph& graph);

}  // namespace rw
