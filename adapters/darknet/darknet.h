#pragma once

#include "adapters/adapter.h"

namespace rw::darknet {

const Adapter& adapter();

}  // namespace rw::darknet
