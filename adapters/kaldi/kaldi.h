#pragma once

#include "adapters/adapter.h"

namespace rw::kaldi {

const Adapter& adapter();
// The usual one for a file that the adapter recognises.
std::string_view extension_for(std::string_view bytes);

}  // namespace rw::kaldi
