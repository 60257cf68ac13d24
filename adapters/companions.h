// Which files a model may bring along.
#pragma once

#include "engine/io/input_file.h"

namespace rw {

inline bool lies_in(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// It must lie in the model's folder. But Hugging Face's cache links both the model and its weights into `blobs`.
inline bool belongs_to(const std::filesystem::path& path, const std::filesystem::path& model) {
  const std::filesystem::path store = real_path(model).parent_path();
  return lies_in(real_path(path), real_path(absolute(model).parent_path())) ||
         (store.filename() == "blobs" && real_path(path).parent_path() == store);
}

}  // namespace rw
