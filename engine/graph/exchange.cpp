#include "engine/graph/exchange.h"

#include <fmt/format.h>

#include <mutex>

#include "engine/ops/op.h"
#include "engine/text/notation.h"

namespace rewrite {

struct Array::Storage {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::function<std::string()> compute;
  std::string computed;
  std::mutex mutex;
};

namespace {

void require_size(DType dtype, const Shape& shape, size_t size) try {
  const size_t needed = rw::byte_count(dtype, rw::element_count(shape));
  if (bits(dtype) == 0 || size == needed) return;
  throw Error(
      fmt::format("an array of {}{} has {} bytes, not {}", name_of(dtype), rw::shape_text(shape), needed, size));
} catch (const rw::Undefined& cause) {
  throw Error(cause.what());
}

}  // namespace

Array::Array(DType dtype, Shape shape, std::string_view bytes, std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::make_shared<Storage>(bytes, std::move(owner))) {
  require_size(dtype_, shape_, bytes.size());
}

Array::Array(DType dtype, Shape shape, std::function<std::string()> compute)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::make_shared<Storage>()) {
  storage_->compute = std::move(compute);
}

std::string_view Array::bytes() const {
  const std::scoped_lock lock(storage_->mutex);
  if (storage_->compute) {
    storage_->bytes = storage_->computed = storage_->compute();
    require_size(dtype_, shape_, storage_->bytes.size());
    storage_->compute = nullptr;
  }
  return storage_->bytes;
}

void Array::require(DType wanted) const {
  if (dtype_ != wanted) throw Error(fmt::format("the array holds {}, not {}", name_of(dtype_), name_of(wanted)));
}

std::string Type::str() const {
  rw::Graph graph("");
  const rw::Type type = rw::imported(graph.interner.symbols, *this);
  return rw::notation(graph, &type);
}

void Data::refuse() const {
  constexpr std::array kNames = {"none",       "a boolean", "an integer",      "a float",
                                 "a float",    "a string",  "an element type", "a list",
                                 "attributes", "an array",  "a value"};
  throw Error(fmt::format("the program expected something else than {}", kNames.at(index())));
}

}  // namespace rewrite

namespace rw {

rewrite::Array exported(const Tensor& tensor, const Owner& owner) {
  rewrite::Shape shape(tensor.shape.begin(), tensor.shape.end());
  if (tensor.cost() == 0) {
    const Bytes bytes = tensor.bytes();
    return {tensor.dtype, std::move(shape), bytes.view, bytes.owner ? bytes.owner : owner};
  }
  return {tensor.dtype, std::move(shape), [tensor, owner] {
            try {
              return std::string(tensor.bytes().view);
            } catch (const Undefined& cause) {
              throw rewrite::Error(cause.what());
            }
          }};
}

rewrite::Type exported(const Graph& graph, const Type& type) {
  rewrite::Type plain{type.dtype};
  if (type.ranked) plain.shape.emplace();
  for (const int64_t dimension : type.shape) {
    plain.shape->push_back(std::max(dimension, kAnyExtent));
    if (!is_symbol(dimension)) continue;
    plain.dimension_names.resize(type.shape.size());
    plain.dimension_names[plain.shape->size() - 1] = graph.interner.symbols.text(dimension);
  }
  if (type.quantization) {
    plain.scale = type.quantization->scale;
    plain.zero_point = type.quantization->zero_point;
    plain.axis = type.quantization->axis;
  }
  return plain;
}

rewrite::Value exported(const Graph& graph, ValueId value, const Owner& owner) {
  rewrite::Value plain{std::string(graph[value].name), exported(graph, *graph[value].type)};
  if (graph[value].is_constant()) plain.constant = exported(graph.constant(value), owner);
  return plain;
}

rewrite::Data exported(const Graph& graph, const Datum& datum, const Owner& owner) {
  using Kind = Datum::Kind;
  switch (datum.kind) {
    case Kind::Unbound:
    case Kind::None:
    case Kind::Unknown: return {};
    case Kind::Bool: return datum.is_true();
    case Kind::Int: return datum.integer;
    case Kind::Float: return datum.has(Datum::kSingle) ? rewrite::Data(static_cast<float>(datum.real)) : datum.real;
    case Kind::Symbol: return kAnyExtent;
    case Kind::String: return std::string(datum.text());
    case Kind::DType: return datum.dtype();
    case Kind::Op: return std::string(datum.op->name());
    case Kind::Tensor: return exported(*datum.tensor, owner);
    case Kind::Value: return exported(graph, datum.value(), owner);
    case Kind::List: {
      rewrite::List items;
      for (const Datum& item : datum.list()) items.push_back(exported(graph, item, owner));
      return items;
    }
    case Kind::Attributes: {
      rewrite::Attributes entries;
      for (const Attribute& entry : datum.attributes()) {
        entries.emplace(entry.name, exported(graph, entry.value, owner));
      }
      return entries;
    }
    default: return notation(graph, datum);
  }
}

Type imported(Symbols& symbols, const rewrite::Type& plain) {
  Type type{.dtype = plain.dtype, .ranked = plain.shape.has_value()};
  for (const int64_t dimension : plain.shape.value_or(rewrite::Shape())) {
    if (dimension < kAnyExtent) throw Undefined(fmt::format("a dimension cannot be {}", dimension));
    const size_t axis = type.shape.size();
    const bool has_name = dimension < 0 && axis < plain.dimension_names.size() && !plain.dimension_names[axis].empty();
    type.shape.push_back(has_name ? symbols.named(plain.dimension_names[axis]) : dimension);
  }
  require_rank(type.shape.size());
  if (plain.scale.size() != plain.zero_point.size()) throw Undefined("each scale needs its zero point");
  if (!plain.scale.empty()) {
    type.quantization = std::make_shared<const Quantization>(Quantization{plain.scale, plain.zero_point, plain.axis});
  }
  return type;
}

Tensor view_of(const rewrite::Array& array) {
  require_rank(array.shape().size());
  return Tensor::viewing(array.dtype(), Shape(array.shape().begin(), array.shape().end()), array.bytes());
}

namespace {

struct Importer {
  Datum of(const rewrite::Data& data) { return std::visit(*this, static_cast<const rewrite::Data::variant&>(data)); }

  Datum operator()(std::monostate) const { return Datum::none(); }
  Datum operator()(bool truth) const { return Datum::of_bool(truth); }
  Datum operator()(int64_t number) const { return Datum::of_int(number); }
  Datum operator()(float number) const { return Datum::of_single(number); }
  Datum operator()(double number) const { return Datum::of_real(number); }
  Datum operator()(DType dtype) const { return Datum::of(dtype); }
  Datum operator()(const std::string& text) const { return Datum::of(arena.text(text)); }
  Datum operator()(const rewrite::Value&) const { throw Undefined("a value of the graph cannot be passed back"); }
  Datum operator()(const rewrite::Array& array) const {
    return keep(Tensor::owning(array.dtype(), view_of(array).shape, std::string(array.bytes())));
  }
  Datum operator()(const rewrite::List& items) {
    return arena.list_of(items, [&](const rewrite::Data& item) { return of(item); });
  }
  Datum operator()(const rewrite::Attributes& attributes) {
    std::vector<Attribute> entries;
    for (const auto& [name, data] : attributes) entries.push_back({arena.text(name), of(data)});
    return Datum::of(arena.copy<Attribute>(entries));
  }

  Arena& arena;
  absl::FunctionRef<Datum(Tensor)> keep;
};

}  // namespace

Datum imported(Arena& arena, const rewrite::Data& data, absl::FunctionRef<Datum(Tensor)> keep) {
  return Importer{arena, keep}.of(data);
}

}  // namespace rw
