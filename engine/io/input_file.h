#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace rw {

// A file mapped into memory, so that the parts that nobody reads are never paged in.
class InputFile {
 public:
  // Throws Error with the cause.
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  ~InputFile();

  std::string_view bytes() const { return bytes_; }
  const std::filesystem::path& path() const { return path_; }
  // -1 for a pipe, whose bytes have been read into memory.
  int descriptor() const { return descriptor_; }

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string_view bytes_;
  std::string piped_;
};

}  // namespace rw
