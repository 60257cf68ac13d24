#pragma once

#include "adapters/adapter.h"

namespace rw::tf {

const Adapter& adapter();
// The usual one for a file that the adapter recognises.
std::string_view extension_for(std::string_view bytes);
// "index" or "data", or else empty.
std::string_view part_of_checkpoint(const InputFile& file);

}  // namespace rw::tf
