#pragma once

#include "adapters/adapter.h"

namespace rw::tflite {

const Adapter& adapter();

}  // namespace rw::tflite
