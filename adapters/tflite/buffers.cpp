#include "adapters/tflite/buffers.h"

#include <fmt/format.h>

namespace rw::tflite {
namespace {

constexpr uint64_t kAlignment = 16;
constexpr uint64_t kLengthSize = 4;

uint64_t aligned(uint64_t position) { return (position + kAlignment - 1) / kAlignment * kAlignment; }
Tensor raw(std::string_view bytes) { return Tensor::viewing(DType::U8, {std::ssize(bytes)}, bytes); }

}  // namespace

Buffers::Buffers(const Source& source)
    : source_(source),
      holders_(std::max<size_t>(source.model.tables(kModel["buffers"]).size(), 1)),
      mentioned_(holders_.size()) {
  keep(0);
}

void Buffers::keep(int64_t old_index) {
  mention(old_index);
  ++holders_[old_index];
}

void Buffers::mention(int64_t old_index) {
  if (old_index < 0 || old_index >= std::ssize(holders_)) {
    throw FormatError(fmt::format("there is no buffer {}", old_index));
  }
  mentioned_[old_index] = true;
}

void Buffers::number_kept() {
  for (const Table subgraph : source_.model.tables(kModel["subgraphs"])) {
    for (const Table tensor : subgraph.tables(kSubGraph["tensors"])) mention(tensor.integer(kTensor["buffer"]));
  }
  const Vector<Table> old = source_.model.tables(kModel["buffers"]);
  new_indices_.resize(holders_.size());
  for (int64_t index = 0; index < std::ssize(holders_); ++index) {
    const std::string_view data = source_.buffer(index);
    if (holders_[index] == 0 && (mentioned_[index] || data.empty())) continue;
    new_indices_[index] = count_++;
    const Table table = old.empty() ? Table() : old[index];
    if (data.empty() && !table.has_unknown_fields(kBuffer)) continue;
    items_.push_back(
        {raw(data), table, !data.empty() && table.bytes(kBuffer["data"]).empty(), false, new_indices_[index]});
  }
}

uint32_t Buffers::add(Tensor constant) {
  items_.push_back({std::move(constant), Table(), false, false, count_});
  return count_++;
}

uint32_t Buffers::replace(int64_t old_index, std::string bytes) {
  const int64_t size = std::ssize(bytes);
  Tensor data = Tensor::owning(DType::U8, {size}, std::move(bytes));
  if (--holders_[old_index] > 0) return add(std::move(data));
  std::ranges::find(items_, new_indices_[old_index], &Item::index)->data = std::move(data);
  return new_indices_[old_index];
}

void Buffers::add_large_options(Ref op, std::string_view bytes) {
  large_options_.push_back({raw(bytes), Table(), true, true, 0, op});
}

Ref Buffers::write_tables(TableWriter& writer) {
  // A FlatBuffer ends at 2 GiB. What does not fit goes outside it, large data first.
  constexpr uint64_t kRoomPerBuffer = 64;
  constexpr uint64_t kRoomForTheRest = uint64_t{1} << 20;
  uint64_t total = writer.size() + sizeof(Ref) * count_ + kRoomForTheRest;
  std::vector<Item*> inside;
  for (Item& item : items_) {
    total += kRoomPerBuffer + (item.outside ? 0 : item.data.byte_size());
    if (!item.outside && item.data.byte_size() > 0) inside.push_back(&item);
  }
  if (total > FLATBUFFERS_MAX_BUFFER_SIZE) {
    std::ranges::stable_sort(inside, {}, [](const Item* item) { return item->data.byte_size(); });
  }
  for (; total > FLATBUFFERS_MAX_BUFFER_SIZE && !inside.empty(); inside.pop_back()) {
    inside.back()->outside = true;
    total -= inside.back()->data.byte_size();
  }

  uint64_t end = 0;
  for (const bool outside : {false, true}) {
    for (std::vector<Item>* list : {&items_, &large_options_}) {
      for (Item& item : *list) {
        if (item.outside != outside || item.data.byte_size() == 0) continue;
        item.position = aligned(end + (outside ? 0 : kLengthSize));
        end = item.position + item.data.byte_size();
      }
    }
  }

  std::vector<Ref> tables(count_, writer.table(Fields()));
  for (Item& item : items_) {
    Fields fields;
    if (item.old) note_read({item.old.start(), 1});
    if (item.outside) {
      fields.link(kBuffer["data"], 0)
          .reserve(kBuffer["offset"])
          .set(kBuffer["size"], static_cast<int64_t>(item.data.byte_size()));
    } else {
      item.data.byte_size() == 0 ? fields.link(kBuffer["data"], 0)
                                 : fields.link_past_end(kBuffer["data"], item.position - kLengthSize);
      fields.set(kBuffer["offset"], 0).set(kBuffer["size"], 0);
    }
    tables[item.index] = item.table = writer.table(kBuffer, item.old, fields);
  }
  return writer.tables(tables);
}

void Buffers::write_file(std::span<char> structure, const InputFile& input, OutputFile& out) {
  std::vector<const Item*> in_order;
  for (const std::vector<Item>* list : {&items_, &large_options_}) {
    for (const Item& item : *list) {
      if (item.data.byte_size() > 0) in_order.push_back(&item);
    }
  }
  std::ranges::sort(in_order, {}, &Item::position);
  for (const Item* item : in_order) {
    if (!item->outside) continue;
    const Field& field = item->is_options ? kOperator["large_custom_options_offset"] : kBuffer["offset"];
    const uint64_t position = structure.size() + item->position;
    const size_t at = Table(&structure[structure.size() - item->table]).find(field.slot) - structure.data();
    std::memcpy(&structure[at], &position, sizeof(position));
  }

  out.write({structure.data(), structure.size()});
  for (const Item* item : in_order) {
    const auto length = static_cast<uint32_t>(item->data.byte_size());
    out.pad_to(structure.size() + item->position - (item->outside ? 0 : kLengthSize));
    if (!item->outside) out.write(raw_bytes(length));
    item->data.write([&](std::string_view bytes) { out.copy(input, bytes); });
  }
  out.pad_to(aligned(out.size()));
}

}  // namespace rw::tflite
