"""cut, join, fuse, expose, rename and reorder, judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tests.command import run
from tests.onnx import runtime

FUNCTION = """
<domain: "local", opset_import: ["": 17]> Twice (v) => (r) {{ r = {}(v, v) }}
"""


def do(folder, name, *arguments):
    run(*arguments, "-o", folder / f"{name}.onnx")
    onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
    return folder / f"{name}.onnx"


def names(path):
    return tuple([value.name for value in side] for side in runtime.interface(path))


@pytest.fixture
def residual(tmp_path):
    text = """(float[n, 4] x, bool flag) => (float[n, 4] y, float[n, 4] z) {
        a = Sin(x)
        b = MatMul(a, w)
        sum = Add(b, a)
        y = If(flag) <then_branch = yes () => (float[n, 4] t) { t = Mul(sum, k) },
                      else_branch = no () => (float[n, 4] e) { e = Tanh(sum) }>
        z = Softmax(b)
    }"""
    return runtime.build(tmp_path, text, w=(4, 4), k=(4,))


def unary(folder, op, source, target, **options):
    text = f"(float[2, 3, 4] {source}) => (float[2, 3, 4] {target}) {{ {target} = {op}({source}) }}"
    return runtime.build(folder, text + options.pop("more", ""), name=f"{source}_{target}.onnx", **options)


def test_new_inputs_and_outputs_get_their_types(residual, tmp_path):
    part = do(tmp_path, "part", "cut", residual, "--from", "a", "--to", "sum")
    for [value] in runtime.interface(part):
        assert onnx.helper.printable_type(value.type) == "FLOAT, nx4"
    assert [tensor.name for tensor in onnx.load(part).graph.initializer] == ["w"]


def test_a_capture_counts_as_a_need(residual, tmp_path):
    assert 'also needs "flag"' in run("cut", residual, "--from", "a", status=2).stderr


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("tail_first", [False, True])
def test_the_halves_join_in_either_order(tail_first, external, residual, tmp_path):
    if external:
        onnx.save(onnx.load(residual), residual, save_as_external_data=True, size_threshold=0, location="weights")
    (tmp_path / "other").mkdir()
    halves = [
        do(tmp_path, "head", "cut", residual, "--to", "a", "--to", "b"),
        do(tmp_path / "other", "tail", "cut", residual, "--from", "b", "--from", "a", "--from", "flag"),
    ]
    whole = do(tmp_path, "whole", "join", *(halves[::-1] if tail_first else halves))
    assert runtime.interface(whole) == runtime.interface(residual)
    for flag in (False, True):
        runtime.assert_same_outputs(residual, whole, tolerance=0, flag=flag)


@pytest.mark.parametrize("old_first", [False, True])
@pytest.mark.parametrize(("op", "opset", "ir_version"), [("Softmax", 11, 6), ("Clip<min=0.0, max=1.0>", 7, 3)])
def test_join_raises_the_older_opset(op, opset, ir_version, old_first, tmp_path):
    old = unary(tmp_path, op, "x", "y", opset=opset, ir_version=ir_version)
    new = unary(tmp_path, "Softmax", "y", "z")
    whole = do(tmp_path, "whole", "join", *([old, new] if old_first else [new, old]))
    feeds = runtime.sample(old)
    [between] = runtime.outputs(old, feeds)
    np.testing.assert_allclose(runtime.outputs(whole, feeds), runtime.outputs(new, {"y": between}), atol=1e-6)


def test_join_keeps_a_function_once_and_refuses_a_namesake(tmp_path):
    first = unary(tmp_path, "local.Twice", "x", "y", more=FUNCTION.format("Add"))
    same = unary(tmp_path, "local.Twice", "y", "z", more=FUNCTION.format("Add"))
    feeds = runtime.sample(first)
    whole = do(tmp_path, "whole", "join", first, same)
    assert len(onnx.load(whole).functions) == 1
    np.testing.assert_array_equal(runtime.outputs(whole, feeds)[0], 4 * feeds["x"])
    whole = do(tmp_path, "whole", "join", unary(tmp_path, "Neg", "x", "y"), same)
    np.testing.assert_array_equal(runtime.outputs(whole, feeds)[0], -2 * feeds["x"])
    other = unary(tmp_path, "local.Twice", "y", "w", more=FUNCTION.format("Mul"))
    first = unary(tmp_path, "local.Twice", "x", "y", more=FUNCTION.format("Add"))
    assert 'function "local.Twice" differs' in run("join", first, other, status=2).stderr


def test_join_merges_properties(tmp_path):
    pair = [unary(tmp_path, "Neg", "x", "y"), unary(tmp_path, "Abs", "y", "z")]
    for path, properties in zip(pair, [{"a": "1"}, {"a": "2", "b": "3"}], strict=True):
        model = onnx.load(path)
        onnx.helper.set_model_props(model, properties)
        onnx.save(model, path)
    whole = onnx.load(do(tmp_path, "whole", "join", *pair))
    assert {entry.key: entry.value for entry in whole.metadata_props} == {"a": "1", "b": "3"}


@pytest.mark.parametrize("name", ["ultraface_rfb_320", "mnist_opset8", "bert_toy", "yunet_s_dynamic", "dtln_1"])
def test_a_real_model_survives_cut_and_join(name, corpus, tmp_path):
    before = corpus(name, "onnx")
    nodes = onnx.load(before).graph.node
    varying = set(names(before)[0])
    for node in nodes[: len(nodes) // 2]:
        varying |= set(node.output) if varying & set(node.input) else set()
    crossing = sorted(varying & {*names(before)[1], *(v for node in nodes[len(nodes) // 2 :] for v in node.input)})
    head = do(tmp_path, "head", "cut", before, *[f"--to={value}" for value in crossing])
    tail = do(tmp_path, "tail", "cut", before, *[f"--from={value}" for value in crossing])
    for pair in [(head, tail), (tail, head)]:
        whole = do(tmp_path, "whole", "join", *pair)
        assert set(names(whole)[1]) == set(names(before)[1])
        feeds = runtime.sample(before, 64 if name == "yunet_s_dynamic" else 1)
        expected = runtime.session(before).run(names(whole)[1], feeds)
        np.testing.assert_equal(runtime.outputs(whole, feeds), expected)


@pytest.mark.parametrize("ir_version", [7, 8])
def test_fuse_into_a_function(ir_version, residual, tmp_path):
    model = onnx.load(residual)
    model.ir_version = ir_version
    onnx.save(model, residual)
    region = ["--from", "a", "--from", "flag", "--to", "y", "--to", "z"]
    fused = do(tmp_path, "fused", "fuse", residual, *region, "--function", "Block")
    assert [node.op_type for node in onnx.load(fused).graph.node] == ["Sin", "Block"]
    for flag in (False, True):
        runtime.assert_same_outputs(residual, fused, tolerance=0, flag=flag)


def test_fuse_into_a_custom_op(residual, tmp_path):
    fused = do(tmp_path, "fused", "fuse", residual, "--from", "a", "--to", "sum", "--to", "b", "--op", "com.acme.Block")
    graph = onnx.load(fused).graph
    node = graph.node[1]
    assert (node.domain, node.op_type, node.input, node.output) == ("com.acme", "Block", ["a", "w"], ["sum", "b"])
    assert {info.name: len(info.type.tensor_type.shape.dim) for info in graph.value_info} == {"sum": 2, "b": 2}


def test_expose_rename_and_reorder(residual, tmp_path):
    rules = 'run expose("sum")\nrun rename("sum", "t")\nrun rename("x", "image")\nrun reorder(["flag"], ["t", "z"])'
    after = do(tmp_path, "after", "-e", rules, residual)
    assert names(after) == (["flag", "image"], ["t", "z", "y"])
    feeds = runtime.sample(residual, flag=False)
    t, z, y = runtime.outputs(after, {"image": feeds["x"], "flag": feeds["flag"]})
    np.testing.assert_equal([y, z], runtime.outputs(residual, feeds))
    np.testing.assert_allclose(np.tanh(t), y, atol=1e-6)


def test_quantization_annotations_follow_their_values(residual, tmp_path):
    model = onnx.load(residual)
    for name in ("a", "z"):
        model.graph.quantization_annotation.add(tensor_name=name).quant_parameter_tensor_names.add(
            key="SCALE_TENSOR", value="k"
        )
    onnx.save(model, residual)
    after = do(tmp_path, "after", "-e", 'run rename("a", "wave")\nrun cut(outputs=["y"])', residual)
    [annotation] = onnx.load(after).graph.quantization_annotation
    assert (annotation.tensor_name, annotation.quant_parameter_tensor_names[0].value) == ("wave", "k")
