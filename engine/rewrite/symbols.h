#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

// Gives each dynamic dimension a symbol, and shapes of unknown rank their rank, as far as the ops' definitions carry
// them forward. It changes what is known of the model, not the model. Costs nothing where all shapes are static.
void name_dynamic_dimensions(Evaluator& evaluator);

}  // namespace rw
