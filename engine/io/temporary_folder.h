// A new folder that goes, with all that it holds, when this object does.
#pragma once

#include <filesystem>

namespace rw {

class TemporaryFolder {
 public:
  // Throws Error with the cause.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace rw
