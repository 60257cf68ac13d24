// A file that appears whole or not at all. It is written under no name, or a temporary one, and takes its real name
// in `commit`; if that never comes, nothing is left behind.
#pragma once

#include <absl/functional/function_ref.h>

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
  // The two steps of `commit`, of which the second has little that can fail.
  void finish(bool syncs);
  void take_name();
  void commit();
  const std::filesystem::path& target() const { return target_; }
  bool replaces() const { return replaces_; }
  bool is_device() const { return temporary_.empty(); }
  void reserve(size_t size);
  std::string take();

 private:
  [[noreturn]] void fail() const;
  void flush();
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

}  // namespace rw
