// Results go to standard output and messages to standard error. Colour appears only on a terminal.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace rw::cli {

enum class Style : uint8_t { Bold = 1, Faint = 2, Red = 31, Green = 32, Yellow = 33 };

std::string styled(std::FILE* stream, Style style, std::string_view text);
void write(std::FILE* stream, std::string_view text);

// "3.4 MB"
std::string size_text(uint64_t bytes);
// "4 ms"
std::string duration_text(double seconds);

}  // namespace rw::cli
