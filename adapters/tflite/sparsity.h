#pragma once

#include "adapters/tflite/table.h"
#include "engine/tensor/tensor.h"

namespace rw::tflite {

// A sparse constant as a dense one, which is unpacked only if it is read. `dense` gives its type and shape. Damage in
// the description shows then, as Undefined.
Tensor densified(Table sparsity, std::string_view stored, const Tensor& dense);

}  // namespace rw::tflite
