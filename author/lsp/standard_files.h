// The standard rule files are built into the program, and an editor can open only real ones. So they are copied to the
// user's cache, as they are asked for.
#pragma once

#include <filesystem>

#include "engine/standard_library.h"

namespace rw::lsp {

// The file `std/NAME` of a dialect; null if there is none.
const StandardLibrary::File* standard_file(std::string_view dialect, std::string_view path);
// Throws Error if it cannot be written.
std::filesystem::path copy_of(const StandardLibrary::File& file);
// Null unless the path is that of a copy.
const StandardLibrary::File* original_of(const std::filesystem::path& path);

}  // namespace rw::lsp
