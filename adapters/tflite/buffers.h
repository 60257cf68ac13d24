// The bulk bytes of a model that is being written. The FlatBuffer holds only the structure; all data is laid out
// after it, aligned to 16, and is touched once, when it streams from the old file or from its recipe to the new one.
#pragma once

#include "adapters/tflite/source.h"
#include "adapters/tflite/table_writer.h"

namespace rw::tflite {

class Buffers {
 public:
  explicit Buffers(const Source& source);

  // First, every old buffer that stays is named. Those that stay keep their order, and new ones follow them.
  void keep(int64_t old_index);
  // The old model referred to this buffer, as its tensors do to theirs, so it goes unless it is kept.
  void mention(int64_t old_index);
  // Also keeps the data that nothing in the old model referred to in a known way.
  void number_kept();
  uint32_t index_of_kept(int64_t old_index) const { return new_indices_[old_index]; }

  uint32_t add(Tensor constant);
  // Gives one holder of a kept buffer other contents, and says where they are. Other holders keep the old ones.
  uint32_t replace(int64_t old_index, std::string bytes);
  // Custom options that lie outside the FlatBuffer. `op` is the finished table whose fields must point to them.
  void add_large_options(Ref op, std::string_view bytes);

  // The vector of Buffer tables. After this, nothing can be added.
  Ref write_tables(TableWriter& writer);
  // Writes the finished structure, with the positions that it left open, and then the data.
  void write_file(std::span<char> structure, const InputFile& input, OutputFile& out);

 private:
  struct Item {
    Tensor data;
    Table old;
    bool outside = false;  // reached by offset and size, not as a vector
    bool is_options = false;
    uint32_t index = 0;
    Ref table = 0;
    uint64_t position = 0;  // from the structure's end
  };

  const Source& source_;
  std::vector<uint32_t> holders_;  // how often each old buffer is kept
  std::vector<bool> mentioned_;
  std::vector<uint32_t> new_indices_;
  uint32_t count_ = 0;
  std::vector<Item> items_;  // in the order of their indices; most buffers are empty, and need none
  std::vector<Item> large_options_;
};

}  // namespace rw::tflite
