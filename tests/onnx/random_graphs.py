"""Seeded random graphs for tests.trust.random_check, biased to what the standard rules match and nearly match."""

import contextlib
import re

import numpy as np
import onnx

from tests.onnx import runtime
from tests.onnx.steps.builder import SIZES, STEPS, TYPES, VARIADIC, Builder, InvalidError, may_fail, model_of
from tests.onnx.steps.layers import layer, sandwich
from tests.onnx.steps.layout import computed_shape, reshape, squeeze, unsqueeze
from tests.onnx.steps.nested import branch
from tests.trust.random_check import Case, length_factor, rw

# These change the types of the interface, and make constants of the inputs that have a default.
RETYPING = ["std/int32", "std/float_inputs"]


def first_value(g):
    extents = [1, 1, 2, 2, 3, 4, 4, 6] + ["n", "m"] * g.pick(0, 0, 2, 6) + [0] * g.chance(0.08)
    shape, dtype = [g.choice(extents) for _ in range(g.pick(1, 2, 2, 3, 3, 4, 4))], g.choice(["float32"] * 12 + TYPES)
    if not any(d in SIZES[0] for d in shape):
        g.sizes = g.sizes[:2]
        if g.chance(0.12):
            return g.const(g.data(shape, dtype), dtype)
    return g.input(shape, dtype)


def generate(g, factor):
    x = g.first = first_value(g)
    if g.chance(0.04):  # hides the rank
        with contextlib.suppress(InvalidError):
            x = g.op("Reshape", x, g.feed(lambda size: np.array(g.first.runs[size].shape), ["rank"]))
    # A few kinds of step to a graph, so that they meet each other.
    usual = g.pick([], [], [], [layer], [layer, branch], [sandwich], [squeeze, unsqueeze, reshape, computed_shape])
    steps = g.sample(STEPS, g.pick(1, 2, 3, 5)) + usual
    for _ in range(g.randint(2, 8) * factor):
        x = g.grow(g.choice(g.values) if g.values and g.chance(0.1) else x, steps)
    outputs = [v for v in g.values if v is x or v is g.values[-1] or g.chance(0.04)]
    outputs = [v.info([None] * v.rank) for v in outputs if len({a.ndim for a in g.arrays(v)}) == 1]
    listed = [g.named[c.name].info(c.dims) for c in g.constants if g.ir_version == 3]
    return model_of(g.nodes, g.inputs + listed, outputs, g.opset, g.constants + g.defaults, g.functions, g.ir_version)


def assert_true_shapes(g, sizes, printed):
    """Each number, symbol and polynomial that `rewrite print` shows."""
    shown = dict(re.findall(r"\b(v\d+): \w+\[([^\]]*)\]", printed))
    for size in sizes:
        meanings = dict(SIZES[size])
        for value in [v for v in g.values if v.name in shown]:
            extents, actual = [d.strip(' "') for d in shown[value.name].split(",") if d], value.runs[size].shape
            message = f"{value.name} is {actual}, not {extents}, at {SIZES[size]}"
            assert len(extents) == len(actual), message
            for extent, number in zip(extents, actual, strict=True):
                if re.fullmatch(r"d\d+", extent):
                    meanings.setdefault(extent, number)
                with contextlib.suppress(NameError, SyntaxError):
                    assert eval(extent, {}, meanings) == number, message


def results(session, g, size):
    """Each input gets its numbers in the type that it has now."""
    types = {v.name: runtime.dtype_of(v) for v in session.get_inputs()}
    return session.run(None, {v.name: v.runs[size].astype(types.get(v.name, v.dtype)) for v in g.fed})


def case(seed):
    g = Builder(seed)
    model, expected = generate(g, length_factor(seed)), {}
    try:
        if g.chance(0.3) and g.opset != 10:  # where it infers that a slice keeps a named dimension
            model = onnx.shape_inference.infer_shapes(model)
        onnx.checker.check_model(model, full_check=True)
        original = runtime.session(model)
    except Exception:
        return None
    for size in g.sizes:
        try:
            expected[size] = results(original, g, size)
        except Exception:
            if not may_fail(size):
                return None
    data = model.SerializeToString()
    halves = [run for v in g.named.values() for run in v.runs.values() if getattr(run, "dtype", None) == "float16"]
    # The runtime rounds to halves only between some ops, so a difference of large ones is noise.
    tolerance, least = (1e-2, max(np.abs(run).max(initial=10) for run in halves) / 10) if halves else (2e-5, 1)

    def judge(pack, written):
        after = onnx.load_from_string(written)
        onnx.checker.check_model(written, full_check=True)
        # The runtime shares buffers by what ONNX infers.
        session = runtime.session(written, shares_buffers=g.opset != 10)
        for size, arrays in expected.items():
            for old, new in zip(arrays, results(session, g, size), strict=True):
                assert new.shape == old.shape, f"{new.shape} was {old.shape} at {SIZES[size]}"
                assert new.dtype == old.dtype or (pack, old.dtype, new.dtype) == ("std/int32", "int64", "int32")
                slack = tolerance * np.abs(old).max(initial=least) if old.dtype.kind == "f" else 0
                assert np.allclose(new, old, rtol=0, atol=slack), f"other numbers at {SIZES[size]}"
        assert pack != "std/optimize" or len(runtime.ops(after)) <= len(runtime.ops(model)), "more ops"

    packs = ["std/optimize", "std/decompose", "std/loops", "std/squeeze_if"]
    packs += RETYPING * (not g.defaults and g.chance(0.5))
    # A newer opset is refused for an attribute that refers to its function's, for operands that may not broadcast, and
    # for padding or bounds of an unknown type.
    ops = set(runtime.ops(model))
    is_stuck = any(f.attribute for f in g.functions) or (g.opset < 8 and VARIADIC & ops)
    is_stuck = is_stuck or (g.opset < 11 and g.functions and {"Pad", "Clip"} & ops)
    # ONNX Runtime has Swish, and these rectifiers of doubles, only for some opsets.
    has_doubles = any(getattr(v.runs[0], "dtype", None) == "float64" for v in g.values)
    is_stuck = is_stuck or "Swish" in ops or (has_doubles and {"PRelu", "LeakyRelu"} & ops)
    if g.chance(0.5 if g.opset < 13 else 0.1) and not is_stuck:
        packs.append(f"run opset({max(g.opset, g.pick(11, 13, 14, 18, 21, 26))})")
    return Case(data, ".onnx", packs, judge, lambda: assert_true_shapes(g, expected, rw.load(data).text()))
