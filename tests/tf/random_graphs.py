"""Seeded random GraphDefs for `tests.trust.random_check`. Each runs twice, with other dynamic dimensions and flags."""

import copy
import random
from dataclasses import replace

import numpy as np

from tests.tf.graph_builder import Builder, need, set_shape
from tests.tf.random_steps import CHAINS, DTYPES, STEPS, concatenate, in_turn, scalar, shape_of
from tests.tf.runtime import CONFIG, quick_outputs, tf
from tests.trust.random_check import Case, length_factor

TOLERANCE = 1e-4  # of a result's largest element, where a rule may change the rounding


def grow(g, count):
    for _ in range(4 * count):
        if count == 0:
            break
        x = g.values[-1] if g.chance(0.6) else g.pick(*g.values)
        step = g.pick(*FLOW) if g.depth < 2 and g.chance(0.15) else g.pick(*STEPS)
        nodes, values = len(g.nodes), len(g.values)
        try:
            y = step(g, x)
        except (ValueError, IndexError):
            del g.nodes[nodes:], g.values[values:]
            continue
        g.values.append(y)
        count -= 1
        if len(g.nodes) > nodes and g.chance(0.05) and step in STEPS:
            g.nodes[g.random.randrange(nodes, len(g.nodes))].input.append(f"^{g.pick(*g.values[:values]).node}")


def grown_like(g, x, same_shape=False):
    """Grows a body, and gives a late value that can stand for `x`. At times that is an input or a constant."""
    if -1 not in x.shape and g.chance(0.15):
        return g.seeded(x.shape, x.dtype)
    grow(g, g.pick(0, 1, 2, 3))
    alike = [v for v in g.values if (v.dtype, v.rank) == (x.dtype, x.rank) and (v.shapes == x.shapes or not same_shape)]
    return alike[-1]


def twin(g, x):
    """The same node again, perhaps with its inputs the other way round."""
    originals = [node for node in g.nodes if node.name == x.node and node.op not in ("Placeholder", "Merge", "Exit")]
    need(originals)
    node = g.nodes.add()
    node.CopyFrom(originals[0])
    node.name = f"n{next(g.numbers)}"
    if node.op in ("Add", "Sub", "Mul", "Less", "Maximum") and g.chance(0.5):
        node.input[0], node.input[1] = node.input[1], node.input[0]
    return replace(x, name=x.name.replace(x.node, node.name, 1))


def effect(g, x):
    """A variable is read after it is set only if a control edge, on any node of a step, is kept."""
    need(g.depth == 0)
    name = f"v{next(g.numbers)}"
    handle = g.op("VarHandleOp", shape=scalar, dtype="float32", shared_name=name)
    set_shape(g.nodes[-1].attr["shape"].shape, [])
    g.results("AssignVariableOp", handle, g.seeded([], "float32"))
    assignment, first, known = g.nodes[-1].name, len(g.nodes), len(g.values)
    y = g.pick(*CHAINS)(g, x)
    del g.values[known:]
    needed = {y.node}
    for node in reversed(g.nodes[first:]):
        if node.name in needed and node.op not in ("ZerosLike", "OnesLike"):
            needed.update(sources(node))
    g.pick(*(node for node in g.nodes[first:] if node.name in needed)).input.append(f"^{assignment}")
    g.values.append(y)
    return g.op("Neg", g.op("ReadVariableOp", handle, dtype="float32", after=[y.node], shape=scalar))


def flag(g):
    if g.flags and g.chance(0.6):
        return g.pick(*g.flags)
    truth = g.chance(0.5)
    return g.constant(truth, "bool"), (truth, truth)


def chosen(results, picks):
    """The options of a node that gives one of these results in each run."""
    shapes = [results[pick].shapes[run] for run, pick in enumerate(picks)]
    return {"shape": in_turn(shapes), "exact": all(y.exact for y in results)}


def call(g, x):
    def body(inner, *_):
        grow(inner, g.pick(0, 1, 2, 3))
        return [inner.values[-1], g.pick(*inner.values)]

    arguments = [g.pick(*g.values), x]
    name, results = g.function(arguments, body)
    options = {"f": name, "Tout": [y.dtype for y in results], "config_proto": CONFIG.SerializeToString()}
    shapes = in_turn([[y.shapes[run] for y in results] for run in (0, 1)])
    op = g.pick("PartitionedCall", "StatefulPartitionedCall")
    made = g.results(op, *arguments, **options, shape=shapes, exact=all(y.exact for y in results))
    if not g.in_function and g.chance(0.2):
        g.nodes[-1].op = name
        g.nodes[-1].attr.clear()
    g.values += made[1:] * g.chance(0.5)
    return made[0]


def branch(g, x):
    condition, truths = flag(g)
    arguments = [g.pick(*g.values), x]
    names, results = zip(*(g.function(arguments, lambda f, *_: [grown_like(f, x)]) for _ in range(2)), strict=True)
    options = {"Tout": [x.dtype], **chosen([y for (y,) in results], truths)}
    if g.chance(0.2):
        return g.op("Case", g.op("Cast", condition, DstT="int32"), *arguments, branches=names, **options)
    return g.op(
        g.pick("If", "StatelessIf"), condition, *arguments, else_branch=names[0], then_branch=names[1], **options
    )


def loop(g, x):
    def goes_on(inner, turn, _):
        return [inner.op("Less", turn, inner.constant(2))]

    def body(inner, turn, v):
        inner.values = [v]
        return [inner.op("AddV2", turn, inner.constant(1)), grown_like(inner, x, same_shape=True)]

    need(x.exact)
    arguments = [g.constant(0), x]
    (test, _), (name, results) = g.function(arguments, goes_on), g.function(arguments, body)
    need(results[1].exact)
    return g.results(g.pick("While", "StatelessWhile"), *arguments, cond=test, body=name, shape=lambda *xs: list(xs))[1]


def behind(g, pivot, values, in_loop):
    """A builder for a version-1 branch or loop body."""
    inner = copy.copy(g)
    inner.pivot, inner.in_loop, inner.depth = pivot.node, in_loop, g.depth + 1
    inner.values, inner.flags = values, []
    return inner


def gated_like(g, x, **options):
    y = grown_like(g, x, **options)
    return y if y.gated else g.op("Identity", y, after=[g.pivot])


def switch(g, x):
    condition, truths = flag(g)
    pivots, sides = g.results("Switch", condition, condition), g.results("Switch", x, condition)
    results = []
    for pivot, side in zip(pivots, sides, strict=True):
        outer = replace(g.pick(*g.values), gated=False)
        inner = behind(g, g.op("Identity", pivot), [outer, replace(side, gated=True)], g.in_loop)
        inner.flags = [(replace(value, gated=False), known) for value, known in g.flags]
        results.append(gated_like(inner, x))
    y, place = g.results("Merge", *results, **chosen(results, truths))
    if g.chance(0.2):
        g.values.append(replace(g.op("Neg", place), shapes=((), ()), gated=x.gated))
    return replace(y, gated=False)


def cycle(g, x):
    """A version-1 loop of two turns, whose value keeps its shape or grows."""
    need(x.exact and not g.in_function and (g.pivot is None or x.gated))
    frame = {"frame_name": f"frame{next(g.numbers)}"}
    start = g.op("Identity", g.constant(0), after=[g.pivot] if g.pivot else [])
    merges, nodes = [], []
    for value in (start, x):
        entered = g.op("Enter", value, **frame)
        merges.append(g.op("Merge", entered, entered))
        nodes.append(g.nodes[-1])
    head = behind(g, merges[0], [], in_loop=True)
    goes_on = head.op("LoopCond", head.op("Less", merges[0], head.constant(2)))
    (_, turn), (last, v) = (g.results("Switch", merge, goes_on) for merge in merges)
    turn = g.op("Identity", turn)
    invariant = replace(g.op("Enter", x, is_constant=True, **frame), gated=False)
    body = behind(g, turn, [invariant, replace(g.op("Identity", v), gated=True)], in_loop=True)
    grows = x.rank > 0 and g.chance(0.2)
    y = concatenate(body, body.values, 0) if grows else gated_like(body, x, same_shape=True)
    need(y.exact)
    for node, value in zip(nodes, (body.op("AddV2", turn, body.constant(1)), y), strict=True):
        node.input[1] = g.op("NextIteration", value).name
    y = replace(g.op("Exit", last), gated=x.gated)
    return shape_of(g, y) if grows else y


FLOW = [twin, twin, effect, effect, call, branch, loop, switch, switch, cycle]


def add_input(g, runs, arrays, stated):
    dtype = arrays[0].dtype.name
    x = g.op("Placeholder", dtype=dtype, shape=in_turn([array.shape for array in arrays]))
    g.nodes[-1].attr["shape"].Clear()
    set_shape(g.nodes[-1].attr["shape"].shape, stated)
    for feeds, array in zip(runs, arrays, strict=True):
        feeds[x.name] = array
    return x


def add_inputs(g):
    runs = [{}, {}]
    g.flags.append((add_input(g, runs, [np.array(True), np.array(False)], []), (True, False)))
    for _ in range(g.pick(1, 2)):
        stated = [g.pick(1, 2, 2, 3, 4, -1) for _ in range(g.pick(0, 1, 2, 2, 3, 4, 4, 4))]
        extents = [g.pick((1, 3), (2, 4), (3, 2), (2, 1)) if d < 0 else (d, d) for d in stated]
        dtype = "float32" if g.chance(0.7) else g.pick(*DTYPES)
        for _ in range(g.pick(1, 2)):
            arrays = [g.array([pair[run] for pair in extents], dtype) for run in (0, 1)]
            g.values.append(add_input(g, runs, arrays, stated if g.chance(0.9) else None))
    return runs


def remove_loose_ends(g):
    """Removes what a version-1 body computes in vain, which no caller could fetch. Unused pivots are usual."""
    nodes = {node.name: node for node in g.nodes}
    is_pivot = lambda node: node.op == "Identity" and nodes[sources(node)[0]].op == "Switch"  # noqa: E731
    pending = [v.node for v in g.values] + [n.name for n in g.nodes if n.op == "Placeholder" or is_pivot(n)]
    needed = set()
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += sources(nodes[name])
    for index in reversed(range(len(g.nodes))):
        if g.nodes[index].name not in needed:
            del g.nodes[index]


def sources(node):
    return [name.lstrip("^").split(":")[0] for name in node.input]


def decorate(g):
    """What files hold beside the computation."""
    g.graph.versions.producer = g.pick(21, 27, tf.GRAPH_DEF_VERSION)
    for node in g.nodes if g.chance(0.1) else []:
        node.device = "/device:CPU:0" if g.chance(0.5) else ""
        if g.chance(0.1):
            node.attr["_class"].list.s.append(f"loc:@{g.pick(*g.values).node}".encode())
    shapes = {v.name: v.shape for v in g.values} if g.chance(0.2) else {}
    for node in g.nodes:
        if (shape := shapes.get(f"{node.name}:0")) and node.op in ("Reshape", "Exit", "If", "Conv2D", "Transpose"):
            set_shape(node.attr["_output_shapes"].list.shape.add(), shape)
    if g.chance(0.3):
        nodes = [copy.copy(node) for node in g.nodes]
        g.random.shuffle(nodes)
        del g.nodes[:]
        g.nodes.extend(nodes)


def lower(graph):
    """Lets TensorFlow turn branches and loops into switches. Only so can a CPU run NCHW ops inside them."""
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        if node.op.endswith(("If", "While", "Case")):
            node.attr["_lower_using_switch_merge"].b = True


def is_lowered_in_a_branch(graph):
    ops = {node.op for node in graph.node}
    return "Switch" in ops and any(op.endswith(("If", "While", "Case")) for op in ops)


def pads_a_convolutions_batch(graph):
    """With oneDNN, TensorFlow merges the two and forgets this part of the padding."""
    nodes = {node.name: node for node in graph.node}
    pads = [nodes[sources(node)[0]] for node in graph.node if node.op == "Conv2D"]
    amounts = [nodes[sources(node)[1]] for node in pads if node.op == "Pad"]
    return any(node.op == "Const" and tf.make_ndarray(node.attr["value"].tensor)[0].any() for node in amounts)


def with_signature(graph, inputs, outputs):
    meta_graph = tf.MetaGraphDef(graph_def=graph)
    meta_graph.meta_info_def.tags.append("serve")
    signature = meta_graph.signature_def["serving_default"]
    for side, names in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for i, name in enumerate(names):
            side[f"k{i}"].name = name
    return meta_graph


def assert_same(value, expected, actual):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"{value.name} has another type"
    if value.exact or not value.is_float:
        same = np.array_equal(actual, expected, equal_nan=value.is_float)
    else:
        same = np.allclose(actual, expected, 0, TOLERANCE * np.abs(expected).max(initial=1))
    assert same, f"{value.name} is {actual.ravel()[:6]}, not {expected.ravel()[:6]}"


def case(seed):
    graph = tf.GraphDef()
    g = Builder(random.Random(seed), graph, graph.node)
    runs = add_inputs(g)
    grow(g, g.random.randint(3, 10) * length_factor(seed))
    remove_loose_ends(g)
    decorate(g)
    if pads_a_convolutions_batch(graph):
        return None
    # Lowered, an op may ignore a dead operand, so that a Merge gets two values.
    if (layout := g.pick("nchw", "nhwc")) == "nchw" and not is_lowered_in_a_branch(graph):
        lower(graph)
    read = {name for node in graph.node for name in sources(node)}
    read |= {node.name for node in graph.node if node.op in ("Const", "Placeholder")}
    is_signed = g.chance(0.25)  # only a signature can make an inner value an output
    outputs = {v.name: v for v in g.values if v.node not in read or (is_signed and g.chance(0.3))}
    outputs = {name: v for name, v in outputs.items() if name not in runs[0]}
    try:
        expected = quick_outputs(graph.SerializeToString(), outputs, runs) if outputs else None
    except tf.errors.OpError:
        return None
    floats = [y for run in expected or [] for y in map(np.asarray, run) if y.dtype.kind == "f"]
    if not expected or not all(np.isfinite(y).all() for y in floats):
        return None

    def judge(pack, result):
        written = tf.MetaGraphDef.FromString(result).graph_def.SerializeToString() if is_signed else result
        try:
            actual = quick_outputs(written, outputs, runs)
        except tf.errors.OpError as error:
            if pack in ("std/nchw", "std/inline") and graph.library.function and "NHWC" in error.message:
                return  # a CPU cannot run this layout in a function that TensorFlow does not inline
            raise
        for before, after in zip(expected, actual, strict=True):
            for value, old, new in zip(outputs.values(), before, after, strict=True):
                assert_same(value, np.asarray(old), np.asarray(new))

    packs = ["std/optimize", f"std/{layout}", "std/inline", "std/clear_devices"]
    model = with_signature(graph, runs[0], outputs) if is_signed else graph
    return Case(model.SerializeToString(deterministic=True), ".meta" if is_signed else ".pb", packs, judge)
