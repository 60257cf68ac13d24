"""Rewrites that look right and are not, beside their twins that are."""

import subprocess
import sys

import numpy as np
import pytest

from tests.command import rewrite, run
from tests.tflite import litert, models

STACKS = """
rule unstack_of_stack {
  match { *ys = UNPACK(PACK(*xs, axis=a), axis=a) }
  replace { *ys = xs }
}
rule stack_of_unstack {
  match {
    *parts = UNPACK(x, axis=a)
    y = PACK(*parts, axis=a)
  }
  replace { y = x }
}
"""
CONVERT = """
import sys
import tensorflow as tf

def both(a, b):
    p, q = tf.unstack(tf.stack([tf.sin(a), tf.cos(b)], 1), axis=1)
    return tf.exp(tf.stack(tf.unstack(p * q, axis=1), 1))

function = tf.function(both).get_concrete_function(*[tf.TensorSpec([2, 3])] * 2)
open(sys.argv[1], "wb").write(tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert())
"""


def pack(builder, parts, axis, shape):
    return builder.op("PACK", parts, models.options("Pack", valuesCount=len(parts), axis=axis), shape)


def unpack(builder, whole, axis):
    parts = [builder.tensor([2, 2]) for _ in range(2)]
    builder.operator("UNPACK", [whole], parts, models.options("Unpack", num=2, axis=axis))
    return parts


@pytest.mark.parametrize(("packed", "unpacked", "fires"), [(0, 0, 1), (2, -1, 1), (-2, 1, 1), (0, 1, 0), (-1, 1, 0)])
@pytest.mark.parametrize("parts_are_outputs", [False, True])
def test_unstack_of_stack(packed, unpacked, fires, parts_are_outputs, tmp_path):
    builder = models.Builder()
    parts = unpack(builder, pack(builder, [builder.input([2, 2]), builder.input([2, 2])], packed, [2, 2, 2]), unpacked)
    builder.output(*(parts if parts_are_outputs else [builder.op("SUB", parts)]))
    before = builder.signature().save(tmp_path)
    result = rewrite(tmp_path, before, STACKS)
    assert result.counts == {"unstack_of_stack": fires, "stack_of_unstack": 0}
    assert ("PACK" in models.ops(result.path)) != fires
    assert models.interface(result.path) == models.interface(before)
    litert.assert_same_outputs(before, result.path)


@pytest.mark.parametrize(
    ("order", "axis", "fires"),
    [([0, 1], 1, 1), ([0, 1], -2, 1), ([1, 0], 1, 0), ([0, 1], 0, 0), ([0, 0], 1, 0), ([0], 1, 0), ([0, 1, 0], 1, 0)],
)
def test_stack_of_unstack(order, axis, fires, tmp_path):
    builder = models.Builder()
    parts = unpack(builder, builder.input([2, 2, 2]), 1)
    whole = pack(builder, [parts[i] for i in order], axis, [2, len(order), 2])
    before = builder.output(builder.op("NEG", [whole])).save(tmp_path)
    result = rewrite(tmp_path, before, STACKS)
    assert models.ops(result.path) == (["NEG"] if fires else ["UNPACK", "PACK", "NEG"])
    litert.assert_same_outputs(before, result.path)


def test_stacks_from_the_converter(tmp_path):
    before = tmp_path / "converted.tflite"
    # TensorFlow and LiteRT hold the same symbols, so they stay in separate processes.
    subprocess.run([sys.executable, "-c", CONVERT, before], check=True, capture_output=True)
    assert {"PACK", "UNPACK"} <= set(models.ops(before))
    after = rewrite(tmp_path, before, STACKS).path
    assert sorted(models.ops(after)) == ["COS", "EXP", "MUL", "SIN"]
    assert models.interface(after) == models.interface(before)
    litert.assert_same_outputs(before, after)


def int8(scale, zero_point=0):
    return {"dtype": "int8", "scale": scale, "zero_point": zero_point}


@pytest.mark.parametrize("op", ["CONCATENATION", "RESHAPE"])
@pytest.mark.parametrize(("source", "fires"), [(int8(0.5), 1), (int8(0.25), 0), (int8(0.5, 1), 0)])
@pytest.mark.parametrize("rule", ["QUANTIZE(x) => x", "$f(QUANTIZE(x), y, **attrs) => $f(x, y, **attrs)"])
def test_operands_keep_the_scale_that_their_op_needs(op, source, fires, rule, tmp_path):
    builder = models.Builder()
    x = builder.op("QUANTIZE", [builder.input([4], **source)], **int8(0.5))
    if op == "RESHAPE":
        y = builder.op(op, [x, builder.constant([2, 2])], shape=[2, 2], **int8(0.5))
    else:
        y = builder.op(op, [x, builder.input([4], **int8(0.5))], models.options("Concatenation"), [8], **int8(0.5))
    before = builder.output(y).save(tmp_path)
    result = rewrite(tmp_path, before, f"rule drop: {rule}")
    assert result.counts == {"drop": fires}
    assert ("refused" in result.stdout) != fires
    litert.assert_same_outputs(before, result.path)


@pytest.mark.parametrize("scale", [1 / 256, 2.6e-7, 1 / 3, 1e-38, 16777216.0])
def test_scales_survive_bit_for_bit(scale, tmp_path):
    builder = models.Builder()
    x = builder.input([2], **int8(scale, -3))
    before = builder.output(builder.op("DEQUANTIZE", [x])).save(tmp_path)
    printed = run("print", before).stdout.split("i8(")[1].split(",")[0]
    assert np.float32(printed) == np.float32(scale)
    rules = f"rule turn [once]: DEQUANTIZE(x: i8({printed}, -3)) => DEQUANTIZE(REVERSE_V2(x, [0]))"
    tensors = models.read(rewrite(tmp_path, before, rules).path).subgraphs[0].tensors
    assert [t.quantization.scale[0] for t in tensors if t.quantization] == [np.float32(scale)] * 2


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize(("scale", "fires"), [(0.1, 1), (1e-9, 0)], ids=["fits", "overflows"])
@pytest.mark.parametrize("steps", [[0.02], [0.02, 0.01]], ids=["per tensor", "per channel"])
def test_a_bias_follows_the_scale_of_the_input(op, scale, fires, steps, tmp_path):
    shape, axis, builtin = {
        "CONV_2D": ([2, 1, 1, 2], 0, models.options("Conv2D", strideW=1, strideH=1)),
        "DEPTHWISE_CONV_2D": ([1, 1, 2, 2], 3, models.options("DepthwiseConv2D", strideW=1, strideH=1)),
        "FULLY_CONNECTED": ([2, 2], 0, models.options("FullyConnected", keepNumDims=True)),
    }[op]
    builder = models.Builder()
    x = builder.op("QUANTIZE", [builder.input([1, 3, 3, 2], **int8(scale))], **int8(0.2))
    w = builder.constant(np.reshape([10, -20, 30, 5], shape), axis=axis, **int8(steps))
    b = builder.constant([1000, -2000], scale=np.multiply(steps, 0.2))
    before = builder.output(builder.op(op, [x, w, b], builtin, **int8(0.2))).save(tmp_path)
    result = rewrite(tmp_path, before, f"rule direct: {op}(QUANTIZE(x), w, b, **attrs) => {op}(x, w, b, **attrs)")
    assert result.counts == {"direct": fires}, result.stdout
    if fires:
        np.testing.assert_allclose(litert.outputs(result.path), litert.outputs(before), atol=1)
        model = models.read(result.path)
        bias = model.subgraphs[0].tensors[model.subgraphs[0].operators[0].inputs[2]]
        assert model.buffers[bias.buffer].data.view(np.int32).tolist() == [2000, -4000]
    assert rewrite(tmp_path, before, "rule drop: QUANTIZE(x) => x").counts == {"drop": 0}
