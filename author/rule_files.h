#pragma once

#include <span>
#include <string>
#include <vector>

namespace rw::author {

// The files that a command was given, where `std` stands for all standard ones.
std::vector<std::string> rule_files(std::span<const std::string> given);

}  // namespace rw::author
