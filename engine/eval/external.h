// Calls the function that a program supplies for an `extern def`.
#pragma once

#include "engine/eval/evaluator.h"
#include "rewrite/data.h"

namespace rw {

struct External {
  rewrite::Function run;
};

// An unknown argument is the result. What the function throws passes through.
Datum call_external(Evaluator& evaluator, const Def& def, std::span<const Datum> arguments);

}  // namespace rw
