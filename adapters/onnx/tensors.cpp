#include "adapters/onnx/tensors.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <cstring>

#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/tensor/elements.h"

namespace rw::onnx {
namespace {

using F = TensorFields;

uint32_t typed_field(DType dtype) {
  switch (dtype) {
    case DType::F32:
    case DType::C64: return F::kFloatData;
    case DType::F64:
    case DType::C128: return F::kDoubleData;
    case DType::I64: return F::kInt64Data;
    case DType::U32:
    case DType::U64: return F::kUint64Data;
    case DType::String: return F::kStringData;
    default: return F::kInt32Data;
  }
}

void require_size(size_t found, size_t needed) {
  if (found != needed) throw Undefined(fmt::format("it needs {} bytes, but has {}", needed, found));
}

// Each varint holds the bits of one element, or one byte of packed ones.
std::string from_varints(std::span<const Field> fields, DType dtype, int64_t count) {
  std::vector<int64_t> numbers;
  for (const Field& field : fields) field.append_integers(numbers);
  const size_t width = std::max(bits(dtype) / 8, 1);
  std::string bytes(numbers.size() * width, '\0');
  for (size_t i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  if (8 % bits(dtype) != 0 && bits(dtype) < 8) {  // these come one to a varint, though they are packed across bytes
    std::string packed(byte_count(dtype, std::ssize(numbers)), '\0');
    for (size_t bit = 0; bit < numbers.size() * bits(dtype); ++bit) {
      packed[bit / 8] =
          static_cast<char>(packed[bit / 8] | (numbers[bit / bits(dtype)] >> bit % bits(dtype) & 1) << bit % 8);
    }
    bytes = packed;
  }
  require_size(bytes.size(), byte_count(dtype, count));
  return bytes;
}

Tensor from_typed_fields(std::string_view proto, DType dtype, const Shape& shape) {
  const uint32_t number = typed_field(dtype);
  std::vector<Field> fields;
  for (const Field& field : Fields(proto)) {
    if (field.number == number) fields.push_back(field);
  }
  const int64_t count = element_count(shape);
  if (number != F::kFloatData && number != F::kDoubleData && number != F::kStringData) {
    if (count / 4 > std::ssize(proto)) throw Undefined("it has fewer elements than its shape needs");
    return Tensor::computed(dtype, shape, 0, [=] { return from_varints(fields, dtype, count); });
  }
  std::string joined;
  const bool is_in_place = fields.size() == 1 && number != F::kStringData;
  for (const Field& field : is_in_place ? std::span<Field>() : fields) {
    joined += number == F::kStringData ? field.whole : field.fixed_bytes();
  }
  const Tensor tensor = is_in_place ? Tensor::viewing(dtype, shape, fields[0].fixed_bytes())
                                    : Tensor::owning(dtype, shape, std::move(joined));
  if (number != F::kStringData) require_size(tensor.byte_size(), byte_count(dtype, count));
  return tensor;
}

Tensor from_side_file(std::string_view proto, DType dtype, const Shape& shape, SideFiles& side_files) {
  std::map<std::string_view, std::string_view> entries;
  for (const Field& field : Fields(proto)) {
    if (field.number == F::kExternalData) {
      entries[bytes_of(field.bytes(), EntryFields::kKey)] = bytes_of(field.bytes(), EntryFields::kValue);
    }
  }
  const auto number = [&](std::string_view key) {
    uint64_t value = 0;
    if (!entries.contains(key)) return std::optional<uint64_t>();
    if (!absl::SimpleAtoi(std::string(entries[key]), &value)) {
      throw Undefined(fmt::format("its external {} is {}", key, quote(entries[key])));
    }
    return std::optional(value);
  };
  return side_files.tensor(dtype, shape, entries["location"], number("offset").value_or(0), number("length"));
}

Shape dimensions_in(std::string_view proto, uint32_t number) {
  std::vector<int64_t> dimensions;
  for (const Field& field : Fields(proto)) {
    if (field.number == number) field.append_integers(dimensions);
  }
  require_rank(dimensions.size());
  return {dimensions.begin(), dimensions.end()};
}

// People give these to dimensions that have nothing to do with each other.
bool is_placeholder(std::string_view name) {
  constexpr auto kPlaceholders =
      std::to_array<std::string_view>({"", "?", "*", "-1", "None", "none", "unk", "unknown", "dynamic", "Dynamic"});
  return std::ranges::find(kPlaceholders, name) != kPlaceholders.end();
}

// A TypeProto.Tensor, with `symbol(name)` for each named dimension.
Type tensor_type(std::string_view proto, const auto& symbol) {
  Type type;
  for (const Field& field : Fields(proto)) {
    if (field.number == TensorTypeFields::kElemType) type.dtype = dtype_of(field.integer());
    if (field.number != TensorTypeFields::kShape) continue;
    type.ranked = true;
    for (const Field& dimension : Fields(field.bytes())) {
      if (dimension.number != ShapeFields::kDim) continue;
      int64_t& extent = type.shape.emplace_back(kAnyExtent);
      for (const Field& part : Fields(dimension.bytes())) {
        if (part.number == DimensionFields::kDimValue) extent = std::max(part.integer(), kAnyExtent);
        if (part.number == DimensionFields::kDimParam && !is_placeholder(part.bytes())) extent = symbol(part.bytes());
      }
    }
  }
  require_rank(type.shape.size());
  return type;
}

Type type_in(std::string_view info, const auto& symbol) {
  for (const Field& field : Fields(bytes_of(info, ValueInfoFields::kType))) {
    if (field.number == TypeFields::kTensorType || field.number == TypeFields::kSparseTensorType) {
      return tensor_type(field.bytes(), symbol);
    }
    if (field.number != TypeFields::kDenotation) return {DType::Variant};
  }
  return {};
}

}  // namespace

DType dtype_of(int64_t code) {
  return code >= 0 && code < std::ssize(kElementTypes) ? kElementTypes[code] : DType::Unknown;
}

int64_t code_of(DType dtype) {
  const auto* found = std::ranges::find(kElementTypes, dtype);
  if (found == kElementTypes.end()) throw FormatError(fmt::format("ONNX has no tensors of type {}", name_of(dtype)));
  return found - kElementTypes.begin();
}

ReadTensor read_tensor(std::string_view proto, SideFiles& side_files) {
  ReadTensor read;
  DType dtype = DType::Unknown;
  std::optional<std::string_view> raw;
  for (const Field& field : Fields(proto)) {
    if (field.number == F::kName) read.name = field.bytes();
    if (field.number == F::kDataType) dtype = dtype_of(field.integer());
    if (field.number == F::kRawData) raw = field.bytes();
    if (field.number == F::kDataLocation) read.is_external = field.integer() == 1;
  }
  try {
    const Shape shape = dimensions_in(proto, F::kDims);
    const int64_t count = element_count(shape);
    if (read.is_external) {
      read.tensor = from_side_file(proto, dtype, shape, side_files);
    } else if (dtype == DType::Unknown || (raw && !raw->empty() && dtype != DType::String)) {
      if (dtype != DType::Unknown) require_size(raw->size(), byte_count(dtype, count));
      read.tensor = Tensor::viewing(dtype, shape, raw.value_or(""));
    } else {
      read.tensor = from_typed_fields(proto, dtype, shape);
    }
  } catch (const Undefined& cause) {
    throw FormatError(fmt::format("the tensor {} is unusable: {}", quote(read.name), cause.what()));
  }
  return read;
}

ReadTensor read_sparse_tensor(std::string_view proto, SideFiles& side_files) {
  ReadTensor read = read_tensor(bytes_of(proto, SparseTensorFields::kValues), side_files);
  const ReadTensor indices = read_tensor(bytes_of(proto, SparseTensorFields::kIndices), side_files);
  const Shape shape = dimensions_in(proto, SparseTensorFields::kDims);
  const int64_t count = element_count(shape);
  read.is_external = read.is_external || indices.is_external;
  read.tensor = Tensor::deferred(read.tensor.dtype, shape, [=, values = read.tensor, places = indices.tensor] {
    const size_t width = bits(values.dtype) / 8;
    const std::vector<int64_t> coordinates = elements<int64_t>(places);
    const Shape extents = places.rank() == 2 ? shape : Shape{count};
    const size_t rank = extents.size();
    if (width == 0 || count > limits::kConstantElements || coordinates.size() != rank * values.size()) {
      throw Undefined("a sparse tensor cannot be made dense");
    }
    std::string dense(count * width, '\0');
    const Bytes stored = values.bytes();
    for (int64_t i = 0; i < values.size(); ++i) {
      int64_t place = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        const int64_t index = coordinates[i * rank + axis];
        if (index < 0 || index >= extents[axis]) throw Undefined("a sparse tensor has an index out of range");
        place = place * extents[axis] + index;
      }
      stored.view.copy(&dense[place * width], width, i * width);
    }
    return dense;
  });
  return read;
}

bool TensorWriter::moves(const Tensor& tensor, std::string_view old, bool was_external) const {
  // Shape inference reads small tensors, and only inside the model.
  constexpr size_t kLarge = 1024;
  return was_external || (bits(tensor.dtype) > 0 && tensor.byte_size() >= kLarge &&
                          (outside_ == Outside::AllThatIsLarge || (old.empty() && !source_.side_files.empty())));
}

Message TensorWriter::write(std::string_view name, const Tensor& tensor, std::string_view old, bool was_external) {
  if (tensor.quantization) {
    throw FormatError(fmt::format("the constant {} is quantized, which ONNX states with ops", quote(name)));
  }
  const bool is_external = moves(tensor, old, was_external);
  Message message;
  if (!is_external && !old.empty()) return message.copy(old, {F::kName}).bytes(F::kName, name);
  if (old.empty()) {
    for (const int64_t extent : tensor.shape) message.integer(F::kDims, extent);
    message.integer(F::kDataType, code_of(tensor.dtype));
  }
  message.copy(old, {F::kName, F::kRawData, typed_field(tensor.dtype), F::kExternalData, F::kDataLocation})
      .bytes(F::kName, name);
  if (tensor.dtype == DType::String) return message.raw(tensor.bytes().view);
  if (!is_external || tensor.size() == 0) return message.bytes(F::kRawData, tensor);
  const auto entry = [&](std::string_view key, std::string_view value) {
    message.message(F::kExternalData, Message().bytes(EntryFields::kKey, key).bytes(EntryFields::kValue, value));
  };
  entry("location", data_.path().filename().string());
  entry("offset", std::to_string(data_.add(tensor)));
  entry("length", std::to_string(tensor.byte_size()));
  return message.integer(F::kDataLocation, 1);
}

Message TensorWriter::write_sparse(std::string_view name, std::string_view old) {
  using S = SparseTensorFields;
  Message message;
  for (const uint32_t number : {S::kValues, S::kIndices}) {
    const std::string_view part = bytes_of(old, number);
    const ReadTensor read = read_tensor(part, source_.side_files);
    message.message(number, write(number == S::kValues ? name : read.name, read.tensor, part, read.is_external));
  }
  return message.copy(old, {S::kValues, S::kIndices});
}

Type read_type(std::string_view info, Symbols& symbols) {
  return type_in(info, [&](std::string_view name) { return symbols.named(name); });
}

bool is_true_of(std::string_view info, const Type& type, absl::FunctionRef<bool(int64_t)> is_free) {
  const Type stated = type_in(info, [](std::string_view) { return kAnyExtent; });
  if (!merged(stated, type)) return false;
  for (size_t axis = 0; axis < std::min(stated.shape.size(), type.shape.size()); ++axis) {
    if (stated.shape[axis] >= 0 && is_symbol(type.shape[axis]) && is_free(type.shape[axis])) return false;
  }
  return true;
}

bool states_empty_shape(std::string_view info) {
  const Type stated = type_in(info, [](std::string_view) { return kAnyExtent; });
  return stated.ranked && stated.shape.empty();
}

Message write_info(std::string_view name, std::string_view old, const Type* type, const Symbols& symbols) {
  Message info;
  info.bytes(ValueInfoFields::kName, name);
  if (type == nullptr || type->dtype == DType::Unknown || type->dtype == DType::Variant) {
    return info.copy(old, {ValueInfoFields::kName});
  }
  Message shape;
  for (const int64_t extent : type->shape) {
    Message dimension;
    if (extent >= 0) dimension.integer(DimensionFields::kDimValue, extent);
    if (is_symbol(extent) && !symbols.given_name(extent).empty()) {
      dimension.bytes(DimensionFields::kDimParam, symbols.given_name(extent));
    }
    shape.message(ShapeFields::kDim, dimension);
  }
  Message tensor;
  tensor.integer(TensorTypeFields::kElemType, code_of(type->dtype));
  if (type->ranked) tensor.message(TensorTypeFields::kShape, shape);
  Message proto;
  proto.message(TypeFields::kTensorType, tensor).copy(bytes_of(old, ValueInfoFields::kType), {TypeFields::kTensorType});
  return info.message(ValueInfoFields::kType, proto).copy(old, {ValueInfoFields::kName, ValueInfoFields::kType});
}

}  // namespace rw::onnx
