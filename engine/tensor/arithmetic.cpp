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
Number ordered(Operator op, Number a, Number b) {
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
std::vector<Number> operand_elements(const Tensor& tensor, DType dtype, const Shape& shape) {
  return elements<Number>(broadcast_to(tensor.weak && is_float(dtype) ? cast(tensor, dtype) : tensor, shape));
}

// Integer arithmetic can fail, so it may not wait until the constant is written.
Tensor result_of(Promoted type, const Shape& shape, int cost, Tensor::Recipe recipe) {
  constexpr int kRunNow = 1000;
  Tensor result = Tensor::computed(type.dtype, shape, is_float(type.dtype) ? cost : kRunNow, std::move(recipe));
  result.weak = type.weak;
  return result;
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
      const auto x = operand_elements<Number>(left, type.dtype, batched(rows, inner));
      const auto y = operand_elements<Number>(right, type.dtype, batched(inner, columns));
      std::vector<Number> z(element_count(shape));
      for (int64_t i = 0; i < element_count(batch); ++i) {
        Eigen::Map<Matrix>(z.data() + i * rows * columns, rows, columns).noalias() =
            Eigen::Map<const Matrix>(x.data() + i * rows * inner, rows, inner) *
            Eigen::Map<const Matrix>(y.data() + i * inner * columns, inner, columns);
      }
      return encode<Number>(type.dtype, z);
    });
  });
}

}  // namespace

double calculate(Operator op, double a, double b) {
  switch (op) {
    case Operator::Add: return a + b;
    case Operator::Subtract: return a - b;
    case Operator::Multiply: return a * b;
    case Operator::Divide: return a / b;
    case Operator::FloorDivide: return std::floor(a / b);
    case Operator::Modulo: {
      const double rest = std::fmod(a, b);
      return rest == 0 ? std::copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Operator::Power: return std::pow(a, b);
    default: return ordered(op, a, b);
  }
}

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
  const Shape shape = broadcast_shapes(a.shape, b.shape);
  return result_of(type, shape, a.cost() + b.cost(), [=] {
    return with_number_type(working, [&]<typename Number>(Number) {
      std::vector<Number> x = operand_elements<Number>(a, working, shape);
      const std::vector<Number> y = operand_elements<Number>(b, working, b.size() == 1 ? b.shape : shape);
      const size_t step = b.size() == 1 ? 0 : 1;
      for (size_t i = 0; i < x.size(); ++i) x[i] = calculate(op, x[i], y[i * step]);
      return encode<Number>(type.dtype, x);
    });
  });
}

Tensor map_reals(const Tensor& tensor, double (*function)(double)) {
  require_numbers(tensor);
  const Promoted type =
      is_float(real_dtype(tensor)) ? Promoted{real_dtype(tensor), tensor.weak} : Promoted{DType::F64, true};
  return result_of(type, tensor.shape, tensor.cost(), [=] {
    std::vector<double> numbers = elements<double>(tensor);
    std::ranges::transform(numbers, numbers.begin(), function);
    return encode<double>(type.dtype, numbers);
  });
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
      const std::vector<Number> numbers = elements<Number>(transpose(tensor, order));
      std::vector<Number> results(element_count(shape), op == Operator::Multiply ? 1 : 0);
      for (size_t i = 0; i < numbers.size(); ++i) {
        Number& result = results[i / run];
        result = i % run == 0 ? numbers[i] : calculate(op, result, numbers[i]);
      }
      return encode<Number>(dtype, results);
    });
  });
}

Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_numbers(condition);
  const Promoted type = promoted_numbers(a, b);
  const Shape shape = broadcast_shapes(condition.shape, broadcast_shapes(a.shape, b.shape));
  return result_of(type, shape, condition.cost() + a.cost() + b.cost(), [=] {
    return with_number_type(type.dtype, [&]<typename Number>(Number) {
      const std::vector<double> chosen = elements<double>(broadcast_to(condition, shape));
      std::vector<Number> x = operand_elements<Number>(a, type.dtype, shape);
      const std::vector<Number> y = operand_elements<Number>(b, type.dtype, shape);
      for (size_t i = 0; i < x.size(); ++i) x[i] = chosen[i] != 0 ? x[i] : y[i];
      return encode<Number>(type.dtype, x);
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

bool all_close(const Tensor& a, const Tensor& b, double relative, double absolute) {
  const Shape shape = broadcast_shapes(a.shape, b.shape);
  return std::ranges::equal(
      elements<double>(broadcast_to(a, shape)), elements<double>(broadcast_to(b, shape)), [&](double x, double y) {
        return x == y || (std::isfinite(y) && std::abs(x - y) <= absolute + relative * std::abs(y));
      });
}

}  // namespace rw
