#pragma once

#include <cstdint>
#include <string_view>

namespace rw::tf {

// CRC-32C, masked as LevelDB masks it.
uint32_t checksum(std::string_view bytes);

}  // namespace rw::tf
