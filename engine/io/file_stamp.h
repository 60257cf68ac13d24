// Notices that a mapped file was overwritten in place, after which reading it could crash.
#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace rw {

class FileStamp {
 public:
  explicit FileStamp(const std::filesystem::path& path);
  // Throws Error. A file that was removed or replaced stays intact for whoever has mapped it.
  void require_intact() const;

 private:
  std::filesystem::path path_;
  struct stat status_{};
};

}  // namespace rw
