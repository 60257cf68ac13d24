"""The commands that edit by name, the names of outputs, and loops."""

import json

import numpy as np
import pytest

from tests.command import ROOT, run
from tests.mxnet.judge import SSD, TOUCH, arrays, ask, assert_same, build, info, nodes, params_of, results, rewritten

DATA = {"data": (1, 3, 16, 16)}
CHAIN = """
    t = S.relu(S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=5, name="conv1"), name="bn1"), name="relu1")
    S.FullyConnected(S.BatchNorm(t, name="bn2"), num_hidden=3, name="fc")
"""
STEPS = {"x": (3, 2, 4), "y": (2, 4)}
CELL = "cell = lambda t: S.Dropout(S.BatchNorm(S.FullyConnected(t, num_hidden=4), fix_gamma=False))\n"
LOOPS = {
    "foreach": "o, s = S.contrib.foreach(lambda d, s: (cell(d) + s[0], [S.Dropout(s[0]), s[1] * y]),"
    " x, [y, y + 1])\n[o, *s]",
    "while": "o, s = S.contrib.while_loop(lambda i, t: i < S.max(x) + 2, lambda i, t: (t * 2, [i + 1, cell(t) + y]),"
    " [S.zeros(1), y], max_iterations=3)\n[o, *s]",
    "cond": "S.contrib.cond(S.max(x) > 0, lambda: cell(y), lambda: y + S.sum(x, axis=0))",
    "nested": "inner = lambda d: S.contrib.foreach(lambda e, s: (cell(e) + d * y, []), x + 1, [])[0]\n"
    "S.contrib.foreach(lambda d, s: (inner(d), []), x, [])[0]",
}


def edited(command, *arguments, folder, name="out"):
    run(command, *arguments, "-o", folder / f"{name}-symbol.json")
    return folder / f"{name}-symbol.json"


def output_names(model):
    return ask("S.load(model).list_outputs()", model=model)


@pytest.mark.parametrize("has_weights", [True, False])
def test_cut_and_join(has_weights, tmp_path):
    model = build(tmp_path, CHAIN)
    if not has_weights:
        params_of(model).unlink()
    head = edited("cut", model, "--to", "relu1_output", folder=tmp_path, name="head")
    tail = edited("cut", model, "--from", "relu1", folder=tmp_path, name="tail")
    assert [(name, value.shape) for name, value in results(head)] == [("relu1_output", (2, 5, 4, 4))]
    assert [(name, value.shape) for name, value in results(tail, {"relu1": (2, 5, 4, 4)})] == [("fc_output", (2, 3))]
    if has_weights:
        assert sorted([*arrays(head), *arrays(tail)]) == sorted(arrays(model))
    for first, second in (head, tail), (tail, head):
        assert_same(model, edited("join", first, second, folder=tmp_path))


def test_a_model_is_joined_to_its_copy(tmp_path):
    code = "S.BatchNorm(S.Convolution(x, kernel=(1, 1), num_filter=4, name='conv'), name='bn')"
    model = build(tmp_path, code)
    output = edited("join", model, model, "--connect", "bn_output=x", folder=tmp_path)
    twice = """
        block = mx.gluon.SymbolBlock.imports(model, "x", params)
        block(block(seeded("x", (2, 4, 6, 6)))).asnumpy()
    """
    np.testing.assert_allclose(results(output)[0][1], ask(twice, model=model, params=params_of(model)), atol=1e-5)


def test_files_of_two_versions_are_joined(corpus, tmp_path):
    old = corpus("legacy_v080", "mxnet").with_name("legacy_v080-symbol.json")
    new = build(tmp_path, "S.identity(x, name='data')", {"x": (2, 20)})
    output = edited("join", new, old, folder=tmp_path)
    params_of(output).unlink()
    assert '"param"' not in output.read_text()
    assert [(name, value.shape) for name, value in results(output, {"x": (2, 20)})] == [("softmax_output", (2, 10))]


def test_fuse_makes_a_custom_op(tmp_path):
    model = build(tmp_path, "S.relu(S.tanh(S.relu(x, name='a') * 3, name='b'))")
    region = [model, "--from", "a", "--to", "b"]
    output = edited("fuse", *region, "--op", "custom.Block", "--attr", "gain=3", folder=tmp_path)
    assert info(output)["ops"] == {"relu": 2, "custom.Block": 1}
    kernel = """
        class Op(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], np.tanh(in_data[0].asnumpy() * self.gain))
        @mx.operator.register("Block")
        class Block(mx.operator.CustomOpProp):
            def __init__(self, gain):
                super().__init__()
                Op.gain = int(gain)
            def create_operator(self, *_):
                return Op()
        None
    """
    ask(kernel)
    assert_same(model, output)
    assert "mxnet has no functions" in run("fuse", *region, "--function", "f", status=2).stderr


def test_expose_rename_and_reorder(tmp_path):
    exposed = edited("expose", SSD, "scores", "conv1_output", "conv1_weight", folder=tmp_path, name="a")
    renamed = edited("rename", exposed, "boxes=found", "data=image", "conv2_weight=w", folder=tmp_path, name="b")
    reordered = edited("reorder", renamed, "conv1", "found", folder=tmp_path, name="c")
    found = dict(results(reordered, {"image": (1, 3, 16, 16)}))
    assert list(found) == ["conv1_output", "found_output", "scores_output", "conv1_weight"]
    assert np.array_equal(arrays(reordered)["arg:w"], arrays(SSD)["arg:conv2_weight"])
    assert np.array_equal(dict(results(exposed, DATA))["boxes_output"], results(SSD, DATA)[0][1])


def test_inputs_are_reordered_in_the_file(tmp_path):
    model = build(tmp_path, "S.relu(x) - y", {"x": (2,), "y": (2,)})
    output = edited("reorder", model, "--input", "y", folder=tmp_path)
    assert [value["name"] for value in info(output)["inputs"]] == ["y", "x"]
    assert_same(model, output, {"x": (2,), "y": (2,)})


def test_shape(tmp_path):
    code = "x = S.var('x', shape=(2, 4, 6, 6))\nS.FullyConnected(S.reshape(x, (2, 144)), num_hidden=3, name='fc')"
    model = build(tmp_path, code)
    fixed = edited("shape", model, "x=5,4,6,6", folder=tmp_path)
    assert ask("S.load(model).infer_shape()[1]", model=fixed) == [(5, 3)]
    free = edited("shape", model, "x=batch,4,6,6", folder=tmp_path)
    assert results(free, {"x": (7, 4, 6, 6)})[0][1].shape == (7, 3)
    assert 'FullyConnected "fc" cannot follow' in run("shape", model, "x=2,4,8,8", status=2).stderr
    assert info(edited("shape", SSD, "data=2,3,32,32", folder=tmp_path))["outputs"][0]["shape"] == [2, 960, 6]


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("S.Dropout(x)", "Dropout(x) => x"),
        ("S.Dropout(S.sort(x))", "Dropout(x) => x"),
        ("t = S.split(x, 2)\n[S.Dropout(t[1]), t[0]]", "Dropout(x) => x"),
        ("t = S.relu(x)\n[S.Dropout(t), t, S.Dropout(t), t]", "Dropout(x) => x"),
        ("[S.relu(x, name='a'), S.sort(S.Dropout(x, name='a'), name='b')]", "Dropout(x) => x"),
        ("S.make_loss(S.relu(x))", "mxnet.make_loss(x) => x"),
        ("S.contrib.box_nms(x)", "rule r [once]: y := mxnet._contrib_box_nms(x) => mxnet._copy(y)"),
        ("[x, S.zeros((2, 3)) + 1]", "run fold"),
        (
            "list(S.split(x, 2))",
            "rule r { match { a, b = SliceChannel(x) }\n"
            "replace { a, b = [mxnet.slice_axis(x, axis=1, begin=i, end=i + 2) for i in [0, 2]] } }",
        ),
    ],
)
def test_outputs_keep_their_names(code, rule, tmp_path):
    model = build(tmp_path, code)
    output = rewritten(model, "-e", rule)
    assert output.read_bytes() != model.read_bytes()
    assert [value["name"] for value in info(output)["outputs"]] == [value["name"] for value in info(model)["outputs"]]
    assert_same(model, output)


def test_a_kept_value_keeps_its_name(tmp_path):
    model = build(tmp_path, "S.relu(S.Dropout(S.split(x, 2)[1], name='features'))")
    output = rewritten(model, "--keep", "features_output")
    assert "Dropout" not in info(output)["ops"]
    assert "features_output" in ask("S.load(model).get_internals().list_outputs()", model=output)


@pytest.mark.parametrize("code", LOOPS.values(), ids=LOOPS)
def test_rules_apply_in_loops_and_branches(code, tmp_path):
    # MXNet cannot infer the shapes of a body's weights from outside.
    shaped = CELL.replace("num_hidden=4), ", "S.var('w', shape=(4, 4)), num_hidden=4, no_bias=True), *norm, ")
    norm = "norm = [S.var(name, shape=(4,)) for name in ('gamma', 'beta', 'mean', 'var')]\n"
    model = build(tmp_path, norm + shaped + code, STEPS)
    assert {"BatchNorm", "Dropout"} <= info(model)["ops"].keys()
    touched = rewritten(model, "-e", 'run expose("y")', "-e", "Output(Input()) => none")
    assert ask("S.load(a).list_inputs() == S.load(b).list_inputs()", a=model, b=touched)
    assert_same(model, touched, STEPS)
    output = rewritten(model)
    assert not {"BatchNorm", "Dropout"} & info(output)["ops"].keys()
    assert len(arrays(output)) == 2
    assert_same(model, output, STEPS)


def test_a_body_must_read_its_inputs(tmp_path):
    model = build(tmp_path, "S.contrib.foreach(lambda d, s: (d * s[0], [S.relu(d)]), x, [y])[0]", STEPS)
    assert "does not read its input 1" in run(model, "-e", "mxnet.elemwise_mul(a, _) => mxnet.sin(a)", status=2).stderr


def test_a_fused_op_stays_whole(tmp_path):
    code = "S.Dropout(S.BatchNorm(S.Convolution(x, kernel=(1, 1), num_filter=4))).get_backend_symbol('MKLDNN')"
    model = build(tmp_path, code)
    fused = next(node for node in nodes(model).values() if "subgraphs" in node)
    remake = "rule r [once]: custom._sg_mkldnn_conv(x, *xs, **a) => custom._sg_mkldnn_conv(mxnet._copy(x), *xs, **a)"
    for arguments in [], TOUCH, ["-e", remake]:
        output = rewritten(model, *arguments)
        assert [node["subgraphs"] for node in nodes(output).values() if "subgraphs" in node] == [fused["subgraphs"]]
        assert_same(model, output)


def test_conversion_from_another_format(tmp_path):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[2, 3] x) => (float[2, 3] y) <float[3] c = {1, 2, 3}> { t = Add(x, c) y = Relu(t) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    rules = ["-e", "Relu(x) => mxnet.relu(x)", "-e", "Add(a, b) => mxnet.broadcast_add(a, b)"]
    ((name, result),) = results(rewritten(tmp_path / "net.onnx", *rules), {"x": (2, 3)})
    assert name == "y_output"
    np.testing.assert_allclose(result, ask("seeded('x', (2, 3)).asnumpy()") + np.float32([1, 2, 3]))
    message = run(ROOT / "examples/model.onnx", "-o", tmp_path / "bad-symbol.json", status=2).stderr
    assert "MXNet has no such ops" in message


def test_a_long_chain(tmp_path):
    count = 20_000
    chain = [{"op": "Dropout" if i % 2 else "relu", "name": f"n{i}", "inputs": [[i, 0, 0]]} for i in range(count)]
    model, output = tmp_path / "net-symbol.json", tmp_path / "out-symbol.json"
    model.write_text(json.dumps({"nodes": [{"op": "null", "name": "x"}, *chain], "heads": [[count, 0, 0]]}))
    run(model, "-o", output, validate=False)
    assert (info(output)["ops"], output_names(output)) == ({"relu": count // 2}, [f"n{count - 1}_output"])
