#include <doctest/doctest.h>

#include "engine/tensor/arithmetic.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"
#include "engine/tensor/quantize.h"

namespace rw {
namespace {

using Integers = std::vector<int64_t>;

TEST_CASE("narrow integers are packed low bits first") {
  const Tensor packed = tensor_of<int64_t>(DType::I4, {3}, {1, -2, 7});
  CHECK(packed.bytes().view == "\xe1\x07");
  CHECK(elements<int64_t>(packed) == Integers{1, -2, 7});
}

TEST_CASE("integers wrap, and keep all 64 bits") {
  const Tensor bytes = tensor_of<int64_t>(DType::U8, {2}, {200, 1});
  CHECK(elements<int64_t>(calculate(Operator::Add, bytes, bytes)) == Integers{144, 2});
  const Tensor large = tensor_of<int64_t>(DType::I64, {}, {(int64_t{1} << 60) + 1});
  CHECK(elements<int64_t>(calculate(Operator::Add, large, large)) == Integers{(int64_t{1} << 61) + 2});
}

TEST_CASE("a transposition takes the quantized axis along") {
  const auto per_row = std::make_shared<const Quantization>(Quantization{{0.5F, 2}, {0, 0}, 0});
  const Tensor weights =
      quantize(tensor_of<double>(DType::F32, {2, 3}, {1, 2, 3, 4, 6, 8}), DType::I8, per_row, Overflow::Refuse);
  const Tensor turned = transpose(weights, Integers{1, 0});
  CHECK(turned.quantization->axis == 1);
  CHECK(elements<double>(turned) == std::vector<double>{1, 4, 2, 6, 3, 8});
}

TEST_CASE("a large constant is computed only when it is read") {
  int runs = 0;
  const Tensor large = Tensor::computed(DType::F32, {1 << 20}, 0, [&] {
    ++runs;
    return encode<double>(DType::F32, std::vector<double>(1 << 20, 1));
  });
  const Tensor doubled = reshape(calculate(Operator::Add, large, large), {-1, 2});
  CHECK(doubled.byte_size() == 4 << 20);
  CHECK(runs == 0);
  CHECK(elements<double>(doubled) == std::vector<double>(1 << 20, 2));
}

TEST_CASE("packed, quantized elements keep their places and scales across blocks") {
  constexpr int64_t kRows = 3;
  constexpr int64_t kColumns = 5003;
  const Quantization per_row{{0.5F, 2, 4}, {0, 1, -1}, 0};
  std::vector<double> reals;
  std::vector<double> turned(kRows * kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    reals.push_back(static_cast<double>(i % 11 - 5) * per_row.scale[i / kColumns]);
    turned[i % kColumns * kRows + i / kColumns] = reals.back();
  }
  const Tensor packed = quantize(tensor_of(DType::F32, {kRows, kColumns}, reals), DType::I4,
                                 std::make_shared<const Quantization>(per_row), Overflow::Refuse);
  CHECK(elements<double>(packed) == reals);
  CHECK(elements<double>(transpose(packed, Integers{1, 0})) == turned);
  CHECK(Numbers<double>(packed)(kColumns, 1)[0] == reals[kColumns]);
}

TEST_CASE("what has no result is undefined") {
  const Tensor three = tensor_of<double>(DType::F32, {3}, {1, 2.5, 300});
  CHECK_THROWS_AS(reshape(three, {2, -1}), Undefined);
  CHECK_THROWS_AS(fitted(three, DType::I32), Undefined);
  CHECK_THROWS_AS(broadcast_to(three, {2}), Undefined);
}

}  // namespace
}  // namespace rw
