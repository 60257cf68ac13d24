// A file that appears whole or not at all. It is written under no name, or a temporary one, and takes its real name
// in `commit`; if that never comes, nothing is left behind.
#pragma once

#include <absl/functional/function_ref.h>

#include <deque>
#include <span>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/pulse.h"

namespace rw {

class OutputFile {
 public:
  // All members throw Error with the cause.
  explicit OutputFile(const std::filesystem::path& path, Pulse* pulse = nullptr);
  // One that is only in memory, until `take` gives its bytes.
  explicit OutputFile(Pulse* pulse);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  // Like `write`, but a long range of `source` is read from the file, so that its pages are never mapped in.
  void copy(const InputFile& source, std::string_view bytes);
  void pad_to(uint64_t position);
  uint64_t size() const { return size_; }
  // Writes out what is buffered, so that `commit` has little left that can fail.
  void flush();
  void commit();
  void reserve(size_t size) { memory_.reserve(size); }
  std::string take();

 private:
  [[noreturn]] void fail() const;
  // `fill` gets room in the buffer and how much is done, and says how much more it did.
  void append(size_t count, absl::FunctionRef<size_t(std::span<char>, size_t)> fill);

  std::filesystem::path shown_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty for a device or a pipe, which is written directly
  bool temporary_exists_ = false;
  bool replaces_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  std::vector<char> buffer_;
  size_t buffered_ = 0;
  std::string memory_;
  Pulse* pulse_;
};

enum class Destination : uint8_t {
  Disk,
  Memory,  // which holds only one file
  Nowhere,
};

// A model's file and its companions. None takes its name until all are written, and the model's own comes last.
class OutputFiles {
 public:
  explicit OutputFiles(std::filesystem::path path, Destination destination = Destination::Disk, Pulse pulse = Pulse());

  const std::filesystem::path& path() const { return path_; }
  OutputFile& main() { return files_.front(); }
  OutputFile& add(const std::filesystem::path& path);
  uint64_t size() const;
  void commit();

 private:
  std::filesystem::path path_;
  Destination destination_;
  Pulse pulse_;
  std::deque<OutputFile> files_;
};

}  // namespace rw
