"""Corners of what a GraphDef means, judged by TensorFlow."""

import numpy as np
import pytest
import tensorflow
from google.protobuf import text_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.command import run
from tests.tf.runtime import assert_same_outputs, build, ops, outputs, read, save, tf

X = np.float32([[1, 2], [3, 4]])
raw = tf.raw_ops


def fed(name="x", shape=(2, 2), dtype=tf.float32):
    return tf.placeholder(dtype, shape, name)


def rewritten(before, pack="optimize"):
    after = before.with_suffix(".after.pb")
    run("--rules", f"std/{pack}", before, "-o", after)
    return after


@pytest.mark.parametrize(
    ("pack", "step"),
    [
        ("optimize", lambda x: x + 0),
        ("optimize", lambda x: tf.reshape(x, raw.Shape(input=x))),
        ("optimize", lambda x: tf.reshape(tf.reshape(x, [-1]), [2, 2])),
        ("optimize", lambda x: tf.matmul(x, X) * 2),
        ("nhwc", lambda x: tf.transpose(x, [0, 1])),
        ("nhwc", lambda x: tf.transpose(tf.transpose(x, [1, 0]) + 1, [1, 0])),
    ],
)
def test_a_control_edge_on_an_operand_that_goes(pack, step, tmp_path):
    """TensorFlow gives an op no control edge that one of its operands has, so only the 0 of `x + 0` has it."""

    def make():
        x = fed(shape=[None, 2])
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_min(x) > 0, [x])]):
            y = step(x)
        tf.negative(y, "y")

    before = build(tmp_path, make)
    after = rewritten(before, pack)
    assert_same_outputs(before, after, ["y"], x=X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        outputs(after, ["y"], x=-X)


def test_outputs_are_still_outputs_on_the_next_run(tmp_path):
    def make():
        x = fed()
        logits = tf.square(x)
        tf.identity(logits, "logits")
        tf.nn.softmax(logits, name="scores")
        tf.tanh(x, "first")
        tf.negative(tf.identity(tf.tanh(x)), "second")

    before = build(tmp_path, make)
    after = rewritten(before)
    listed = [line.split('"')[1] for line in run("info", after).stdout.splitlines() if line.startswith("output")]
    assert sorted(listed) == ["first", "logits", "scores", "second"]
    assert_same_outputs(before, rewritten(after), listed, x=X)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_the_lowest_integer_is_divided_towards_zero(dtype, tmp_path):
    lowest = np.iinfo(dtype).min
    a, b = dtype([lowest, lowest, lowest, 5, -6]), dtype([3, -53, lowest, lowest, 3])
    before = build(tmp_path, lambda: raw.Div(x=a, y=b, name="y"))
    after = rewritten(before)
    assert ops(after) == []
    assert outputs(after, ["y"])[0].tolist() == outputs(before, ["y"])[0].tolist()


def test_a_case_that_freezing_has_lowered(tmp_path):
    @tensorflow.function(input_signature=[tf.TensorSpec([2, 2], name="x"), tf.TensorSpec([], tf.int32, "index")])
    def choose(x, index):
        return tf.switch_case(index, [lambda: tf.constant(X), lambda: x + 0, lambda: tf.constant(-X)])

    frozen = convert_variables_to_constants_v2(choose.get_concrete_function(), lower_control_flow=True)
    before = save(tmp_path / "model.pb", frozen.graph.as_graph_def())
    assert "_SwitchN" in ops(before)
    after = rewritten(before)
    for index in range(4):
        assert_same_outputs(before, after, ["Identity"], x=X, index=index)


def test_a_trigger_outlives_the_branch_that_it_waits_for(tmp_path):
    def make():
        x = fed()
        with tf.control_dependencies([tf.square(raw.Switch(data=x, pred=True)[0])]):
            trigger = raw.ControlTrigger()
        with tf.control_dependencies([trigger]):
            tf.negative(x, "y")

    before = build(tmp_path, make)
    assert_same_outputs(before, rewritten(before), ["y"], x=X)


def test_what_waits_for_a_removed_op_is_not_drawn_into_a_branch(tmp_path):
    def make():
        x = fed()
        negated = tf.negative(x)
        with tf.control_dependencies([negated]):
            tf.exp(x, "y")
        no, yes = raw.Switch(data=x, pred=fed("flag", [], tf.bool))
        raw.Merge(inputs=[no, yes + negated], name="z")

    before, after = build(tmp_path, make), tmp_path / "after.pb"
    run("-e", "rule r [shared]: AddV2(a, Neg(b)) => Sub(a, b)", before, "-o", after)
    assert_same_outputs(before, after, ["y", "z"], x=X, flag=False)


def test_a_call_in_a_branch_stays_in_it(tmp_path):
    def make():
        x = fed()
        constant, negated = tf.function(lambda v: tf.constant(X)), tf.function(lambda v: -v)
        no, yes = raw.Switch(data=x, pred=fed("flag", [], tf.bool))
        tf.square(raw.Merge(inputs=[constant(no), negated(yes)])[0], "y")

    before = build(tmp_path, make)
    after = rewritten(before, "inline")
    assert ops(after).count("PartitionedCall") == 1
    for flag in (False, True):
        assert_same_outputs(before, after, ["y"], x=2 * X, flag=flag)


def test_ops_that_draw_or_change_their_operand_are_not_merged(tmp_path):
    """The registry calls neither stateful."""

    def make():
        x = fed(shape=[1, 40, 40, 1])
        pools = [raw.FractionalMaxPool(value=x, pooling_ratio=[1, 1.5, 1.5, 1])[0] for _ in range(2)]
        tf.subtract(*pools, "gap")
        total = raw.DeepCopy(x=tf.zeros([1]))
        tf.add(*[raw.InplaceAdd(x=total, i=[0], v=[1.0]) for _ in range(2)], "y")

    before = build(tmp_path, make)
    after = rewritten(before)
    gap, y = outputs(after, ["gap", "y"], x=np.arange(1600).reshape(1, 40, 40, 1))
    assert gap.any()
    assert y == outputs(before, ["y"])[0]


def parsed(folder, text):
    return save(folder / "model.pb", text_format.Parse(text.replace("F32", "value {type: DT_FLOAT}"), tf.GraphDef()))


def test_two_old_placeholders_stay_two(tmp_path):
    attributes = 'op: "PlaceholderV2" attr {key: "dtype" F32} attr {key: "shape" value {shape {}}}'
    before = parsed(
        tmp_path,
        f"""node {{name: "a" {attributes}}} node {{name: "b" {attributes}}} versions {{producer: 21}}
        node {{name: "y" op: "Sub" input: ["a", "b"] attr {{key: "T" F32}}}}""",
    )
    assert outputs(rewritten(before), ["y"], a=5, b=2) == [3]


@pytest.mark.parametrize("pack", ["optimize", "inline"])
def test_a_function_names_a_whole_list_and_the_first_item_of_an_input(pack, tmp_path):
    before = parsed(
        tmp_path,
        """node {name: "x" op: "Placeholder" attr {key: "dtype" F32}}
        node {name: "y" op: "PartitionedCall" input: "x" attr {key: "f" value {func {name: "total"}}}
              attr {key: "Tin" value {list {type: DT_FLOAT}}} attr {key: "Tout" value {list {type: DT_FLOAT}}}}
        library {function {
          signature {name: "total" input_arg {name: "a" type: DT_FLOAT} output_arg {name: "r" type: DT_FLOAT}}
          node_def {name: "same" op: "Identity" input: "a:0" attr {key: "T" F32}}
          node_def {name: "rows" op: "Unpack" input: "same:output" attr {key: "T" F32} attr {key: "num" value {i: 2}}}
          node_def {name: "sum" op: "AddN" input: "rows:output" attr {key: "T" F32} attr {key: "N" value {i: 2}}}
          ret {key: "r" value: "sum:sum"}}}""",
    )
    after = rewritten(before, pack)
    assert read(after) != read(before)
    assert_same_outputs(before, after, ["y"], x=X)
