"""Files as people save and name them give the clean result, and any other file a message that says what it is."""

import bz2
import gzip
import io
import lzma
import pickle
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

from tests import forms
from tests.command import EXAMPLE, ROOT, run
from tests.mxnet import judge
from tests.tf import runtime
from tests.tf.runtime import tf

RULES = """dialect tflite

# Naïve, with each place where a line may break.
rule unstack_of_stack {
  match {
    *ys = UNPACK(PACK(*xs, axis=a),  # inside brackets
                 axis=a)
  }
  replace { *ys = xs }
}

test "a square becomes a product"(x: f32[2]):
  SQUARE(x) => MUL(x, x)

rule no_square:
  SQUARE(x)
  => MUL(x, x)
  where x.rank > 0
"""

CONFIG = """# A network
input-node name=input dim=2
component name=a type=AffineComponent input-dim=2 output-dim=2
component name=n type=NoOpComponent dim=2
component-node name=a component=a input=input
component-node name=n component=n input=a
output-node name=output input=n
"""
NNET1 = "<Nnet>\n<AffineTransform> 2 2\n[\n  1 2\n  3 4 ]\n[ 0 1 ]\n<Rescale> 2 2\n[ 2 3 ]\n</Nnet>\n"

# The files of each model, its own first, and what it is.
MODELS = {
    "tflite": (["model.tflite"], "a TFLite model"),
    "onnx": (["model.onnx"], "an ONNX model"),
    "external data": (["large.onnx", "large.bin"], "an ONNX model"),
    "pb": (["model.pb"], "a TensorFlow model"),
    "pbtxt": (["model.pbtxt"], "a TensorFlow model"),
    "checkpoint": (["ckpt.meta", "ckpt.index", "ckpt.data-00000-of-00001"], "a TensorFlow model"),
    "mxnet": (["ssd-symbol.json", "ssd-0000.params"], "an MXNet model"),
    "darknet": (["model.cfg", "model.weights"], "a Darknet model"),
    "nnet3": (["model.raw"], "a Kaldi model"),
    "nnet1": (["model.nnet"], "a Kaldi model"),
    "config": (["model.config"], "a Kaldi model"),
    "json graph": (["graph.json"], "a JSON graph"),
}
EDITS = {"json graph": ["-e", "y := Scale(x, _) => x where y.name == 'b'"], "checkpoint": ["-e", "Neg(Neg(x)) => x"]}
each_model = pytest.mark.parametrize("kind", MODELS)
each_text = pytest.mark.parametrize("kind", ["pbtxt", "mxnet", "darknet", "nnet3", "nnet1", "config", "json graph"])


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    (folder / "model.config").write_text(CONFIG)
    (folder / "model.nnet").write_text(NNET1)
    nodes = str(runtime.read(folder / "model.pb"))
    (folder / "model.pbtxt").write_text(nodes.replace("\nnode {", "\n# the next one\nnode {"))
    external = {"save_as_external_data": True, "location": "large.bin", "size_threshold": 64}
    onnx.save(onnx.load(folder / "model.onnx"), folder / "large.onnx", **external)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "model.ort"), 3
    onnxruntime.InferenceSession(folder / "model.onnx", options)
    with tf.Graph().as_default(), tf.Session(config=runtime.CONFIG) as session:
        negated = tf.negative(tf.placeholder(tf.float32, [2], "x"))
        tf.add(tf.negative(negated), tf.Variable([1.0, 2.0], name="v"), "y")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(folder / "ckpt"))
    return folder


@pytest.fixture
def copied(samples, tmp_path):
    """Lays a model out in a new folder, perhaps under other names, and gives its own file."""

    def copy(kind, folder="in", rename=lambda name: name):
        (tmp_path / folder).mkdir()
        paths = [shutil.copy(samples / name, tmp_path / folder / rename(name)) for name in MODELS[kind][0]]
        return paths[0]

    return copy


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def made(kind, model, *arguments):
    """Applies rules that fire, and gives the new files and the notes."""
    old = files(model.parent)
    notes = run(*EDITS.get(kind, []), model, *arguments).stderr
    return {name: data for name, data in files(model.parent).items() if old.get(name) != data}, notes


def refusal(model, *arguments):
    old = files(model.parent)
    message = run(*arguments, model, status=2).stderr
    assert files(model.parent) == old
    return message


# ---- However it was saved

FORMS = forms.FORMS | {"cr": lambda text: text.replace("\n", "\r")}
each_form = pytest.mark.parametrize("form", FORMS)
each_encoding = pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])


@each_text
@each_form
def test_text(kind, form, copied):
    clean, model = copied(kind, "clean"), copied(kind)
    model.write_bytes(FORMS[form](clean.read_text()).encode())
    if (kind, form) == ("nnet3", "cr"):
        assert "not in CR alone" in refusal(model)
        return
    outputs = [path.with_name(f"out-{path.name}") for path in (clean, model)]
    for path, output in zip((clean, model), outputs, strict=True):
        made(kind, path, "-o", output)
    before, after = ([run("print", path).stdout for path in pair] for pair in ((clean, model), outputs))
    assert before[0] == before[1] != after[0] == after[1]


@each_text
@each_encoding
def test_text_in_another_encoding(kind, encoding, copied):
    model = copied(kind)
    model.write_text(model.read_text(), encoding)
    assert f"{model}: it is {encoding[:6].upper()} text; save it as UTF-8" in refusal(model)


def saved(folder, text, encoding="utf-8"):
    path = folder / "naïve rules.RW"
    path.write_bytes(text.encode(encoding))
    return path


def result(folder, text):
    rules, output = saved(folder, text), folder / "out.tflite"
    counts = run("--rules", rules, EXAMPLE, "-o", output).stdout.splitlines()[:-1]
    return [line.split() for line in counts], run("test", rules).stdout, output.read_bytes()


@each_form
def test_rules(form, tmp_path):
    clean = result(tmp_path, RULES)
    assert clean[:2] == ([["unstack_of_stack", "1"], ["no_square", "1"]], "1 passed, 0 failed\n")
    assert result(tmp_path, FORMS[form](RULES)) == clean


@each_form
def test_the_position_of_an_error_in_rules(form, tmp_path):
    rules = saved(tmp_path, FORMS[form](RULES + "rule wrong: SQAURE(x) => x\n"))
    assert run("check", rules, status=2).stderr.startswith(f"{rules}:19:13: error: tflite has no op `SQAURE`\n")


@pytest.mark.parametrize(
    ("encoding", "name", "line"),
    [("utf-16", "UTF-16", 1), ("utf-16-le", "UTF-16", 1), ("utf-16-be", "UTF-16", 1), ("latin-1", "Latin-1", 3)],
)
def test_rules_in_another_encoding(encoding, name, line, tmp_path):
    rules = saved(tmp_path, RULES, encoding)
    for arguments in (["test", rules], ["--rules", rules, EXAMPLE, "--dry-run"]):
        message = run(*arguments, status=2).stderr
        assert f"{rules} is not UTF-8 text, at line {line}\n" in message
        assert name in message


def test_fmt_finds_an_upper_case_extension(tmp_path):
    rules = saved(tmp_path, "dialect   tflite\n")
    assert run("fmt", "--check", tmp_path, status=1).stdout == f"{rules}\n"


# ---- However it was named


def loud(name):
    return name if name == "large.bin" else f"Été 1 {name.upper()}"  # a model states the name of its external data


def mixed(name):
    """Only a companion's extension is in upper case."""
    stem, extension = name.rsplit(".", 1)
    return f"{stem}.{extension.upper()}" if extension.startswith(("weights", "params", "index", "data")) else name


@each_model
@pytest.mark.parametrize("rename", [loud, mixed])
def test_names(kind, rename, copied):
    expected, _ = made(kind, copied(kind, "clean"))
    model = copied(kind, "mes modèles", rename)
    actual, notes = made(kind, model)
    if kind == "external data" and rename == loud:
        output = next(model.parent.glob("*.rewritten.ONNX"))
        clean = model.parent.parent / "clean/large.rewritten.onnx"
        assert onnx.load(output).graph.initializer == onnx.load(clean).graph.initializer
    else:
        # A checkpoint's files are copied, and other weights follow their model.
        spelled = rename if rename == loud or kind == "checkpoint" else str
        expected = {spelled(name).replace("REWRITTEN", "rewritten"): data for name, data in expected.items()}
        assert actual == expected and "despite" not in notes


@pytest.mark.parametrize("kind", ["mxnet", "darknet"])
@pytest.mark.parametrize("rename", [loud, mixed])
def test_names_in_place_and_on_the_runtime(kind, rename, copied):
    model = copied(kind, "mes modèles", rename)
    old = files(model.parent)
    options = {"python": judge.python()} if kind == "mxnet" else {}
    assert "same: " in run(model, "-o", model, "--verify", **options).stdout
    new = files(model.parent)
    assert new.keys() == old.keys() and all(new[name] != old[name] for name in old)


def test_a_checkpoint_in_upper_case_is_frozen(copied):
    model = copied("checkpoint", rename=loud)
    run("-e", "run freeze", model, "-o", model.parent / "frozen.pb")
    assert runtime.outputs(model.parent / "frozen.pb", ["y"], x=[10, 20])[0].tolist() == [11, 22]


def test_a_checkpoint_in_upper_case_is_verified(copied):
    model = copied("checkpoint", rename=loud)
    assert "same: " in run("-e", "run freeze", model, "-o", model.parent / "frozen.pb", "--verify").stdout


def test_a_conversion_takes_no_weights_from_the_current_folder(copied):
    folder = copied("darknet").parent
    net = folder.parent / "net.onnx"
    value = lambda name: onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2, 3, 3])  # noqa: E731
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "net", [value("x")], [value("y")])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), net)
    assert "same: " in run("--rules", "std/to_darknet", net, "-o", "NET.CFG", "--verify", cwd=folder).stdout
    assert set(files(folder)) == {"model.cfg", "model.weights", "NET.CFG", "NET.WEIGHTS"}


@each_model
@pytest.mark.parametrize("extension", [".tflite", ".onnx", ".pt", ".params"])
def test_a_wrong_extension(kind, extension, copied):
    (own, *_), what = MODELS[kind]
    if own.endswith(extension):
        extension = ".cfg"
    expected, _ = made(kind, copied(kind, "clean"))
    model = copied(kind, rename=lambda name: name.split(".")[0] + extension if name == own else name)
    note = f"{model} is {what}, despite its extension"
    actual, notes = made(kind, model)
    assert actual == expected and f"note: {note}\n" in notes
    assert note in run("info", model).stdout


def test_a_wrong_extension_in_place(copied):
    expected, _ = made("onnx", copied("onnx", "clean"))
    model = copied("onnx", rename=lambda _: "model.tflite")
    actual, notes = made("onnx", model, "-o", model, "--verify")
    assert actual == {"model.tflite": expected["model.rewritten.onnx"]}
    assert "is an ONNX model, despite its extension, and so is the output" in notes


@pytest.mark.parametrize(("kind", "name", "what"), [("pbtxt", "a.pb", "text"), ("pb", "a.pbtxt", "binary")])
def test_text_and_binary_under_each_others_extension(kind, name, what, copied):
    model = copied(kind, rename=lambda _: name)
    assert f"is {what}, despite its extension" in run("-e", "Sin(x) => x", model).stderr
    assert runtime.read(model.with_stem("a.rewritten")) == runtime.read(ROOT / "examples/model.pb")


def test_a_meta_graph_under_a_graphs_extension_stays_one(copied):
    expected, _ = made("checkpoint", copied("checkpoint", "clean"))
    actual, _ = made("checkpoint", copied("checkpoint", rename=lambda name: name.replace(".meta", ".pb")))
    assert actual == {name.replace(".meta", ".pb"): data for name, data in expected.items()}


# ---- Something else altogether


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(stream, name):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.write(EXAMPLE, name)


def tarred(stream, form):
    with tarfile.open(fileobj=stream, mode="w", format=form) as archive:
        archive.add(EXAMPLE, "model.tflite")


def safetensors(size):
    return struct.pack("<Q", size) + b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'.ljust(size) + bytes(4)


PAGE = b"<!DOCTYPE html>\n<html><body>" + b"Sign in. " * 500 + b"</body></html>\n"
STAND_INS = {
    "empty": (b"", "empty"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 2800\n", "a Git LFS pointer"),
    "page": (b"\n\n\n" + PAGE, "a web page"),
    "page with a mark": (b"\xef\xbb\xbf" + PAGE, "a web page"),
    "page from a browser": (b"<!-- saved from url=(0014)about:internet -->\r\n" + PAGE, "a web page"),
}
IMPOSTORS = STAND_INS | {
    "xml": (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML"),
    "gzip": (gzip.compress(EXAMPLE.read_bytes()), "compressed with gzip"),
    "xz": (lzma.compress(EXAMPLE.read_bytes()), "compressed with xz"),
    "bzip2": (bz2.compress(EXAMPLE.read_bytes()), "compressed with bzip2"),
    "zstd": (bytes.fromhex("28b52ffd0458090000615b6e8ca9"), "compressed with zstd"),
    "zip": (written(lambda stream: zipped(stream, "model.tflite")), "a zip archive"),
    "tar": (written(lambda stream: tarred(stream, tarfile.PAX_FORMAT)), "a tar archive"),
    "gnu tar": (written(lambda stream: tarred(stream, tarfile.GNU_FORMAT)), "a tar archive"),
    "pytorch": (written(lambda stream: zipped(stream, "archive/data.pkl")), "a PyTorch file"),
    "old pytorch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "a PyTorch file"),
    "pickle": (pickle.dumps({"w": [1.0]}), "a Python pickle"),
    "safetensors": (safetensors(64), "a safetensors file"),
    "safetensors that starts as ONNX": (safetensors(0x0808), "a safetensors file"),
    "safetensors that starts as JSON": (safetensors(ord("{")), "a safetensors file"),
    "gguf": (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "a GGUF file"),
    "npy": (written(lambda stream: np.save(stream, np.ones(3))), "a NumPy array"),
    "npz": (written(lambda stream: np.savez(stream, w=np.ones(3))), "a zip archive of NumPy arrays"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(64), "an HDF5 file"),
    "markdown": (b'```json\n{"nodes": []}\n```\n', "Markdown"),
}


@pytest.mark.parametrize("impostor", IMPOSTORS)
def test_something_else(impostor, copied):
    content, what = IMPOSTORS[impostor]
    (path := copied("onnx")).write_bytes(content)
    assert f"it is {what}" in refusal(path)
    assert f"it is {what}" in refusal(path, "verify", EXAMPLE)
    assert f"{path} is not a rule file: it is {what}" in refusal(path, "-n", EXAMPLE, "--rules")
    for kind in "darknet", "mxnet":
        message = refusal(copied(kind, kind), "--weights", path)
        assert f"cannot read the weights in {path}: it is {what}" in message


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.ort", "it is in ONNX Runtime's own format"),
        ("ckpt.index", "is the index of a TensorFlow checkpoint"),
        ("ckpt.data-00000-of-00001", "is the data of a TensorFlow checkpoint"),
        ("checkpoint", "it is TensorFlow's list of checkpoints"),
        ("model.weights", "holds the weights of a Darknet model"),
        ("ssd-0000.params", "holds the weights of an MXNet model"),
        ("opt.rw", "a rule file goes after --rules"),
    ],
)
def test_a_neighbour_of_a_model(name, message, samples):
    assert message in run("info", samples / name, status=2).stderr


@pytest.mark.parametrize("impostor", STAND_INS)
@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, (names, _) in MODELS.items() for name in names[1:]])
def test_a_companion_that_never_arrived(kind, name, impostor, copied):
    content, what = STAND_INS[impostor]
    model = copied(kind)
    model.with_name(name).write_bytes(content)
    others = [["-e", "run freeze"]] if kind == "checkpoint" else [["verify", model]]
    for arguments in EDITS.get(kind, []), *others:
        assert f"cannot read the weights in {model.with_name(name)}: it is {what}" in refusal(model, *arguments)


@each_model
def test_a_model_as_rules(kind, copied):
    model = copied(kind)
    for arguments in ["-n", EXAMPLE, "--rules"], ["check"], ["test"]:
        assert f"{model} is not a rule file: it is {MODELS[kind][1]}" in refusal(model, *arguments)
