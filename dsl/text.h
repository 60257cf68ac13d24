// Small helpers for the wording of messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rw {

size_t character_count(std::string_view utf8);

// The text with control characters and broken UTF-8 escaped, so that a terminal shows it and obeys none of it.
std::string printable(std::string_view text);

// A `.rw` string literal that reads back as the same bytes.
std::string quote(std::string_view text);

// A `.rw` list of such literals.
std::string quoted_list(std::span<const std::string> texts);

// "1 operand", "2 operands"
std::string counted(size_t count, std::string_view noun);

// "did you mean `RELU`?" for the known names nearest to `name`; empty if none is near.
std::string suggestion(std::string_view name, std::span<const std::string> known);

// The first of the known names, after "the {what} are".
std::string listing(std::span<const std::string> known, std::string_view what);

// A suggestion, or else the listing.
std::string suggestion_or_list(std::string_view name, std::span<const std::string> known, std::string_view what);

}  // namespace rw
