// What the formats that are JSON share.
#pragma once

#include <nlohmann/json.hpp>

namespace rw {

// After a byte-order mark, white space and comments.
bool starts_as_json_object(std::string_view bytes);
// For `json` and `ordered_json`. Throws FormatError, with the line.
template <typename Json>
Json parse_json(std::string_view bytes);
// The shortest decimal that is this f32.
nlohmann::ordered_json single(float number);
// The message without the library's code.
std::string json_cause(const std::exception& error);

}  // namespace rw
