// A kernel asks a FlexBuffer for one kind of vector or number and gets nothing if it finds another, so each datum
// remembers how it was stored.
#include <flatbuffers/flexbuffers.h>
#include <fmt/format.h>

#include "adapters/tflite/options.h"
#include "dsl/text.h"

namespace rw::tflite {
namespace {

using Kind = Datum::Kind;
constexpr std::string_view kRawOptions = "options";

bool was(const Datum& datum, flexbuffers::Type type) { return datum.encoding == type + 1; }
bool was_fixed_vector(const Datum& datum) {
  return datum.encoding != 0 && flexbuffers::IsFixedTypedVector(static_cast<flexbuffers::Type>(datum.encoding - 1));
}

class MapReader {
 public:
  // Parts may be shared, so a small buffer could unfold to any size.
  MapReader(Arena& arena, size_t bytes) : arena_(arena), items_left_(bytes * 8) {}

  Datum read(const flexbuffers::Reference& value) {
    if (items_left_-- == 0) throw FormatError("its custom options refer to themselves too often");
    Datum datum = Datum::none();
    if (value.IsBool()) {
      datum = Datum::of_bool(value.AsBool());
    } else if (value.IsIntOrUint()) {
      datum = Datum::of_int(value.AsInt64());
    } else if (value.IsFloat()) {
      datum =
          value.AsDouble() == value.AsFloat() ? Datum::of_single(value.AsFloat()) : Datum::of_real(value.AsDouble());
    } else if (value.IsKey()) {
      datum = Datum::of(std::string_view(value.AsKey()));
    } else if (value.IsString() || value.IsBlob()) {
      datum = Datum::of(std::string_view(reinterpret_cast<const char*>(value.AsBlob().data()), value.AsBlob().size()));
    } else if (value.IsMap()) {
      datum = map(value.AsMap());
    } else if (value.IsAnyVector()) {
      datum = value.IsTypedVector()        ? list(value.AsTypedVector())
              : value.IsFixedTypedVector() ? list(value.AsFixedTypedVector())
                                           : list(value.AsVector());
    }
    datum.encoding = value.GetType() + 1;
    return datum;
  }

 private:
  Datum list(auto vector) {
    const std::span<Datum> items = arena_.array<Datum>(vector.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = read(vector[i]);
    return Datum::of(items);
  }

  Datum map(const flexbuffers::Map& map) {
    const std::span<Attribute> entries = arena_.array<Attribute>(std::min(map.size(), map.Keys().size()));
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = {map.Keys()[i].AsKey(), read(map.Values()[i])};
    return Datum::of(entries);
  }

  Arena& arena_;
  size_t items_left_;
};

bool is_operator_note(const Attribute& attribute) {
  return attribute.name == kIntermediates || attribute.name == kMutatingInputs || attribute.name == kUnknownOptions;
}

void write_value(flexbuffers::Builder& builder, const Datum& value, std::string_view name, bool as_real = false);

// Like TensorFlow's converter, this makes a typed vector of a new list of numbers or strings.
void write_list(flexbuffers::Builder& builder, const Datum& list, std::string_view name) {
  const auto all = [&](auto holds) { return std::ranges::all_of(list.list(), holds); };
  const bool reals = all([](const Datum& d) { return d.is(Kind::Int) || d.is(Kind::Float); }) &&
                     !all([](const Datum& d) { return d.is(Kind::Int); });
  const bool alike = all([&](const Datum& d) {
    return (d.is_number() || d.is(Kind::String)) && !was(d, flexbuffers::FBT_BLOB) && d.kind == list.items[0].kind &&
           d.encoding == list.items[0].encoding;
  });
  const bool typed = !was(list, flexbuffers::FBT_VECTOR) && (reals || alike);
  const size_t start = builder.StartVector();
  for (const Datum& item : list.list()) write_value(builder, item, name, typed && reals);
  builder.EndVector(start, typed, typed && was_fixed_vector(list));
}

void write_value(flexbuffers::Builder& builder, const Datum& value, std::string_view name, bool as_real) {
  switch (as_real ? Kind::Float : value.kind) {
    case Kind::None: return builder.Null();
    case Kind::Bool: return builder.Bool(value.is_true());
    case Kind::Int:
      return was(value, flexbuffers::FBT_UINT) || was(value, flexbuffers::FBT_INDIRECT_UINT)
                 ? builder.UInt(value.integer)
                 : builder.Int(value.integer);
    case Kind::Float: return builder.Double(value.number());
    case Kind::DType: return builder.Int(tensor_type_of(value.dtype()));
    case Kind::List: return write_list(builder, value, name);
    case Kind::String: {
      const std::string text(value.text());
      was(value, flexbuffers::FBT_BLOB)  ? builder.Blob(text.data(), text.size())
      : was(value, flexbuffers::FBT_KEY) ? builder.Key(text)
                                         : builder.String(text);
      return;
    }
    case Kind::Attributes: {
      const size_t start = builder.StartMap();
      for (const Attribute& entry : value.attributes()) {
        builder.Key(std::string(entry.name));
        write_value(builder, entry.value, entry.name);
      }
      builder.EndMap(start);
      return;
    }
    default:
      throw FormatError(fmt::format("a custom op's attribute `{}` holds what a FlexBuffer cannot", printable(name)));
  }
}

}  // namespace

void read_custom_options(std::string_view bytes, Arena& arena, AttributeList& attributes) {
  if (bytes.empty()) return;
  // A FlexBuffer is read at aligned addresses, which the file does not promise.
  const std::span<uint64_t> words = arena.array<uint64_t>(bytes.size() / 8 + 1);
  const auto* data = static_cast<const uint8_t*>(std::memcpy(words.data(), bytes.data(), bytes.size()));
  const bool ends_as_map = bytes.size() > 2 && bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
                           data[bytes.size() - 2] >> 2 == flexbuffers::FBT_MAP;
  std::vector<uint8_t> verified;
  if (ends_as_map && flexbuffers::VerifyBuffer(data, bytes.size(), &verified)) {
    const std::span<const Attribute> entries =
        MapReader(arena, bytes.size()).read(flexbuffers::GetRoot(data, bytes.size())).attributes();
    // No attribute holds none, and the names of our own notes are taken, so such a map stays whole.
    const auto fits = [](const Attribute& entry) { return !entry.value.is_none() && !is_operator_note(entry); };
    if (!entries.empty() && std::ranges::all_of(entries, fits)) {
      attributes.insert(attributes.end(), entries.begin(), entries.end());
      return;
    }
  }
  attributes.push_back({kRawOptions, Datum::of(bytes)});
}

std::string custom_options_of(std::span<const Attribute> attributes) {
  std::vector<Attribute> entries;
  std::ranges::remove_copy_if(attributes, std::back_inserter(entries), is_operator_note);
  if (entries.empty()) return "";
  if (const Datum* raw = find_attribute(entries, kRawOptions);
      raw != nullptr && raw->is(Kind::String) && raw->encoding == 0) {
    if (entries.size() > 1) {
      throw FormatError("a custom op has either the bytes `options` or named attributes, not both");
    }
    return std::string(raw->text());
  }
  flexbuffers::Builder builder;
  write_value(builder, Datum::of(entries), "");
  builder.Finish();
  return {builder.GetBuffer().begin(), builder.GetBuffer().end()};
}

}  // namespace rw::tflite
