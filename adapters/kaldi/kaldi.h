#pragma once

#include "adapters/adapter.h"

namespace rw::kaldi {

const Adapter& adapter();

}  // namespace rw::kaldi
