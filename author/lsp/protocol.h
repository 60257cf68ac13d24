// How the Language Server Protocol frames messages, and names files and places.
#pragma once

#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "dsl/source.h"

namespace rw::lsp {

using Json = nlohmann::ordered_json;

// The next body, which is empty if its header states no usable length. Nothing at the end of the input.
std::optional<std::string> read_message(std::FILE* in);
void write_message(std::FILE* out, Json message);

// A document that is no file gets a path in the working folder.
std::filesystem::path path_of(const std::string& uri);
std::string uri_of(const std::filesystem::path& path);

// The protocol counts from 0, in UTF-16 units. A place past the end of a line or of the text is that end.
uint32_t offset_of(std::string_view text, const Json& position);
Json range_of(std::string_view text, size_t begin, size_t end);
Json range_of(std::string_view text, const Location& location);

}  // namespace rw::lsp
