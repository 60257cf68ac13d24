// Reports, pages and the like, which must never take the place of a model.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace rw::cli {

// Those of the model at this path, or none if it is no model.
std::vector<std::filesystem::path> files_of_model(const std::filesystem::path& path,
                                                  const std::filesystem::path& weights = {});

// Throws Error if `file`, which the option names, is one of `model_files` or holds any other model.
void refuse_to_overwrite_model(std::string_view option, const std::filesystem::path& file,
                               std::span<const std::filesystem::path> model_files);

}  // namespace rw::cli
