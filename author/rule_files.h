#pragma once

#include <span>
#include <string>
#include <vector>

namespace rw::author {

// The files that a command was given, where `std` stands for all standard ones, and a pack also for its parts.
std::vector<std::string> rule_files(std::span<const std::string> given);

struct Section {
  std::string file;
  std::string dialect;
};
// Of those files; with `dialect`, only its own. Throws Error if that leaves none.
std::vector<Section> sections_of(std::span<const std::string> given, const std::string& dialect);

}  // namespace rw::author
