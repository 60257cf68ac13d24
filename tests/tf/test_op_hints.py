"""`std/op_hints`, on graphs that TensorFlow's OpHint marks, judged by its `convert_op_hints_to_stubs`."""

import re
import time

import pytest
import tensorflow as tf
from tensorflow.lite.python.op_hint import OpHint, convert_op_hints_to_stubs

from tests.command import run

v1 = tf.compat.v1

MAPPING = {
    "parent_first_child_input": [{"parent_ophint_input_index": 0, "first_child_ophint_input_index": 0}],
    "parent_last_child_output": [{"parent_output_index": 0, "child_output_index": -1}],
    "internal_children_input_output": [{"child_input_index": 0, "child_output_index": -1}],
}


def graph_def(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def()


def placeholder(name="x", shape=(2, 3)):
    return v1.placeholder(tf.float32, shape, name)


def hinted(name, body, *inputs):
    hint = OpHint(name)
    return hint.add_output(body(*hint.add_inputs(*inputs)))


@pytest.fixture
def convert(tmp_path):
    def stubs(graph, status=0):
        (tmp_path / "in.pb").write_bytes(graph.SerializeToString())
        result = run("--rules", "std/op_hints", "in.pb", "-o", "out.pb", status=status, cwd=tmp_path)
        return result.stderr if status else v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())

    return stubs


def wiring(graph, output="y"):
    """The expression that computes `output`. An Identity that is no marker does not count."""
    nodes = {node.name: node for node in graph.node}
    assert len(nodes) == len(graph.node)
    assert all(name.lstrip("^").split(":")[0] in nodes for node in graph.node for name in node.input)
    return expression(nodes, output)


def expression(nodes, name):
    node = nodes[name.split(":")[0]]
    index = int(name.split(":")[-1]) if ":" in name else 0
    if node.op == "Const":
        return tf.make_ndarray(node.attr["value"].tensor).tolist()
    operands = [expression(nodes, operand) for operand in node.input if not operand.startswith("^")]
    if node.op == "Identity" and "_tflite_function_uuid" not in node.attr:
        return operands[0]
    return node.op, node.name, index, list(node.attr["_tflite_input_indices"].list.i), operands


def theirs(graph):
    result = convert_op_hints_to_stubs(graph_def=v1.GraphDef.FromString(graph.SerializeToString()))
    return expression({node.name: node for node in result.node}, "y")


def only(graph, op):
    (node,) = (node for node in graph.node if node.op == op)
    return node


def simple():
    tf.exp(hinted("Swish", lambda x, scale: x * tf.sigmoid(x * scale + 1), -placeholder(), tf.constant(2.0)), "y")


def gaps():
    hint = OpHint("Gaps")
    a, b = hint.add_input(placeholder("a"), index_override=3), hint.add_input(placeholder("b"), index_override=1)
    total = hint.add_output(a + b, index_override=2)
    tf.add(total, tf.cast(hint.add_output(tf.cast(a, tf.int32), index_override=0), tf.float32), "y")


def recurrent_layer(name, steps, state):
    hint, outputs = OpHint(name), []
    weights = tf.constant([1.0, 2.0, 3.0])
    for step in steps:
        x = hint.add_input(step, tag="x", aggregate="stack")
        w = hint.add_input(weights, tag="w", aggregate="first")
        h = tf.tanh(x * w + hint.add_input(tf.identity(state), tag="state", aggregate="first"))
        outputs.append(hint.add_output(h, tag="h", aggregate="stack"))
        state = hint.add_output(h, tag="state", aggregate="last")
    return outputs, state


def unrolled():
    outputs, state = recurrent_layer("Rnn", [placeholder(f"x{i}") for i in range(3)], placeholder("state"))
    tf.add_n([*outputs, state], "y")


def stack_of_one():
    outputs, state = recurrent_layer("Rnn", [placeholder()], placeholder("state"))
    tf.add(outputs[0], state, "y")


def chained():
    first = hinted("First", tf.sin, placeholder())
    tf.exp(hinted("Second", tf.add, first, hinted("First", tf.cos, first)), "y")


def nested():
    tf.exp(hinted("Outer", lambda x: -hinted("Inner", tf.sin, x + 1), placeholder()), "y")


def with_assertion():
    def body(x):
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x > 0), [x])]):
            return tf.sqrt(x)

    tf.exp(hinted("Root", body, placeholder()), "y")


def with_old_control_flow():
    def body(x):
        base = v1.cond(tf.reduce_all(x > 0), lambda: x + 1, lambda: -x)
        return v1.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, h * base), (0, x))[1]

    v1.disable_control_flow_v2()
    try:
        tf.exp(hinted("Power", body, placeholder()), "y")
    finally:
        v1.enable_control_flow_v2()


def children_in_loop():
    v1.enable_control_flow_v2()
    weights = tf.negative(placeholder("weights"))
    parent = OpHint("Parent", level=2, children_inputs_mappings=MAPPING)

    def step(i, h):
        return i + 1, hinted("Second", tf.add, hinted("First", tf.multiply, h, weights), tf.constant(5.0))

    tf.exp(parent.add_output(tf.while_loop(lambda i, _: i < 3, step, (0, parent.add_input(placeholder())))[1]), "y")


@pytest.mark.parametrize(
    "build",
    [simple, gaps, unrolled, stack_of_one, chained, nested, with_assertion, with_old_control_flow, children_in_loop],
)
def test_wires_stubs_as_tensorflow_does(convert, build):
    graph = graph_def(build)
    ours = convert(graph)
    assert wiring(ours) == theirs(graph)
    assert not {"Sigmoid", "Tanh", "Sin", "Mul", "Assert", "Merge", "While", "StatelessWhile"} & {
        node.op for node in ours.node
    }
    assert convert(ours) == ours


def test_states_the_types_of_the_results(convert):
    stub = only(convert(graph_def(gaps)), "Gaps")
    assert list(stub.attr["_output_types"].list.type) == [
        t.as_datatype_enum for t in (tf.int32, tf.float32, tf.float32)
    ]
    assert stub.attr["_output_quantized"].WhichOneof("value") == "b" and not stub.attr["_output_quantized"].b


def test_stacks_between_stubs_cancel(convert):
    def build():
        steps, _ = recurrent_layer("Lower", [placeholder(f"x{i}") for i in range(3)], placeholder("a"))
        tf.add_n(recurrent_layer("Upper", steps, placeholder("b"))[0], "y")

    graph = graph_def(build)
    ours = convert(graph)
    assert only(ours, "Upper").input[0] == only(ours, "Lower").name
    assert wiring(ours) == theirs(graph)


def test_resolves_children_outside_loops(convert):
    def build():
        parent = OpHint("Parent", level=2, children_inputs_mappings=MAPPING)
        x = parent.add_input(placeholder())
        weights = -placeholder("weights")
        tf.exp(weights, "also_reads_the_weights")
        inner = hinted("Second", tf.add, -hinted("First", tf.sin, -x), weights)
        tf.exp(parent.add_output(-inner), "y")

    ops, node = [], wiring(convert(graph_def(build)))
    while node:
        ops.append(node[0])
        node = node[-1] and node[-1][0]
    assert ops == ["Exp", "Identity", "Second", "Identity", "First", "Identity", "Placeholder"]


def unmarked_input():
    other = tf.negative(placeholder("other"), "unmarked")
    hinted("Open", lambda x: tf.add(x, other, "sum"), placeholder())


def unmarked_output():
    def body(x):
        inner = tf.sin(x, "inner")
        tf.exp(inner, "outsider")
        return -inner

    hinted("Open", body, placeholder())


def cycle():
    hint = OpHint("Cycle")
    hint.add_output(-hint.add_input(hint.add_output(-hint.add_input(placeholder()))))


def childless():
    parent = OpHint("Parent", level=2, children_inputs_mappings=MAPPING)
    parent.add_output(-parent.add_input(placeholder()))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (unmarked_input, 'not closed: AddV2 "sum" reads "unmarked"'),
        (unmarked_output, 'not closed: "inner" is also needed by Exp "outsider"'),
        (cycle, "would make a cycle"),
        (childless, "holds no other hint"),
        (lambda: OpHint("Half").add_input(placeholder()), "InputHint-Half.* without outputs"),
        (lambda: OpHint("Half").add_output(placeholder()), "OutputHint-Half.* without inputs"),
    ],
)
def test_refuses_what_is_no_region(convert, build, message):
    assert re.search(message, convert(graph_def(build), status=2))


@pytest.mark.parametrize(
    ("build", "attribute", "value", "message"),
    [
        (simple, "_tflite_function_input_index", 1 << 40, "has the index"),
        (simple, "_tflite_function_input_index", 1, "shares its index"),
        (simple, "_tflite_function_input_index", b"0", "of the wrong type"),
        (simple, "_tflite_function_output_index", 0, "either an input index or an output index"),
        (simple, "_tflite_function_name", b"", "names no op"),
        (unrolled, "_tflite_function_sort_index", 7, "lacks item 0"),
        (stack_of_one, "_tflite_function_aggregate", b"sum", 'aggregates by "sum"'),
        (children_in_loop, "_tflite_children_ophint_inputs_mapping", b"{", "without the list"),
        (children_in_loop, "_tflite_children_ophint_inputs_mapping", b'{"parent_first_child_input": [3]}', "a valid"),
    ],
)
def test_refuses_malformed_markers(convert, build, attribute, value, message):
    graph = graph_def(build)
    marker = next(node for node in graph.node if node.name.startswith("InputHint"))
    setattr(marker.attr[attribute], "s" if isinstance(value, bytes) else "i", value)
    assert re.search(f'marker "InputHint.*{message}', convert(graph, status=2))


def test_takes_linear_time(tmp_path):
    """Every region also reads one long chain of constants."""

    def seconds(count):
        graph = graph_def(lambda: (placeholder("y0"), tf.constant(1.0, name="c0")))

        def add(op, name, *inputs):
            node = graph.node.add(op=op, name=name, input=inputs)
            node.attr["T"].type = tf.float32.as_datatype_enum
            return node

        for i in range(count):
            add("Neg", f"c{i + 1}", f"c{i}")
            add("Mul", f"mul{i}", f"in{i}", f"c{count}")
            markers = {"input": add("Identity", f"in{i}", f"y{i}"), "output": add("Identity", f"y{i + 1}", f"mul{i}")}
            for side, marker in markers.items():
                marker.attr["_tflite_function_name"].s = b"Scale"
                marker.attr["_tflite_function_uuid"].s = b"stub%d" % i
                marker.attr[f"_tflite_function_{side}_index"].i = 0
        (tmp_path / "in.pb").write_bytes(graph.SerializeToString())
        start = time.perf_counter()
        run("--rules", "std/op_hints", "in.pb", "-o", "out.pb", validate=False, cwd=tmp_path)
        elapsed = time.perf_counter() - start
        result = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
        assert sum(node.op == "Scale" for node in result.node) == count
        return elapsed

    assert seconds(20_000) < 30 * seconds(2_000)
