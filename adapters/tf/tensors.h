// Element types, shapes and tensors, to and from their messages.
#pragma once

#include "adapters/tf/messages.h"
#include "engine/graph/type.h"

namespace rw::tf {

// A reference has the type of what it refers to.
DType dtype_of(int64_t code);
// 0 for one that TensorFlow lacks.
int64_t code_of(DType dtype);

Type read_shape(std::string_view proto, DType dtype = DType::Unknown);
Message write_shape(const Type& type);

// Throws Undefined if its data do not fit its shape. Strings, and types that rules cannot read, stay as their fields.
Tensor read_tensor(std::string_view proto);
Message write_tensor(const Tensor& tensor);
std::vector<std::string> strings_in(const Tensor& tensor);

}  // namespace rw::tf
