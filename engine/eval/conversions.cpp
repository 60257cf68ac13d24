#include <cmath>
#include <cstring>

#include "dsl/limits.h"
#include "engine/eval/operators.h"
#include "engine/io/mapped_pages.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

template <typename Element>
Datum read_in_place(Evaluator& evaluator, const Tensor& tensor, auto convert) {
  const Bytes bytes = tensor.bytes();
  note_read(bytes.view);
  const std::span<Datum> items = evaluator.arena.array<Datum>(tensor.size());
  for (size_t i = 0; i < items.size(); ++i) {
    Element element;
    std::memcpy(&element, &bytes.view[i * sizeof(element)], sizeof(element));
    items[i] = convert(element);
  }
  return Datum::of(items);
}

// All elements in one list. The usual types of shapes and scalars are read without the heap.
Datum flattened(Evaluator& evaluator, const Tensor& tensor) {
  if (tensor.size() > limits::kListElements) {
    throw Undefined(fmt::format("a list may have at most {} items", limits::kListElements));
  }
  const DType stored = tensor.quantization ? DType::Unknown : tensor.dtype;
  if (stored == DType::I32) return read_in_place<int32_t>(evaluator, tensor, Datum::of_int);
  if (stored == DType::I64) return read_in_place<int64_t>(evaluator, tensor, Datum::of_int);
  if (stored == DType::F32) return read_in_place<float>(evaluator, tensor, Datum::of_single);
  const DType dtype = real_dtype(tensor);
  if (!is_float(dtype)) {
    return evaluator.arena.list_of(elements<int64_t>(tensor), [&](int64_t number) {
      return dtype == DType::Bool ? Datum::of_bool(number != 0) : Datum::of_int(number);
    });
  }
  return evaluator.arena.list_of(elements<double>(tensor), [&](double number) {
    return dtype == DType::F64 ? Datum::of_real(number) : Datum::of_single(static_cast<float>(number));
  });
}

Tensor literal_tensor(std::span<const Datum> numbers, const Shape& shape) {
  const auto any = [&](Kind kind) { return std::ranges::any_of(numbers, [&](const Datum& d) { return d.is(kind); }); };
  const DType dtype = any(Kind::Float) ? DType::F64 : any(Kind::Int) || numbers.empty() ? DType::I64 : DType::Bool;
  Tensor tensor = with_number_type(dtype, [&]<typename Number>(Number) {
    std::vector<Number> converted;
    for (const Datum& item : numbers) {
      converted.push_back(item.is(Kind::Float) ? static_cast<Number>(item.real) : static_cast<Number>(item.integer));
    }
    return tensor_of(dtype, shape, converted);
  });
  tensor.weak = true;
  return tensor;
}

// Throws the right thing for a datum that should have been `wanted`.
[[noreturn]] void reject(const Datum& datum, std::string_view wanted) {
  if (datum.is_unknown()) throw_unknown(datum);
  if (datum.is(Kind::Symbol)) throw NotKnown("a dimension is dynamic");
  const std::string message = fmt::format("expected {}, but found {}", wanted, kind_name(datum));
  // What a constant holds, and whether an operand is there, differs from model to model.
  if (datum.is_none() || datum.is_number() || datum.is(Kind::Tensor)) throw Undefined(message);
  throw Misuse(message);
}

}  // namespace

std::string_view kind_name(const Datum& datum) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"none", "none", "an unknown", "a boolean", "an integer", "a float",
                                       "a dynamic dimension", "a string", "an element type", "a type", "a list",
                                       "attributes", "an array", "a value", "a node", "a graph", "an op", "the model"});
  return kNames[static_cast<size_t>(datum.kind)];
}

void throw_unknown(const Datum& unknown) {
  if (unknown.is_fault()) throw Undefined(std::string(unknown.text()));
  throw NotKnown(std::string(unknown.text()));
}

Datum resolved(Evaluator& evaluator, Datum datum) {
  return datum.is(Kind::Value) ? evaluator.known_value(datum.value()) : datum;
}

Datum as_scalar(Evaluator& evaluator, Datum datum) {
  datum = resolved(evaluator, datum);
  return datum.is(Kind::Tensor) && datum.tensor->rank() == 0 ? flattened(evaluator, *datum.tensor).items[0] : datum;
}

Datum as_list(Evaluator& evaluator, Datum datum) {
  datum = resolved(evaluator, datum);
  if (datum.is(Kind::List) || datum.is_unknown()) return datum;
  if (datum.is(Kind::Attributes)) {
    return evaluator.arena.list_of(datum.attributes(), [](const Attribute& entry) { return Datum::of(entry.name); });
  }
  if (!datum.is(Kind::Tensor) || datum.tensor->rank() == 0) {
    if (datum.is_none()) return Datum::fault("expected a list, but found none");
    reject(datum, "a list");
  }
  const Tensor& tensor = *datum.tensor;
  if (tensor.rank() == 1) return flattened(evaluator, tensor);
  const Shape row_shape(tensor.shape.begin() + 1, tensor.shape.end());
  const std::span<Datum> rows = evaluator.arena.array<Datum>(tensor.shape[0]);
  for (int64_t row = 0; row < tensor.shape[0]; ++row) {
    rows[row] = evaluator.keep(reshape(slice(tensor, 0, {row, 1, 1}), row_shape));
  }
  return Datum::of(rows);
}

std::span<const Datum> items_of(Evaluator& evaluator, Datum datum) {
  const Datum list = as_list(evaluator, datum);
  if (list.is_unknown()) throw_unknown(list);
  return list.list();
}

Datum as_plain_data(Evaluator& evaluator, Datum datum) {
  if (datum.encoding != 0 && datum.is(Kind::Tensor)) return datum;  // an attribute that its file holds as an array
  datum = as_scalar(evaluator, datum);
  if (datum.is(Kind::Tensor)) datum = as_list(evaluator, datum);
  if (datum.is(Kind::Op)) return Datum::of(datum.op->name());
  if (datum.is(Kind::List)) {
    datum.items =
        evaluator.arena.list_of(datum.list(), [&](Datum item) { return as_plain_data(evaluator, item); }).items;
  }
  if (datum.is_unknown() || datum.is(Kind::Symbol) || datum.is(Kind::Node) || datum.is(Kind::Model)) {
    reject(datum, "plain data");
  }
  return datum;
}

bool is_flat(const Datum& datum) {
  return datum.is(Kind::List) && std::ranges::all_of(datum.list(), [](const Datum& item) {
           return item.is_number() || item.is(Kind::Symbol) || item.is_unknown();
         });
}

bool is_symbolic(Evaluator& evaluator, Datum datum) {
  const Datum held = resolved(evaluator, datum);
  return held.is(Kind::Symbol) || (is_flat(held) && !std::ranges::all_of(held.list(), &Datum::is_number));
}

Tensor as_tensor(Evaluator& evaluator, Datum datum) {
  datum = resolved(evaluator, datum);
  if (datum.is(Kind::Tensor)) return *datum.tensor;
  if (datum.is_number()) return literal_tensor({&datum, 1}, {});
  if (!datum.is(Kind::List)) reject(datum, "numbers");
  if (std::ranges::all_of(datum.list(), &Datum::is_number)) return literal_tensor(datum.list(), {datum.size});
  std::vector<Tensor> rows;
  for (const Datum& item : datum.list()) {
    const Tensor row = as_tensor(evaluator, item);
    Shape shape = row.shape;
    shape.insert(shape.begin(), 1);
    rows.push_back(reshape(row, shape));
  }
  return concatenate(std::move(rows), 0);
}

int64_t as_int(Evaluator& evaluator, Datum datum) {
  if (datum.is(Kind::Int)) return datum.integer;
  datum = as_scalar(evaluator, datum);
  if (datum.is(Kind::Tensor) && datum.tensor->size() == 1) datum = flattened(evaluator, *datum.tensor).items[0];
  if (datum.is(Kind::Int) || datum.is(Kind::Bool)) return datum.integer;
  if (datum.is(Kind::Float) && std::trunc(datum.real) == datum.real && std::abs(datum.real) < 0x1p63) {
    return static_cast<int64_t>(datum.real);
  }
  if (datum.is(Kind::List)) throw Undefined("expected an integer, but found a list");
  reject(datum, "an integer");
}

Shape as_ints(Evaluator& evaluator, Datum datum) {
  datum = as_scalar(evaluator, datum);
  if (datum.is(Kind::Tensor)) datum = as_list(evaluator, datum);
  if (!datum.is(Kind::List)) return {as_int(evaluator, datum)};
  Shape ints;
  for (const Datum& item : datum.list()) ints.push_back(as_int(evaluator, item));
  return ints;
}

std::string_view as_text(const Datum& datum) {
  if (datum.is(Kind::Op)) return datum.op->name();
  if (datum.is_none()) throw Undefined("expected a string, but found none");
  if (!datum.is(Kind::String)) throw Misuse(fmt::format("expected a string, but found {}", kind_name(datum)));
  return datum.text();
}

DType as_dtype(const Datum& datum) {
  if (datum.is_none()) throw Undefined("expected an element type, but found none");
  if (!datum.is(Kind::DType)) {
    throw Misuse(fmt::format("expected an element type such as f32, but found {}", kind_name(datum)));
  }
  return datum.dtype();
}

Datum dimension_datum(int64_t dimension) {
  if (dimension >= 0) return Datum::of_int(dimension);
  return is_symbol(dimension) ? Datum::of_symbol(dimension) : Datum::unknown("a dimension is dynamic");
}

Datum shape_datum(Evaluator& evaluator, const Shape& shape) { return evaluator.arena.list_of(shape, dimension_datum); }

Datum size_datum(Evaluator& evaluator, std::span<const int64_t> dimensions) {
  Datum result = Datum::of_int(1);
  for (const int64_t dimension : dimensions) {
    result = calculate(evaluator, Operator::Multiply, result, dimension_datum(dimension));
  }
  return result;
}

Shape as_dimensions(Evaluator& evaluator, std::span<const Datum> list) {
  require_rank(list.size());
  Shape shape;
  for (const Datum& listed : list) {
    const Datum item = as_scalar(evaluator, listed);
    if (item.is(Kind::Symbol)) {
      shape.push_back(item.integer);
    } else if (item.is(Kind::String)) {
      shape.push_back(evaluator.graph.interner.symbols.named(item.text()));
    } else if ((item.is_unknown() && !item.is_fault()) || item.is_none()) {
      shape.push_back(kAnyExtent);
    } else if (const int64_t extent = as_int(evaluator, item); extent >= kAnyExtent) {
      shape.push_back(extent);
    } else {
      throw Undefined(fmt::format("a dimension cannot be {}", extent));
    }
  }
  return shape;
}

}  // namespace rw
