#pragma once

#include "adapters/adapter.h"

namespace rw::onnx {

const Adapter& adapter();

}  // namespace rw::onnx
