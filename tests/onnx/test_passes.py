"""fold, cse and prune."""

import numpy as np
import onnx
import pytest

from tests.command import rewrite
from tests.onnx.runtime import assert_same_outputs, build, ops

BIG = 2**53 + 1
NUMBERS = {
    "int64": ([BIG, -7, 7, -BIG, 0], [3, 2, -2, -1, 5]),
    "int32": ([2**31 - 1, -7, 7, -(2**31) + 1, 0], [3, 2, -2, -1, 5]),
    "uint8": ([255, 7, 0, 128, 1], [3, 2, 200, 2, 5]),
    "uint64": ([2**64 - 1, 7, 0, 2**63, BIG], [3, 2, 200, 2, 5]),
    "float": ([2.5, -7.5, 1e30, -0.0, 0.5], [3, 2, -2, -1, 5]),
}
BINARY = ["Add(a, b)", "Sub(a, b)", "Mul(a, b)", "Div(a, b)", "Max(a, b)", "Min(a, b)", "Abs(a)", "Sign(a)"]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("node", [*BINARY, "Mod(a, b)", "Mod<fmod=1>(b, b)", "Less(a, b)", "Cast<to=11>(a)"])
def test_folding_is_exact(tmp_path, dtype, node):
    a, b = (np.array(values, "float32" if dtype == "float" else dtype) for values in NUMBERS[dtype])
    result = {"Less": "bool", "Cast": "double"}.get(node[:4], dtype)
    node = "Mod<fmod=1>(a, b)" if node == "Mod(a, b)" and dtype == "float" else node
    model = build(tmp_path, f"() => ({result}[5] y) {{ y = {node} }}", a=a, b=b)
    out = rewrite(tmp_path, model, "run fold").path
    assert not ops(out) or dtype == "uint64"
    assert_same_outputs(model, out, tolerance=0, sizes=[1])


@pytest.mark.parametrize(
    "nodes, left",
    [
        ("s = Shape(x) d = Gather(s, one) f = Cast<to=1>(d) y = Mul(x, f)", "Mul"),
        ("s = Shape(x) d = Gather(s, zero) f = Cast<to=1>(d) y = Mul(x, f)", "Shape Gather Cast Mul"),
        ("s = Shape(x) t = Mul(s, one) d = Slice(t, one, big) f = Cast<to=1>(d) y = Mul(x, f)", "Mul"),
        (
            "z = ConstantOfShape(big) e = Expand(x, one) m = ReduceMax(e) t = Add(z, m) r = ReduceSum(t) y = Add(x, r)",
            None,
        ),
        ("r = RandomUniform<shape=[1], seed=1.0>() z = Sub(r, r) y = Add(x, z)", "RandomUniform Sub Add"),
        ("r = Dropout(w) y = Add(x, r)", None),
        ("d = DequantizeLinear(q, half) y = Add(x, d)", "DequantizeLinear Add"),
    ],
)
def test_what_folds(tmp_path, nodes, left):
    constants = {"zero": [0], "one": [1], "big": [100000], "w": (4,), "q": np.int8([1, 2, 3, 4]), "half": 0.5}
    model = build(tmp_path, f"(float[N, 4] x) => (float[N, 4] y) {{ {nodes} }}", **constants)
    out = rewrite(tmp_path, model, "run fold").path
    assert left is None or ops(out) == left.split()
    assert out.stat().st_size < 2000
    assert_same_outputs(model, out)


@pytest.mark.parametrize("node", ["Div(a, z)", "Mod(a, z)", "Gather(a, a)", "Reshape(a, a)", "Div(least, minus)"])
def test_what_would_fail_is_left_to_the_runtime(tmp_path, node):
    model = build(tmp_path, f"() => (int64[N] y) {{ y = {node} }}", a=[5], z=[0], least=[-(2**63)], minus=[-1])
    assert ops(rewrite(tmp_path, model, "run fold").path) == [node.split("(")[0]] or "least" in node


@pytest.mark.parametrize(
    "a, b, merges",
    [
        ("Add(x, w)", "Add(same, x)", True),
        ("Sub(x, w)", "Sub(w, x)", False),
        ("Elu(x)", "Elu<alpha=1.0>(x)", True),
        ("Elu(x)", "Elu<alpha=2.0>(x)", False),
        ("Div(x, zero)", "Div(x, minus_zero)", False),
        ("ReduceMax<axes=[0]>(x)", "ReduceMax<axes=[0]>(x)", True),
        ("ReduceMax<axes=[0]>(x)", "ReduceMax<axes=[1]>(x)", False),
        ("Softmax<axis=0>(x)", "Softmax<axis=1>(x)", False),
        ("RandomNormalLike<seed=1.0>(x)", "RandomNormalLike<seed=1.0>(x)", False),
    ],
)
def test_what_merges(tmp_path, a, b, merges):
    text = f"(float[2, 2] x) => (float[N, M] y) {{ a = {a} b = {b} y = Max(a, b) }}"
    model = build(tmp_path, text, 11, w=[1.0, 2.0], same=[1.0, 2.0], zero=0.0, minus_zero=-0.0)
    out = rewrite(tmp_path, model, "run cse").path
    assert len(ops(out)) == 3 - merges
    assert_same_outputs(model, out)


def test_equal_outputs_keep_their_names(tmp_path):
    model = build(tmp_path, "(float[2] x) => (float[2] y, float[2] z) { y = Exp(x) z = Exp(x) }")
    assert_same_outputs(model, rewrite(tmp_path, model, "run cse").path)


def test_prune(tmp_path):
    model = build(
        tmp_path, "(float[2] x, float[2] unused) => (float[2] y) { a = Add(x, w) y = Exp(x) }", w=(2,), v=(2,)
    )
    out = rewrite(tmp_path, model, "run prune").path
    assert ops(out) == ["Exp"] and not onnx.load(out).graph.initializer
    assert_same_outputs(model, out)
