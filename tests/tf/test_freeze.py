"""Variables become constants, and surgery on graphs."""

import json

import numpy as np
import pytest
from google.protobuf.internal.decoder import _DecodeVarint
from google.protobuf.internal.encoder import _VarintBytes

from tests.command import CORPUS, run
from tests.tf import runtime
from tests.tf.runtime import assert_same_outputs, build, ops, outputs, tf

X = np.float32([[1, -2, 3]])
STATE = {"VariableV2", "VarHandleOp", "ReadVariableOp", "Assign", "AssignVariableOp", "SaveV2", "RestoreV2"}


def trained(folder, use_resource, control_flow_v1=True, sharded=False, counts=False):
    """A checkpoint whose keys are not the variables' names, with an optimizer's ops and slots."""
    (tf.disable_control_flow_v2 if control_flow_v1 else tf.enable_control_flow_v2)()
    with tf.Graph().as_default(), tf.Session(config=runtime.CONFIG) as session:
        x = tf.placeholder(tf.float32, [None, 3], "x")
        w = tf.get_variable("w", initializer=np.eye(3, dtype="float32") + 0.5, use_resource=use_resource)
        rows = tf.get_variable("rows", initializer=np.float32([[1, 2, 3], [4, 5, 6]]), use_resource=use_resource)
        _, h = tf.while_loop(lambda i, _: i < 2, lambda i, v: (i + 1, tf.tanh(v @ w)), (0, x))
        with tf.control_dependencies([tf.assign_add(rows, tf.ones([2, 3]))] if counts else []):
            y = tf.add(h, tf.gather(rows, [1]), "y")
        train = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(tf.square(y), name="loss"))
        saver = tf.train.Saver({f"key{i}": v for i, v in enumerate(tf.global_variables())}, sharded=sharded)
        session.run(tf.global_variables_initializer())
        session.run(train, {x: X})
        saver.save(session, str(folder / "model"))
        runtime.save(folder / "graph.pb", session.graph_def)
    tf.enable_control_flow_v2()
    return folder / "model.meta"


def frozen(model, folder, *arguments):
    run(*arguments, "-e", "run freeze", model, "-o", folder / "frozen.pb")
    assert not STATE & set(json.loads(run("info", "--json", folder / "frozen.pb").stdout)["ops"])
    return folder / "frozen.pb"


@pytest.mark.parametrize(("use_resource", "control_flow_v1"), [(False, True), (True, True), (True, False)])
def test_a_checkpoint(use_resource, control_flow_v1, tmp_path):
    model = trained(tmp_path, use_resource, control_flow_v1, sharded=use_resource)
    after = frozen(model, tmp_path)
    training = ("gradients", "Adam") if control_flow_v1 else ("Adam",)
    assert not any(word in node.name for node in runtime.read(after).node for word in training)
    assert_same_outputs(model, after, ["y", "loss"], tolerance=0, x=X)
    after = frozen(tmp_path / "graph.pb", tmp_path, "--weights", tmp_path / "model.index")
    assert_same_outputs(model, after, ["y"], tolerance=0, x=X)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("command", [["--quiet"], ["cut", "--to", "y"]])
def test_an_edited_meta_graph_still_restores(use_resource, command, tmp_path):
    model = trained(tmp_path, use_resource)
    run(*command, model)
    assert_same_outputs(model, tmp_path / "model.rewritten.meta", ["y"], x=X)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_that_the_outputs_change_starts_with_its_value(use_resource, tmp_path):
    model = trained(tmp_path, use_resource, counts=True)
    after = tmp_path / "frozen.pb"
    assert 'saved values: "rows"' in run("-e", "run freeze", "--rules", "std/optimize", model, "-o", after).stderr
    run("-e", "run freeze", after, "-o", after)
    [first] = outputs(model, ["y"], x=X)
    with tf.Graph().as_default(), tf.Session(config=runtime.CONFIG) as session:
        tf.import_graph_def(runtime.read(after), name="")
        np.testing.assert_allclose([session.run("y:0", {"x:0": X}) for _ in "12"], [first, first + 1], rtol=1e-6)


@pytest.mark.parametrize("use_resource", [False, True])
def test_two_nodes_with_one_shared_name_are_one_variable(use_resource, tmp_path):
    with tf.Graph().as_default(), tf.Session(config=runtime.CONFIG) as session:
        x = tf.placeholder(tf.float32, [None, 3], "x")
        total = tf.get_variable("total", initializer=np.float32([1, 2, 3]), use_resource=use_resource)
        make = tf.raw_ops.VarHandleOp if use_resource else tf.raw_ops.VariableV2
        twin = make(dtype=tf.float32, shape=[3], shared_name="total", name="twin")
        with tf.control_dependencies([tf.assign_add(total, tf.ones([3]))]):
            tf.add(x, tf.raw_ops.ReadVariableOp(resource=twin, dtype=tf.float32) if use_resource else twin, "y")
        session.run(total.initializer)
        tf.train.Saver().save(session, str(tmp_path / "model"))
    run("-e", "run freeze", tmp_path / "model.meta", "-o", tmp_path / "frozen.pb")
    np.testing.assert_array_equal(outputs(tmp_path / "frozen.pb", ["y"], x=X)[0], X + np.float32([2, 3, 4]))


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def test_an_index_that_is_compressed_as_early_versions_did(tmp_path):
    model = trained(tmp_path, False)
    index = (tmp_path / "model.index").read_bytes()
    # The footer has two handles, and the second is that of the block to pack again.
    numbers, position = [], len(index) - 48
    for _ in range(4):
        number, position = _DecodeVarint(index, position)
        numbers.append(number)
    block = index[numbers[2] :][: numbers[3]]
    packed = _VarintBytes(len(block)) + bytes([len(block) - 1 << 2]) + block
    handles = b"".join(map(_VarintBytes, [*numbers[:3], len(packed)])).ljust(40, b"\0")
    stored = packed + b"\1"
    (tmp_path / "model.index").write_bytes(index[: numbers[2]] + stored + checksum(stored) + handles + index[-8:])
    assert_same_outputs(model, frozen(model, tmp_path), ["y"], tolerance=0, x=X)


def test_what_cannot_be_frozen(tmp_path):
    def message(model, *arguments):
        return run("-e", "run freeze", model, *arguments, status=2).stderr

    model = trained(tmp_path, True)
    assert "--weights" in message(tmp_path / "graph.pb")
    shard = tmp_path / "model.data-00000-of-00001"
    data = shard.read_bytes()
    shard.write_bytes(bytes(byte ^ 1 for byte in data))
    assert "its checksum is wrong" in message(model)
    shard.write_bytes(data[:4])
    assert "cut short" in message(model)
    shard.unlink()
    assert f"cannot read {shard}: No such file" in message(model)
    (tmp_path / "model.index").write_bytes(b"nothing")
    assert "no checkpoint's index" in message(model)


@pytest.mark.parametrize(
    ("name", "fetch", "feeds"),
    [
        ("regression_ckpt.meta", "pred", {"X": X}),
        ("regression_saved_model", "pred", {"X": X}),
        ("half_plus_two_saved_model", "StatefulPartitionedCall_5", {"serving_default_x": [3]}),
        ("dtln_saved_model", "StatefulPartitionedCall", {"serving_default_input_1": np.sin([np.arange(512)])}),
    ],
)
@pytest.mark.usefixtures("corpus")
def test_real_models(name, fetch, feeds, tmp_path):
    model = CORPUS / "tf" / name
    run("-e", "run freeze", model, "-o", tmp_path / "frozen.pb", validate=False)
    # The states of its four LSTMs change with each run.
    assert sum(op in ("VarHandleOp", "VariableV2") for op in ops(tmp_path / "frozen.pb")) == 8 * ("dtln" in name)
    assert_same_outputs(model, tmp_path / "frozen.pb", [fetch], **feeds)


@pytest.fixture
def forked(tmp_path):
    def make():
        a, b = tf.split(tf.sin(tf.placeholder(tf.float32, [None, 4], "x"), "wave"), 2, 1, name="halves")
        _, c = tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, v * [2.0, 0.5]), (0, a))
        tf.tanh(tf.add(c, b, "sum"), "y")

    return build(tmp_path, make, control_flow_v1=True)


@pytest.mark.parametrize("tail_first", [False, True])
@pytest.mark.parametrize("names", [["wave:0"], ["halves", "halves:1"], ["sum"]])
def test_cut_and_join(names, tail_first, forked):
    halves = [forked.with_name("head.pb"), forked.with_name("tail.pb")]
    for half, option in zip(halves, ["--to", "--from"], strict=True):
        run("cut", forked, *[f"{option}={name}" for name in names], "-o", half)
    run("join", *(halves[::-1] if tail_first else halves), "-o", forked.with_name("whole.pb"))
    assert_same_outputs(forked, forked.with_name("whole.pb"), ["y"], tolerance=0, x=[[1, 2, 3, 4]])


@pytest.mark.parametrize("control_flow_v1", [True, False])
def test_a_loop_joins_its_own_copy(control_flow_v1, tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [], "x")
        tf.identity(tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, v * 2), (0, x))[1], "y")

    model = build(tmp_path, make, control_flow_v1=control_flow_v1)
    run("join", model, model, "--connect", "y=x", "-o", tmp_path / "twice.pb")
    assert outputs(tmp_path / "twice.pb", ["y"], x=1) == [64]


def test_joined_graphs_keep_their_queues_apart(tmp_path):
    def make():
        queue = tf.FIFOQueue(9, tf.int32, shared_name="queue")
        x = tf.placeholder(tf.int32, [], "x")
        with tf.control_dependencies([queue.enqueue(x)]):
            tf.add(x, queue.size(), "y")

    model = build(tmp_path, make)
    run("join", model, model, "--connect", "y=x", "-o", tmp_path / "twice.pb")
    assert outputs(tmp_path / "twice.pb", ["y"], x=0) == [2]


def test_fuse(forked):
    region = ["--from", "x", "--to", "halves", "--to", "halves:1"]
    run("fuse", forked, *region, "--op", "Front", "--attr", "_output_quantized=true", "--no-constants")
    [node] = [node for node in runtime.read(forked.with_suffix(".rewritten.pb")).node if node.op == "Front"]
    assert (node.name, node.input, node.attr["_output_types"].list.type) == ("halves", ["x"], [1, 1])
    assert node.attr["_output_quantized"].b
    run("fuse", forked, *region, "--function", "front")
    assert "Sin" not in ops(forked.with_suffix(".rewritten.pb"))
    assert_same_outputs(forked, forked.with_suffix(".rewritten.pb"), ["y"], tolerance=0, x=[[1, 2, 3, 4]])


def test_a_new_batch_size_reaches_through_a_reshape(tmp_path):
    model = build(tmp_path, lambda: tf.reshape(tf.placeholder(tf.float32, [1, 2, 2], "x"), [1, 4], "y"))
    run("shape", model, "x=batch,2,2", "-o", model)
    assert outputs(model, ["y"], x=np.ones([3, 2, 2]))[0].shape == (3, 4)


def test_strings_are_not_joined_either_way_round(tmp_path):
    model = build(tmp_path, lambda: tf.add("a", tf.placeholder(tf.string, [], "x"), "y"))
    assert run("find", "--count", "(Add | AddV2)(_, _: const)", model, status=1).stdout == "0\n"


def test_info_gives_likely_inputs_and_outputs(forked):
    info = json.loads(run("info", "--json", forked, "--to", "halves:1").stdout)
    assert info["inputs"] == [{"name": "x", "dtype": "f32", "shape": [-1, 4]}]
    assert info["outputs"] == [{"name": "halves:1", "dtype": "f32", "shape": [-1, 2]}]
    assert info["ops"] == {"Sin": 1, "Split": 1}
