#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

// Reads the bytes of a NumPy `.npy` file. Throws Undefined with the cause.
Tensor read_npy(std::string_view file);

}  // namespace rw
