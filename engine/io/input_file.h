#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace rw {

// A large file is mapped into memory, so that the parts that nobody reads are never paged in. A small one is read, and
// so is safe from whatever happens to it later.
class InputFile {
 public:
  static constexpr int64_t kMappedFrom = int64_t{1} << 22;

  // Throws Error with the cause.
  explicit InputFile(const std::filesystem::path& path);
  // A file that is only in memory.
  InputFile(std::filesystem::path name, std::string bytes) : path_(std::move(name)), read_(std::move(bytes)) {
    bytes_ = read_;
  }
  InputFile(std::filesystem::path name, std::string_view bytes, std::shared_ptr<const void> owner)
      : path_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {}
  InputFile(const InputFile&) = delete;
  ~InputFile();

  std::string_view bytes() const { return bytes_; }
  bool holds(std::string_view view) const {
    return reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(bytes_.data()) < bytes_.size();
  }
  const std::filesystem::path& path() const { return path_; }
  // -1 unless it is mapped.
  int descriptor() const { return descriptor_; }

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string_view bytes_;
  std::string read_;
  std::shared_ptr<const void> owner_;
};

// Absolute, and with links followed as far as the path exists.
std::filesystem::path real_path(const std::filesystem::path& path);
// Devices and pipes never are.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace rw
