// A checkpoint: an index in LevelDB's table format, and shards that hold the tensors.
#pragma once

#include <map>

#include "engine/io/input_file.h"
#include "engine/tensor/tensor.h"

namespace rw::tf {

// How an index ends.
constexpr std::string_view kIndexMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

// All members throw Error, naming the file and the cause.
class Checkpoint {
 public:
  // Takes the prefix, any of the files, or a folder with one checkpoint.
  explicit Checkpoint(const std::filesystem::path& path);

  const std::filesystem::path& prefix() const { return prefix_; }
  bool has(const std::string& key) const { return !key.empty() && entries_.contains(key); }
  // A view of its shard, which lives as long as this.
  Tensor read(const std::string& key);

 private:
  void read_index();

  std::filesystem::path prefix_;
  std::map<std::string, std::string> entries_;
  std::map<int64_t, InputFile> shards_;
};

}  // namespace rw::tf
