#pragma once

#include "adapters/adapter.h"

namespace rw::mxnet {

const Adapter& adapter();

}  // namespace rw::mxnet
