#pragma once

#include "engine/tensor/tensor.h"

namespace rw::diff {

// `largest change 0.5, from 1 to 1.5 at [0, 2]; 3 of 12 elements changed`, or else why the two cannot be compared.
// Quantized constants count by their real values. Reads a piece at a time.
std::string largest_change(const Tensor& before, const Tensor& after);

}  // namespace rw::diff
