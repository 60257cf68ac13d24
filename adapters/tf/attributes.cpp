#include "adapters/tf/attributes.h"

namespace rw::tf {
namespace {

using F = AttributeFields;
using Kind = Datum::Kind;

// `Datum::encoding`
enum Encoding : uint8_t { kPlain, kType, kShape, kRaw };

Datum encoded(Datum datum, Encoding encoding) {
  datum.encoding = encoding;
  return datum;
}

// The markers of hinted regions look like hints, but an Identity that has them must stay.
bool is_hint(std::string_view name) { return name.starts_with('_') && !name.starts_with("_tflite_"); }

Type shape_in(const Datum& value) {
  Type type{.ranked = value.is(Kind::List)};
  for (const Datum& extent : type.ranked ? value.list() : std::span<const Datum>()) {
    type.shape.push_back(extent.is(Kind::Int) ? extent.integer : kAnyExtent);
  }
  return type;
}

void write_item(Message& message, const Datum& item, bool is_shape, bool in_list, const auto& name_of) {
  if (is_shape || item.encoding == kShape) {
    message.message(F::kShape, write_shape(shape_in(item)));
  } else if (item.is(Kind::DType) || item.encoding == kType) {
    if (code_in(item) == 0) throw Undefined("TensorFlow has no such element type");
    message.integer(F::kType, code_in(item));
  } else if (item.is(Kind::Scope)) {
    message.message(in_list ? uint32_t{ListFields::kFunc} : F::kFunc,
                    Message().bytes(CalleeFields::kName, name_of(item.scope())));
  } else {
    switch (item.kind) {
      case Kind::Bool: message.integer(F::kB, item.integer); break;
      case Kind::Int: message.integer(F::kI, item.integer); break;
      case Kind::Float: message.real(F::kF, static_cast<float>(item.real)); break;
      case Kind::String: message.bytes(F::kS, item.text()); break;
      case Kind::Tensor: message.message(F::kTensor, write_tensor(*item.tensor)); break;
      default: throw Undefined("TensorFlow cannot store such a value");
    }
  }
}

}  // namespace

Datum type_datum(int64_t code) {
  return code_of(dtype_of(code)) == code && code != 0 ? Datum::of(dtype_of(code)) : encoded(Datum::of_int(code), kType);
}

int64_t code_in(const Datum& type) {
  return type.is(Kind::DType) ? code_of(type.dtype()) : type.encoding == kType ? type.integer : 0;
}

// False for what rules cannot read.
bool AttributeReader::read_items(const Field& field, bool in_list, std::vector<Datum>& items) {
  if (field.number == (in_list ? uint32_t{ListFields::kFunc} : F::kFunc)) {
    const auto function = functions_.find(bytes_of(field.bytes(), CalleeFields::kName));
    if (function == functions_.end() || !bytes_of(field.bytes(), CalleeFields::kAttr).empty()) return false;
    items.push_back(Datum::of(function->second));
    return true;
  }
  std::vector<int64_t> integers;
  if (field.number == F::kI || field.number == F::kB || field.number == F::kType) field.append_integers(integers);
  switch (field.number) {
    case F::kS: items.push_back(Datum::of(field.bytes())); break;
    case F::kI: std::ranges::transform(integers, std::back_inserter(items), Datum::of_int); break;
    case F::kB: std::ranges::transform(integers, std::back_inserter(items), Datum::of_bool); break;
    case F::kType: std::ranges::transform(integers, std::back_inserter(items), type_datum); break;
    case F::kTensor: items.push_back(Datum::of(&tensors_.emplace_back(read_tensor(field.bytes())))); break;
    case F::kF: field.append_singles(items); break;
    case F::kShape: {
      const Type type = read_shape(field.bytes());
      items.push_back(encoded(type.ranked ? arena_.list_of(type.shape, Datum::of_int) : Datum::none(), kShape));
      break;
    }
    default: return false;
  }
  return true;
}

Attribute AttributeReader::read(std::string_view name, std::string_view proto) {
  std::vector<Datum> items;
  bool is_list = false;
  bool is_plain = true;
  for (const Field& field : Fields(proto)) {
    is_list = is_list || field.number == F::kList;
    if (field.number != F::kList) is_plain = is_plain && read_items(field, false, items);
    for (const Field& item : Fields(field.number == F::kList ? field.bytes() : "")) {
      is_plain = is_plain && read_items(item, true, items);
    }
  }
  if (!is_plain) opaque.push_back(proto);
  const Datum value = !is_plain                  ? encoded(Datum::of(proto), kRaw)
                      : is_list || items.empty() ? arena_.list(items)
                                                 : items.back();
  return {name, is_hint(name) ? value.flagged(Datum::kHint) : value};
}

void AttributeReader::clear() {
  arena_.clear();
  tensors_.clear();
}

Message write_attribute(const Datum& value, bool is_shape, const std::function<std::string_view(ScopeId)>& name_of) {
  Message message;
  if (value.encoding == kRaw) return message.raw(value.text());
  const bool is_one_shape =
      value.encoding == kShape || (is_shape && value.is(Kind::List) && value.size > 0 && value.items[0].is_number());
  if (!value.is(Kind::List) || is_one_shape) {
    write_item(message, value, is_shape, false, name_of);
    return message;
  }
  const bool has_reals = std::ranges::any_of(value.list(), [](const Datum& item) { return item.is(Kind::Float); });
  for (const Datum& item : value.list()) {
    write_item(message, has_reals && item.is_number() ? Datum::of_real(item.number()) : item, is_shape, true, name_of);
  }
  return Message().message(F::kList, message);
}

}  // namespace rw::tf
