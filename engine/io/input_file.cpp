#include "engine/io/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "dsl/error.h"
#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/io/mapped_pages.h"

namespace rw {

InputFile::InputFile(const std::filesystem::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  const auto fail = [&](int cause) {
    if (descriptor_ >= 0) close(descriptor_);
    throw Error(fmt::format("cannot read {}: {}", printable(path.string()), std::generic_category().message(cause)));
  };
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail(errno);
  if (S_ISREG(status.st_mode) && status.st_size >= kMappedFrom) {
    void* mapping = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (mapping == MAP_FAILED) fail(errno);
    bytes_ = {static_cast<const char*>(mapping), static_cast<size_t>(status.st_size)};
    add_mapping(bytes_);
    return;
  }
  read_.reserve(status.st_size);
  std::array<char, 1 << 16> block;
  for (ssize_t count = 0; (count = read(descriptor_, block.data(), block.size())) != 0;) {
    if (count < 0 || read_.size() > limits::kPipedBytes) fail(count < 0 ? errno : EFBIG);
    read_.append(block.data(), count);
  }
  close(std::exchange(descriptor_, -1));
  bytes_ = read_;
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path real = weakly_canonical(absolute(path, error), error);
  return error ? path : real;
}

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return real_path(a) == real_path(b) && !is_other(a, ignored);
}

InputFile::~InputFile() {
  if (descriptor_ < 0) return;
  remove_mapping(bytes_);
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

}  // namespace rw
