#include "adapters/companions.h"

#include <absl/strings/ascii.h>

#include "adapters/adapter.h"

namespace rw {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) { return absl::AsciiStrToLower(path.extension().string()); }

std::string in_case_of(const fs::path& model, std::string_view ending) {
  const std::string extension = model.extension().string();
  const bool is_upper = extension != extension_of(model) && extension == absl::AsciiStrToUpper(extension);
  return is_upper ? absl::AsciiStrToUpper(std::string(ending)) : std::string(ending);
}

fs::path in_any_case(const fs::path& path) {
  std::error_code ignored;
  if (exists(symlink_status(path, ignored))) return path;
  fs::path first;
  for (const auto& entry : fs::directory_iterator(folder_of(path), ignored)) {
    const fs::path name = entry.path().filename();
    if (name.stem() == path.stem() && extension_of(name) == extension_of(path) && (first.empty() || name < first)) {
      first = name;
    }
  }
  return first.empty() ? path : path.parent_path() / first;
}

fs::path place_of_weights(const Model& model, const fs::path& output, const fs::path& usual) {
  const std::vector<fs::path> old = model.provenance->companions();
  const bool stays = !old.empty() && model.weights.empty() && is_same_file(model.file->path(), output) &&
                     real_path(old[0].parent_path() / ".") == real_path(output.parent_path() / ".");
  return stays ? old[0] : usual;
}

}  // namespace rw
