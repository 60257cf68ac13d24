#include "adapters/tflite/table.h"

#include <flatbuffers/flatbuffers.h>
#include <fmt/format.h>

#include <utility>

#include "adapters/adapter.h"

namespace rw::tflite {
namespace {

class Walk {
 public:
  explicit Walk(std::string_view bytes)
      : bytes_(bytes.substr(0, FLATBUFFERS_MAX_BUFFER_SIZE - 1)),
        // Tables may be shared, so their number needs a bound of its own.
        verifier_(address(0), bytes_.size(), /*max_depth=*/16, /*max_tables=*/static_cast<uint32_t>(bytes_.size())) {}

  VerifiedBuffer root(const TableSchema& schema) {
    if (!verifier_.Verify<uint32_t>(0) || !table(target(0), schema)) {
      throw FormatError(fmt::format("it is damaged or cut short, at {}{}", schema.name, path_));
    }
    return {Table(follow(bytes_.data())), bytes_.substr(0, end_)};
  }

 private:
  static constexpr size_t kNowhere = SIZE_MAX / 2;

  const uint8_t* address(size_t position) const { return reinterpret_cast<const uint8_t*>(bytes_.data()) + position; }
  size_t target(size_t offset_position) {
    const size_t offset = verifier_.VerifyOffset(offset_position);
    return offset == 0 ? kNowhere : offset_position + offset;
  }

  void arrive_at(size_t position) {
    const auto distance = static_cast<int64_t>(position - std::exchange(previous_, position));
    if (std::abs(distance) > kWeightsBetween) note_read(bytes_.substr(position, 1));
  }

  bool vector(size_t position, size_t element_size, bool is_string) {
    size_t end = 0;
    if (position == kNowhere || !verifier_.VerifyVectorOrString(address(position), element_size, &end)) return false;
    arrive_at(position);
    end_ = std::max(end_, end + (is_string ? 1 : 0));
    return !is_string || verifier_.Verify(end, 1);
  }

  bool field(const Table& owner, const Field& field) {
    const char* found = owner.find(field.slot);
    if (found == nullptr) return true;
    const size_t position = found - bytes_.data();
    if (!field.is_offset()) return verifier_.Verify(position, size_of(field.stored));
    const size_t start = target(position);
    if (!field.is_vector && field.stored != Stored::String) return table(start, owner.schema_of(field));
    if (!vector(start, field.is_vector ? size_of(field.stored) : 1, !field.is_vector)) return false;
    for (size_t i = 0; field.stored == Stored::Table && i < load<uint32_t>(&bytes_[start]); ++i) {
      if (table(target(start + 4 + 4 * i), *field.table)) continue;
      path_.insert(0, fmt::format("[{}]", i));
      return false;
    }
    return true;
  }

  bool table(size_t position, const TableSchema& schema) {
    if (position == kNowhere || !verifier_.VerifyTableStart(address(position))) return false;
    arrive_at(position);
    const Table table(&bytes_[position]);
    const size_t vtable = position - load<int32_t>(table.start());
    if (!verifier_.Verify(vtable, 4) || !verifier_.Verify(position, table.inline_size())) return false;
    end_ = std::max({end_, position + table.inline_size(), vtable + 4 + 2 * table.slot_count()});
    for (const Field& known : schema.fields.first(std::min(schema.fields.size(), table.slot_count()))) {
      if (field(table, known)) continue;
      path_.insert(0, fmt::format(".{}", known.name));
      return false;
    }
    return verifier_.EndTable();
  }

  std::string_view bytes_;
  flatbuffers::Verifier verifier_;
  size_t end_ = 0;
  size_t previous_ = 0;
  std::string path_;
};

}  // namespace

int64_t load_integer(const char* bytes, Stored stored) {
  switch (stored) {
    case Stored::I8: return load<int8_t>(bytes);
    case Stored::Bool:
    case Stored::U8: return load<uint8_t>(bytes);
    case Stored::U16: return load<uint16_t>(bytes);
    case Stored::I32: return load<int32_t>(bytes);
    case Stored::I64:
    case Stored::U64: return load<int64_t>(bytes);
    default: return load<uint32_t>(bytes);
  }
}

const TableSchema& Table::schema_of(const Field& field) const {
  static constexpr TableSchema kNewer = {"an unknown table", {}};
  if (field.stored == Stored::Table) return *field.table;
  const uint8_t tag = union_tag(field);
  return tag > 0 && tag < field.choices.size() ? *field.choices[tag] : kNewer;
}

// A gap between known slots is a field that has been retired, which nothing reads any more.
bool Table::has_unknown_fields(const TableSchema& schema) const {
  for (size_t slot = schema.fields.empty() ? 0 : schema.fields.back().slot + 1; slot < slot_count(); ++slot) {
    if (find(slot) != nullptr) return true;
  }
  return false;
}

VerifiedBuffer verify(std::string_view bytes, const TableSchema& root) { return Walk(bytes).root(root); }

}  // namespace rw::tflite
