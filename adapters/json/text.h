// What the formats that are JSON share.
#pragma once

#include <nlohmann/json.hpp>

namespace rw {

// After a byte-order mark and white space.
bool starts_as_json_object(std::string_view bytes);
// Throws FormatError, with the line.
nlohmann::ordered_json parse_json(std::string_view bytes);
// The shortest decimal that is this f32.
nlohmann::ordered_json single(float number);
// The message without the library's code.
std::string json_cause(const std::exception& error);

}  // namespace rw
