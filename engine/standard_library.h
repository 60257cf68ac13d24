#pragma once

#include <span>
#include <string_view>

namespace rw {

// The rule files that are built into a program. `std/NAME` is the file NAME of the model's dialect, and every
// dialect has an `ops`.
struct StandardLibrary {
  // Stands for the dialect of a file that all have.
  static constexpr std::string_view kCommon = "common";

  struct File {
    std::string_view dialect;
    std::string_view name;
    std::string_view text;
  };

  std::span<const File> files;
  // All that a rule file may name, whether or not this program has their files.
  std::span<const std::string_view> dialects;
};

}  // namespace rw
