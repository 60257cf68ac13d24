"""GraphDef, MetaGraphDef and SavedModel, read and written."""

import json
import shutil

import numpy as np
import pytest
import tensorflow

from tests.command import run
from tests.tf import runtime
from tests.tf.runtime import assert_same_outputs, build, ops, outputs, tf

DROP_PAIR = ["-e", "Neg(Neg(x)) => x"]
X = np.float32([1, -2, 3])


def pair(x):
    return tf.negative(tf.negative(x))


def fed(name="x", shape=(3,), dtype=tf.float32):
    return tf.placeholder(dtype, shape, name)


def edited(before, *arguments, name=None):
    after = before.with_name(name or f"after{before.suffix}")
    run(*(arguments or DROP_PAIR), before, "-o", after)
    return after


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def plain(tmp_path):
    return build(tmp_path, lambda: tf.add(pair(fed()), [1.0, 2.0, 3.0], "y"))


@pytest.fixture
def saved(tmp_path):
    """A version-2 SavedModel with variables, a loop, a table and an asset."""
    (tmp_path / "words.txt").write_text("a\nb\nc\n")
    module = tensorflow.Module()
    module.scale = tensorflow.Variable([2.0, 3.0, 4.0])
    module.rows = tensorflow.Variable(np.arange(12, dtype="float32").reshape(4, 3))
    module.shift = tensorflow.constant([0.5] * 3)
    file = tensorflow.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    module.table = tensorflow.lookup.StaticHashTable(file, 0)

    @tensorflow.function(input_signature=[tf.TensorSpec([3], name="x")])
    def serve(x):
        _, y = tensorflow.while_loop(lambda i, _: i < 2, lambda i, v: (i + 1, pair(v) * module.scale), (0, x))
        return {"y": y + tf.gather(module.rows, module.table.lookup(tf.constant("c"))) + module.shift}

    module.serve = serve
    tensorflow.saved_model.save(module, str(tmp_path / "saved"), signatures=serve)
    return tmp_path / "saved"


def served(folder):
    loaded = tensorflow.saved_model.load(str(folder))
    return {key: value.numpy().tolist() for key, value in loaded.signatures["serving_default"](x=X).items()}


SERVED = {"y": [10.5, -10.5, 56.5]}


@pytest.mark.parametrize("source", [".pb", ".pbtxt"])
@pytest.mark.parametrize("target", [".pb", ".pbtxt"])
def test_binary_and_text(source, target, plain):
    before = runtime.save(plain.with_suffix(source), runtime.read(plain))
    after = edited(before, name=f"after{target}")
    assert ops(after) == ["AddV2"]
    assert_same_outputs(before, after, ["y"], x=X)
    same = edited(before, "-e", "Sin(x) => x", name=f"same{target}")
    assert runtime.read(same) == runtime.read(before)
    assert source != target or same.read_bytes() == before.read_bytes()


def test_unsorted_nodes_short_lists_and_stripped_defaults(tmp_path):
    (before := tmp_path / "model.pbtxt").write_text("""
        node { name: "y" op: "LeakyRelu" input: "m:0" }
        node { name: "m" op: "Mul" input: "x" input: "c" attr { key: "T" value { type: DT_FLOAT } } }
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value {
          tensor { dtype: DT_FLOAT tensor_shape { dim { size: 3 } } float_val: 1 float_val: 2 } } } }
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
          attr { key: "shape" value { shape {} } } }""")
    after = edited(before, "-e", "LeakyRelu(Mul(x, c: const), alpha=a) => Maximum(Mul(x, c), Mul(x, c * a))")
    np.testing.assert_allclose(outputs(after, ["y"], x=X)[0], [1, -0.8, 6])


def test_a_constant_of_one_number_stays_small(tmp_path):
    before = build(tmp_path, lambda: tf.add(fed(shape=[]), tf.constant(2.0, shape=[500, 500]), "y"))
    after = edited(before, "-e", "AddV2(x, c: const) => Sub(x, -c)")
    assert after.stat().st_size < 400
    assert_same_outputs(before, after, ["y"], x=1)


def test_outputs_of_several_results_keep_their_ports(tmp_path):
    before = build(tmp_path, lambda: tf.unstack(tf.stack([tf.sin(fed()), fed("z")]), name="parts"))
    rule = "rule r { match { *ys = Unpack(Pack(*xs), num=_) }\n replace { *ys = xs } }"
    after = edited(before, "-e", rule)
    assert "Pack" not in ops(after)
    assert_same_outputs(before, after, ["parts:0", "parts:1"], x=X, z=-X)


def test_control_inputs_move_and_go_last(tmp_path):
    def make():
        x, cosine = fed(), tf.cos(fed("z"))
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x < 5), [x])]):
            tf.square(x, "y")
            tf.negative(tf.negative(cosine), "out")

    after = edited(build(tmp_path, make), "-e", "Square(x) => Mul(x, x)", *DROP_PAIR)
    [y] = [node for node in runtime.read(after).node if node.name == "y"]
    assert (y.op, y.input[:2], y.input[2][0]) == ("Mul", ["x", "x"], "^")
    for name in ("y", "out"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            outputs(after, [name], x=X + 5, z=X)


def test_colocation_and_devices(tmp_path):
    def make():
        with tf.device("/job:far/device:GPU:3"):
            inner = tf.negative(fed(), "inner")
            kept = tf.square(tf.negative(inner) + 1, "kept")
        with tf.colocate_with(inner), tf.colocate_with(kept):
            tf.sin(kept, "y")

    before = build(tmp_path, make)
    nodes = {n.name: n for n in runtime.read(edited(before, *DROP_PAIR, "-e", "Square(x) => Mul(x, x)")).node}
    assert nodes["kept"].device == "/job:far/device:GPU:3"
    assert b"loc:@inner" not in nodes["y"].attr["_class"].list.s
    cleared = edited(before, "--rules", "std/clear_devices")
    assert not any(node.device for node in runtime.read(cleared).node)
    np.testing.assert_allclose(outputs(cleared, ["y"], x=X)[0], np.sin((X + 1) ** 2), atol=1e-6)


def test_devices_go_from_a_graph_without_values(tmp_path):
    (before := tmp_path / "model.pbtxt").write_text('node { name: "a" op: "NoOp" device: "/gpu:0" }')
    assert [(n.name, n.device) for n in runtime.read(edited(before, "--rules", "std/clear_devices")).node] == [
        ("a", "")
    ]


def flow():
    x = fed()
    ones = tf.constant([1.0, 1.0, 1.0])
    y = tf.cond(fed("flag", [], tf.bool), lambda: tf.shape(pair(x))[0] + 1, lambda: tf.constant(2) * 5)
    body = lambda i, v, c: (i + 1, tf.square(pair(v)) / 4 + ones * 2.0, tf.constant(3.0) + 4.0)  # noqa: E731
    _, v, c = tf.while_loop(lambda i, *_: i < y, body, (0, x, 0.0))
    tf.identity(tf.tanh(v / 100) + c + tf.cast(y, tf.float32), "y")


@pytest.mark.parametrize("control_flow_v1", [True, False])
@pytest.mark.parametrize(
    "rules", [DROP_PAIR, ["-e", "Square(x) => Pow(x, Neg(-2.0))"], ["-e", "run fold\nrun cse\nrun prune"], ["--quiet"]]
)
def test_rules_apply_in_branches_and_loops(control_flow_v1, rules, tmp_path):
    before = build(tmp_path, flow, control_flow_v1=control_flow_v1)
    after = edited(before, *rules)
    assert after.read_bytes() != before.read_bytes()
    for flag in (False, True):
        assert_same_outputs(before, after, ["y"], x=X / 10, flag=flag)


@pytest.mark.parametrize("flag", [False, True])
def test_a_fixed_flag_removes_the_other_branch(flag, tmp_path):
    before = build(tmp_path, flow, control_flow_v1=True)
    after = edited(before, "-e", f'x := Input(name="flag") => {str(flag).lower()}', "-e", "run prune")
    assert ops(after).count("Merge") == ops(before).count("Merge") - 1
    np.testing.assert_equal(outputs(after, ["y"], x=X / 10), outputs(before, ["y"], x=X / 10, flag=flag))


def test_unknown_ops_pass_through(plain):
    graph = runtime.read(plain)
    graph.node.add(name="odd", op="Odd", input=["y"]).attr["size"].i = 3
    graph.node.add(name="z", op="Identity", input=["odd:2"]).attr["T"].type = 1
    before = runtime.save(plain, graph)
    assert run("find", "--count", "match { a, b, c = custom.Odd(_, size=3) }", before).stdout == "1\n"
    assert list(runtime.read(edited(before)).node)[-2:] == list(graph.node)[-2:]


def test_a_saved_model_comes_back_whole(saved):
    run("-e", "Sin(x) => x", saved)
    assert contents(saved.with_suffix(".rewritten")) == contents(saved)


@pytest.mark.parametrize("rules", [DROP_PAIR, ["--quiet"]])
@pytest.mark.parametrize("target", ["after", "saved"])
def test_an_edited_saved_model_loads_both_ways(rules, target, saved):
    after = edited(saved, *rules, name=target)
    assert rules != DROP_PAIR or run("find", "--count", "Neg(_)", after, status=1).stdout == "0\n"
    assert served(after) == SERVED
    loaded = tensorflow.saved_model.load(str(after))
    assert loaded.serve(X)["y"].numpy().tolist() == SERVED["y"]
    assert outputs(after, [fetch(after)], serving_default_x=X)[0].tolist() == SERVED["y"]


def fetch(model):
    return json.loads(run("info", "--json", model).stdout)["outputs"][0]["name"]


def test_signatures_follow_the_interface(saved):
    assert served(edited(saved, "-e", 'run rename("y", "scores")', name="renamed")) == {"scores": SERVED["y"]}
    assert served(edited(saved, "-e", "rule r [once]: Output(x) => Output(Abs(x))")) == {"y": [10.5, 10.5, 56.5]}


def test_a_frozen_saved_model_keeps_its_table(saved):
    after = edited(saved, "-e", "run freeze")
    assert not (after / "variables").exists()
    left = json.loads(run("info", "--json", after).stdout)["ops"]
    assert (left["VarHandleOp"], left.get("SaveV2")) == (1, None)  # that one holds the asset's path
    assert served(after) == SERVED


def test_a_graph_becomes_a_saved_model(plain):
    (plain.parent / "out").mkdir()
    run(*DROP_PAIR, plain, "-o", plain.parent / "out/saved_model.pb")
    assert served(plain.parent / "out") == {"y": [2, 0, 6]}


def test_a_link_out_of_the_folder_is_not_followed(saved):
    (saved / "assets/more.txt").symlink_to(saved.with_name("words.txt"))
    assert "leads out of the model's folder" in run(saved, status=2).stderr
    assert not saved.with_suffix(".rewritten").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('node { name: "a" op: "Neg" input: "b" }', 'Neg "a": there is no node "b"'),
        ('node { name: "a" op: "Neg" input: "a" }', "depends on its own result"),
        ('node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }', 'two nodes are named "a"'),
        ('node { name: "a" op: "Placeholder" } node { name: "b" op: "Neg" input: "a:1" }', "that node has 1 result"),
        ('node { name: "a" op: "Neg" }', "it needs 1 input, but has 0"),
        ('node { name: "a" op: "Const" }', "it has no value"),
        ('node { name: "a" op: "\\006" }', "which is no name"),
        (
            'node { name: "a" op: "VarHandleOp" }'
            'node { name: "b" op: "ReadVariableOp" input: "a" attr { key: "dtype" value { s: "f" } } }',
            'ReadVariableOp "b" does not fit its op',
        ),
        ('node { name: "a"\n opp: "Neg" }', "line 2, column"),
    ],
)
def test_a_broken_graph_is_an_error(text, message, tmp_path):
    (tmp_path / "model.pbtxt").write_text(text)
    assert message in run(tmp_path / "model.pbtxt", status=2).stderr


def test_damage_is_an_error_and_no_crash(saved, tmp_path):
    data = (saved / "saved_model.pb").read_bytes()
    random = np.random.default_rng(0)
    shutil.copytree(saved, tmp_path / "bad")
    for _ in range(150):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        (tmp_path / "bad/saved_model.pb").write_bytes(damaged)
        result = run(
            "-n", "-e", "run freeze", "--rules", "std/optimize", tmp_path / "bad", status=None, errors="replace"
        )
        assert result.returncode in (0, 2), result.stderr
        assert "internal" not in result.stderr
    (tmp_path / "bad/saved_model.pb").write_bytes(data[:-99])
    assert "cut short" in run(tmp_path / "bad", status=2).stderr
