#pragma once

#include "adapters/adapter.h"

namespace rw::tf {

const Adapter& adapter();

}  // namespace rw::tf
