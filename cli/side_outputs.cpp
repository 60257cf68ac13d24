#include "cli/side_outputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/input_file.h"
#include "rewrite/model.h"

namespace rw::cli {

namespace fs = std::filesystem;

std::vector<fs::path> files_of_model(const fs::path& path, const fs::path& weights) try {
  std::error_code ignored;
  return is_other(path, ignored) ? std::vector<fs::path>() : rewrite::Model::load(path, weights).files();
} catch (const rewrite::Error&) {
  return {};
}

void refuse_to_overwrite_model(std::string_view option, const fs::path& file, std::span<const fs::path> model_files) {
  if (file.empty()) return;
  const auto is_it = [&](const fs::path& own) { return is_same_file(own, file); };
  if (std::ranges::any_of(model_files, is_it) || !files_of_model(file).empty()) {
    throw Error(fmt::format("{} {} would overwrite a model", option, printable(file.string())));
  }
}

}  // namespace rw::cli
