"""The Python package, from the build folder."""

import copy
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import nnrewrite as rw
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.command import EXAMPLE, ROOT, run
from tests.onnx.runtime import assert_same_outputs, outputs

ONNX = ROOT / "examples/model.onnx"
OPTIMIZE = rw.Rules.load("std/optimize")
# Takes minutes, and never fires.
SLOW = "Neg(x) => x where sum([i * j for i in range(1000) for j in range(x.size * 10)]) < 0"


def chain(length, weights=None):
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(length)]
    nodes.append(helper.make_node("MatMul", [f"v{length}", "w"], ["y"]))
    weights = np.ones((2, 2), np.float32) if weights is None else weights
    ends = [
        helper.make_tensor_value_info(name, 1, [1, size]) for name, size in zip(("v0", "y"), weights.shape, strict=True)
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("name", ["model.tflite", "model.onnx", "model.pb"])
def test_gives_the_bytes_of_the_command(name, tmp_path):
    path = ROOT / "examples" / name
    run(path, "-o", tmp_path / name)
    for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        model = rw.load(source)
        assert model.to_bytes() == path.read_bytes()
        assert sum(OPTIMIZE.apply(model).counts.values()) > 0
        assert model.to_bytes() == (tmp_path / name).read_bytes()
        assert model.save(tmp_path / f"own_{name}").read_bytes() == model.to_bytes()


def test_a_model_proto_is_not_changed():
    proto = onnx.load(ONNX)
    model = rw.load(proto)
    OPTIMIZE.apply(model)
    assert proto == onnx.load(ONNX)
    assert_same_outputs(proto, model.to_proto())


def test_a_graph_def():
    from tensorflow.core.framework.graph_pb2 import GraphDef

    proto = GraphDef.FromString((ROOT / "examples/model.pb").read_bytes())
    model = rw.load(proto)
    assert model.to_proto() == proto
    OPTIMIZE.apply(model)
    assert len(model.to_proto().node) < len(proto.node)


def test_rules_one_after_another_keep_an_old_opset():
    graph = "<ir_version: 6, opset_import: ['': 11]> g (float[1, 2, 1] x) => (float[2] y) { a = Squeeze <axes = [0]> (x)  b = Neg(a)  y = Squeeze <axes = [1]> (b) }"  # noqa: E501
    proto = onnx.parser.parse_model(graph.replace("'", '"'))
    model = rw.load(proto)
    assert [list(match["axes"].numpy()) for match in model.find("Squeeze(x, axes)")] == [[0], [1]]
    assert model.to_proto() == proto
    rw.Rules("Neg(Squeeze(x, axes)) => Squeeze(Neg(x), axes)").apply(model)
    assert len(model.find("Squeeze(Squeeze(x, _), _)")) == 1
    rw.Rules("Squeeze(Squeeze(x, _), _) => Squeeze(x, [0, 2])").apply(model)
    assert model.ops == {"Neg": 1, "Squeeze": 1}
    assert_same_outputs(proto, model.to_proto())


def test_external_data(tmp_path):
    proto = chain(2, np.random.default_rng(0).random((64, 64), np.float32))
    onnx.save(copy.deepcopy(proto), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    model = rw.load(tmp_path / "m.onnx")
    with pytest.raises(rw.Error, match="needs a second file"):
        model.to_bytes()
    with pytest.raises(rw.Error, match="holds the weights of"):
        model.save(tmp_path / "m.data")
    OPTIMIZE.apply(model)
    assert_same_outputs(proto, model.to_proto())
    assert_same_outputs(proto, model.cut(outputs="y").to_proto())


def test_a_cut_leaves_the_model_whole():
    model = rw.load(ONNX)
    OPTIMIZE.apply(model)
    head, tail = model.cut(outputs=["features"]), model.cut(inputs="features")
    image = {"image": np.ones((1, 3, 8, 8), np.float32)}
    parts = outputs(tail.to_proto(), {"features": outputs(head.to_proto(), image)[0]})
    np.testing.assert_array_equal(parts, outputs(model.to_proto(), image))
    assert [(value.name, value.dtype, value.shape) for value in tail.inputs] == [("features", "f32", (1, 4, 4, 4))]


@pytest.mark.parametrize("size", [4, 1200], ids=["read", "mapped"])
def test_a_view_is_read_only_and_outlives_all_else(size, tmp_path):
    weights = np.random.default_rng(0).random((size, size), np.float32)
    onnx.save(chain(2, weights), tmp_path / "m.onnx")
    model = rw.load(tmp_path / "m.onnx")
    value = model.find("MatMul(x, w)")[0]["w"]
    view = value.numpy()
    assert np.shares_memory(view, np.asarray(value))
    with pytest.raises(ValueError):
        view.setflags(write=True)
    rw.Rules("MatMul(x, w) => Identity(x)").apply(model)
    model.save(tmp_path / "m.onnx")
    del model, value
    gc.collect()
    np.testing.assert_array_equal(view, weights)


def test_a_file_that_is_overwritten_in_place(tmp_path):
    small, large = chain(2), chain(2, np.ones((1200, 1200), np.float32))
    for proto in (small, large):
        onnx.save(proto, tmp_path / "m.onnx")
        model = rw.load(tmp_path / "m.onnx")
        (tmp_path / "m.onnx").write_bytes(b"")
        if proto is small:
            assert model.to_proto() == small
    with pytest.raises(rw.Error, match="was overwritten while the model was in use"):
        model.to_bytes()


def test_what_a_match_binds():
    (match,) = rw.load(ONNX).find("y := Conv(*xs, strides=s, **attrs)")
    assert (match.op, match.name, match["s"], match["attrs"]["pads"]) == ("Conv", "conv", [2, 2], [1, 1, 1, 1])
    assert [(x.name, x.is_constant) for x in match["xs"]] == [("image", False), ("filters", True)]
    with pytest.raises(rw.Error, match="'conv' is not a constant"):
        match["y"].numpy()


def test_functions_see_real_values_and_their_results_are_quantized_again():
    seen = []

    def mirrored(x, w, extra):
        seen.append((x.dtype, w.dtype, w.flags.writeable, extra))
        return w[:, ::-1]

    text = "extern def mirrored(x, w, extra)\nrule r [once]: CONV_2D(x, w: const, b, **a) => CONV_2D(x, {}, b, **a)"
    by_function, by_rule = (rw.load(ROOT / "examples/cookbook/quantized.tflite") for _ in range(2))
    rw.Rules(text.format("mirrored(x, w, [1, 0.5, 'a', none])"), {"mirrored": mirrored}).apply(by_function)
    rw.Rules(text.format("flip(w * 1.0, 1)")).apply(by_rule)
    assert seen[0] == ("i8", np.float32, False, [1, 0.5, "a", None])
    assert by_function.to_bytes() == by_rule.to_bytes()


@pytest.mark.parametrize(
    ("result", "error", "text"),
    [(lambda: 1 / 0, ZeroDivisionError, "division"), (object, TypeError, "which no rule can take")],
)
def test_a_function_that_fails_changes_nothing(result, error, text):
    rules = rw.Rules("extern def f()\nDropout(x) => x\nstage\nSoftmax(x) => x where f()", {"f": result})
    model = rw.load(ONNX)
    with pytest.raises(error, match=text):
        rules.apply(model)
    assert model.to_bytes() == ONNX.read_bytes()


def test_params():
    rules = rw.Rules("param names = []\nparam on = false\nrule r: y := Neg(x) => x where on and y.name in names")
    assert rules.apply(rw.load(chain(3)), names=["v1", 'a"b'], on=True).counts == {"r": 1}
    assert rules.apply(rw.load(chain(3)), {"names": ("v1", "v2")}, on=np.True_).counts == {"r": 2}
    assert rules.apply(rw.load(chain(3))).counts == {"r": 0}
    with pytest.raises(rw.Error, match="no param `no`"):
        rules.apply(rw.load(chain(3)), no=1)


def test_rules_do_not_follow_their_file(tmp_path):
    (tmp_path / "r.rw").write_text("dialect onnx\nparam n = 0\nrule r: Neg(Neg(x)) => x\nforbid 'no': MatMul(_, _)")
    rules = rw.Rules.load(tmp_path / "r.rw")
    (tmp_path / "r.rw").unlink()
    report = rules.apply(rw.load(chain(4)), n=1)
    assert str(report) == f'  r    2\n5 → 1 ops\nforbidden: MatMul "y": no ({tmp_path}/r.rw:4:8)'


def test_explain():
    report = rw.Rules("rule r: Conv(x, w) => x").apply(rw.load(ONNX), explain="r")
    assert "add **attrs" in report.explanations["r"]


def test_keep_holds_for_one_call():
    model = rw.load(chain(2))
    rules = rw.Rules("rule r: Neg(Neg(x)) => x")
    rules.apply(model, keep="v2")
    assert model.find('y := $f(*_) where y.name == "v2"')
    rw.Rules("Identity(x) => x").apply(model)
    assert not model.find('y := $f(*_) where y.name == "v2"')


@pytest.mark.parametrize(
    ("work", "arguments"),
    [
        (lambda: rw.load("absent.onnx"), ["info", "absent.onnx"]),
        (lambda: rw.load(EXAMPLE).find("RLEU(x)"), ["find", "RLEU(x)", EXAMPLE]),
        (lambda: rw.load(EXAMPLE).cut(outputs=["nope"]), ["cut", EXAMPLE, "--to", "nope"]),
    ],
)
def test_errors_are_those_of_the_command(work, arguments):
    with pytest.raises(rw.Error) as raised:
        work()
    assert f"{raised.value}\n" == run(*arguments, status=2).stderr


def test_threads_share_rules_and_functions():
    rules = rw.Rules("extern def f(x)\nrule r: Neg(Neg(x)) => x where f(x)", {"f": lambda x: x.shape == (1, 2)})
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda n: rules.apply(rw.load(chain(2 * n))).counts["r"], range(64))
    assert list(counts) == list(range(64))


def test_other_threads_run_meanwhile_and_ctrl_c_stops_the_work():
    model, working = rw.load(chain(100_000)), threading.Event()

    def interrupt():
        working.wait()
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    threading.Thread(target=interrupt).start()
    before = model.to_bytes()
    with pytest.raises(KeyboardInterrupt):
        rw.Rules(f"MatMul(x, w) => x\n{SLOW}").apply(model, progress=lambda *_: working.set())
    assert model.to_bytes() == before


def test_a_save_that_is_stopped_leaves_nothing(tmp_path):
    def stop(step, done, total):
        raise InterruptedError(step, done <= total)

    with pytest.raises(InterruptedError, match=r"writing.*True"):
        rw.load(ONNX).save(tmp_path / "m.onnx", progress=stop)
    assert list(tmp_path.iterdir()) == []
