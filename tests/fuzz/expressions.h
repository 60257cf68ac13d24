// Mutated text seldom gets past the compiler. This spells well-formed calls, whose arguments are of any kind.
#pragma once

#include <string>
#include <string_view>

namespace rw::fuzz {

// A rule file with one such expression or `run`. Each byte makes one choice.
std::string rules_from(std::string_view choices);

}  // namespace rw::fuzz
