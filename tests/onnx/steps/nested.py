"""Steps that make graphs within the graph, and functions."""

import numpy as np
import onnx
from onnx import helper

from tests.onnx.steps.builder import STEPS, need, session_for, step
from tests.onnx.steps.elements import arithmetic, clamp, twice, unary
from tests.onnx.steps.layers import convolve, sandwich
from tests.onnx.steps.layout import computed_shape, concat, cut, dimension, transpose, unsqueeze


def body(g, inputs, build):
    """The graph in which `build` makes the outputs."""
    need(g.depth < 2)
    outer = g.nodes, g.values, g.constants
    has_constants = g.ir_version > 3 and g.constant_nodes < 1 and g.chance(0.5)
    g.nodes, g.values, g.constants = [], [*g.values, *inputs[-1:]], [] if has_constants else g.constants
    g.depth += 1
    try:
        outputs = []
        for v in build():
            is_own = any(v.name in node.output for node in g.nodes) and v.name not in [y.name for y in outputs]
            outputs.append((v if is_own else g.op("Identity", v)).info())
        return helper.make_graph(g.nodes, "body", [v.info() for v in inputs], outputs, g.constants * has_constants)
    finally:
        g.nodes, g.values, g.constants = outer
        g.depth -= 1


def read_by(node):
    """Its operands, and what its graphs capture."""
    return {*filter(None, node.input)}.union(*(captures(a.g) for a in node.attribute if a.type == a.GRAPH))


def captures(graph):
    own = {v.name for v in [*graph.input, *graph.initializer]} | {name for node in graph.node for name in node.output}
    return set().union(*map(read_by, graph.node)) - own


def nest(g, kind, operands, results, functions=(), **attributes):
    node = helper.make_node(
        kind, [v.name if v else "" for v in operands], [f"y{i}" for i in range(results)], **attributes
    )
    read = {name: g.named[name] for name in sorted(read_by(node))}
    session = session_for(node, [(name, v.kind) for name, v in read.items()], g.opset, [*g.functions, *functions])
    made = g.run(session, read)
    g.add(node, made)
    return made


def grown(g, x, steps):
    for _ in range(g.randint(1, 3)):
        x = g.grow(x, steps)
    return x


@step
def branch(g, x):
    if x.rank == 0 or g.chance(0.5):
        condition = g.input([], "bool") if g.chance(0.5) else g.const(g.chance(0.5), "bool")
    else:
        condition = g.op("Greater", dimension(g, x, g.randrange(x.rank)), g.const([g.pick(0, 1)]))
    condition = g.op("Not", condition) if g.chance(0.3) else condition
    steps, results = g.pick([unary, clamp, transpose, cut], g.sample(STEPS, 2)), g.pick(1, 1, 2)
    if g.opset < 11:  # both branches must give one shape
        steps = [unary, clamp]
    yes, no = (body(g, [], lambda: [grown(g, x, steps) for _ in range(results)]) for _ in range(2))
    return g.choice(nest(g, "If", [condition], results, then_branch=yes, else_branch=no))


@step
def squeeze_if(g, x):
    """As PyTorch exports `squeeze`."""
    need(g.opset >= 11 and x.rank > 0)
    x = g.grow(x, [unsqueeze]) if g.chance(0.5) else x
    axis = g.choice([i for i, d in enumerate(x.shape) if d == 1] or [0])
    condition = g.op("Equal", dimension(g, x, axis), g.const([1]))
    axes = [g.const([axis]).name] if g.opset >= 13 else []
    squeezed, same = (g.value(x.runs.get).info() for _ in range(2))
    nodes = [
        helper.make_node("Squeeze", [x.name, *axes], [squeezed.name], axes=None if axes else [axis]),
        helper.make_node("Identity", [x.name], [same.name]),
    ]
    yes, no = (helper.make_graph([node], "body", [], [y]) for node, y in zip(nodes, [squeezed, same], strict=True))
    [y] = nest(g, "If", [condition], 1, then_branch=yes, else_branch=no)
    return g.grow(y, [convolve])


# These do not jump, and so suit values that only the first round has shown.
IN_LOOPS = [unary, arithmetic, twice, clamp, transpose, sandwich, computed_shape, concat, cut, branch]


@step
def loop(g, x):
    count, going, carried = g.value(lambda _: np.array(0)), g.value(lambda _: np.array(True)), g.value(x.runs.get)
    is_counted, is_stacked = g.chance(0.7), g.chance(0.4)

    def build():
        y = grown(g, carried, IN_LOOPS)
        goes_on = going if is_counted else g.op("Less", count, g.const(g.pick(0, 2)))
        return [goes_on, y, *[grown(g, g.pick(x, y), IN_LOOPS) for _ in range(is_stacked)]]

    graph = body(g, [count, going, carried], build)
    for scalar in graph.input[:2]:
        scalar.type.tensor_type.shape.SetInParent()
    # What a loop stacks has no defined shape if no round runs.
    trips = g.const(g.pick(1, 2, 3) if is_stacked else g.pick(0, 1, 3)) if is_counted else None
    condition = None if is_counted and g.chance(0.5) else g.const(True, "bool")
    return g.choice(nest(g, "Loop", [trips, condition, x], 1 + is_stacked, body=graph))


@step
def scan(g, x):
    need(g.opset >= 9)
    axis = g.axis(x.rank)
    g.filled(x)
    need(all(a.ndim == x.rank for a in g.arrays(x)))
    start = g.op("Gather", x, g.const(0), axis=axis)
    state, item = g.value(start.runs.get), g.value(start.runs.get)
    graph = body(g, [state, item], lambda: [g.op("Add", state, item), grown(g, g.pick(state, item), IN_LOOPS)])
    axes = {"scan_input_axes": [axis], "scan_output_axes": [g.pick(0, axis)]}
    return g.choice(nest(g, "Scan", [start, x], 2, body=graph, num_scan_inputs=1, **axes))


@step
def call(g, x):
    """What the body reads becomes the function's inputs, and one attribute in it may become the call's."""
    need(g.ir_version >= 8 and g.opset >= 9)  # before, a function could hold no constant but floats
    usual, g.constant_nodes = g.constant_nodes, 1
    try:
        graph = body(g, [], lambda: [grown(g, x, g.sample(STEPS, 2))])
    finally:
        g.constant_nodes = usual
    inputs, given = sorted(captures(graph)), {}
    attributes = [a for node in graph.node for a in node.attribute if a.type != a.GRAPH]
    if attributes and g.chance(0.6):
        attribute = g.choice(attributes)
        given["given"] = helper.get_attribute_value(attribute)
        attribute.CopyFrom(onnx.AttributeProto(name=attribute.name, type=attribute.type, ref_attr_name="given"))
    imports = [helper.make_opsetid("", g.opset), helper.make_opsetid("local", 1)]
    name = f"F{g.count}"
    function = helper.make_function("local", name, inputs, [graph.output[0].name], graph.node, imports, list(given))
    [y] = nest(g, name, [g.named[v] for v in inputs], 1, [function], domain="local", **given)
    g.functions.append(function)
    return y
