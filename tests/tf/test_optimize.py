"""`std/optimize`, `std/nchw` and `std/nhwc`, judged by running graphs in TensorFlow."""

import time
from collections import Counter

import numpy as np
import pytest

from tests.command import CORPUS, run
from tests.tf.runtime import assert_same_outputs, build, outputs, read, tf

raw = tf.raw_ops


def seeded(*shape):
    return np.random.default_rng(shape).uniform(0.1, 1, shape).astype(np.float32)


def rewritten(folder, model, rules="optimize", **options):
    output = folder / f"{model.stem}.{rules}.pb"
    run("--rules", f"std/{rules}", model, "-o", output, **options)
    return output


def ops(path):
    return Counter(node.op for node in read(path).node)


@pytest.mark.parametrize(("op", "biases"), [(raw.DepthwiseConv2dNative, [b"NCHW"]), (raw.Conv2D, [])])
def test_a_new_bias_keeps_the_layout_and_control_inputs_go_last(op, biases, tmp_path):
    """TensorFlow aborts on a Conv2D and a BiasAdd with control inputs, so that batch norm must stay."""

    def make():
        x = tf.placeholder(tf.float32, [1, 3, 4, 4], "x")
        check = tf.debugging.Assert(tf.reduce_min(x) > 0, [x], name="check")
        conv = op(input=x, filter=seeded(1, 1, 3, 2), strides=[1, 1, 1, 1], padding="SAME", data_format="NCHW")
        k = tf.constant(seeded(conv.shape.as_list()[1]))
        with tf.control_dependencies([check]):
            norm = tf.nn.fused_batch_norm(conv, k, k, k, k, data_format="NCHW", is_training=False)[0]
        tf.nn.relu(norm, "y")

    before = build(tmp_path, make)
    after = rewritten(tmp_path, before)
    assert [node.attr["data_format"].s for node in read(after).node if node.op == "BiasAdd"] == biases
    assert all(node.input == sorted(node.input, key=lambda name: name[0] == "^") for node in read(after).node)
    assert_same_outputs(before, after, ["y"], x=seeded(1, 3, 4, 4))
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        outputs(after, ["y"], x=-seeded(1, 3, 4, 4))


def test_a_write_that_only_a_shared_shape_waits_for_still_runs(tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [None, 2, 3], "x")
        variable = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name="v")
        with tf.control_dependencies([raw.AssignVariableOp(resource=variable, value=7.0)]):
            batch = tf.shape(x)[:1]
        shape = tf.concat([batch, [6]], 0)
        for name, source in (("a", x), ("b", -x)):
            with tf.control_dependencies([tf.reshape(source, shape)]):
                raw.ReadVariableOp(resource=variable, dtype=tf.float32, name=name)

    after = rewritten(tmp_path, build(tmp_path, make))
    assert [outputs(after, [name], x=seeded(1, 2, 3))[0] for name in "ab"] == [7, 7]


def test_a_write_whose_result_gives_only_a_shape_still_runs(tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [2, 3], "x")
        variable = raw.VariableV2(shape=[], dtype=tf.float32)
        written = tf.reshape(raw.Assign(ref=variable, value=7.0), [1])
        tf.reshape(x, tf.concat([raw.Shape(input=written), [-1]], 0), "y")
        tf.negative(variable, "read")

    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(read(rewritten(tmp_path, build(tmp_path, make))), name="")
        assert session.run("y:0", {"x:0": seeded(2, 3)}).shape == (1, 6)
        assert session.run("read:0") == -7


@pytest.mark.parametrize(("order", "axis", "packs"), [([0, 1], 0, 0), ([1, 0], 0, 1), ([0, 1], 1, 1), ([0], 0, 1)])
def test_a_stack_of_parts_goes_only_if_it_is_the_whole(order, axis, packs, tmp_path):
    def make():
        parts = tf.unstack(tf.placeholder(tf.float32, [2, 2], "x"))
        tf.negative(tf.stack([tf.identity(parts[i]) for i in order], axis), "y")

    before = build(tmp_path, make)
    after = rewritten(tmp_path, before)
    assert ops(after)["Pack"] == packs
    assert_same_outputs(before, after, ["y"], x=seeded(2, 2))


def test_a_thousand_stacks(tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [2, 2], "x")
        for _ in range(1000):
            x = tf.negative(tf.stack([tf.identity(part) for part in tf.unstack(x)]))

    before = build(tmp_path, make)
    start = time.monotonic()
    after = rewritten(tmp_path, before, validate=False)
    assert time.monotonic() - start < 10
    assert ops(after) == {"Placeholder": 1, "Neg": 1000}


def test_dropout_that_keeps_everything(tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [None, 3], "x")
        keep = tf.constant(1.0)
        old = x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x), 0.0, 1.0))
        tf.negative(tf.nn.dropout(tf.tanh(old), rate=tf.identity(0.0)), "y")

    before = build(tmp_path, make)
    after = rewritten(tmp_path, before)
    assert ops(after) == {"Placeholder": 1, "Tanh": 1, "Neg": 1}
    assert_same_outputs(before, after, ["y"], x=seeded(2, 3))


def test_the_pivots_of_branches_and_loops_stay(tmp_path):
    def make():
        x = tf.placeholder(tf.float32, [], "x")
        chosen = tf.cond(x > 0, lambda: tf.constant(2.0), lambda: x * 1.0 + 3.0)
        tf.negative(tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, v * 2.0), [0, chosen])[1], "y")

    before = build(tmp_path, make, control_flow_v1=True)
    after = rewritten(tmp_path, before)
    for x in (-2, 2):
        assert_same_outputs(before, after, ["y"], x=x)


def test_folded_values_are_tensorflows(tmp_path):
    a, b = np.int32([7, -7, 7, -7, 0]), np.int32([2, 2, -2, -2, 3])
    floats, matrix = np.float32([-2.5, -0.5, 0, 0.5, 1.7]), seeded(2, 3)
    cases = [
        *(lambda op=op: op(x=a, y=b) for op in (raw.Div, raw.FloorDiv, raw.FloorMod, raw.NotEqual)),
        *(lambda op=op: op(x=floats, y=0.75) for op in (raw.Div, raw.FloorDiv, raw.FloorMod)),
        *(lambda to=to: raw.Cast(x=floats, DstT=to) for to in (tf.int32, tf.bool, tf.float16)),
        lambda: raw.Round(x=floats),
        lambda: raw.Range(start=7, limit=0, delta=-3),
        lambda: raw.Fill(dims=[2, 3], value=1.5),
        lambda: raw.ZerosLike(x=a),
        lambda: raw.Sum(input=matrix, axis=np.int32([])),
        lambda: raw.Max(input=matrix, axis=-1),
        lambda: raw.Select(condition=[True, False], x=seeded(2, 2), y=-seeded(2, 2)),
        lambda: raw.GatherV2(params=matrix, indices=[2, 0], axis=-1),
        lambda: raw.PadV2(input=matrix, paddings=[[0, 1], [2, 0]], constant_values=3.0),
        lambda: tf.constant(a)[-2::-2],
        lambda: tf.constant(a)[-1],
    ]
    before = build(tmp_path, lambda: [tf.identity(case(), f"y{i}") for i, case in enumerate(cases)])
    after = rewritten(tmp_path, before)
    assert set(ops(after)) <= {"Const", "Identity", "Select"}
    assert_same_outputs(before, after, [f"y{i}" for i in range(len(cases))])


def test_inferred_shapes_are_tensorflows(tmp_path):
    def make():
        x, w = tf.placeholder(tf.float32, [2, 9, 8, 4], "x"), seeded(3, 2, 4, 2)
        values = [
            tf.nn.conv2d(x, w, [2, 3], [[0, 0], [1, 2], [0, 3], [0, 0]]),
            tf.nn.conv2d(x, seeded(3, 2, 9, 5), 1, "VALID", data_format="NCHW", dilations=[2, 1]),
            raw.DepthwiseConv2dNative(input=x, filter=w, strides=[1, 2, 2, 1], padding="SAME"),
            tf.nn.conv2d_transpose(x, seeded(3, 3, 5, 4), [2, 18, 16, 5], 2),
            tf.nn.max_pool2d(x, [3, 2], [2, 1], "VALID"),
            tf.nn.avg_pool2d(x, 3, 2, "SAME", "NCHW"),
            tf.matmul(x, x, transpose_a=True),
            raw.ResizeBilinear(images=x, size=[3, 5]),
            x[1, None, ..., 5:0:-2, -3:],
            tf.slice(x, [0, 2, 0, 1], [1, -1, 3, -1]),
            tf.split(x, [2, -1], 1)[1],
            tf.split(x, 4, -2)[3],
            tf.gather(x, [[0], [1]], axis=2, batch_dims=1),
            tf.argmax(x, -2),
            tf.tile(tf.concat([x, x], -1), [1, 2, 1, 1]),
        ]
        tf.concat([raw.Shape(input=value) for value in values], 0, "y")

    before = build(tmp_path, make)
    after = rewritten(tmp_path, before)
    assert ops(after)["Shape"] == 0
    assert_same_outputs(before, after, ["y"], x=seeded(2, 9, 8, 4))


def feeds_of(graph):
    def feed(node):
        if node.attr["dtype"].type == tf.string:
            return tf.audio.encode_wav(seeded(16000, 1), 16000).numpy()
        if node.name == "keep_prob":
            return 1.0
        shape = tf.TensorShape(node.attr["shape"].shape)
        return seeded(*[d or (24 if i else 1) for i, d in enumerate(shape)] if shape.rank else [])

    return {node.name: feed(node) for node in graph.node if node.op == "Placeholder"}


def ends_of(graph):
    used = {name.lstrip("^").split(":")[0] for node in graph.node for name in node.input}
    return [node.name for node in graph.node if node.name not in used and node.op not in ("NoOp", "Const")]


@pytest.fixture
def frozen(corpus):
    return lambda name: corpus(name, "tf").with_suffix(".pb")


@pytest.mark.parametrize("name", ["face_mask_detection", "kws_crnn", "kws_ds_cnn", "lstm_frozen", "mtcnn"])
def test_real_graphs_keep_their_results_and_settle(name, frozen, tmp_path):
    before = frozen(name)
    after = rewritten(tmp_path, before, validate=False)
    assert ops(after).total() < ops(before).total()
    assert_same_outputs(before, after, ends_of(read(before)), 1e-3, **feeds_of(read(before)))
    assert rewritten(tmp_path, after, validate=False).read_bytes() == after.read_bytes()


def test_a_real_graph_goes_to_channels_first_and_back(frozen, tmp_path):
    before = frozen("face_mask_detection")
    there = rewritten(tmp_path, before, "nchw", validate=False)
    back = rewritten(tmp_path, there, "nhwc", validate=False)
    assert {node.attr["data_format"].s for node in read(there).node if node.op == "Conv2D"} == {b"NCHW"}
    assert ops(back)["Transpose"] == ops(before)["Transpose"]
    for after in (there, back):
        assert_same_outputs(before, after, ends_of(read(before)), 1e-3, **feeds_of(read(before)))


@pytest.mark.usefixtures("corpus")
@pytest.mark.parametrize(
    "name",
    [
        "control_flow_v1.pbtxt",
        "dtln_saved_model",
        "half_plus_two_saved_model",
        "if_op.pbtxt",
        "regression_ckpt.meta",
        "regression_saved_model",
        "regression_variables.pb",
    ],
)
def test_the_other_containers_keep_their_results(name, tmp_path):
    assert "same: " in run(CORPUS / "tf" / name, "--verify", "-o", tmp_path / name, validate=False).stdout
