#include "engine/tensor/arithmetic.h"

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"

namespace rw {
namespace {

template <typename Number>
[[gnu::always_inline]] inline Number ordered(Operator op, Number a, Number b) {
  switch (op) {
    case Operator::Minimum: return a < b || std::isnan(a) ? a : b;
    case Operator::Maximum: return a > b || std::isnan(a) ? a : b;
    case Operator::Less: return a < b;
    case Operator::LessEqual: return a <= b;
    case Operator::Greater: return a > b;
    case Operator::GreaterEqual: return a >= b;
    case Operator::Equal: return a == b;
    case Operator::NotEqual: return a != b;
    default: throw Undefined("`@` needs arrays, not numbers");
  }
}

int64_t wrapping_power(uint64_t base, int64_t exponent) {
  if (exponent < 0) throw Undefined("an integer has no negative power");
  uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return static_cast<int64_t>(result);
}

// Bool, then integers, then floats.
int family_rank(DType dtype) { return is_float(dtype) ? 2 : dtype == DType::Bool ? 0 : 1; }

DType promoted_pair(DType a, DType b) {
  if (a == b) return a;
  if (std::pair(family_rank(a), bits(a)) < std::pair(family_rank(b), bits(b))) std::swap(a, b);
  if (b == DType::Bool) return a;
  if (is_float(a) && is_float(b)) return bits(a) == bits(b) ? DType::F32 : a;
  if (is_float(a)) return bits(a) > bits(b) ? a : bits(b) == 16 ? DType::F32 : DType::F64;
  if (lowest(a) <= lowest(b) && highest(a) >= highest(b)) return a;
  for (const DType wider : {DType::I8, DType::I16, DType::I32}) {
    if (bits(wider) > bits(a)) return wider;
  }
  return DType::I64;
}

Promoted promoted_numbers(const Tensor& a, const Tensor& b) {
  require_numbers(a);
  require_numbers(b);
  return promoted(std::array{a, b});
}

// A literal is rounded to the element type that it meets, and then computed with.
template <typename Number>
Numbers<Number> operand(const Tensor& tensor, DType dtype, const Shape& shape) {
  return Numbers<Number>(broadcast_to(tensor.weak && is_float(dtype) ? cast(tensor, dtype) : tensor, shape));
}

// Integer arithmetic can fail, so it may not wait until the constant is written.
int cost_for(Promoted type, int cost) { return is_float(type.dtype) ? cost : Tensor::kRunNow; }

Tensor result_of(Promoted type, const Shape& shape, int cost, Tensor::Recipe recipe) {
  Tensor result = Tensor::computed(type.dtype, shape, cost_for(type, cost), std::move(recipe));
  result.weak = type.weak;
  return result;
}

Tensor streamed_result(Promoted type, const Shape& shape, int cost, std::function<Tensor::Reader()> open) {
  Tensor result = Tensor::streamed(type.dtype, shape, cost_for(type, cost), std::move(open));
  result.weak = type.weak;
  return result;
}

// Inlined, so that a loop with a constant `op` holds only its own case.
template <typename Number>
[[gnu::always_inline]] inline Number applied(Operator op, Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    return calculate(op, a, b);
  } else {
    switch (op) {
      case Operator::Add: return a + b;
      case Operator::Subtract: return a - b;
      case Operator::Multiply: return a * b;
      case Operator::Divide: return a / b;
      case Operator::FloorDivide: return std::floor(a / b);
      case Operator::Modulo: {
        const Number rest = std::fmod(a, b);
        return rest == 0 ? std::copysign(Number{0}, b) : (rest < 0) != (b < 0) ? rest + b : rest;
      }
      case Operator::Power: return std::pow(a, b);
      default: return ordered(op, a, b);
    }
  }
}

// Calls `action` with `op` as a constant.
template <Operator Candidate = Operator::Add>
void with_constant(Operator op, auto action) {
  if (op == Candidate) return action(std::integral_constant<Operator, Candidate>());
  if constexpr (Candidate != Operator::NotEqual) with_constant<Operator{static_cast<int>(Candidate) + 1}>(op, action);
}

// Gives `op` of each pair of elements, which meet in the type `working`.
Tensor::Reader pairwise(Operator op, const Tensor& a, const Tensor& b, DType working, DType result) {
  const Shape shape = broadcast_shapes(a.shape, b.shape);
  // The other operators round once, so a float gives what a rounded double would.
  const bool has_steps = op == Operator::FloorDivide || op == Operator::Modulo || op == Operator::Power;
  const bool float_is_enough =
      is_float(working) && bits(working) <= 32 && !has_steps && (a.weak || fits_float(a)) && (b.weak || fits_float(b));
  return with_number_type(working, float_is_enough, [&]<typename Number>(Number) {
    return encoding(result, [op, left = operand<Number>(a, working, shape), right = operand<Number>(b, working, shape)](
                                int64_t first, int64_t count) mutable {
      const std::span<Number> x = left(first, count);
      with_constant(op, [x, y = right(first, count)](auto constant) {
        for (size_t i = 0; i < x.size(); ++i) x[i] = applied(constant(), x[i], y[i]);
      });
      return x;
    });
  });
}

template <typename Number>
Tensor mapped(const Tensor& tensor, auto function) {
  require_numbers(tensor);
  const Promoted type =
      is_float(real_dtype(tensor)) ? Promoted{real_dtype(tensor), tensor.weak} : Promoted{DType::F64, true};
  return streamed_result(type, tensor.shape, tensor.cost(), [=] {
    return encoding(type.dtype, [function, read = Numbers<Number>(tensor)](int64_t first, int64_t count) mutable {
      const std::span<Number> numbers = read(first, count);
      std::ranges::transform(numbers, numbers.begin(), function);
      return numbers;
    });
  });
}

// Folds each `run` elements in a row into one of `results`, in order.
template <typename Number>
void fold_runs(Operator op, const Tensor& tensor, int64_t run, std::span<Number> results) {
  Numbers<Number> read(tensor);
  for_each_block(tensor.size(), [&](int64_t first, int64_t count) {
    const std::span<const Number> numbers = read(first, count);
    for_each_channel(run, results.size(), first, count, [&](size_t index, int64_t start, int64_t end) {
      const bool is_new = (first + start) % run == 0;
      with_constant(op, [&](auto constant) {
        Number result = is_new ? numbers[start] : results[index];
        for (int64_t i = is_new ? start + 1 : start; i < end; ++i) result = applied(constant(), result, numbers[i]);
        results[index] = result;
      });
    });
  });
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const auto mismatch = [&] {
    return Undefined(fmt::format("cannot multiply the matrices {} and {}", shape_text(a.shape), shape_text(b.shape)));
  };
  if (a.rank() == 0 || b.rank() == 0) throw mismatch();
  const Tensor left = a.rank() == 1 ? reshape(a, {1, a.shape[0]}) : a;
  const Tensor right = b.rank() == 1 ? reshape(b, {b.shape[0], 1}) : b;
  const int64_t rows = left.shape[left.rank() - 2];
  const int64_t inner = left.shape.back();
  const int64_t columns = right.shape.back();
  if (right.shape[right.rank() - 2] != inner) throw mismatch();
  const Shape batch =
      broadcast_shapes({left.shape.begin(), left.shape.end() - 2}, {right.shape.begin(), right.shape.end() - 2});
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);

  const Promoted type = promoted_numbers(a, b);
  return result_of(type, shape, a.cost() + b.cost(), [=] {
    const auto batched = [&](int64_t height, int64_t width) {
      Shape full = batch;
      full.insert(full.end(), {height, width});
      return full;
    };
    return with_number_type(type.dtype, [&]<typename Number>(Number) {
      using Matrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
      Numbers<Number> x = operand<Number>(left, type.dtype, batched(rows, inner));
      Numbers<Number> y = operand<Number>(right, type.dtype, batched(inner, columns));
      std::vector<Number> z(element_count(shape));
      // The left matrix comes in bands of rows. A product with a vector is fastest with one that fits the cache.
      const int64_t band = columns == 1 ? 8 : 256;
      for (int64_t i = 0; i < element_count(batch) && !z.empty() && inner > 0; ++i) {
        const Eigen::Map<const Matrix> factor(y(i * inner * columns, inner * columns).data(), inner, columns);
        for (int64_t row = i * rows, end = row + rows; row < end; row += band) {
          const int64_t height = std::min(band, end - row);
          Eigen::Map<Matrix>(z.data() + row * columns, height, columns).noalias() =
              Eigen::Map<const Matrix>(x(row * inner, height * inner).data(), height, inner) * factor;
        }
      }
      return encode<Number>(type.dtype, z);
    });
  });
}

}  // namespace

double calculate(Operator op, double a, double b) { return applied(op, a, b); }

int64_t calculate(Operator op, int64_t a, int64_t b) {
  const auto bits_of_a = static_cast<uint64_t>(a);
  switch (op) {
    case Operator::Add: return static_cast<int64_t>(bits_of_a + b);
    case Operator::Subtract: return static_cast<int64_t>(bits_of_a - b);
    case Operator::Multiply: return static_cast<int64_t>(bits_of_a * b);
    case Operator::Power: return wrapping_power(bits_of_a, b);
    case Operator::FloorDivide:
    case Operator::Modulo: {
      if (b == 0) throw Undefined("an integer is divided by zero");
      if (b == -1) return op == Operator::Modulo ? 0 : static_cast<int64_t>(-bits_of_a);
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return op == Operator::Modulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
    }
    default: return ordered(op, a, b);
  }
}

Promoted promoted(std::span<const Tensor> tensors) {
  Promoted result{real_dtype(tensors[0]), tensors[0].weak};
  for (const Tensor& tensor : tensors.subspan(1)) {
    Promoted other{real_dtype(tensor), tensor.weak};
    if (other.weak == result.weak) {
      result.dtype = promoted_pair(result.dtype, other.dtype);
      continue;
    }
    if (result.weak) std::swap(result, other);
    if (family_rank(other.dtype) > family_rank(result.dtype)) result = other;
  }
  return result;
}

Tensor calculate(Operator op, const Tensor& a, const Tensor& b) {
  if (op == Operator::MatMul) return matmul(a, b);
  Promoted type = promoted_numbers(a, b);
  if (op == Operator::Divide && !is_float(type.dtype)) type = {DType::F64, true};
  const DType working = type.dtype;
  if (is_comparison(op)) {
    type = {DType::Bool, false};
  } else if (is_integer(working) && !type.weak && (a.weak || b.weak)) {
    fitted(a.weak ? a : b, working);
  }
  return streamed_result(type, broadcast_shapes(a.shape, b.shape), a.cost() + b.cost(),
                         [=] { return pairwise(op, a, b, working, type.dtype); });
}

Tensor map_reals(const Tensor& tensor, double (*function)(double)) { return mapped<double>(tensor, function); }

Tensor magnitudes(const Tensor& tensor) {
  const auto magnitude = [](auto number) { return std::abs(number); };
  return fits_float(tensor) ? mapped<float>(tensor, magnitude) : mapped<double>(tensor, magnitude);
}

Tensor reduce(Operator op, const Tensor& tensor, std::span<const int64_t> axes, bool keep_dims) {
  require_numbers(tensor);
  std::vector<bool> folded(tensor.rank());
  for (const int64_t axis : axes) folded[wrapped_axis(axis, tensor.rank())] = true;
  Shape order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) { return !folded[axis]; });
  Shape shape;
  int64_t run = 1;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (folded[axis]) run *= tensor.shape[axis];
    if (!folded[axis] || keep_dims) shape.push_back(folded[axis] ? 1 : tensor.shape[axis]);
  }
  const bool accumulates = op == Operator::Add || op == Operator::Multiply;
  if (run == 0 && !accumulates) throw Undefined("an empty array has no minimum or maximum");

  const DType dtype = accumulates && !is_float(real_dtype(tensor)) ? DType::I64 : real_dtype(tensor);
  return result_of({dtype, tensor.weak}, shape, tensor.cost(), [=] {
    return with_number_type(dtype, [&]<typename Number>(Number) {
      std::vector<Number> results(element_count(shape), op == Operator::Multiply ? 1 : 0);
      fold_runs<Number>(op, transpose(tensor, order), run, results);
      return encode<Number>(dtype, results);
    });
  });
}

Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_numbers(condition);
  const Promoted type = promoted_numbers(a, b);
  const Shape shape = broadcast_shapes(condition.shape, broadcast_shapes(a.shape, b.shape));
  return streamed_result(type, shape, condition.cost() + a.cost() + b.cost(), [=] {
    return with_number_type(type.dtype, [&]<typename Number>(Number) {
      return encoding(
          type.dtype,
          [choices = Numbers<double>(broadcast_to(condition, shape)), left = operand<Number>(a, type.dtype, shape),
           right = operand<Number>(b, type.dtype, shape)](int64_t first, int64_t count) mutable {
            const std::span<const double> chosen = choices(first, count);
            const std::span<Number> x = left(first, count);
            const std::span<const Number> y = right(first, count);
            for (size_t i = 0; i < x.size(); ++i) x[i] = chosen[i] != 0 ? x[i] : y[i];
            return x;
          });
    });
  });
}

Tensor argsort(const Tensor& tensor) {
  const int64_t run = tensor.shape[wrapped_axis(-1, tensor.rank())];
  std::vector<int64_t> order(tensor.size());
  with_number_type(real_dtype(tensor), [&]<typename Number>(Number) {
    const std::vector<Number> numbers = elements<Number>(tensor);
    for (int64_t start = 0; start < tensor.size(); start += run) {
      const std::span row = std::span(order).subspan(start, run);
      std::iota(row.begin(), row.end(), 0);
      std::ranges::stable_sort(row, [&](int64_t i, int64_t j) {
        return numbers[start + i] < numbers[start + j] ||
               (std::isnan(numbers[start + j]) && !std::isnan(numbers[start + i]));
      });
    }
  });
  Tensor result = tensor_of(DType::I64, tensor.shape, order);
  result.weak = true;
  return result;
}

bool has_truth(const Tensor& tensor, bool truth) {
  const Tensor::Reader read = cast(tensor, DType::Bool).reader();
  return !all_blocks(tensor.size(), [&](int64_t first, int64_t count) {
    const std::string_view truths = read(first, count);
    return (truth ? truths.find_first_not_of('\0') : truths.find('\0')) == std::string_view::npos;
  });
}

bool all_equal(const Tensor& a, const Tensor& b) {
  const Tensor::Reader read = pairwise(Operator::Equal, a, b, promoted_numbers(a, b).dtype, DType::Bool);
  return all_blocks(element_count(broadcast_shapes(a.shape, b.shape)), [&](int64_t first, int64_t count) {
    return read(first, count).find('\0') == std::string_view::npos;
  });
}

bool all_close(const Tensor& a, const Tensor& b, double relative, double absolute) {
  const Shape shape = broadcast_shapes(a.shape, b.shape);
  Numbers<double> left(broadcast_to(a, shape));
  Numbers<double> right(broadcast_to(b, shape));
  return all_blocks(element_count(shape), [&](int64_t first, int64_t count) {
    return std::ranges::equal(left(first, count), right(first, count), [&](double x, double y) {
      return x == y || (std::isfinite(y) && std::abs(x - y) <= absolute + relative * std::abs(y));
    });
  });
}

}  // namespace rw
