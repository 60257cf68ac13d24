#pragma once

#include <cstdint>
#include <string_view>

namespace rw::tf {

// CRC-32C, masked as LevelDB masks it.
bool has_checksum(std::string_view bytes, uint32_t checksum);

}  // namespace rw::tf
