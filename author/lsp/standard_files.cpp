#include "author/lsp/standard_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "adapters/formats.h"
#include "engine/io/output_file.h"
#include "engine/io/temporary_folder.h"

namespace rw::lsp {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  const auto variable = [](const char* name) {
    return fs::path(std::getenv(name) == nullptr ? "" : std::getenv(name));
  };
  const fs::path stated = variable("XDG_CACHE_HOME");
  return (stated.is_absolute() ? stated : variable("HOME") / ".cache") / "rewrite";
}

// Its name follows the texts, so that two versions of the program do not share it.
const fs::path& folder_of_copies() {
  static const fs::path kFolder = [] {
    size_t hash = 0;
    for (const StandardLibrary::File& file : standard_library().files) {
      hash = hash * 31 + std::hash<std::string_view>()(file.text);
    }
    return real_path(cache_folder()) / fmt::format("std-{:016x}", hash);
  }();
  return kFolder;
}

fs::path place_of(const StandardLibrary::File& file) {
  return fs::path(file.dialect) / fmt::format("{}.rw", file.name);
}

// For a user whose cache cannot be written.
std::optional<TemporaryFolder> spare_folder;

}  // namespace

const StandardLibrary::File* standard_file(std::string_view dialect, std::string_view path) {
  for (const StandardLibrary::File& file : standard_library().files) {
    const bool is_visible = file.dialect == dialect || file.dialect == StandardLibrary::kCommon;
    if (is_visible && path == fmt::format("std/{}", file.name)) return &file;
  }
  return nullptr;
}

fs::path copy_of(const StandardLibrary::File& file) {
  std::error_code ignored;
  fs::path path = folder_of_copies() / place_of(file);
  if (exists(path, ignored) && InputFile(path).bytes() == file.text) return path;
  create_directories(path.parent_path(), ignored);
  if (access(path.parent_path().c_str(), W_OK) != 0) {
    path = (spare_folder ? *spare_folder : spare_folder.emplace()).path() / place_of(file);
    create_directories(path.parent_path(), ignored);
  }
  OutputFile copy(path);
  copy.write(file.text);
  copy.commit();
  permissions(path, fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read, ignored);
  return path;
}

const StandardLibrary::File* original_of(const fs::path& path) {
  const fs::path real = real_path(path);
  const fs::path spare = spare_folder ? real_path(spare_folder->path()) : folder_of_copies();
  for (const StandardLibrary::File& file : standard_library().files) {
    if (real == folder_of_copies() / place_of(file) || real == spare / place_of(file)) return &file;
  }
  return nullptr;
}

}  // namespace rw::lsp
