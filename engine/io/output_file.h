// A file that appears whole or not at all. It is written under no name, or a temporary one, and takes its real name
// in `commit`; if that never comes, nothing is left behind.
#pragma once

#include "engine/io/input_file.h"

namespace rw {

class OutputFile {
 public:
  // All members throw Error with the cause.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  // Like `write`, but a long range of `source` is copied by the kernel and never enters this process.
  void copy(const InputFile& source, std::string_view bytes);
  void pad_to(uint64_t position);
  uint64_t size() const { return size_; }
  // Writes out what is buffered, so that `commit` has little left that can fail.
  void flush();
  void commit();

 private:
  [[noreturn]] void fail() const;
  void write_through(std::string_view bytes);

  std::filesystem::path shown_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty for a device or a pipe, which is written directly
  bool temporary_exists_ = false;
  bool replaces_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  std::string buffer_;
};

}  // namespace rw
