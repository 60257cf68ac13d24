"""`std/optimize` on models from the converter and on real models, judged by LiteRT."""

import math
import subprocess
import sys

import numpy as np
import pytest

from tests.command import rewrite
from tests.tflite import litert, models
from tests.tflite.models import options

OPTIMIZE = 'import "std/optimize"'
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


def test_weights_that_subgraphs_share_are_not_copied(corpus, tmp_path):
    before = corpus("kv_cache_two_signatures")
    after = rewrite(tmp_path, before, 'import "std/optimize"', "--set", "all_dense=true").path
    assert after.stat().st_size <= before.stat().st_size
