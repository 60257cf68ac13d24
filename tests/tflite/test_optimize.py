"""`std/optimize` on models from the converter, on random graphs and on real models, judged by LiteRT."""

import math
import os
import random
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from tests.command import rewrite
from tests.tflite import litert, models
from tests.tflite.models import options

OPTIMIZE = 'import "std/optimize"'
EXACT = ("--set", "exact=true")
FIXED = ("--set", "fixed_shapes=true")


def optimized(folder, before, *arguments):
    """Also checks the promises that need no runtime."""
    result = rewrite(folder, before, OPTIMIZE, *arguments)
    assert models.interface(result.path) == models.interface(before)
    assert result.path.stat().st_size <= before.stat().st_size + room_to_align(before)
    assert rewrite(folder, result.path, OPTIMIZE, *arguments).path.read_bytes() == result.path.read_bytes()
    return result


def room_to_align(path):
    """Any edit aligns each constant to 16 bytes."""
    return 16 * sum(buffer.data is not None for buffer in models.read(path).buffers)


def assert_close(before, after, **how):
    for expected, actual in zip(litert.outputs(before, **how), litert.outputs(after, **how), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4 * max(1, np.abs(expected).max()))
        else:
            np.testing.assert_array_equal(actual, expected)


# ---- Models from the converter

CONVERT = """
import sys
import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)
def weights(*shape):
    return tf.constant(random.uniform(-0.5, 0.5, shape), tf.float32)

def channels_first_convolution(x):
    x = tf.pad(tf.transpose(x, [0, 2, 3, 1]), [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = tf.nn.conv2d(x, weights(3, 3, 4, 4), 1, "VALID")
    return tf.transpose(y, [0, 3, 1, 2])

def residual(x):
    x = tf.nn.relu(channels_first_convolution(x) + weights(4, 1, 1))
    x = tf.nn.relu(x + channels_first_convolution(tf.nn.silu(channels_first_convolution(x))))
    return channels_first_convolution(x)

def batch(x):
    return tf.tanh(tf.reshape(tf.exp(x), [tf.shape(x)[0], 50, 2]))

def dilated(x):
    x = tf.nn.convolution(x, weights(3, 3, 2, 4), padding="SAME", dilations=1)
    return tf.nn.atrous_conv2d(tf.nn.atrous_conv2d(x, weights(3, 3, 4, 4), 2, "SAME"), weights(3, 3, 4, 2), 3, "SAME")

def shrinking(x):
    return tf.nn.atrous_conv2d(x, weights(3, 3, 2, 2), 2, "VALID")

def gelu(x):
    return x * (1 + tf.tanh(0.7978845608 * (x + 0.044715 * (tf.square(x) * x)))) / 2

def erf(x):
    return x * (0.5 * (1 + tf.math.erf(x / np.sqrt(2).astype(np.float32))))

def prelu(x):
    return tf.nn.relu(x) + weights(4) * tf.minimum(x, 0)

def stacks(x):
    p, q = tf.unstack(tf.stack([tf.sin(x), tf.cos(x)], 1), axis=1)
    return tf.exp(tf.stack(tf.unstack(p * q, axis=1), 1))

def convert(function, shape, kind="float32"):
    concrete = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    if kind != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind == "int8":
        sizes = [d or 12 for d in shape]
        converter.representative_dataset = lambda: ([random.uniform(-1, 1, sizes).astype(np.float32)] for _ in range(4))
    if function is erf:
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    open(f"{sys.argv[1]}/{function.__name__}_{kind}.tflite", "wb").write(converter.convert())

for kind in ("float32", "float16", "int8"):
    convert(residual, [None, 4, 6, 6], kind)
    convert(dilated, [None, None, None, 2], kind)
convert(shrinking, [None, None, None, 2])
convert(batch, [None, 100])
for function in (gelu, erf, prelu, stacks):
    convert(function, [2, 4])
"""


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    # TensorFlow and LiteRT hold the same symbols, so they stay in separate processes.
    subprocess.run([sys.executable, "-c", CONVERT, folder], check=True, capture_output=True)
    return lambda name: folder / f"{name}.tflite"


@pytest.mark.parametrize(
    ("name", "shape", "left"),
    [
        *[(f"residual_{kind}", [3, 4, 6, 6], {"TRANSPOSE": 2, "PAD": 0}) for kind in ("float32", "float16", "int8")],
        *[
            (f"dilated_{kind}", [2, 13, 16, 2], {"SPACE_TO_BATCH_ND": 0, "SHAPE": 0, "PAD": 0})
            for kind in ("float32", "float16", "int8")
        ],
        ("batch_float32", [3, 100], {"SHAPE": 0, "PACK": 0}),
        ("gelu_float32", [2, 4], {"GELU": 1, "MUL": 0}),
        ("prelu_float32", [2, 4], {"PRELU": 1, "MUL": 0}),
        ("stacks_float32", [2, 4], {"PACK": 0, "UNPACK": 0}),
    ],
)
def test_what_the_converter_leaves(name, shape, left, converted, tmp_path):
    before = converted(name)
    after = optimized(tmp_path, before).path
    assert {op: models.ops(before).count(op) for op in left} != left
    assert {op: models.ops(after).count(op) for op in left} == left
    assert after.stat().st_size < before.stat().st_size
    for delegates in (False, True):
        assert_close(before, after, inputs=[np.random.default_rng(0).uniform(-1, 1, shape)], delegates=delegates)


def test_a_model_still_loads_before_it_is_resized(converted, tmp_path):
    before = converted("shrinking_float32")
    assert_close(before, optimized(tmp_path, before).path, inputs=[np.ones([1, 9, 8, 2])])


def test_gelu_needs_no_tensorflow_op(converted, tmp_path):
    assert "custom.FlexErf" in models.ops(converted("erf_float32"))
    after = optimized(tmp_path, converted("erf_float32")).path
    assert models.ops(after) == ["GELU"]
    x = np.linspace(-4, 4, 8).reshape(2, 4)
    expected = x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
    np.testing.assert_allclose(litert.outputs(after, [x])[0], expected, atol=1e-6)


@pytest.mark.parametrize(("setting", "op"), [("false", "BATCH_MATMUL"), ("true", "FULLY_CONNECTED")])
def test_a_lone_product_becomes_dense_on_request(setting, op, tmp_path):
    builder = models.Builder()
    operands = [builder.input([2, 4, 3]), builder.constant(np.arange(6.0).reshape(3, 2))]
    before = builder.output(builder.op("BATCH_MATMUL", operands, options("BatchMatMul"), [2, 4, 2])).save(tmp_path)
    after = rewrite(tmp_path, before, OPTIMIZE, "--set", f"all_dense={setting}").path
    assert models.ops(after) == [op]
    assert_close(before, after)


# ---- Real models; test_corpus.py runs each at its own size


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("ultraface_slim_float", [2, 121, 163, 3]),
        ("face_full_range_sparse", [2, 192, 192, 3]),
        ("dilated_conv", [2, 17, 20, 3]),
        ("basic_pitch", [2, 43844, 1]),
    ],
)
def test_inputs_can_still_be_resized(name, shape, corpus, tmp_path):
    after = optimized(tmp_path, corpus(name)).path
    assert len(models.ops(after)) < len(models.ops(corpus(name)))
    assert_close(corpus(name), after, inputs=[np.random.default_rng(0).uniform(-1, 1, shape)], steps=1)


def test_fixed_shapes_need_no_arithmetic(corpus, tmp_path):
    before = corpus("ultraface_slim_float")
    after = optimized(tmp_path, before, *FIXED).path
    assert not {"SHAPE", "STRIDED_SLICE", "PACK"} & set(models.ops(after))
    assert_close(before, after, inputs=[np.random.default_rng(0).uniform(-1, 1, [2, 240, 320, 3])], steps=1)


def test_halves_stay_halves(corpus, tmp_path):
    def floats(path):
        model = models.read(path)
        tensors = [t for t in model.subgraphs[0].tensors if t.type == models.tensor_type("float32")]
        return sum(model.buffers[t.buffer].data is not None for t in tensors)

    assert floats(optimized(tmp_path, corpus("face_front_fp16")).path) == floats(corpus("face_front_fp16"))


# ---- Random graphs


@dataclass
class Value:
    index: int
    shape: list  # -1 is a dynamic batch, which stays in front
    fields: dict


class RandomGraph:
    """Runs of the ops that the rules are about, with operands that often fit a rule and often just miss it."""

    def __init__(self, seed, kind):
        self.random, self.numbers, self.kind = random.Random(seed), np.random.default_rng(seed), kind
        self.pick = self.random.choice
        self.builder = models.Builder()
        self.reads_shapes = False
        self.shape = [self.pick([-1, 1, 2]), *(self.pick([1, 2, 3, 4, 6]) for _ in range(3))]
        fields = self.any_scale()
        self.values = [Value(self.builder.input(self.shape, **fields), self.shape, fields)]
        steps = [self.transposed, self.transposed, self.sandwich, self.sandwich, self.reshaped, self.reshaped]
        steps += [self.convolved, self.convolved, self.dilated, self.dense, self.restacked, self.sliced, self.spelled]
        steps += [self.layer] * 4
        y = self.values[0]
        for _ in range(self.random.randint(2, 7)):
            x = y if self.chance(0.85) else self.pick(self.values)
            y = self.pick([*steps, *[self.between] * 8])(x) or y
        others = [value.index for value in self.values[1:] if value is not y and self.chance(0.08)]
        self.builder.output(
            self.op("TANH", [y], y.shape, self.scale(1 / 128, 0)).index if y is self.values[0] else y.index
        )
        self.builder.output(*others)

    def chance(self, p):
        return self.random.random() < p

    def scale(self, scale, zero_point):
        return {"dtype": "int8", "scale": scale, "zero_point": zero_point} if self.kind == "int8" else {}

    def any_scale(self, x=None):
        if x and self.chance(0.5):
            return x.fields
        return self.scale(*self.pick([(0.02, -128), (6 / 255, -128), (0.05, 3), (0.1, -20), (0.007, 0)]))

    def op(self, name, operands, shape, fields, builtin=None):
        indices = [x.index if isinstance(x, Value) else x for x in operands]
        self.values.append(Value(self.builder.op(name, indices, builtin, shape, **fields), list(shape), fields))
        return self.values[-1]

    def integers(self, values):
        return self.builder.constant(values, "int32")

    def constant(self, values):
        if self.kind == "int8":
            step = max(np.abs(values).max(), 1e-3) / 127
            return self.builder.constant(np.round(np.divide(values, step)), "int8", scale=step)
        if self.kind == "float16":
            return self.builder.op("DEQUANTIZE", [self.builder.constant(values, "float16")], shape=np.shape(values))
        return self.builder.constant(values, "float32")

    def weights(self, x, shape, channels, depthwise=False):
        w = None if self.kind == "hybrid" else self.constant(self.numbers.uniform(-0.5, 0.5, shape))
        b = self.numbers.uniform(-1, 1, channels) * self.pick([0, 1, 1])
        if self.kind == "hybrid":
            steps = [0.004] * (channels if len(shape) == 4 else 1)
            axis = 3 if depthwise else 0
            w = self.builder.constant(self.numbers.integers(-127, 128, shape), "int8", scale=steps, axis=axis)
        if self.kind != "int8":
            return w, self.constant(b)
        step = x.fields["scale"] * self.builder.graph.tensors[w].quantization.scale[0]
        return w, self.builder.constant(np.round(b / step), "int32", scale=step)

    def activation(self):
        return self.pick([0, 0, 0, 0, 1, 2, 3])

    def axes(self, x):
        return [axis for axis, d in enumerate(x.shape) if d > 0]

    def transposed(self, x, order=None):
        if order is None:
            order = [0] * (x.shape[0] < 0) + self.random.sample(self.axes(x), len(self.axes(x)))
        return self.op("TRANSPOSE", [x, self.integers(order)], [x.shape[axis] for axis in order], x.fields)

    def sandwich(self, x):
        order = [0, *self.random.sample(range(1, len(x.shape)), len(x.shape) - 1)]
        y = self.transposed(x, order)
        if self.chance(0.3):
            sibling = self.transposed(self.op("RELU", [x], x.shape, x.fields), order)
            y = self.pick([self.joined, self.combined])(y, sibling) or y
        for _ in range(self.random.randint(0, 3)):
            y = self.between(y) or y
        return self.transposed(y, np.argsort(order)) if len(y.shape) == len(order) else y

    def layer(self, x):
        y = self.convolved(self.affine(x) if self.chance(0.4) else x) or x
        y = self.reshaped(y) if self.chance(0.3) else y
        for _ in range(self.random.randint(1, 3)):
            y = self.pick([self.affine, self.affine, self.clamped])(y)
        return y

    def between(self, x):
        steps = [self.clamped, self.clamped, self.affine, self.affine, self.affine, self.gated, self.combined]
        return self.pick([*steps, self.padded, self.reduced, self.joined, self.requantized, self.reshaped])(x)

    def clamped(self, x):
        name = self.pick(["RELU", "RELU6", "RELU_N1_TO_1", "MINIMUM", "MAXIMUM"])
        if name.startswith("RELU") or self.kind == "int8":
            return self.op(name if name.startswith("RELU") else "RELU", [x], x.shape, self.any_scale(x))
        return self.op(name, self.random.sample([x, self.constant(self.pick([0, 6, 1, -1, 0.5]))], 2), x.shape, {})

    def arithmetic(self, name, operands, shape, activation=0):
        builtin = options(name.title(), fusedActivationFunction=activation)
        return self.op(name, operands, shape, self.any_scale(), builtin)

    def affine(self, x):
        name = self.pick(["ADD", "SUB", "MUL", "MUL"] + ["DIV"] * (self.kind != "int8"))
        shape = [
            d if d > 0 and self.chance(0.7 if i == len(x.shape) - 1 else 0.15) else 1 for i, d in enumerate(x.shape)
        ]
        shape = shape[self.random.randint(0, len(shape)) :]
        values = self.numbers.uniform(0.5, 2, shape) * self.pick([1, -1])
        c = self.constant(values if self.chance(0.85) else np.full(shape, float(name in ("MUL", "DIV"))))
        return self.arithmetic(
            name, [x, c] if name == "DIV" or self.chance(0.7) else [c, x], x.shape, self.activation()
        )

    def gated(self, x):
        return self.arithmetic("MUL", [x, self.op("LOGISTIC", [x], x.shape, self.scale(1 / 256, -128))], x.shape)

    def combined(self, x, other=None):
        other = other or self.pick([value for value in self.values if value.shape == x.shape])
        return self.arithmetic(self.pick(["ADD", "SUB", "MUL"]), [x, other], x.shape, self.activation())

    def joined(self, x, other=None):
        other = other or self.pick([v for v in self.values if (v.shape, v.fields) == (x.shape, x.fields)])
        parts, axis = [x, other][: self.pick([1, 2, 2])], self.random.randint(1, len(x.shape))
        if len(x.shape) < 4 and self.chance(0.5):
            shape = [*x.shape[:axis], len(parts), *x.shape[axis:]]
            return self.op("PACK", parts, shape, x.fields, options("Pack", valuesCount=len(parts), axis=axis))
        shape = [d * len(parts) if i == axis else d for i, d in enumerate(x.shape)]
        builtin = options("Concatenation", axis=axis - self.pick([0, len(shape)]))
        return self.op("CONCATENATION", parts, shape, x.fields, builtin) if axis < len(shape) else None

    def requantized(self, x):
        if self.kind != "int8":
            return self.op("NEG", [x], x.shape, {})
        y = self.op("DEQUANTIZE", [x], x.shape, {}) if self.chance(0.5) else x
        if y is not x:
            self.values.pop()
        return self.op("QUANTIZE", [y], x.shape, self.any_scale(x))

    def padded(self, x, amounts=None):
        amounts = amounts or [[self.pick([0, 0, 1]) * (d > 0) for _ in range(2)] for d in x.shape]
        shape = [d + sum(pair) for d, pair in zip(x.shape, amounts, strict=True)]
        return self.op("PAD", [x, self.integers(amounts)], shape, x.fields)

    def reduced(self, x):
        if len(x.shape) < 2:
            return None
        axes, keep = self.random.sample(self.axes(x), self.random.randint(1, len(x.shape) - 1)), self.chance(0.5)
        kept = [1 if i in axes else d for i, d in enumerate(x.shape)]
        dropped = [d for i, d in enumerate(x.shape) if i not in axes]
        name = self.pick(["MEAN", "SUM", "REDUCE_MAX"])
        operands = [x, self.integers([axis - self.pick([0, len(x.shape)]) for axis in axes])]
        fields = x.fields if name == "REDUCE_MAX" else self.any_scale(x)
        y = self.op(name, operands, kept if keep else dropped, fields, options("Reducer", keepDims=keep))
        return self.reshaped(y, dropped if keep else kept) if self.chance(0.5) else y

    def reshaped(self, x, shape=None):
        ones, form = [i for i, d in enumerate(x.shape) if d == 1], self.random.random()
        if shape is None and form < 0.15 and len(x.shape) < 4:
            axis = self.random.randint(1, len(x.shape))
            return self.op("EXPAND_DIMS", [x, self.integers(axis)], [*x.shape[:axis], 1, *x.shape[axis:]], x.fields)
        if shape is None and form < 0.3 and ones and len(x.shape) > 1:
            axis = self.pick(ones)
            shape = [*x.shape[:axis], *x.shape[axis + 1 :]]
            return self.op("SQUEEZE", [x], shape, x.fields, options("Squeeze", squeezeDims=[axis]))
        if shape is None:
            rest = [d for d in x.shape[1:] if d != 1]
            rest = self.pick([rest, rest, rest[::-1], [math.prod(rest)], [math.prod(rest[:-1]), *rest[-1:]]])
            while len(rest) < 3 and self.chance(0.6):
                rest.insert(self.random.randint(0, len(rest)), 1)
            shape = [x.shape[0], *rest]
        target, form = list(shape), self.random.random()
        if form < 0.2 and shape[0] == x.shape[0]:
            self.reads_shapes = True
            dimensions = self.builder.op("SHAPE", [x.index], options("Shape", outType=2), [len(x.shape)], dtype="int32")
            bounds = [self.integers([i]) for i in (0, 1, 1)]
            first = options("StridedSlice", shrinkAxisMask=1)
            items = [self.builder.op("STRIDED_SLICE", [dimensions, *bounds], first, [], dtype="int32")]
            items += [self.integers(d) for d in shape[1:]]
            pack = options("Pack", valuesCount=len(items))
            computed = self.builder.op("PACK", items, pack, [len(items)], dtype="int32")
            return self.op("RESHAPE", [x, computed], shape, x.fields)
        if -1 not in target and self.chance(0.6):
            target[self.pick([0, self.random.randrange(len(target))])] = -1
        if form < 0.45:
            return self.op("RESHAPE", [x], shape, x.fields, options("Reshape", newShape=target))
        return self.op("RESHAPE", [x, self.integers(target)], shape, x.fields)

    def sliced(self, x):
        sizes = [self.pick([-1, d, d, max(1, d - 1)]) if d > 0 else -1 for d in x.shape]
        shape = [d if n < 0 else n for d, n in zip(x.shape, sizes, strict=True)]
        begin = self.integers([0] * len(shape))
        if self.chance(0.5):
            return self.op("SLICE", [x, begin, self.integers(sizes)], shape, x.fields)
        builtin = options("StridedSlice", endMask=sum(1 << i for i, n in enumerate(sizes) if n < 0))
        operands = [x, begin, self.integers(sizes), self.integers([1] * len(shape))]
        return self.op("STRIDED_SLICE", operands, shape, x.fields, builtin)

    def restacked(self, x):
        if len(x.shape) < 2:
            return None
        axis = self.random.randrange(1, len(x.shape))
        count, rest = x.shape[axis], [*x.shape[:axis], *x.shape[axis + 1 :]]
        parts = [self.builder.tensor(rest, **x.fields) for _ in range(count)]
        self.builder.operator("UNPACK", [x.index], parts, options("Unpack", num=count, axis=axis))
        axis = self.pick([axis, axis, self.random.randrange(1, len(x.shape))])
        builtin = options("Pack", valuesCount=count, axis=axis)
        return self.op("PACK", parts[:: self.pick([1, 1, -1])], [*rest[:axis], count, *rest[axis:]], x.fields, builtin)

    def convolution(self, x, size, stride=1, dilation=1, same=False):
        span = (size - 1) * dilation
        extents = [-(-(d - (0 if same else span)) // stride) for d in x.shape[1:3]]
        if min(extents) < 1:
            return None
        fields = {"padding": int(not same), "strideH": stride, "strideW": stride}
        fields |= {
            "dilationHFactor": dilation,
            "dilationWFactor": dilation,
            "fusedActivationFunction": self.activation(),
        }
        if self.chance(0.4):
            multiplier = self.pick([1, 1, 2])
            channels = x.shape[3] * multiplier
            name, builtin = "DEPTHWISE_CONV_2D", options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
            shape = [1, size, size, channels]
        else:
            channels = self.pick([1, 3, 6])
            name, builtin, shape = "CONV_2D", options("Conv2D", **fields), [channels, size, size, x.shape[3]]
        operands = [x, *self.weights(x, shape, channels, name != "CONV_2D")]
        return self.op(name, operands, [x.shape[0], *extents, channels], self.any_scale(), builtin)

    def convolved(self, x):
        if len(x.shape) != 4:
            return self.dense(x)
        size, stride, dilation = self.pick([1, 2, 3, 3]), self.pick([1, 1, 2]), self.pick([1, 1, 1, 2])
        if self.chance(0.5):
            span = (size - 1) * dilation
            pair = self.pick([[span // 2, span - span // 2], [span // 2, span - span // 2], [0, 1], [1, 0], [1, 1]])
            return self.convolution(self.padded(x, [[0, 0], pair, pair, [0, 0]]), size, stride, dilation)
        return self.convolution(x, size, stride, dilation, self.chance(0.6))

    def dilated(self, x):
        if len(x.shape) != 4:
            return None
        block, size = self.pick([2, 3]), self.pick([2, 3])
        before = self.pick([0, 1, block, block])
        extra = [-(d + 2 * before) % block for d in x.shape[1:3]]
        extents = [(d + 2 * before + e) // block for d, e in zip(x.shape[1:3], extra, strict=True)]
        crops = [[self.pick([0, 0, 0, 1]), e] for e in extra]
        shape = [(d - size + 1) * block - sum(pair) for d, pair in zip(extents, crops, strict=True)]
        if min(shape) < 1:
            return None
        count, blocks = len(self.values), self.integers([block, block])
        operands = [x, blocks, self.integers([[before, before + e] for e in extra])]
        parts = self.op("SPACE_TO_BATCH_ND", operands, [max(-1, x.shape[0] * block**2), *extents, x.shape[3]], x.fields)
        y = self.convolution(parts, size)
        del self.values[count:]
        return self.op(
            "BATCH_TO_SPACE_ND", [y, blocks, self.integers(crops)], [x.shape[0], *shape, y.shape[3]], y.fields
        )

    def dense(self, x):
        if len(x.shape) < 2:
            return None
        units, turned = self.pick([1, 3, 6]), self.chance(0.5)
        shape = [*x.shape[:-1], units]
        if self.chance(0.4):
            w = self.constant(self.numbers.uniform(-1, 1, [units, x.shape[-1]][:: 1 if turned else -1]))
            return self.op("BATCH_MATMUL", [x, w], shape, self.any_scale(), options("BatchMatMul", adjY=turned))
        w, b = self.weights(x, [units, x.shape[-1]], units)
        builtin = options("FullyConnected", keepNumDims=True, fusedActivationFunction=self.activation())
        return self.op("FULLY_CONNECTED", [x, w, self.pick([b, -1])], shape, self.any_scale(), builtin)

    def spelled(self, x):
        def then(name, a, b, activation=0):
            return self.arithmetic(name, [a, b if isinstance(b, Value) else self.constant(b)], x.shape, activation)

        if self.chance(0.5) or self.kind == "int8":
            return then("MUL", then("MUL", x, then("ADD", x, self.pick([3, 3, 2]), 3)), self.pick([1 / 6, 0.17]))
        if self.chance(0.5):
            return self.op("MAXIMUM", [x, then("MUL", x, self.pick([0.2, 2, -1]))], x.shape, {})
        below = self.op("RELU", [self.op("NEG", [x], x.shape, {})], x.shape, {})
        slopes = self.numbers.uniform(-2, 2, abs(x.shape[-1]))
        return then(self.pick(["ADD", "SUB"]), self.op("RELU", [x], x.shape, {}), then("MUL", below, slopes))

    def inputs(self, shape):
        return [self.numbers.integers(-128, 128, shape) if self.kind == "int8" else self.numbers.uniform(-4, 4, shape)]


def renames_a_value(path):
    """Whether an output is a second name for an input or another output, which a RESHAPE to one shape gives it."""
    model = models.read(path)
    graph = model.subgraphs[0]
    return any(
        models.op_name(model, op) == "RESHAPE"
        and op.inputs[0] in [*graph.inputs, *graph.outputs]
        and op.outputs[0] in graph.outputs
        for op in graph.operators
    )


def check_random_graph(seed, kind, folder):
    graph = RandomGraph(seed, kind)
    before, fixed = graph.builder.save(folder), seed % 3 == 0
    result = optimized(folder, before, *(FIXED if fixed else ()), *(EXACT if kind == "hybrid" else ()))
    shape = [3 if d < 0 else d for d in graph.shape]
    assert_close(before, result.path, inputs=graph.inputs(shape), steps=1)
    # The delegate rounds quantized values in its own way, and a rewrite may change which ops it takes.
    if kind.startswith("float"):
        assert_close(before, result.path, inputs=graph.inputs(shape), steps=1, delegates=True)
    if not fixed and not graph.reads_shapes and not renames_a_value(result.path):
        axis = graph.random.randrange(4)
        inputs = graph.inputs([d + graph.pick([1, d]) if i == axis else d for i, d in enumerate(shape)])
        try:
            litert.outputs(before, inputs, steps=1)
        except (RuntimeError, ValueError):
            return result.counts
        assert_close(before, result.path, inputs=inputs, steps=1)
    return result.counts


@pytest.mark.parametrize("kind", ["float32", "float16", "int8", "hybrid"])
def test_random_graphs(kind, tmp_path):
    fired = Counter()
    for seed in range(int(os.environ.get("REWRITE_RANDOM_GRAPHS", 70))):
        try:
            fired.update(check_random_graph(seed, kind, tmp_path))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert len(+fired) >= 12


def test_weights_that_subgraphs_share_are_not_copied(corpus, tmp_path):
    before = corpus("kv_cache_two_signatures")
    after = rewrite(tmp_path, before, 'import "std/optimize"', "--set", "all_dense=true").path
    assert after.stat().st_size <= before.stat().st_size
