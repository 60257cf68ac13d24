// The files that a model brings along: how they are named, which it may have, and where they go.
#pragma once

#include "engine/io/input_file.h"

namespace rw {

struct Model;

// In lower case.
std::string extension_of(const std::filesystem::path& path);
// In upper case if the model's extension is.
std::string in_case_of(const std::filesystem::path& model, std::string_view ending);
// The path itself, unless there is only a file whose extension differs from it in letter case.
std::filesystem::path in_any_case(const std::filesystem::path& path);

// Where the one file of weights goes: to `usual`, unless the model is replaced where it lies.
std::filesystem::path place_of_weights(const Model& model, const std::filesystem::path& output,
                                       const std::filesystem::path& usual);

inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}
inline std::filesystem::path real_folder_of(const std::filesystem::path& path) {
  return real_path(absolute(path).parent_path());
}

inline bool lies_in(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// It must lie in the model's folder. But Hugging Face's cache links both the model and its weights into `blobs`.
inline bool belongs_to(const std::filesystem::path& path, const std::filesystem::path& model) {
  const std::filesystem::path store = real_path(model).parent_path();
  return lies_in(real_path(path), real_folder_of(model)) ||
         (store.filename() == "blobs" && real_path(path).parent_path() == store);
}

}  // namespace rw
