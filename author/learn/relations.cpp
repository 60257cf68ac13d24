#include "author/learn/relations.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tensor/arithmetic.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"

namespace rw::learn {
namespace {

// Adds the text if `compute` gives the wanted constant.
void try_out(Fillings& found, const Tensor& wanted, std::string text, absl::FunctionRef<Tensor()> compute) {
  try {
    if (identical(compute(), wanted)) found.push_back(std::move(text));
  } catch (const Undefined&) {
    return;
  }
}

// Moving the elements does not change it, so it saves trying each permutation.
uint64_t checksum(const Tensor& tensor) {
  const Bytes bytes = tensor.bytes();
  uint64_t sum = 0;
  for (const char byte : bytes.view) sum += diff::mix(0, static_cast<uint8_t>(byte));
  return sum;
}

bool is_plain(const Tensor& tensor) {
  return is_number(tensor.dtype) && bits(tensor.dtype) >= 8 && !tensor.quantization && tensor.size() > 0;
}

double first_element(const Tensor& tensor) { return Numbers<double>(tensor)(0, 1)[0]; }

// Each number as a run of the source's dimensions, which are taken in the order of `axes`.
std::optional<std::string> from_dimensions(std::span<const int64_t> wanted, const Source& source, const Shape& axes,
                                           bool in_part) {
  const Shape& shape = source.edge->type->shape;
  std::vector<std::string> items;
  size_t next = 0;
  for (const int64_t number : wanted) {
    const bool is_batch =
        number == 1 && items.empty() && !axes.empty() && shape[axes[0]] == 1 && !source.edge->constant;
    std::vector<std::string> factors;
    for (size_t start = next; (number > 1 || is_batch) && start < axes.size() && factors.empty(); ++start) {
      int64_t product = 1;
      size_t end = start;
      if (shape[axes[start]] == 1 && !is_batch) continue;
      do {
        if (shape[axes[end]] < 1 || __builtin_mul_overflow(product, shape[axes[end]], &product)) product = INT64_MAX;
      } while (++end < axes.size() && product < number);
      for (size_t i = start; product == number && i < end; ++i) {
        factors.push_back(fmt::format("{}.shape[{}]", source.mark, axes[i]));
      }
      if (product == number) next = end;
    }
    if (factors.empty() && number > 1 && !in_part) return std::nullopt;
    items.push_back(factors.empty() ? std::to_string(number) : fmt::format("{}", fmt::join(factors, " * ")));
  }
  return next == 0 ? std::nullopt : std::optional(fmt::format("[{}]", fmt::join(items, ", ")));
}

Shape axes_in_order(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void add_layouts(Fillings& found, const Tensor& wanted, const Source& source) {
  constexpr size_t kHighestRank = 5;
  const Tensor& tensor = source.edge->constant->tensor;
  if (tensor.dtype != wanted.dtype || tensor.size() != wanted.size() || checksum(tensor) != checksum(wanted)) return;
  Fillings reshapes;
  Shape axes = axes_in_order(tensor.rank());
  do {
    const bool moves = !std::ranges::is_sorted(axes);
    const std::string moved = moves ? fmt::format("transpose({}, {})", source.mark, shape_text(axes)) : source.mark;
    if (moves && std::ranges::equal(axes, wanted.shape, {}, [&](int64_t axis) { return tensor.shape[axis]; })) {
      try_out(found, wanted, moved, [&] { return transpose(tensor, axes); });
    } else if (tensor.shape != wanted.shape && reshapes.size() < 2) {
      const std::string target = from_dimensions(wanted.shape, source, axes, true).value_or(shape_text(wanted.shape));
      try_out(reshapes, wanted, fmt::format("reshape({}, {})", moved, target),
              [&] { return reshape(transpose(tensor, axes), wanted.shape); });
    }
  } while (tensor.rank() <= kHighestRank && tensor.size() > 1 && std::ranges::next_permutation(axes).found);
  std::ranges::move(reshapes, std::back_inserter(found));
}

void add_operators(Fillings& found, const Tensor& wanted, const Source& left, const Source& right,
                   bool is_first_order) {
  constexpr std::array<std::pair<Operator, char>, 4> kOperators = {
      {{Operator::Multiply, '*'}, {Operator::Add, '+'}, {Operator::Subtract, '-'}, {Operator::Divide, '/'}}};
  const Tensor& a = left.edge->constant->tensor;
  const Tensor& b = right.edge->constant->tensor;
  for (const auto& [op, sign] : kOperators) {
    const bool commutes = op == Operator::Multiply || op == Operator::Add;
    if (commutes && (a.size() < b.size() || (a.size() == b.size() && !is_first_order))) continue;
    const double first = op == Operator::Divide ? first_element(a) / first_element(b)
                                                : calculate(op, first_element(a), first_element(b));
    if (!(std::abs(first - first_element(wanted)) <= 0.01 * std::abs(first))) continue;
    try_out(found, wanted, fmt::format("{} {} {}", left.mark, sign, right.mark),
            [&, op = op] { return calculate(op, a, b); });
    // One number for each index along an axis.
    for (size_t axis = 0; a.shape == wanted.shape && axis < a.rank(); ++axis) {
      Shape target(a.rank() - axis, 1);
      target[0] = -1;
      if (a.shape[axis] != b.size()) continue;
      try_out(found, wanted, fmt::format("{} {} reshape({}, {})", left.mark, sign, right.mark, shape_text(target)),
              [&, op = op] { return calculate(op, a, reshape(b, target)); });
    }
  }
}

}  // namespace

Fillings rearrangements(const Tensor& wanted, std::span<const Source> sources) {
  Fillings found;
  for (const Source& source : sources) {
    if (!source.edge->constant) continue;
    const Tensor& tensor = source.edge->constant->tensor;
    // A list of axes is a rearrangement of any other only by chance.
    if (tensor.rank() > 1 || !is_integer(tensor.dtype) || tensor.shape != wanted.shape) {
      add_layouts(found, wanted, source);
    }
    if (tensor.shape == wanted.shape && tensor.dtype != wanted.dtype) {
      try_out(found, wanted, fmt::format("cast({}, {})", source.mark, name_of(wanted.dtype)),
              [&] { return cast(tensor, wanted.dtype); });
    }
    for (const Source& indices : tensor.rank() == 1 && tensor.size() > 1 ? sources : std::span<const Source>()) {
      const diff::Constant* order = indices.edge->constant.get();
      if (&indices == &source || order == nullptr || order->tensor.shape != tensor.shape) continue;
      if (!std::ranges::is_permutation(integers_of(*order), axes_in_order(std::min<size_t>(tensor.size(), 64)))) {
        continue;
      }
      try_out(found, wanted, fmt::format("{}[{}]", source.mark, indices.mark),
              [&] { return take(tensor, order->tensor, 0); });
    }
  }
  return found;
}

Fillings calculations(const Tensor& wanted, std::span<const Source> all) {
  constexpr size_t kMostSources = 12;
  std::vector<Source> sources;
  std::ranges::copy_if(all, std::back_inserter(sources), [&](const Source& source) {
    const diff::Constant* constant = source.edge->constant.get();
    return constant != nullptr && constant->tensor.dtype == wanted.dtype && is_plain(constant->tensor) &&
           sources.size() < kMostSources;
  });
  Fillings found;
  if (!is_plain(wanted) || wanted.dtype == DType::U64 || wanted.dtype == DType::Bool) return found;
  for (const Source& source : sources) {
    const Tensor& tensor = source.edge->constant->tensor;
    const Shape scalar;
    const auto number = [&](double value) { return tensor_of<double>(wanted.dtype, scalar, {value}); };
    if (tensor.shape == wanted.shape && first_element(tensor) == -first_element(wanted)) {
      try_out(found, wanted, "-" + source.mark, [&] { return calculate(Operator::Multiply, number(-1), tensor); });
    }
    if (tensor.shape == wanted.shape && std::abs(first_element(tensor) * first_element(wanted) - 1) < 0.01) {
      try_out(found, wanted, "1 / " + source.mark, [&] { return calculate(Operator::Divide, number(1), tensor); });
    }
    for (const Source& other : sources) {
      if (&other != &source) add_operators(found, wanted, source, other, &source < &other);
    }
  }
  return found;
}

Fillings extents(std::span<const int64_t> wanted, std::span<const Source> sources, bool in_part) {
  Fillings found;
  for (const Source& source : sources) {
    if (!wanted.empty() && std::ranges::equal(source.edge->type->shape, wanted) && source.edge->type->is_static()) {
      found.push_back(source.mark + ".shape");
    }
  }
  for (const std::string& one : wanted.size() == 1 ? extent(wanted[0], sources) : Fillings()) {
    found.push_back("[" + one + "]");
  }
  for (const bool is_partial : {false, in_part}) {
    for (const Source& source : sources) {
      const auto text = from_dimensions(wanted, source, axes_in_order(source.edge->type->shape.size()), is_partial);
      if (text && std::ranges::count(found, *text) == 0) found.push_back(*text);
    }
  }
  return found;
}

// A weight's first axis and a value's last one count the channels more often than not.
Fillings extent(int64_t wanted, std::span<const Source> sources) {
  Fillings found;
  for (const bool of_constants : {true, false}) {
    for (const Source& source : sources) {
      const Shape& shape = source.edge->type->shape;
      if (wanted < 1 || (source.edge->constant != nullptr) != of_constants) continue;
      if (of_constants && source.edge->constant->is_shown_in_full) continue;
      for (size_t i = 0; i < shape.size(); ++i) {
        const size_t axis = of_constants ? i : shape.size() - 1 - i;
        if (shape[axis] == wanted) found.push_back(fmt::format("{}.shape[{}]", source.mark, axis));
      }
    }
  }
  return found;
}

std::optional<std::string> uniform_value(const diff::Constant& constant) {
  const Tensor& tensor = constant.tensor;
  if (!is_plain(tensor) || tensor.dtype == DType::U64 || tensor.size() < 2 ||
      (!is_float(tensor.dtype) && !constant.literal.empty())) {
    return std::nullopt;
  }
  const Bytes bytes = tensor.bytes();
  if (!bytes.view.starts_with(bytes.view.substr(byte_count(tensor.dtype, 1)))) return std::nullopt;
  const double value = first_element(tensor);
  return is_float(tensor.dtype) && tensor.dtype != DType::F64 ? fmt::to_string(static_cast<float>(value))
                                                              : fmt::to_string(value);
}

std::vector<int64_t> integers_of(const diff::Constant& constant) {
  const bool has_integers = is_integer(real_dtype(constant.tensor)) && !constant.literal.empty();
  return has_integers ? elements<int64_t>(constant.tensor) : std::vector<int64_t>();
}

bool states_result_shape(const Outline& outline, VertexId reader, const diff::Constant& constant) {
  const std::vector<int64_t> numbers = integers_of(constant);
  if (outline[reader].results.empty() || numbers.empty() || constant.tensor.rank() != 1) return false;
  if (std::ranges::is_permutation(numbers, axes_in_order(numbers.size()))) return false;
  const auto fits = [](int64_t number, int64_t extent) { return number == extent || number == -1 || number == 0; };
  return std::ranges::max(numbers) != 0 &&
         std::ranges::equal(numbers, outline[outline[reader].results.first].type->shape, fits);
}

}  // namespace rw::learn
