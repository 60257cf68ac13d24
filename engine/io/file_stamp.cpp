#include "engine/io/file_stamp.h"

#include <fmt/format.h>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/input_file.h"

namespace rw {

FileStamp::FileStamp(const std::filesystem::path& path) : path_(real_path(path)) { stat(path.c_str(), &status_); }

void FileStamp::require_intact() const {
  struct stat now{};
  if (status_.st_size < InputFile::kMappedFrom || stat(path_.c_str(), &now) != 0) return;
  if (now.st_ino != status_.st_ino) return;
  if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    throw Error(fmt::format("{} was overwritten while the model was in use", printable(path_.string())),
                "let `save` replace a model's own file");
  }
}

}  // namespace rw
