// NumPy's arithmetic, on the real values of constants.
#pragma once

#include "engine/tensor/tensor.h"

namespace rw {

enum class Operator : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Minimum,
  Maximum,
  MatMul,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
};

constexpr bool is_comparison(Operator op) { return op >= Operator::Less; }

// On two numbers, as Python does it, except that integers wrap. A comparison gives 0 or 1.
double calculate(Operator op, double a, double b);
int64_t calculate(Operator op, int64_t a, int64_t b);

// The element type in which tensors meet.
struct Promoted {
  DType dtype;
  bool weak;
};
Promoted promoted(std::span<const Tensor> tensors);

// With broadcasting.
Tensor calculate(Operator op, const Tensor& a, const Tensor& b);
// Applies `function` to each element. Integers become floats first.
Tensor map_reals(const Tensor& tensor, double (*function)(double));
// Of floats.
Tensor magnitudes(const Tensor& tensor);
// Folds the given axes with Add, Multiply, Minimum or Maximum.
Tensor reduce(Operator op, const Tensor& tensor, std::span<const int64_t> axes, bool keep_dims);
Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b);
// Along the last axis, and stable.
Tensor argsort(const Tensor& tensor);
// These stop at the first block that settles the answer.
bool has_truth(const Tensor& tensor, bool truth);
bool all_equal(const Tensor& a, const Tensor& b);
bool all_close(const Tensor& a, const Tensor& b, double relative, double absolute);

}  // namespace rw
