"""Rules see and make one form of each op, whatever the model's opset."""

import numpy as np
import onnx
import pytest

from tests.command import rewrite, run
from tests.onnx.runtime import assert_same_outputs, build, ops

NEWEST = 26  # that ONNX Runtime runs in full
CONSTANTS = {
    "one": [1],
    "two": [2],
    "four": [4],
    "last": [-1],
    "parts": [1, 3],
    "pads": [0, 0, 1, 0, 0, 0, 0, 2],
    "low": -0.5,
    "half": 0.5,
    "axis": 2,
    "up": [1.0, 1.0, 2.0, 1.5],
    "down": [1.0, 1.0, 0.6, 0.5],
    "empty": np.zeros(0, "float32"),
    "sizes": [2, 1, 3, 5],
    "w": (2, 3),
    "b": (3,),
    "c": (1,),
    "grid": (2, 3, 3, 2),
    "rois": (1, 4),
}
# An op as rules spell it, and as files do from each opset on. `x` is f32[2, 1, 4, 2].
FORMS = {
    "Squeeze(x, [1])": {7: "Squeeze<axes=[1]>(x)", 13: "Squeeze(x, one)"},
    "Squeeze(x, [-3])": {7: "Squeeze<axes=[1]>(x)", 13: "Squeeze(x, one)"},
    "Squeeze(x)": {7: "Squeeze(x)"},
    "Unsqueeze(x, [-1])": {7: "Unsqueeze<axes=[4]>(x)", 13: "Unsqueeze(x, last)"},
    "Clip(x, -0.5, 0.5)": {7: "Clip<min=-0.5, max=0.5>(x)", 11: "Clip(x, low, half)"},
    "Clip(x, none, 0.5)": {7: "Clip<max=0.5>(x)", 11: "Clip(x, , half)"},
    "Pad(x, [0, 0, 1, 0, 0, 0, 0, 2], 0.5)": {
        7: "Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5>(x)",
        11: "Pad(x, pads, half)",
    },
    'Pad(x, [0, 0, 1, 0, 0, 0, 0, 2], mode="edge")': {
        7: 'Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2], mode="edge">(x)',
        11: 'Pad<mode="edge">(x, pads)',
    },
    "Slice(x, [1], [4], [-2])": {7: "Slice<starts=[1], ends=[4], axes=[2]>(x)", 10: "Slice(x, one, four, two)"},
    "Split(x, [1, 3], axis=2)": {7: "y, z = Split<axis=2, split=[1, 3]>(x)", 13: "y, z = Split<axis=2>(x, parts)"},
    "Split(x, axis=-2)": {7: "y, z = Split<axis=2>(x)", 18: "y, z = Split<axis=2, num_outputs=2>(x)"},
    "ReduceSum(x, [2], keepdims=0)": {7: "ReduceSum<axes=[2], keepdims=0>(x)", 13: "ReduceSum<keepdims=0>(x, two)"},
    "ReduceMean(x, [-1])": {7: "ReduceMean<axes=[3]>(x)", 18: "ReduceMean(x, last)"},
    "ReduceMax(x)": {7: "ReduceMax(x)"},
    "TopK(x, [2], axis=2)": {7: "y, z = TopK<k=2, axis=2>(x)", 10: "y, z = TopK<axis=2>(x, two)"},
    "Resize(x, none, [1, 1, 2, 1.5])": {11: "Resize(x, empty, up)", 13: "Resize(x, , up)"},
    "Resize(x, none, none, [2, 1, 3, 5])": {11: "Resize(x, empty, empty, sizes)", 13: "Resize(x, , , sizes)"},
    "Softmax(x)": {7: "Softmax<axis=3>(x)", 13: "Softmax(x)"},
    "Dropout(x, 0.5)": {7: "Dropout<ratio=0.5>(x)", 12: "Dropout(x, half)"},
    "Gemm(Flatten(x, axis=3), w)": {
        7: "f = Flatten<axis=3>(x) z = Sub(b, b) y = Gemm(f, w, z)",
        11: "f = Flatten<axis=3>(x) y = Gemm(f, w)",
    },
    "DFT(x, none, 2)": {17: "DFT<axis=2>(x)", 20: "DFT(x, , axis)"},
    "DFT(x, none, 1)": {17: "DFT(x)", 20: "i = Constant<value_int=1>() y = DFT(x, , i)"},
    "GridSample(x, grid)": {16: "GridSample(x, grid)"},
    'GridSample(x, grid, mode="cubic")': {
        16: 'GridSample<mode="bicubic">(x, grid)',
        20: 'GridSample<mode="cubic">(x, grid)',
    },
}
CASES = [
    (form, opset)
    for form, stored in FORMS.items()
    for opset in sorted({*stored, *(first - 1 for first in stored), 11, NEWEST})
    if opset >= min(stored)
]


def model_of(folder, nodes, opset, name="model.onnx"):
    nodes = nodes if " = " in nodes else f"y = {nodes}"
    text = f"(float[2, 1, 4, 2] x) => (float[N] out) {{ {nodes} all = Flatten<axis=0>(y) out = Reshape(all, last) }}"
    return build(folder, text, opset, name=name, **CONSTANTS)


def stored(form, opset):
    return FORMS[form][max(first for first in FORMS[form] if first <= opset)]


@pytest.mark.parametrize("form, opset", CASES)
def test_a_rule_makes_the_form_of_the_model(tmp_path, form, opset):
    results = "y, z" if stored(form, opset).startswith("y, z") else "y"
    rule = f"rule r {{\n match {{ y = custom.Hole(x, w, grid) }}\n replace {{ {results} = {form} }}\n}}"
    out = rewrite(tmp_path, model_of(tmp_path, "custom.Hole(x, w, grid)", opset), rule)
    assert_same_outputs(model_of(tmp_path, stored(form, opset), opset, "expected.onnx"), out.path, sizes=[1])


@pytest.mark.parametrize("form, opset", [case for case in CASES if "w, z" not in stored(*case)])
def test_a_rule_matches_the_form_of_the_model(tmp_path, form, opset):
    results = "y, z" if stored(form, opset).startswith("y, z") else "y"
    rule = f"rule r {{\n match {{ {results} = {form} }}\n replace {{ y = custom.Found(x) }}\n}}"
    assert "Found" in ops(rewrite(tmp_path, model_of(tmp_path, stored(form, opset), opset), rule).path)


@pytest.mark.parametrize("form, opset", [(form, opset) for form in FORMS for opset in FORMS[form]])
def test_an_old_node_survives_a_new_operand(tmp_path, form, opset):
    model = model_of(tmp_path, stored(form, opset), opset)
    out = rewrite(tmp_path, model, "rule r [once]: x := Input() => Neg(Neg(Input()))")
    assert_same_outputs(model, out.path, sizes=[1])


@pytest.mark.parametrize(
    "nodes, opset",
    [
        *dict.fromkeys((stored(form, opset), opset) for form in FORMS for opset in FORMS[form]),
        ("Softmax<axis=2>(x)", 7),
        ("LogSoftmax(x)", 11),
        ("Hardmax<axis=0>(x)", 11),
        ("Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)", 7),
        ('Upsample<mode="linear">(x, up)', 9),
        ("Resize(x, up)", 10),
        ("Resize(x, down)", 10),
        ('Resize<mode="linear">(x, down)', 10),
        ("mixed = Constant<value=float[4] {1, 1, 0.6, 1.5}>() y = Resize(x, mixed)", 10),
        ("hardly = Constant<value=float[4] {1, 1, 0.6, 1.25}>() y = Resize(x, hardly)", 10),
        ('Resize<coordinate_transformation_mode="asymmetric">(x, empty, up)', 11),
        ("BatchNormalization<spatial=1>(x, c, c, c, c)", 7),
        ("y, mask = Dropout(x)", 7),
        ("i = ArgMax<axis=2>(x) u = ReduceMin<axes=[2]>(x) y = Scatter<axis=2>(x, i, u)", 9),
        ("i = Sub(one, one) y = RoiAlign(x, rois, i)", 10),
        ("Unsqueeze<axes=[-1]>(x)", 11),
        ("AveragePool<kernel_shape=[2, 2]>(x)", 7),
    ],
)
def test_raising_the_opset(tmp_path, nodes, opset):
    model = model_of(tmp_path, nodes, opset)
    for target in [target for target in (10, 11, 13, 18, 21) if target > opset]:
        out = rewrite(tmp_path, model, f"run opset({target})").path
        assert onnx.load(out).opset_import[0].version == target
        assert_same_outputs(model, out, sizes=[1])


@pytest.mark.parametrize(
    "form, opset",
    [
        ("Softmax(x, axis=2)", 12),
        ("Slice(x, [0], [4], [2], [2])", 9),
        ("Clip(x, ReduceMin(x, keepdims=0))", 10),
        ("Pad(x, [1, 1], none, [2])", 17),
        ("ReduceMean(x, noop_with_empty_axes=1)", 17),
        ("TopK(x, [1], largest=0)", 10),
        ("Split(x, axis=2, num_outputs=3)", 17),
        ("Resize(x, none, [1, 1, 2, 2])", 10),
        ("Gelu(x)", 19),
    ],
)
def test_what_the_opset_cannot_state_is_refused(tmp_path, form, opset):
    model = model_of(tmp_path, "custom.Hole(x)", opset)
    out = rewrite(tmp_path, model, f"rule r: custom.Hole(x) => {form}")
    assert out.path.read_bytes() == model.read_bytes()
    assert "opset" in out.stdout + out.stderr


def test_the_type_of_an_unused_mask_does_not_go_stale(tmp_path):
    model = build(tmp_path, "(float[3] x) => (float[3] y) <float[3] mask> { y, mask = Dropout(x) }", 7)
    assert_same_outputs(model, rewrite(tmp_path, model, "run opset(13)").path)


def test_an_old_meaning_is_not_matched(tmp_path):
    model = model_of(tmp_path, "Softmax<axis=2>(x)", 12)
    assert rewrite(tmp_path, model, "rule r: Softmax(x, axis=_) => x").path.read_bytes() == model.read_bytes()


@pytest.mark.parametrize("target, message", [(9, "only be raised"), (99, "newest opset")])
def test_an_opset_out_of_reach(tmp_path, target, message):
    assert message in run("-n", "-e", f"run opset({target})", model_of(tmp_path, "Neg(x)", 13), status=2).stderr
