#include "adapters/onnx/attributes.h"

#include <fmt/format.h>

#include "dsl/text.h"

namespace rw::onnx {
namespace {

using F = AttributeFields;
using Kind = Datum::Kind;
using enum AttributeKind;

// The kinds that rules can read, each with its field, and then the same for its list.
struct Layout {
  AttributeKind kind;
  uint32_t field;
  AttributeKind list_kind;
  uint32_t list_field;
};
constexpr auto kLayouts = std::to_array<Layout>({{Float, F::kF, Floats, F::kFloats},
                                                 {Int, F::kI, Ints, F::kInts},
                                                 {String, F::kS, Strings, F::kStrings},
                                                 {AttributeKind::Tensor, F::kT, Tensors, F::kTensors},
                                                 {AttributeKind::Graph, F::kG, Graphs, F::kGraphs}});

const Layout* layout_of(AttributeKind kind) {
  const auto* found =
      std::ranges::find_if(kLayouts, [&](const Layout& l) { return l.kind == kind || l.list_kind == kind; });
  return found == kLayouts.end() ? nullptr : found;
}

Datum encoded(Datum datum, AttributeKind kind) {
  datum.encoding = static_cast<uint8_t>(kind);
  return datum;
}

AttributeKind kind_of(const Datum& datum) {
  switch (datum.kind) {
    case Kind::Bool:
    case Kind::Int:
    case Kind::DType: return Int;
    case Kind::Float: return Float;
    case Kind::String: return String;
    case Kind::Tensor: return AttributeKind::Tensor;
    case Kind::Scope: return AttributeKind::Graph;
    default: throw rw::Undefined("ONNX cannot store such a value");
  }
}

AttributeKind kind_of_items(std::span<const Datum> items) {
  const auto is_real = [](const Datum& item) { return item.is(Kind::Float); };
  if (std::ranges::all_of(items, &Datum::is_number)) return std::ranges::any_of(items, is_real) ? Float : Int;
  if (std::ranges::any_of(items, [&](const Datum& item) { return kind_of(item) != kind_of(items[0]); })) {
    throw rw::Undefined("the items of an ONNX list are all of one kind");
  }
  return kind_of(items[0]);
}

}  // namespace

Datum AttributeReader::tensor(std::string_view proto) {
  const ReadTensor read = read_tensor(proto, side_files_);
  saw_external_data = saw_external_data || read.is_external;
  return encoded(Datum::of(&tensors_.emplace_back(read.tensor)), AttributeKind::Tensor);
}

void AttributeReader::note_copied(std::vector<std::string_view> attributes, std::vector<std::string_view> graphs) {
  const auto note = [&](const ReadTensor& read) { copies_external_data = copies_external_data || read.is_external; };
  while (!attributes.empty() || !graphs.empty()) {
    for (const std::string_view graph : std::exchange(graphs, {})) {
      for (const Field& field : Fields(graph)) {
        switch (field.number) {
          case GraphFields::kInitializer: note(read_tensor(field.bytes(), side_files_)); break;
          case GraphFields::kSparseInitializer: note(read_sparse_tensor(field.bytes(), side_files_)); break;
          case GraphFields::kNode: append(attributes, all_of(field.bytes(), NodeFields::kAttribute)); break;
          default: break;
        }
      }
    }
    for (const std::string_view attribute : std::exchange(attributes, {})) {
      for (const Field& field : Fields(attribute)) {
        switch (field.number) {
          case F::kT:
          case F::kTensors: note(read_tensor(field.bytes(), side_files_)); break;
          case F::kSparseTensor:
          case F::kSparseTensors: note(read_sparse_tensor(field.bytes(), side_files_)); break;
          case F::kG:
          case F::kGraphs: graphs.push_back(field.bytes()); break;
          default: break;
        }
      }
    }
  }
}

Attribute AttributeReader::read(std::string_view proto, bool of_standard_op) {
  std::string_view name;
  std::string_view reference;
  auto kind = AttributeKind::Undefined;
  auto implied = AttributeKind::Undefined;
  for (const Field& field : Fields(proto)) {
    if (field.number == F::kName) name = field.bytes();
    if (field.number == F::kRefAttrName) reference = field.bytes();
    if (field.number == F::kType) kind = static_cast<AttributeKind>(field.integer());
    for (const Layout& layout : kLayouts) {
      implied = field.number == layout.field        ? layout.kind
                : field.number == layout.list_field ? layout.list_kind
                                                    : implied;
    }
  }
  if (kind == AttributeKind::Undefined) kind = implied;
  if (!reference.empty()) return {name, encoded(Datum::unknown(reference).flagged(Datum::kReference), kind)};
  const Layout* layout = layout_of(kind);
  if (layout == nullptr) {
    note_copied({proto});
    return {name, encoded(Datum::of(proto), TypeProto)};
  }

  std::vector<Datum> items;
  std::vector<int64_t> integers;
  for (const Field& field : Fields(proto)) {
    if (field.number != (kind == layout->kind ? layout->field : layout->list_field)) continue;
    if (layout->kind == Int) field.append_integers(integers);
    if (layout->kind == String) items.push_back(Datum::of(field.bytes()));
    if (layout->kind == AttributeKind::Tensor) items.push_back(tensor(field.bytes()));
    if (layout->kind == AttributeKind::Graph) items.push_back(Datum::of(read_graph_(field.bytes())));
    if (layout->kind == Float) field.append_singles(items);
  }
  std::ranges::transform(integers, std::back_inserter(items), Datum::of_int);
  if (kind == layout->list_kind) {
    return {name, items.empty() || kind == Tensors ? encoded(arena_.list(items), kind) : arena_.list(items)};
  }
  if (items.empty() && kind > String) throw FormatError(fmt::format("the attribute {} has no value", quote(name)));
  const Datum value = !items.empty()  ? items.back()
                      : kind == Int   ? Datum::of_int(0)
                      : kind == Float ? Datum::of_single(0)
                                      : Datum::of("");
  if (kind != Int || !of_standard_op || std::ranges::find(kTypeAttributes, name) == kTypeAttributes.end()) {
    return {name, value};
  }
  const DType dtype = dtype_of(value.integer);
  return {name, value.integer == 0        ? Datum::none()
                : dtype == DType::Unknown ? encoded(Datum::of(proto), TypeProto)
                                          : Datum::of(dtype)};
}

Message write_attribute(const Attribute& attribute, TensorWriter& tensors,
                        const std::function<Message(ScopeId)>& write_graph) {
  const Datum& value = attribute.value;
  const auto stored = static_cast<AttributeKind>(value.encoding);
  Message message;
  message.bytes(F::kName, attribute.name);
  if (value.has(Datum::kReference)) {
    return message.integer(F::kType, value.encoding).bytes(F::kRefAttrName, value.text());
  }
  if (value.is(Kind::String) && stored == TypeProto) return message.copy(value.text(), {F::kName});

  const bool is_list = value.is(Kind::List);
  const std::span<const Datum> items = is_list ? value.list() : std::span(&value, 1);
  const Layout& layout = *layout_of(items.empty() && layout_of(stored) != nullptr ? stored : kind_of_items(items));
  const uint32_t field = is_list ? layout.list_field : layout.field;
  for (const Datum& item : items) {
    switch (layout.kind) {
      case Float: message.real(field, static_cast<float>(item.number())); break;
      case Int: message.integer(field, item.is(Kind::DType) ? code_of(item.dtype()) : item.integer); break;
      case String: message.bytes(field, item.text()); break;
      case AttributeKind::Tensor: message.message(field, tensors.write("", *item.tensor)); break;
      default: message.message(field, write_graph(item.scope()));
    }
  }
  return message.integer(F::kType, static_cast<int64_t>(is_list ? layout.list_kind : layout.kind));
}

}  // namespace rw::onnx
