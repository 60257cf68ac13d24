#include "adapters/tf/checkpoint.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <snappy.h>

#include "adapters/bytes.h"
#include "adapters/companions.h"
#include "adapters/impostors.h"
#include "adapters/tf/checksum.h"
#include "adapters/tf/tensors.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

namespace fs = std::filesystem;

// Reads from the front of some bytes. Throws Undefined at their end.
struct Cursor {
  std::string_view take(uint64_t count) {
    if (count > rest.size()) throw Undefined("it is damaged or cut short");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }
  uint64_t varint() {
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(rest.data()),
                                                  static_cast<int>(std::min<size_t>(rest.size(), 10)));
    uint64_t value = 0;
    take(stream.ReadVarint64(&value) ? stream.CurrentPosition() : UINT64_MAX);
    return value;
  }
  uint32_t fixed32() { return load<uint32_t>(take(sizeof(uint32_t)).data()); }

  std::string_view rest;
};

std::string block_at(std::string_view file, Cursor& handle) {
  Cursor cursor{file};
  cursor.take(handle.varint());
  const uint64_t size = handle.varint();
  const std::string_view stored = cursor.take(std::min<uint64_t>(size, file.size()) + 1);
  if (!has_checksum(stored, cursor.fixed32())) throw Undefined("it is damaged: a block has a wrong checksum");
  std::string block(stored.substr(0, size));
  if (stored.back() != 0 && !snappy::Uncompress(stored.data(), size, &block)) {
    throw Undefined("a block cannot be unpacked");
  }
  return block;
}

void for_each_entry(std::string_view block, const std::function<void(const std::string&, std::string_view)>& visit) {
  const uint64_t restarts = Cursor{block.substr(block.size() - std::min<size_t>(block.size(), 4))}.fixed32();
  Cursor cursor{Cursor{block}.take(block.size() - 4 * (restarts + 1))};
  for (std::string key; !cursor.rest.empty();) {
    const uint64_t shared = cursor.varint();
    const uint64_t added = cursor.varint();
    const uint64_t size = cursor.varint();
    key = key.substr(0, shared).append(cursor.take(added));
    visit(key, cursor.take(size));
  }
}

Tensor strings_from(Cursor cursor, const Shape& shape) {
  std::vector<uint64_t> lengths;
  while (std::ssize(lengths) < element_count(shape)) lengths.push_back(cursor.varint());
  cursor.fixed32();
  Message message;
  message.integer(TensorFields::kDtype, code_of(DType::String));
  for (const uint64_t length : lengths) message.bytes(TensorFields::kStringVal, cursor.take(length));
  return Tensor::owning(DType::String, shape, message.str());
}

fs::path prefix_of(const fs::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) {
    const std::string extension = extension_of(path);
    const bool is_a_part = extension == ".index" || extension == ".meta" || extension.starts_with(".data-");
    return is_a_part ? fs::path(path).replace_extension() : path;
  }
  std::vector<fs::path> found;
  for (const fs::path& folder : {path, path / "variables"}) {
    for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
      if (extension_of(file.path()) == ".index") found.push_back(file.path());
    }
  }
  if (found.size() != 1) {
    throw Error(fmt::format("{} holds {}", printable(path.string()), counted(found.size(), "checkpoint")),
                "name one .index file");
  }
  return found[0].replace_extension();
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& path) : prefix_(prefix_of(path)) {
  try {
    read_index();
  } catch (const Undefined& cause) {
    throw Error(fmt::format("cannot read {}.index: {}", printable(prefix_.string()), cause.what()));
  }
}

void Checkpoint::read_index() {
  constexpr size_t kFooterSize = 48;
  const InputFile index(in_any_case(prefix_.string() + ".index"));
  require_weights(index, stand_in);
  const std::string_view file = index.bytes();
  if (file.size() < kFooterSize || !file.ends_with(kIndexMagic)) {
    throw Undefined("it is no checkpoint's index, or is cut short");
  }
  Cursor footer{file.substr(file.size() - kFooterSize)};
  block_at(file, footer);
  for_each_entry(block_at(file, footer), [&](const std::string&, std::string_view bytes) {
    Cursor handle{bytes};
    for_each_entry(block_at(file, handle),
                   [&](const std::string& key, std::string_view value) { entries_[key] = value; });
  });
  if (integer_of(entries_[""], BundleHeaderFields::kEndianness) != 0) throw Undefined("it is big-endian");
}

Tensor Checkpoint::read(const std::string& key) {
  using F = BundleEntryFields;
  const std::string_view entry = entries_.at(key);
  const int64_t number = integer_of(entry, F::kShardId);
  const std::string name = fmt::format("{}.data-{:05}-of-{:05}", prefix_.string(), number,
                                       integer_of(entries_[""], BundleHeaderFields::kNumShards));
  try {
    const Type type = read_shape(bytes_of(entry, F::kShape), dtype_of(integer_of(entry, F::kDtype)));
    if (!bytes_of(entry, F::kSlices).empty()) throw Undefined("it is a partitioned variable");
    if (!shards_.contains(number)) shards_.try_emplace(number, in_any_case(name));
    const InputFile& shard = shards_.at(number);
    if (integer_of(entry, F::kSize) > 0) require_weights(shard, stand_in);
    Cursor cursor{shard.bytes()};
    cursor.take(integer_of(entry, F::kOffset));
    const std::string_view bytes = cursor.take(integer_of(entry, F::kSize));
    if (type.dtype == DType::String) return strings_from({bytes}, type.shape);
    if (bits(type.dtype) == 0) throw Undefined("no constant can have its type");
    if (bytes.size() != byte_count(type.dtype, element_count(type.shape))) {
      throw Undefined("its size does not fit its shape");
    }
    for (const Field& field : Fields(entry)) {
      if (field.number == F::kCrc32C && !has_checksum(bytes, Cursor{field.payload}.fixed32())) {
        throw Undefined("it is damaged: its checksum is wrong");
      }
    }
    return Tensor::viewing(type.dtype, type.shape, bytes);
  } catch (const Undefined& cause) {
    throw Error(fmt::format("cannot read {} from {}: {}", quote(key), printable(name), cause.what()));
  }
}

}  // namespace rw::tf
