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
  // A file that is only in memory.
  InputFile(std::filesystem::path name, std::string bytes) : path_(std::move(name)), piped_(std::move(bytes)) {
    bytes_ = piped_;
  }
  InputFile(const InputFile&) = delete;
  ~InputFile();

  std::string_view bytes() const { return bytes_; }
  bool holds(std::string_view view) const {
    return reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(bytes_.data()) < bytes_.size();
  }
  const std::filesystem::path& path() const { return path_; }
  // -1 for a pipe, whose bytes have been read into memory.
  int descriptor() const { return descriptor_; }

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string_view bytes_;
  std::string piped_;
};

// Absolute, and with links followed as far as the path exists.
std::filesystem::path real_path(const std::filesystem::path& path);

}  // namespace rw
