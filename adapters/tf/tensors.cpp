#include "adapters/tf/tensors.h"

#include <fmt/format.h>

#include <cstring>

#include "adapters/bytes.h"
#include "dsl/limits.h"

namespace rw::tf {
namespace {

using F = TensorFields;

uint32_t list_field_of(DType dtype) {
  switch (dtype) {
    case DType::F32: return F::kFloatVal;
    case DType::F64: return F::kDoubleVal;
    case DType::C64: return F::kScomplexVal;
    case DType::C128: return F::kDcomplexVal;
    case DType::I64: return F::kInt64Val;
    case DType::U32: return F::kUint32Val;
    case DType::U64: return F::kUint64Val;
    case DType::Bool: return F::kBoolVal;
    case DType::F16:
    case DType::BF16: return F::kHalfVal;
    default: return F::kIntVal;
  }
}

bool has_varints(DType dtype) { return bits(dtype) <= 16 || is_integer(dtype); }

std::string listed_bytes(std::string_view proto, DType dtype) {
  std::string bytes;
  std::vector<int64_t> numbers;
  for (const Field& field : Fields(proto)) {
    if (field.number != list_field_of(dtype)) continue;
    has_varints(dtype) ? field.append_integers(numbers) : void(bytes += field.fixed_bytes());
  }
  for (const int64_t number : numbers) bytes += raw_bytes(number).substr(0, bits(dtype) / 8);
  return bytes;
}

// A short list's last item fills the rest, and zeros fill for an empty one.
Tensor from_list(std::string bytes, DType dtype, const Shape& shape) {
  const size_t width = bits(dtype) / 8;
  const size_t size = byte_count(dtype, element_count(shape));
  if (bytes.size() % width != 0) throw Undefined("its last element is cut short");
  if (bytes.size() >= size) return Tensor::owning(dtype, shape, bytes.substr(0, size));
  if (bytes.size() <= width) {
    bytes.resize(width);
    return Tensor::filled(Tensor::owning(dtype, {}, std::move(bytes)), shape);
  }
  return Tensor::computed(dtype, shape, 0, [=] {
    std::string all = bytes;
    while (all.size() < size) all.append(bytes, bytes.size() - width);
    return all;
  });
}

// The one element of a tensor whose elements are all the same.
std::optional<std::string> only_element(const Tensor& tensor) {
  if (const std::optional<Tensor> filler = tensor.filler()) return std::string(filler->bytes().view);
  // Looking at a computed tensor computes it once more.
  constexpr size_t kLargestRecomputed = size_t{1} << 20;
  if ((tensor.cost() > 0 && tensor.byte_size() > kLargestRecomputed) || tensor.size() < 2) return std::nullopt;
  const size_t width = bits(tensor.dtype) / 8;
  const Tensor::Reader read = tensor.reader();
  const std::string element(read(0, 1));
  const bool is_uniform = all_blocks(tensor.size(), [&](int64_t first, int64_t count) {
    const std::string_view bytes = read(first, count);
    return bytes.starts_with(element) && bytes.starts_with(bytes.substr(width));
  });
  return is_uniform ? std::optional(element) : std::nullopt;
}

}  // namespace

DType dtype_of(int64_t code) {
  constexpr uint64_t kReference = 100;
  const uint64_t base = static_cast<uint64_t>(code) % kReference;
  return base < kElementTypes.size() ? kElementTypes.at(base) : DType::Unknown;
}

int64_t code_of(DType dtype) {
  return (std::ranges::find(kElementTypes, dtype) - kElementTypes.begin()) % std::ssize(kElementTypes);
}

Type read_shape(std::string_view proto, DType dtype) {
  Type type{.dtype = dtype, .ranked = integer_of(proto, ShapeFields::kUnknownRank) == 0};
  for (const Field& field : Fields(type.ranked ? proto : "")) {
    if (field.number == ShapeFields::kDim) {
      type.shape.push_back(std::max(integer_of(field.bytes(), DimensionFields::kSize), kAnyExtent));
    }
  }
  require_rank(type.shape.size());
  return type;
}

Message write_shape(const Type& type) {
  Message message;
  if (!type.ranked) return message.integer(ShapeFields::kUnknownRank, 1);
  for (const int64_t extent : type.shape) {
    message.message(ShapeFields::kDim, Message().integer(DimensionFields::kSize, std::max(extent, kAnyExtent)));
  }
  return message;
}

Tensor read_tensor(std::string_view proto) {
  const DType dtype = dtype_of(integer_of(proto, F::kDtype));
  const Type type = read_shape(bytes_of(proto, F::kTensorShape));
  const int64_t count = element_count(type.shape);
  if (count > limits::kConstantElements * 8) throw Undefined(fmt::format("no file holds {} elements", count));
  if (bits(dtype) == 0) {
    return Tensor::owning(dtype, type.shape, Message().copy(proto, {F::kTensorShape}).str());
  }
  const std::string_view content = bytes_of(proto, F::kTensorContent);
  if (content.empty()) return from_list(listed_bytes(proto, dtype), dtype, type.shape);
  if (content.size() != byte_count(dtype, count)) {
    throw Undefined(fmt::format("it needs {} bytes, but has {}", byte_count(dtype, count), content.size()));
  }
  return Tensor::viewing(dtype, type.shape, content);
}

Message write_tensor(const Tensor& tensor) {
  Message message;
  if (bits(tensor.dtype) == 0) {
    const Bytes fields = tensor.bytes();
    for (const Field& field : Fields(fields.view)) {
      field.wire == Field::Wire::Varint ? message.integer(field.number, field.integer())
                                        : message.bytes(field.number, field.bytes());
    }
    return message.message(F::kTensorShape, write_shape(Type::of(tensor)));
  }
  if (code_of(tensor.dtype) == 0 || tensor.quantization) {
    throw Undefined(fmt::format("TensorFlow has no such {} tensor", name_of(tensor.dtype)));
  }
  message.integer(F::kDtype, code_of(tensor.dtype)).message(F::kTensorShape, write_shape(Type::of(tensor)));
  const std::optional<std::string> element = only_element(tensor);
  if (!element) return message.bytes(F::kTensorContent, tensor);
  if (!has_varints(tensor.dtype)) return message.bytes(list_field_of(tensor.dtype), *element);
  int64_t number = is_signed(tensor.dtype) && static_cast<int8_t>(element->back()) < 0 ? -1 : 0;
  std::memcpy(&number, element->data(), element->size());
  return message.integer(list_field_of(tensor.dtype), number);
}

std::vector<std::string> strings_in(const Tensor& tensor) {
  const Bytes fields = tensor.dtype == DType::String ? tensor.bytes() : Bytes();
  const std::vector<std::string_view> strings = all_of(fields.view, F::kStringVal);
  return {strings.begin(), strings.end()};
}

}  // namespace rw::tf
