#pragma once

#include "engine/compile/library.h"
#include "engine/rewrite/rule.h"

namespace rw {

// Each graph of a test is a replacement with no match.
struct Test {
  std::string name;
  Span span;
  Rule given;
  Rule expected;              // it starts with the statements of `given`, so that it can use their names
  size_t first_expected = 0;  // where its own statements start
  bool expects_unchanged = false;
  int opset = 0;
};

// A `rule`, a `forbid`, or the query of a search.
Rule compile_rule(Library& library, const Module& module, const Syntax& statement);
Rule compile_run(Library& library, const Module& module, const Syntax& statement);
Test compile_test(Library& library, const Module& module, const Syntax& statement);

}  // namespace rw
