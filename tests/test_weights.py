"""Arithmetic on large constants, judged by NumPy; and the memory that heavy models take."""

import shutil

import numpy as np
import onnx
import pytest

from bench import weights
from tests.command import BUILD, call, rewrite

RANDOM = np.random.default_rng(0)


def computed(folder, expression, like, **constants):
    """The constants' names shift their bytes in the file, so that most are not aligned."""
    helper = onnx.helper
    result = helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)
    stored = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
    nodes = [
        helper.make_node("Work", list(constants), ["t"], domain="custom"),
        helper.make_node("Identity", ["t"], ["y"]),
    ]
    graph = helper.make_graph(nodes, "main", [], [result], stored)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), folder / "model.onnx")
    operands = ", ".join(f"{name}: const" for name in constants)
    done = rewrite(folder, folder / "model.onnx", f"rule work: custom.Work({operands}) => custom.Done({expression})")
    (tensor,) = onnx.load(done.path).graph.initializer
    return onnx.numpy_helper.to_array(tensor)


def assert_computes(folder, expression, expected, **constants):
    actual = computed(folder, expression, expected, **constants)
    np.testing.assert_array_equal(actual, expected, strict=True)


def numbers(dtype, *shape):
    return (RANDOM.standard_normal(shape) * 40).astype("int64" if "int" in dtype else dtype).astype(dtype)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("float32", "float32"),
        ("float16", "float16"),
        ("float16", "float32"),
        ("float32", "float64"),
        ("int8", "float16"),
        ("int32", "float32"),
        ("int16", "uint8"),
    ],
)
@pytest.mark.parametrize(
    ("first", "second"), [((37, 5, 3, 41), (37, 1, 1, 1)), ((5003, 1), (7,)), ((3, 1, 4099), (2, 1)), ((), (20011,))]
)
def test_broadcasts(tmp_path, left, right, first, second):
    a, b = numbers(left, *first), numbers(right, *second)
    expected = np.where(a < b, np.maximum(a * b, b), abs(a - b) + a)
    assert_computes(tmp_path, "where(a < b, maximum(a * b, b), abs(a - b) + a)", expected, a=a, b=b)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_special_values(tmp_path, dtype):
    limits = np.finfo(dtype)
    special = np.array([0, -0.0, 1, 3, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal], dtype)
    a, b = RANDOM.choice(special, (131, 151)), RANDOM.choice(special, 151)
    with np.errstate(all="ignore"):
        assert_computes(tmp_path, "minimum(a / b, a * 0.1)", np.minimum(a / b, a * 0.1), a=a, b=b)


def test_every_half_widens_and_narrows(tmp_path):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    assert_computes(tmp_path, "cast(a, f32)", halves.astype("float32"), a=halves)
    with np.errstate(all="ignore"):
        between = (halves[1:].astype("float32") + halves[:-1]) / 2
        assert_computes(tmp_path, "cast(a, f16)", between.astype("float16"), a=between)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((301, 173), [1, 0]), ((3, 9001), [1, 0]), ((3, 3, 67, 71), [3, 2, 0, 1]), ((29, 1, 31, 5, 7), [3, 1, 0, 4, 2])],
)
def test_transposes(tmp_path, dtype, shape, axes):
    a = numbers(dtype, *shape)
    assert_computes(tmp_path, f"transpose(a, {axes})", a.transpose(axes), a=a)


@pytest.mark.parametrize(
    "expression",
    [
        "a[::-1, 3:, ::2]",
        "transpose(a * 2)[1::3] + 1",
        "tile(a[:, :2], [2, 1, 3])",
        "concatenate([a, transpose(a, [0, 2, 1])[:, :59, :59] @ a], 1)",
        "sum(a, 1)",
        "max(a, axis=0) - min(a, axis=0)",
        "a @ a[0, 0]",
        "reshape(a, [-1, 61]) @ transpose(a[0])",
    ],
)
def test_chains(tmp_path, expression):
    a = RANDOM.integers(-9, 9, (23, 59, 61)).astype("float32")  # whose sums are exact in any order
    assert_computes(tmp_path, expression, eval(expression, vars(np) | {"a": a}), a=a)


@pytest.mark.parametrize("place", [0, 4095, 4096, 20010])
def test_conditions_see_every_element(tmp_path, place):
    a = np.zeros(20011, "float32")
    a[place] = 5
    truths = "[any(a), all(a < 5), all(a <= 5), a == 0, a == a * 1, allclose(a, 0)]"
    assert_computes(tmp_path, f"cast({truths}, i32)", np.array([1, 0, 1, 0, 1, 0], "int32"), a=a)


@pytest.mark.parametrize("case", list(weights.cases(96)), ids=lambda case: case[0])
def test_memory_does_not_grow_with_the_weights(tmp_path, case):
    _, form, layers, jobs = case
    form.make(tmp_path / form.file, layers)
    (tmp_path / "out").mkdir()
    for job in jobs(form, layers):
        if job.is_rewrite:
            command = [BUILD / "rewrite", *job.arguments, tmp_path / form.file, "-o", tmp_path / "out"]
            call("time", "-f", "%M", "-o", tmp_path / "peak", *command)
            assert int((tmp_path / "peak").read_text()) < weights.MEMORY * 1024, job.title
    shutil.rmtree(tmp_path)


def test_a_large_output_is_whole_and_takes_no_extra_room(tmp_path):
    weights.ONNX.make(tmp_path / "model.onnx", weights.Layers(20, 256))
    done = rewrite(tmp_path, tmp_path / "model.onnx", f"rule edit: {weights.ONNX.small_edit}")
    before, after = (
        {t.name: t.raw_data for t in onnx.load(p).graph.initializer} for p in (tmp_path / "model.onnx", done.path)
    )
    assert done.counts == {"edit": 1} and before == after
    assert done.path.stat().st_blocks * 512 < done.path.stat().st_size + (1 << 20)
