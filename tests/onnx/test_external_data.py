"""Weights in files beside the model."""

import os

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data

from tests.command import run
from tests.onnx.runtime import assert_same_outputs, build, session

TEXT = """(float[N, 512] x, bool c) => (float[N, 512] y) {
  n = Neg(x) a = Add(n, w) m = Mul(a, v)
  y = If(c) <then_branch = t () => (float[N, 512] p) { p = Add(m, inner) },
             else_branch = e () => (float[N, 512] q) { k = Constant<value=float {0}>() q = Sub(m, k) }>
}"""
RULES = {"none": "Tanh(x) => x", "structure": "Neg(x) => Mul(x, -1)", "weights": "Mul(x, v: const) => Div(x, 1 / v)"}


def external(folder, location="weights.bin", **lies):
    """An initializer, a nested one and a Constant node lie in one file. `lies` are told of the first."""
    (folder / "in").mkdir()
    model = onnx.load(path := build(folder / "in", TEXT, w=(512,), v=(512,), inner=(512,)))
    then_branch, else_branch = (attribute.g for attribute in model.graph.node[-1].attribute)
    then_branch.initializer.append(model.graph.initializer.pop())
    held = else_branch.node[0].attribute[0].t
    held.CopyFrom(onnx.numpy_helper.from_array(np.arange(512, dtype="float32")))
    (folder / "in" / location).parent.mkdir(exist_ok=True)
    with (folder / "in" / location).open("wb") as file:
        for tensor in [*model.graph.initializer, *then_branch.initializer, held]:
            set_external_data(tensor, location, file.tell(), len(tensor.raw_data))
            file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(lies.get("place" if entry.key == "location" else entry.key, entry.value))
    path.write_bytes(model.SerializeToString())
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("location", ["weights.bin", "sub/weights.bin", "out.onnx.data"])
@pytest.mark.parametrize("target", ["in/out.onnx", "out.onnx"])
def test_the_output_opens_wherever_it_is(tmp_path, rule, location, target):
    model = external(tmp_path, location)
    before = contents(tmp_path)
    run("-e", RULES[rule], model, "-o", tmp_path / target)
    assert before.items() <= contents(tmp_path).items()
    assert_same_outputs(model, tmp_path / target)
    assert (tmp_path / target).stat().st_size < 2000
    assert rule != "none" or (tmp_path / target).read_bytes() == model.read_bytes()


@pytest.mark.parametrize("location", ["weights.bin", "out.onnx.data"])
def test_training_steps_keep_their_side_files(tmp_path, location):
    model = onnx.load(path := external(tmp_path, location), load_external_data=False)
    model.training_info.add().algorithm.initializer.append(model.graph.initializer[1])
    path.write_bytes(model.SerializeToString())
    run("-e", RULES["weights"], path, "-o", tmp_path / "out.onnx")
    [stored] = onnx.load(tmp_path / "out.onnx", load_external_data=False).training_info[0].algorithm.initializer
    expected = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[1])
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored, str(tmp_path)), expected)
    assert_same_outputs(path, tmp_path / "out.onnx")


def test_over_the_input_again_and_again(tmp_path):
    model = external(tmp_path, "model.onnx.data")
    (original := model.with_name("original.onnx")).write_bytes(model.read_bytes())
    for rule in [*RULES.values(), "Div(x, v: const) => Mul(x, 1 / v)"]:
        run("-e", rule, model.name, "-o", model.name, cwd=model.parent)
        assert_same_outputs(original, model)


def test_the_output_may_not_replace_the_weights(tmp_path):
    model = external(tmp_path, "weights.onnx")
    before = contents(tmp_path)
    run("-e", RULES["structure"], model, "-o", model.with_name("weights.onnx"), status=2)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["weights.bin", "out.onnx.data"])
def test_a_file_of_another_model_stays(tmp_path, rule, name):
    model = external(tmp_path)
    (tmp_path / name).write_text("precious")
    run("-e", RULES[rule], model, "-o", tmp_path / "out.onnx")
    assert_same_outputs(model, tmp_path / "out.onnx")
    assert (tmp_path / name).read_text() == "precious"


def test_a_second_run_replaces_its_own_files(tmp_path):
    model = external(tmp_path)
    run("-e", RULES["weights"], model, "-o", tmp_path / "out.onnx")
    before = contents(tmp_path)
    run("-e", RULES["weights"], model, "-o", tmp_path / "out.onnx")
    (tmp_path / "out.onnx").unlink()
    run("-e", RULES["weights"], model, "-o", tmp_path / "out.onnx")
    assert contents(tmp_path) == before
    run("-e", RULES["structure"], model, "-o", tmp_path / "out.onnx")
    assert contents(tmp_path).keys() == before.keys()


def test_a_linked_folder_at_the_target_is_not_entered(tmp_path):
    model = external(tmp_path, "sub/weights.bin")
    for name in ["elsewhere", "target"]:
        (tmp_path / name).mkdir()
    (tmp_path / "target/sub").symlink_to(tmp_path / "elsewhere")
    run("-e", RULES["none"], model, "-o", tmp_path / "target/out.onnx")
    assert not contents(tmp_path / "elsewhere")
    assert_same_outputs(model, tmp_path / "target/out.onnx")


@pytest.mark.parametrize(
    "lie, message",
    [
        ({"place": "../outside.bin"}, "outside"),
        ({"place": "sub/../../outside.bin"}, "outside"),
        ({"place": "/outside.bin"}, "outside"),
        ({"place": "link.bin"}, "outside"),
        ({"place": "up/outside.bin"}, "outside"),
        ({"place": ""}, "outside"),
        ({"place": "pipe"}, "no plain file"),
        ({"offset": 8000}, "past the end"),
        ({"offset": 2**64 - 1}, "past the end"),
        ({"offset": -4}, "offset"),
        ({"length": 4}, "needs 2048 bytes"),
    ],
)
def test_a_place_that_lies(tmp_path, lie, message):
    model = external(tmp_path, **lie)
    (tmp_path / "outside.bin").write_bytes(bytes(4096))
    model.with_name("link.bin").symlink_to(tmp_path / "outside.bin")
    model.with_name("up").symlink_to(tmp_path)
    os.mkfifo(model.with_name("pipe"))
    assert message in run("info", model, status=2).stderr


@pytest.mark.parametrize(("store", "status"), [("blobs", 0), ("documents", 2)])
def test_links_into_one_store_must_be_a_download_cache(tmp_path, store, status):
    model = external(tmp_path)
    (tmp_path / store).mkdir()
    for path in [model, model.with_name("weights.bin")]:
        path.symlink_to(path.rename(tmp_path / store / path.stem))
    result = run("-e", RULES["weights"], model, "-o", tmp_path / "out.onnx", status=status)
    assert ("outside the model's folder" in result.stderr) == (status == 2)


def in_training_node(model, tensor):
    model.training_info.add().algorithm.node.append(onnx.helper.make_node("Constant", [], ["k"], value=tensor))


def in_function_default(model, tensor):
    default = onnx.helper.make_attribute("tables", [tensor])
    model.functions.append(onnx.helper.make_function("local", "F", [], [], [], [], attribute_protos=[default]))


def in_sparse_attribute(model, tensor):
    table = onnx.helper.make_sparse_tensor(tensor, onnx.numpy_helper.from_array(np.arange(512)), [512])
    model.graph.node.append(onnx.helper.make_node("Note", [], ["k"], domain="custom", table=table))


@pytest.mark.parametrize("put", [in_training_node, in_function_default, in_sparse_attribute])
def test_a_tensor_that_is_copied_whole_keeps_its_side_file_and_is_checked(tmp_path, put):
    path = external(tmp_path)
    original = path.read_bytes()
    for location, status in [("../weights.bin", 2), ("weights.bin", 0)]:
        model = onnx.load_from_string(original)
        tensor = onnx.TensorProto.FromString(model.graph.initializer[0].SerializeToString())
        tensor.external_data[0].value = location
        put(model, tensor)
        path.write_bytes(model.SerializeToString())
        run("-e", RULES["structure"], path, "-o", tmp_path / "out.onnx", status=status)
    assert (tmp_path / "weights.bin").read_bytes() == path.with_name("weights.bin").read_bytes()


def test_a_tensor_of_a_future_type_without_a_length_reaches_to_the_end(tmp_path):
    model = onnx.load(path := external(tmp_path), load_external_data=False)
    model.graph.initializer[0].data_type = 99
    del model.graph.initializer[0].external_data[1:]
    path.write_bytes(model.SerializeToString())
    run("-e", RULES["structure"], path, "-o", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0].raw_data == path.with_name("weights.bin").read_bytes()


def test_a_missing_file_matters_only_for_its_bytes(tmp_path):
    model = external(tmp_path)
    model.with_name("weights.bin").unlink()
    for command in [["info"], ["print"], ["find", "Neg(x)"]]:
        run(*command, model)
    assert "missing" in run("-e", RULES["weights"], model, "-o", tmp_path / "out.onnx", status=2).stderr
    assert not list(tmp_path.glob("out*"))


def test_tied_weights_stay_tied_and_removed_ones_go(tmp_path):
    model = external(tmp_path, offset=2048)
    run("-e", "Sub(x, _) => x", model, "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size == 2 * 2048
    session(tmp_path / "out.onnx")


def test_a_sparse_initializer(tmp_path):
    path = build(tmp_path, "(float[4] x) => (float[4] y) { n = Neg(x) y = Add(n, s) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "s")
    (tmp_path / "values.bin").write_bytes(values.raw_data)
    set_external_data(values, "values.bin")
    values.ClearField("raw_data")
    model = onnx.load(path)
    indices = onnx.numpy_helper.from_array(np.int64([1, 3]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    path.write_bytes(model.SerializeToString())
    (tmp_path / "other").mkdir()
    run("-e", RULES["structure"], path, "-o", tmp_path / "other/out.onnx")
    assert session(tmp_path / "other/out.onnx").run(None, {"x": np.ones(4, "float32")})[0].tolist() == [-1, 4, -1, 6]


def test_a_result_over_2_gib_gets_a_data_file(tmp_path):
    """A dry run, so that nothing of that size is written."""
    calls = " ".join(f"y{i + 1} = Add(y{i}, w)" for i in range(33))
    path = build(tmp_path, f"(float[1] y0) => (float[N] y33) {{ {calls} }}", w=np.zeros(1 << 24, "float32"))
    result = run("-n", "-e", "Add(x, w: const) => Sub(x, reshape(w, [-1, 1])[:, 0])", path)
    path.unlink()
    assert ".data" in result.stdout + result.stderr
