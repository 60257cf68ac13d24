"""`rewrite test --search` finds the mistakes that rules are known to make, and raises no false alarm."""

import re
from dataclasses import dataclass

import pytest

from tests.command import run


@dataclass
class Trap:
    """A rule that is wrong without its condition, and a test that it passes either way."""

    dialect: str
    rule: str
    condition: str
    test: str

    def text(self, name, mended=False):
        condition = f" where {self.condition}" if mended else ""
        rule = self.rule.replace("WHERE", condition) if "WHERE" in self.rule else f": {self.rule}{condition}"
        return f'dialect {self.dialect}\nrule {name}{rule}\ntest "benign"{self.test}\n'


TRAPS = {
    "transposes": Trap(
        "onnx",
        "Transpose(Transpose(x, perm=p), perm=q) => x",
        "array(p)[q] == range(x.rank)",
        "(x: f32[2, 3, 4]): Neg(Transpose(Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1])) => Neg(x)",
    ),
    "transposes_tflite": Trap(
        "tflite",
        "TRANSPOSE(TRANSPOSE(x, p: const), q: const) => x",
        "wrap(p[q], x.rank) == range(x.rank)",
        "(x: f32[2, 3]): NEG(TRANSPOSE(TRANSPOSE(x, [1, 0]), [1, 0])) => NEG(x)",
    ),
    "transposes_tf": Trap(
        "tf",
        "Transpose(Transpose(x, p: const), q: const) => x",
        "wrap(p[q], x.rank) == range(x.rank)",
        "(x: f32[2, 3]): Neg(Transpose(Transpose(x, [1, 0]), [1, 0])) => Neg(x)",
    ),
    "groups_of_transposed_weights": Trap(
        "onnx",
        "Mul(ConvTranspose(x, w: const [_, _, _], group=g), k: const [n, 1])"
        " => ConvTranspose(x, w * reshape(k, [-1, 1, 1]), group=g)",
        "g == n == w.shape[0] and w.shape[1] == 1",
        "(x: f32[1, 2, 3]): Mul(ConvTranspose(x, ones([2, 1, 1]), group=2), [[2], [3]])"
        " => ConvTranspose(x, [[[2]], [[3]]], group=2)",
    ),
    "zeros_before_a_maximum": Trap(
        "onnx",
        "MaxPool(Pad(x, [0, 0, a, 0, 0, b]), kernel_shape=k) => MaxPool(x, kernel_shape=k, pads=[a, b])",
        "x is Relu(_)",
        "(x: f32[1, 2, 4]): MaxPool(Pad(Relu(x), [0, 0, 1, 0, 0, 1]), kernel_shape=[3])"
        " => MaxPool(Relu(x), kernel_shape=[3], pads=[1, 1])",
    ),
    "zeros_before_an_average": Trap(
        "onnx",
        "AveragePool(Pad(x, [0, 0, a, 0, 0, b]), kernel_shape=k, count_include_pad=counts)"
        " => AveragePool(x, kernel_shape=k, pads=[a, b], count_include_pad=counts)",
        "counts == 1",
        "(x: f32[1, 2, 4]): AveragePool(Pad(x, [0, 0, 1, 0, 0, 1]), kernel_shape=[3], count_include_pad=1)"
        " => AveragePool(x, kernel_shape=[3], pads=[1, 1], count_include_pad=1)",
    ),
    "same_padding_with_a_stride": Trap(
        "tflite",
        "CONV_2D(PAD(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w: [_, 3, 3, _], b, padding=VALID, **attrs)"
        " => CONV_2D(x, w, b, padding=SAME, **attrs)",
        "attrs.stride_h == 1 and attrs.stride_w == 1",
        "(x: f32[1, 6, 6, 2], w: const f32[2, 3, 3, 2]):"
        " CONV_2D(PAD(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w, padding=VALID) => CONV_2D(x, w)",
    ),
    "a_transpose_that_is_none": Trap(
        "onnx",
        "Gemm(Transpose(x, perm=p), w) => Gemm(x, w, transA=1)",
        "p == [1, 0]",
        "(x: f32[2, 3], w: const f32[2, 4]): Gemm(Transpose(x), w) => Gemm(x, w, transA=1)",
    ),
    "beta": Trap(
        "onnx",
        "Add(Gemm(x, w, c: const, **attrs), shift: const) => Gemm(x, w, c + shift, **attrs)",
        "attrs.beta == 1",
        "(x: f32[2, 3], w: const f32[3, 2]): Add(Gemm(x, w, [1, 2]), [3, 4]) => Gemm(x, w, [4, 6])",
    ),
    "zeros_that_may_broadcast": Trap(
        "onnx",
        "y := Add(x, c: const) => x where c == 0",
        "y.shape == x.shape",
        "(x: f32[2]): Neg(Add(x, zeros([2]))) => Neg(x)",
    ),
    "a_fused_activation": Trap(
        "tflite",
        "MUL(CONV_2D(x: f32, w: const f32, b: const, **attrs), k: const []) => CONV_2D(x, w * k, b * k, **attrs)",
        "attrs.fused_activation_function == NONE",
        "(x: f32[1, 4, 4, 2], w: const f32[2, 1, 1, 2]): MUL(CONV_2D(x, w, [1, 2]), 3) => CONV_2D(x, w * 3, [3, 6])",
    ),
    "normalizing_other_axes": Trap(
        "onnx",
        "Div(d := Sub(x: f32, ReduceMean(x, axes: const)), Sqrt(Add(ReduceMean(Mul(d, d), axes), 0.5)))"
        " => LayerNormalization(x, ones(x.shape[-1:]), epsilon=0.5)",
        "wrap(axes, x.rank) == [x.rank - 1]",
        """(x: f32[2, 3]) {
          given {
            d = Sub(x, ReduceMean(x, [1]))
            return Div(d, Sqrt(Add(ReduceMean(Mul(d, d), [1]), 0.5)))
          }
          expect { return LayerNormalization(x, ones([3]), epsilon=0.5) }
        }""",
    ),
    "normalizing_without_keepdims": Trap(
        "onnx",
        "Div(d := Sub(x: f32, ReduceMean(x, [-1], keepdims=k)), Sqrt(Add(ReduceMean(Mul(d, d), [-1], keepdims=k), 0.5)))"
        " => LayerNormalization(x, ones(x.shape[-1:]), epsilon=0.5)",
        "k == 1",
        """(x: f32[2, 3]) {
          given {
            d = Sub(x, ReduceMean(x, [-1]))
            return Div(d, Sqrt(Add(ReduceMean(Mul(d, d), [-1]), 0.5)))
          }
          expect { return LayerNormalization(x, ones([3]), epsilon=0.5) }
        }""",
    ),
    "a_zero_in_a_shape": Trap(
        "onnx",
        "Reshape(Reshape(x, _), shape: const) => Reshape(x, shape)",
        "all(shape != 0)",
        "(x: f32[2, 3, 4]): Reshape(Reshape(x, [4, 3, 2]), [4, 6, -1]) => Reshape(x, [4, 6, -1])",
    ),
    "axes_of_another_rank": Trap(
        "onnx",
        "Squeeze(Squeeze(x, a: const), b: const) => Squeeze(x, sorted([*a, *b]))",
        "min(b) >= 0 and max(b) < min(a)",
        "(x: f32[1, 5, 1, 1]): Squeeze(Squeeze(x, [3]), [2]) => Squeeze(x, [2, 3])",
    ),
    "a_slice_that_reverses": Trap(
        "onnx",
        "y := Slice(x, _, _, _, steps: const) => x where y.shape == x.shape",
        "all(steps > 0)",
        "(x: f32[3]): Neg(Slice(x, [0], [3], [0], [1])) => Neg(x)",
    ),
    "a_shape_from_a_start": Trap(
        "onnx",
        "Gather(Shape(x, **attrs), i: const []) => x.shape[int(i)]",
        "attrs.start == 0 and attrs.end == none",
        "(x: f32[2, 3, 4]): Neg(Gather(Shape(x), 1)) => Neg(3)",
    ),
    "a_cast_through_an_integer": Trap(
        "onnx",
        "Cast(Cast(x: f32, to=middle), to=bool) => Cast(x, to=bool)",
        "middle in [f32, f64, bool]",
        "(x: f32[2]): Cast(Cast(x, to=f64), to=bool) => Cast(x, to=bool)",
    ),
    "a_cast_through_a_half": Trap(
        "onnx",
        "Cast(Cast(x: f32, to=middle), to=f32) => x where middle in [f16, f64]",
        "middle == f64",
        "(x: f32[2]): Neg(Cast(Cast(x, to=f64), to=f32)) => Neg(x)",
    ),
    "a_small_half": Trap(
        "onnx",
        "Add(x: f16, c: const []) => x where abs(c) < 1e-4",
        "c == 0",
        "(x: f16[2]): Neg(Add(x, 0)) => Neg(x)",
    ),
    "bounds_that_cross": Trap(
        "tf",
        "Minimum(Maximum(x, low: const), high: const) => ClipByValue(x, low, high)",
        "all(low <= high)",
        "(x: f32[4]): Minimum(Maximum(x, 2), 5) => ClipByValue(x, 2.0, 5.0)",
    ),
    "a_bias_with_channels_first": Trap(
        "tf",
        "BiasAdd(y := Conv2D(*_, **_), b, data_format=format) => AddV2(y, b)",
        'format == "NHWC"',
        "(x: f32[1, 3, 3, 2], w: const f32[1, 1, 2, 2]):"
        " BiasAdd(Conv2D(x, w, strides=[1, 1, 1, 1], padding=SAME), [1, 2])"
        " => AddV2(Conv2D(x, w, strides=[1, 1, 1, 1], padding=SAME), [1, 2])",
    ),
    "stacking_on_another_axis": Trap(
        "tflite",
        "{\n  match {\n    *parts = UNPACK(x, axis=a)\n    y = PACK(*parts, axis=b)\n  }\n  WHERE\n  replace { y = x }\n}",
        "a == b",
        "(x: f32[2, 3]): NEG(PACK(*UNPACK(x))) => NEG(x)",
    ),
    "stacking_in_another_order": Trap(
        "tflite",
        "{\n  match {\n    *parts = UNPACK(x)\n    y = PACK(*items)\n  }\n"
        "  where all(item in parts for item in items)\n  WHERE\n  replace { y = x }\n}",
        "items == parts",
        "(x: f32[2, 3]): NEG(PACK(*UNPACK(x))) => NEG(x)",
    ),
    "a_range_that_clamps": Trap(
        "tflite",
        "y := QUANTIZE(t := CONV_2D(x: i8, w, b, **attrs)) => CONV_2D(x, w, b, **attrs)",
        "t.range[0] <= y.range[0] and y.range[1] <= t.range[1]",
        """(x: i8(0.05, 0)[1, 3, 3, 2], w: const i8(0.01, 0)[2, 1, 1, 2]) {
          given {
            t: i8(0.03, -128) = CONV_2D(x, w)
            y: i8(0.02, -128) = QUANTIZE(t)
            return y
          }
          expect { return CONV_2D(x, w) }
        }""",
    ),
    "no_limit_on_trips": Trap(
        "onnx",
        "Loop(none, go: const, x, body=b) => Loop(-1, go, x, body=b)",
        "not any(go)",
        """(x: f32[2]) {
          given {
            let b = subgraph(i64[], bool[], x)
            return Loop(none, false, x, body=returning(b, [false, Neg(b.inputs[2])]))
          }
          expect {
            let b = subgraph(i64[], bool[], x)
            return Loop(-1, false, x, body=returning(b, [false, Neg(b.inputs[2])]))
          }
        }""",
    ),
}
