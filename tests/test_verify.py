"""`rewrite verify`, on models built here."""

import sys

import numpy as np
import onnx
import pytest

from tests.command import CORPUS, EXAMPLE, run
from tests.tflite.litert import interpreter
from tests.tflite.models import Builder, options

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]> g '


def graph(body, inputs="float[8] x", outputs="float[8] y", constants=""):
    return f"({inputs}) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {body} }}"


@pytest.fixture
def verify(tmp_path):
    """Takes ONNX text or TFLite builders, and gives all that is printed."""

    def saved(model, name):
        if isinstance(model, str):
            onnx.save(onnx.parser.parse_model(HEADER + model), tmp_path / name)
        return model.save(tmp_path, name) if isinstance(model, Builder) else name if isinstance(model, str) else model

    def compare(before, after, *arguments, status=0, **options):
        paths = saved(before, "before"), saved(after, "after")
        result = run("verify", *paths, *arguments, status=status, cwd=tmp_path, **options)
        assert (result.stdout if status == 2 else result.stderr) == ""
        return result.stdout + result.stderr

    return compare


def scaled(factor, dtype="float"):
    return graph("y = Mul(x, k)", f"{dtype}[8] x", f"{dtype}[8] y", f"{dtype} k = {{{factor}}}")


RELU = graph("y = Relu(x)")


def test_same_and_ignores_modules_in_the_current_folder(verify, tmp_path):
    for module in "numpy", "json":
        (tmp_path / f"{module}.py").write_text("raise SystemExit")
    assert verify(scaled(2), graph("y = Add(x, x)")) == "same: 1 output in 3 runs\n"


def test_first_value_and_saved_values(verify, tmp_path):
    before, after = (graph(f'a = Neg(x) "b\x1b" = {op}(a) y = Exp("b\x1b")') for op in ("Relu", "Abs"))
    text = verify(before, after, "--save", "all.npz", status=1)
    assert 'the first value that differs is "b\\x1b"' in text
    with np.load(tmp_path / "all.npz") as saved:
        np.testing.assert_array_equal(saved["after/b\x1b"], abs(saved["x"]))
        np.testing.assert_array_equal(saved["before/a"], -saved["x"])
    assert verify(before, after, "--data", "all.npz", "--seed", "1", status=1) == text


@pytest.mark.parametrize(
    ("before", "after", "arguments", "status"),
    [
        (scaled(1e-9), scaled(1.00001e-9), [], 0),
        (scaled(1e-9), scaled(1.01e-9), [], 1),
        (scaled(1), scaled(1.01), ["--tolerance", "0.02"], 0),
        (scaled(1, "double"), scaled(1.00001, "double"), [], 1),
        (scaled(1000000, "int64"), scaled(1000001, "int64"), ["--tolerance", "0.1"], 1),
        (graph("y = Log(x)"), graph("y = Log(x)"), [], 0),
        (graph("y = Log(x)"), graph("a = Abs(x) y = Log(a)"), [], 1),
        (RELU, graph("a = Relu(x) y = Min(a, k)", constants="float k = {6}"), [], 1),
    ],
    ids=["close", "tiny", "set", "double", "integer", "nan", "nan to number", "large inputs"],
)
def test_tolerance(verify, before, after, arguments, status):
    verify(before, after, *arguments, status=status)


def test_sequences_maps_and_strings(verify):
    def model(op):
        return graph(
            f'a = {op}(x) s = SequenceConstruct(x, a) m = ai.onnx.ml.ZipMap<classlabels_strings=["p", "q"]>(x) '
            "u = Identity(t)",
            "float[1,2] x, string[2] t",
            "seq(map(string, float)) m, string[2] u, seq(float[1,2]) s",
        )

    verify(model("Neg"), model("Neg"))
    assert '"s"[1][0, ' in verify(model("Neg"), model("Abs"), status=1)


def test_dynamic_sizes(verify):
    def model(body, size="n"):
        return graph(body, f"float[{size},4] x, float[n,4] z", "float[?,4] y")

    before = model("y = Add(x, z)")
    after = model("m = ReduceMax(z, k) y = Add(x, m)").replace("{", "<int64[1] k = {0}> {", 1)
    assert "on x[3, 4], z[3, 4]" in verify(before, after, status=1)
    assert "at 1 size" in verify(before, after, "--dim", "n=1")
    assert "x[5, 4], z[5, 4]" in verify(before, after, "--shape", "x=5,4", status=1)
    verify(before, model("y = Add(x, z)", size=7))
    assert 'the named ones are "n"' in verify(before, after, "--dim", "m=1", status=2)


def test_finds_inputs_that_work_and_keeps_defaults(verify):
    constants = "float[2] k = {3, 4}, int64[2] shape = {-1, 224}"
    body = "g = Gather(k, i) y = Reshape(g, shape)"
    before = graph(body, "int64[n] i, float[2] k", "float[?,224] y", constants)
    assert "at 1 size" in verify(before, graph(body, "int64[n] i", "float[?,224] y", constants))


def test_pairing(verify):
    verify(RELU, graph("b = Relu(a)", "float[8] a", "float[8] b"))
    two = graph("y = Relu(x) z = Neg(x)", outputs="float[8] z, float[8] y")
    assert 'outputs of the first model only: "z"' in verify(two, RELU)
    assert "share no output" in verify(two, graph("b = Relu(x)", outputs="float[8] b"), status=1)
    assert "more inputs" in verify(RELU, graph("y = Add(x, z)", "float[8] x, float[8] z"), status=1)


def test_random_ops(verify):
    noise = graph("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)")
    verify(noise, graph("i = Identity(x) b = RandomNormalLike(i) a = RandomNormalLike(x) y = Sub(a, b)"))
    verify(noise, graph("a = RandomNormalLike(x) y = Sub(a, a)"), status=1)
    model = Builder()
    model.output(model.op("RANDOM_UNIFORM", [model.constant([8])], options("Random"), shape=[8]))
    assert "differs from itself" in verify(model, model, status=2)


def test_external_data(verify, tmp_path):
    (tmp_path / "models").mkdir()
    for op in "Add", "Sub":
        model = onnx.parser.parse_model(HEADER + graph(f"a = {op}(x, w) y = Neg(a)"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(8, np.float32), "w"))
        onnx.save(model, tmp_path / "models" / op, save_as_external_data=True, location=f"{op}.bin", size_threshold=0)
    assert 'differs is "a"' in verify(tmp_path / "models/Add", tmp_path / "models/Sub", status=1)


def test_failing_models(verify):
    unknown = graph("y = Nothing(x)")
    assert "the second model does not load" in verify(RELU, unknown, status=1)
    assert "the first model does not load" in verify(unknown, RELU, status=2)
    unsorted = graph("y = Relu(a) a = Relu(x)")
    assert "only the second model fails onnx.checker" in verify(RELU, unsorted, status=1)
    verify(unsorted, unsorted)


def test_time_limit(verify):
    endless = graph(
        'y = Loop("", on, x) <body = b (int64 i, bool c, float[8] v) => (bool d, float[8] w) '
        "{ d = Identity(c) w = Neg(v) }>",
        constants="bool on = {1}",
    )
    assert "the second model does not run: it takes over 0.5 s" in verify(RELU, endless, "--timeout", ".5", status=1)


@pytest.mark.skipif(not CORPUS.exists(), reason="no corpus")
def test_time_limit_on_a_real_model(verify, tmp_path):
    model = CORPUS / "tflite/nested_while.tflite"
    inputs = interpreter(model).get_input_details()
    np.savez(tmp_path / "zeros.npz", **{each["name"]: np.zeros(each["shape"], each["dtype"]) for each in inputs})
    assert "takes over 0.5 s" in verify(model, model, "--data", "zeros.npz", "--timeout", ".5", status=2)


def test_quantized_boundary_in_onnx(verify):
    constants = "float s = {0.05}, int8 z = {3}"
    core = "a = DequantizeLinear(q, s, z) b = Neg(a) r = QuantizeLinear(b, s, z)"
    floats = graph(f"q = QuantizeLinear(x, s, z) {core} y = DequantizeLinear(r, s, z)", constants=constants)
    verify(floats, graph(core, "int8[8] q", "int8[8] r", constants), "--tolerance", "1e-6")
    verify(floats, graph(core.replace("Neg", "Abs"), "int8[8] q", "int8[8] r", constants), status=1)


def test_quantized_boundary_in_tflite(verify):
    def shifted(steps):
        model, int8 = Builder(), {"dtype": "int8", "scale": 0.5, "zero_point": 3}
        x, shift = model.input([64], **int8), model.constant([steps], "int8", scale=0.5)
        return model.output(model.op("ADD", [x, shift], options("Add"), **int8))

    floats = Builder()
    floats.output(floats.op("ADD", [floats.input([64]), floats.constant([0.0])], options("Add")))
    verify(floats, shifted(1))
    verify(shifted(2), floats, status=1)


def test_all_signatures(verify):
    def model(op):
        built = Builder()
        built.output(built.op("NEG", [built.input([-1, 4])])).signature("first").subgraph()
        inner = built.op(op, [built.input([8])], name="inner")
        return built.output(built.op("NEG", [inner])).signature("second")

    text = verify(model("RELU"), model("ABS"), status=1)
    assert '"second/out0"' in text
    assert 'differs is "inner"' in text


def test_state(verify):
    def model(remembers):
        built = Builder()
        x, zeros = built.input([1, 2]), built.constant([0.0, 0.0])
        weights, recurrent = built.constant(np.eye(2)), built.constant(np.eye(2) * remembers)
        state = built.tensor([1, 2], isVariable=True)
        return built.output(built.op("RNN", [x, weights, recurrent, zeros, state], options("RNN")))

    assert "in the second invocation" in verify(model(True), model(False), status=1)


def python_after(tmp_path, statement):
    """An interpreter that runs the statement first."""
    path = tmp_path / "a python"
    path.write_text(
        f"#!{sys.executable}\nimport os, runpy, sys\n{statement}\n"
        "del sys.argv[0]\nrunpy.run_path(sys.argv[0], run_name='__main__')"
    )
    path.chmod(0o755)
    return path


def test_missing_runtime(verify, tmp_path):
    assert "name one in REWRITE_PYTHON" in verify(RELU, RELU, python=tmp_path / "none", status=2)
    python = python_after(tmp_path, "sys.modules.update(onnx=None, ai_edge_litert=None)")
    assert "pip install ai-edge-litert" in verify(EXAMPLE, EXAMPLE, python=python, status=2)
    verify(RELU, RELU, python=python)
    assert "pip install onnx" in verify(RELU, scaled(2), python=python, status=1)


def test_crash(verify, tmp_path):
    python = python_after(tmp_path, "import onnxruntime\nonnxruntime.InferenceSession.run = lambda *_: os.abort()")
    assert "the runtime crashed (Aborted)" in verify(RELU, RELU, python=python, status=2)


def test_an_empty_tflite_output(tmp_path):
    (tmp_path / "rules.rw").write_text("""dialect tflite
    rule r: NEG(x) => SLICE(x, [0, 0], [-1, 0])
    test ""(x: f32["n", 1]): NEG(SLICE(x, [0, 0], [-1, 0])) => SLICE(SLICE(x, [0, 0], [-1, 0]), [0, 0], [-1, 0])
    """)
    assert run("test", "--verify", tmp_path / "rules.rw").stdout.startswith("1 rewritten graph ran")


def test_bad_arguments(verify, tmp_path):
    np.savez(tmp_path / "data.npz", z=np.ones(8))
    assert 'there is no input "z"' in verify(RELU, RELU, "--data", "data.npz", status=2)
    assert "no .npz file" in verify(RELU, RELU, "--data", "before", status=2)
    assert "it is a zip archive of NumPy arrays" in verify(tmp_path / "data.npz", EXAMPLE, status=2)
    assert "cannot read" in verify(tmp_path / "none", EXAMPLE, status=2)
    assert "not of the form" in verify(RELU, RELU, "--dim", "n", status=2)
