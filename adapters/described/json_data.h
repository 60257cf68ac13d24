// Plain data as JSON. Reading throws FormatError, or the JSON library's errors.
#pragma once

#include "adapters/json/text.h"
#include "rewrite/data.h"

namespace rw::described {

using Json = nlohmann::ordered_json;

rewrite::Value read_value(const Json& json);
rewrite::Data read_data(const Json& json);
// Keeps the other keys that `json` has.
void write_value(const rewrite::Value& value, Json& json);
Json data_json(const rewrite::Data& data);

}  // namespace rw::described
