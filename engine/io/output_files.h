#pragma once

#include <deque>

#include "engine/io/output_file.h"

namespace rw {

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
  std::vector<std::filesystem::path> companions() const;
  uint64_t size() const;
  void commit();

 private:
  std::filesystem::path path_;
  Destination destination_;
  Pulse pulse_;
  std::deque<OutputFile> files_;
};

}  // namespace rw
