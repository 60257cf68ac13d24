"""Seeded random graphs, biased to what std/optimize matches and nearly matches."""

import contextlib
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx import runtime

# Each graph runs once for each of these sizes of its dynamic dimensions.
SIZES = [{"n": 2, "m": 3}, {"n": 1, "m": 1}, {"n": 5, "m": 4}]
FAR = 2**63 - 1
TYPES = ["float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"]
STEPS = []


class InvalidError(Exception):
    """The runtime or the checker does not take a node."""


@dataclass
class Value:
    name: str
    runs: list  # what it holds at each size

    @property
    def shape(self):
        return list(self.runs[0].shape)

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def dtype(self):
        return self.runs[0].dtype

    def info(self, shape=None):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


class Builder(random.Random):
    """Runs each node as it is added, and so knows the shapes without any inference."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.choice([7, 9, 10, 11, 12, 13, 13, 14, 17, 18, 18, 19, 20, 21, 23, 24])
        self.nodes, self.inputs, self.constants, self.values, self.fed = [], [], [], [], []
        self.count, self.first = 0, None

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def data(self, shape, dtype):
        """Multiples of a quarter, so that most sums and products are exact in any order."""
        if dtype == "bool":
            return np.asarray(self.numbers.random(shape) < 0.5)
        whole = self.numbers.integers(0 if dtype == "uint8" else -8, 9, shape)
        return np.asarray(whole / 4 if np.dtype(dtype).kind == "f" else whole).astype(dtype)

    def input(self, shape, dtype):
        value = Value(self.name(), [self.data([sizes.get(d, d) for d in shape], dtype) for sizes in SIZES])
        self.inputs.append(value.info([None if d in SIZES[0] and self.chance(0.1) else d for d in shape]))
        self.fed.append(value)
        return value

    def const(self, array, dtype="int64"):
        value = Value(self.name(), [np.asarray(array, dtype)] * len(SIZES))
        self.constants.append(numpy_helper.from_array(value.runs[0], value.name))
        return value

    def weights(self, shape, dtype):
        return self.input(shape, dtype) if self.chance(0.1) else self.const(self.data(shape, dtype), dtype)

    def model(self, nodes, inputs, outputs, constants=()):
        graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def op(self, kind, *operands, results=1, **attributes):
        names = [self.name() for _ in range(results)]
        operands = list(operands)
        while operands and operands[-1] is None:
            operands.pop()
        read = {v.name: v for v in operands if v}
        try:
            node = helper.make_node(kind, [v.name if v else "" for v in operands], names, **attributes)
            outputs = [onnx.ValueInfoProto(name=name) for name in names]
            session = runtime.session(self.model([node], [v.info() for v in read.values()], outputs))
            runs = [session.run(None, {k: v.runs[i] for k, v in read.items()}) for i in range(len(SIZES))]
        except Exception as error:
            raise InvalidError from error
        if any(a.size > 20000 or not np.all(np.abs(a.astype("float64")) < 1e4) for arrays in runs for a in arrays):
            raise InvalidError
        self.nodes.append(node)
        made = [Value(name, [arrays[i] for arrays in runs]) for i, name in enumerate(names)]
        self.values += made
        return made[0] if results == 1 else made

    def listed(self, kind, x, since, results=1, lists=None, **attributes):
        """An op whose lists of integers were attributes before the opset `since`."""
        if self.opset < since:
            return self.op(kind, x, results=results, **lists, **attributes)
        operands = [None if v is None else self.const(v) for v in lists.values()]
        return self.op(kind, x, *operands, results=results, **attributes)

    def signed(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank):
        if rank == 0:
            raise InvalidError
        return self.signed(self.randrange(rank), rank)

    def axes(self, rank):
        return [self.signed(a, rank) for a in self.sample(range(rank), min(rank, self.pick(1, 1, 2, 3)))]

    def partner(self, x):
        """Something that broadcasts with `x`."""
        alike = [v for v in self.values if v.dtype == x.dtype and v.shape == x.shape]
        if alike and self.chance(0.3):
            return self.choice(alike)
        axis = self.pick(1, 1, x.rank - 1, self.randrange(4))
        along = [d if i == axis else 1 for i, d in enumerate(x.shape)]
        shape = self.pick([], [], [1], along, along[1:], along[1:], x.shape[-1:], x.shape, [1] * (x.rank + 1))
        if self.chance(0.3):
            return self.const(np.full(shape, self.pick(0, 1, 1, 2)), x.dtype)
        return self.weights(shape, x.dtype)

    def grow(self, x, steps):
        with contextlib.suppress(InvalidError):
            return self.choice(steps)(self, x)
        return x


def step(function):
    STEPS.append(function)
    return function


def need(condition):
    if not condition:
        raise InvalidError


@step
def unary(g, x):
    kind = g.pick("Relu", "Relu", "Neg", "Neg", "Abs", "Identity", "Not", "Sigmoid", "Tanh", "LeakyRelu", "Dropout")
    return g.op(kind, x)


@step
def arithmetic(g, x):
    kind, other = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Sum", "PRelu"), g.partner(x)
    if kind == "Div":
        return g.op(kind, x, g.const(np.full(other.shape, g.pick(1, 2, 4)), x.dtype))
    return g.op(kind, *([other, x] if g.chance(0.3) else [x, other]))


@step
def exact_function(g, x):
    """These jump, so they get only values that no rounding has touched."""
    need(x is g.first)
    if g.chance(0.4):
        return g.op(g.pick("Floor", "Ceil", "Round", "Sign", "Exp", "Erf", "HardSigmoid", "HardSwish", "Sin"), x)
    if g.chance(0.3):
        return g.op("Trilu", x, g.const(g.pick(-1, 0, 2)), upper=g.pick(0, 1))
    if g.chance(0.3):
        return g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x.rank), keepdims=g.pick(0, 1))
    kind, other = (
        g.pick("Mod", "Div", "Pow", "Mean", "Less"),
        g.const(np.array(g.pick(2, 3, -3)).astype(x.dtype), x.dtype),
    )
    return g.op(kind, x, other, fmod=g.pick(0, 1) if kind == "Mod" else None)


@step
def choose(g, x):
    condition = g.weights(g.pick([], x.shape[-1:]), "bool")
    return g.op("Where", g.op("Not", condition) if g.chance(0.4) else condition, x, g.partner(x))


@step
def clamp(g, x):
    low, high = (g.pick(None, -1.0, 0.0, 1.0, 6.0) for _ in range(2))
    if g.opset < 11:
        return g.op("Clip", x, min=low, max=high)
    return g.op("Clip", x, *[None if v is None else g.const(np.array(v).astype(x.dtype), x.dtype) for v in (low, high)])


@step
def cast(g, x):
    to = np.dtype(g.choice(TYPES))
    # Rounding must not decide the result, and a float that does not fit has no defined one.
    if x.dtype.kind == "f" and to.kind != "f":
        need(all(np.all((a * 4 % 1 == 0) & (a < 128) & (a >= (0 if to.kind == "u" else -128))) for a in x.runs))
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


@step
def transpose(g, x):
    need(x.rank > 1)
    return g.op("Transpose", x, perm=None if g.chance(0.15) else g.sample(range(x.rank), x.rank))


@step
def sandwich(g, x):
    need(x.rank > 1)
    perm = g.sample(range(x.rank), x.rank)
    y = g.op("Transpose", x, perm=perm)
    seen = [y]
    for _ in range(g.randrange(4)):
        y = g.grow(y, [unary, arithmetic, clamp, pad, reduce, softmax, concat, cut, split, resize, gather, expand])
        if g.chance(0.2):
            y = g.op("Add", y, g.choice(seen))
        seen.append(y)
    return g.op("Transpose", y, perm=np.argsort(perm).tolist())


@step
def reshape(g, x):
    s, i = x.shape, g.randrange(x.rank + 1)
    target = g.pick(
        [-1], [0, -1], [*s[:i], 1, *s[i:]], [*[0] * i, -1], [-1, *s[i:]], [*[0] * i, 2, -1], s[::-1], [-1, *s[1:]]
    )
    return g.op("Reshape", x, g.const(target), allowzero=1 if g.opset >= 14 and g.chance(0.15) else None)


@step
def flatten(g, x):
    return g.op("Flatten", x, axis=g.pick(g.axis(x.rank), x.rank))


@step
def squeeze(g, x):
    units = [g.signed(i, x.rank) for i, d in enumerate(x.shape) if d == 1]
    need(units)
    axes = None if g.chance(0.15) else g.sample(units, g.randint(1, len(units)))
    if axes and g.opset < 11:  # the checker takes them to be in order
        axes.sort()
    return g.listed("Squeeze", x, 13, lists={"axes": axes})


@step
def unsqueeze(g, x):
    need(x.rank < 5)
    rank = x.rank + g.pick(1, 1, 2)
    return g.listed(
        "Unsqueeze", x, 13, lists={"axes": [g.signed(a, rank) for a in g.sample(range(rank), rank - x.rank)]}
    )


def dimension(g, x, axis):
    if g.opset >= 15 and g.chance(0.3):
        return g.op("Shape", x, start=axis, end=axis + 1)
    shape = g.op("Shape", x)
    if g.chance(0.3):
        return g.listed("Slice", shape, 10, lists={"starts": [axis], "ends": [axis + 1]})
    return g.listed("Unsqueeze", g.op("Gather", shape, g.const(g.signed(axis, x.rank))), 13, lists={"axes": [0]})


@step
def computed_shape(g, x):
    need(x.rank > 0)
    parts = [dimension(g, x, i) if g.chance(0.8) else g.const([d]) for i, d in enumerate(x.shape)]
    if len(parts) > 1 and g.chance(0.4):
        i = g.randrange(len(parts) - 1)
        parts[i : i + 2] = [g.op("Mul", *parts[i : i + 2])]
    if g.chance(0.3):
        g.shuffle(parts)
    if g.chance(0.3):
        parts[g.randrange(len(parts))] = g.const([-1])
    if g.chance(0.3):
        parts.insert(g.randrange(len(parts)), g.const([1]))
    shape = g.op("Concat", *parts, axis=0)
    if g.chance(0.6):
        return g.op("Reshape", g.grow(x, [flatten, unary, unsqueeze]), shape)
    fill = numpy_helper.from_array(np.array([g.pick(0, 1, 2)], x.dtype))
    other = g.op("Expand", g.partner(x), shape) if g.chance(0.5) else g.op("ConstantOfShape", shape, value=fill)
    return g.op(g.pick("Add", "Mul", "Sub"), x, other)


@step
def shape_arithmetic(g, x):
    need(x.rank > 0)
    d = dimension(g, x, g.randrange(x.rank))
    for _ in range(g.randrange(4)):
        kind = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        is_free = kind not in ("Div", "Mod") and g.chance(0.4)
        d = g.op(kind, d, dimension(g, x, g.randrange(x.rank)) if is_free else g.const([g.pick(1, 2, 3, -1, -2)]))
    if g.chance(0.3):
        return g.op(g.pick("Equal", "Less", "Greater"), d, g.const([g.pick(-1, 0, 1, 2)]))
    if g.chance(0.3):
        return g.op("Range", g.const(g.pick(0, 1)), g.op("Squeeze", d), g.const(g.pick(1, 2, -1)))
    return g.op("Slice", x, *g.sample([g.const([g.pick(0, 0, 1, FAR)]), d], 2), g.const([g.axis(x.rank)]))


@step
def expand(g, x):
    if g.chance(0.3):
        return g.op("Tile", x, g.const([g.pick(1, 1, 2) for _ in x.shape]))
    return g.op("Expand", x, g.const([g.pick(1, 3 if d == 1 else d) for d in g.pick(x.shape, [1, *x.shape])]))


@step
def cut(g, x):
    need(x.rank > 0)
    axes = g.axes(x.rank)
    steps = [g.pick(1, 1, 1, 2, -1, -2) for _ in axes] if g.opset >= 10 and g.chance(0.5) else None
    starts, ends = [g.pick(0, 0, 0, 1, 2, -1, -2, -9) for _ in axes], [g.pick(FAR, FAR, 9, 1, 2, 3, -1) for _ in axes]
    for i, stride in enumerate(steps or []):
        if stride < 0:
            starts[i], ends[i] = g.pick(-1, -1, FAR, 1, -9), g.pick(-FAR, -FAR, -9, 0)
    return g.listed("Slice", x, 10, lists={"starts": starts, "ends": ends, "axes": axes, "steps": steps})


@step
def split(g, x):
    axis = g.axis(x.rank)
    edges = [0, *sorted(g.randint(0, x.shape[axis]) for _ in range(g.pick(1, 1, 2))), x.shape[axis]]
    count = len(edges) - 1
    if g.chance(0.4):
        bounds = [{"starts": [edges[i]], "ends": [edges[i + 1]], "axes": [axis]} for i in range(count)]
        parts = [g.listed("Slice", x, 10, lists=lists) for lists in bounds]
    elif g.chance(0.3):
        parts = g.op("Split", x, results=count, axis=axis, num_outputs=count if g.opset >= 18 else None)
    else:
        parts = g.listed("Split", x, 13, count, {"split": np.diff(edges).tolist()}, axis=axis)
    if g.chance(0.3):
        g.shuffle(parts)
    if g.chance(0.3):
        return g.op("Mul", *parts[:2]) if g.chance(0.5) else parts[0]
    return g.op("Concat", *[g.grow(v, [unary]) if g.chance(0.2) else v for v in parts], axis=axis)


@step
def concat(g, x):
    need(all(a.size for a in x.runs) or not any(a.shape != x.runs[0].shape for a in x.runs))
    alike = [v for v in g.values if v.dtype == x.dtype and v.shape == x.shape] or [x]
    parts = [x, *[g.choice(alike) if g.chance(0.7) else g.weights(x.shape, x.dtype) for _ in range(g.randrange(3))]]
    return g.op("Concat", *g.sample(parts, len(parts)), axis=g.axis(x.rank))


@step
def gather(g, x):
    axis = g.axis(x.rank)
    d = x.shape[axis]
    need(d > 0)
    return g.op("Gather", x, g.const(g.pick(0, -1, [0], [d - 1, 0], [[0], [-1]], range(d), range(1, d))), axis=axis)


@step
def unstack(g, x):
    axis = g.axis(x.rank)
    need(0 < x.shape[axis] < 5)
    parts = [g.op("Gather", x, g.const(i), axis=axis) for i in range(x.shape[axis])]
    if g.chance(0.5):
        return g.op("Sum", *parts)
    return g.op("Concat", *[g.listed("Unsqueeze", v, 13, lists={"axes": [axis]}) for v in parts], axis=axis)


@step
def sequence(g, x):
    """Sequences are no arrays, so the node that reads one is judged along with the node that makes it."""
    need(g.opset >= 11)
    axis, sizes = g.axis(x.rank), g.pick(None, None, 1, 2, "list")
    sizes = [1, x.shape[axis] - 1] if sizes == "list" else sizes
    operands = [x.name] if sizes is None else [x.name, g.const(sizes).name]
    parts, name = g.name(), g.name()
    keepdims = g.pick(0, 1) if sizes is None else None
    nodes = [
        helper.make_node("SplitToSequence", operands, [parts], axis=axis, keepdims=keepdims),
        helper.make_node("SequenceAt", [parts, g.const(g.pick(0, 1, -1)).name], [name]),
    ]
    try:
        session = runtime.session(g.model(nodes, [x.info()], [onnx.ValueInfoProto(name=name)], g.constants))
        g.values.append(Value(name, [session.run(None, {x.name: a})[0] for a in x.runs]))
    except Exception as error:
        raise InvalidError from error
    g.nodes += nodes
    return g.values[-1]


@step
def pad(g, x):
    need(x.rank > 0 and all(a.size for a in x.runs))
    pads = [g.pick(0, 1, 1, 2, -1) if i % x.rank > 1 or g.chance(0.1) else 0 for i in range(2 * x.rank)]
    mode, value = g.pick(None, None, None, "edge", "reflect"), g.pick(None, None, 0.0, 1.0)
    if g.opset < 11:
        return g.op("Pad", x, pads=pads, mode=mode, value=value)
    axes = g.const(g.sample(range(-x.rank, 0), x.rank)) if g.opset >= 18 and g.chance(0.2) else None
    return g.op("Pad", x, g.const(pads), None if value is None else g.const(value, x.dtype), axes, mode=mode)


def window(g, x):
    need(2 < x.rank < 6 and all(a.size for a in x.runs))
    kernel = [g.pick(1, 1, 2, 3) for _ in x.shape[2:]]
    attributes = {"strides": [g.pick(1, 2) for _ in kernel] if g.chance(0.3) else None}
    if g.chance(0.25):
        return kernel, attributes | {"auto_pad": g.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    pads = [g.randrange(k) for k in kernel * 2] if g.chance(0.5) else None
    return kernel, attributes | {"pads": pads, "dilations": [2] * len(kernel) if g.chance(0.15) else None}


@step
def convolve(g, x):
    kernel, attributes = window(g, x)
    channels = x.shape[1]
    group = g.choice([k for k in (1, 1, 2, channels) if channels % k == 0])
    each = g.pick(1, 2)
    bias = g.weights([group * each], x.dtype) if g.chance(0.5) else None
    if g.chance(0.3):
        w = g.weights([channels, each, *kernel], x.dtype)
        return g.op("ConvTranspose", x, w, bias, group=group, **attributes)
    w = g.weights([group * each, channels // group, *kernel], x.dtype)
    return g.op("Conv", x, w, bias, group=group, **attributes)


@step
def pool(g, x):
    kernel, attributes = window(g, x)
    attributes["ceil_mode"] = 1 if g.chance(0.2) else None
    need(all(d >= k for a in x.runs for d, k in zip(a.shape[2:], kernel, strict=False)))
    if g.chance(0.5):
        return g.op("MaxPool", x, kernel_shape=kernel, **attributes)
    return g.op("AveragePool", x, kernel_shape=kernel, count_include_pad=g.pick(0, 1), **attributes)


@step
def normalize(g, x):
    need(x.rank > 1 and all(a.size for a in x.runs))
    gamma, beta, mean = (g.weights(x.shape[1:2], x.dtype) for _ in range(3))
    if g.chance(0.2):
        return g.op("InstanceNormalization", x, gamma, beta, epsilon=0.5)
    var = g.const([g.pick(0.75, 3.75) for _ in range(x.shape[1])], x.dtype)
    return g.op("BatchNormalization", x, gamma, beta, mean, var, epsilon=0.25)


@step
def multiply(g, x):
    need(x.rank > 0)
    columns = g.pick(1, 2, 3)
    if x.rank != 2 or g.chance(0.5):
        if g.chance(0.2):
            return g.op("MatMul", x, g.op("Transpose", g.input([columns, x.shape[-1]], x.dtype)))
        return g.op("MatMul", x, g.weights(g.pick(*[[x.shape[-1], columns]] * 4, x.shape[-1:]), x.dtype))
    a, b = g.pick(0, 0, 1), g.pick(0, 1)
    w = g.weights([x.shape[1 - a], columns][:: -1 if b else 1], x.dtype)
    c = g.weights(g.pick([], [columns], [1, columns], [x.shape[a], 1]), x.dtype) if g.chance(0.7) else None
    return g.op("Gemm", x, w, c, transA=a, transB=b, alpha=g.pick(None, 0.5), beta=g.pick(None, None, 2.0, 0.0))


@step
def layer(g, x):
    x = g.grow(x, [pad, arithmetic, normalize, transpose, unary])
    x = g.grow(x, [convolve, convolve, pool, multiply] if x.rank > 2 else [multiply])
    return g.grow(x, [arithmetic, normalize])


def reduction(g, kind, x, axes, **attributes):
    return g.listed(kind, x, 13 if kind == "ReduceSum" else 18, lists={"axes": axes}, **attributes)


@step
def reduce(g, x):
    need(x.rank > 0 and all(a.size for a in x.runs))
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare")
    noop = 1 if g.opset >= 18 and g.chance(0.1) else None
    axes = None if g.chance(0.15) else g.axes(x.rank)
    return reduction(g, kind, x, axes, keepdims=g.pick(0, 1, 1), noop_with_empty_axes=noop)


@step
def softmax(g, x):
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=g.pick(None, g.axis(x.rank)))


@step
def resize(g, x):
    need(g.opset >= 11 and x.rank > 1 and all(a.size for a in x.runs))
    scales = [g.pick(1, 1, 2, 1.25, 0.5) if i >= x.rank - 2 else 1 for i in range(x.rank)]
    empty = g.const([], "float32") if g.opset < 13 else None
    sizes = [max(1, int(d * k)) for d, k in zip(x.shape, scales, strict=True)]
    operands = [g.const(scales, "float32")] if g.chance(0.6) else [empty, g.const(sizes)]
    places = g.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel")
    return g.op("Resize", x, empty, *operands, mode=g.pick("nearest", "linear"), coordinate_transformation_mode=places)


@step
def spelled_out(g, x):
    need(x.dtype.kind == "f" and x.rank > 0)

    def by(kind, a, number):
        return g.op(kind, a, g.const(np.full(g.pick(*[[]] * 8, [1], [1] * 5), number), x.dtype))

    if g.chance(0.25):
        return by("Mul", g.op("Mul", x, by("Add", g.op("Erf", by("Div", x, g.pick(2**0.5, 2**0.5, 1.5))), 1)), 0.5)
    if g.chance(0.3):
        ramp = by("Min", g.op("Relu", by("Add", x, 3)), 6)
        return by("Div", g.op("Mul", x, ramp) if g.chance(0.7) else ramp, 6)
    axes = g.pick([-1], [x.rank - 1], list(range(min(2, x.rank - 1), x.rank)), g.axes(x.rank))
    d = g.op("Sub", x, reduction(g, "ReduceMean", x, axes))
    y = g.op("Div", d, g.op("Sqrt", by("Add", reduction(g, "ReduceMean", by("Pow", d, 2), axes), 0.25)))
    return g.op("Add", g.op("Mul", y, g.partner(y)), g.partner(y))


@step
def branch(g, x):
    need(x.rank > 0)
    condition = g.pick(g.weights([], "bool"), g.op("Greater", dimension(g, x, g.randrange(x.rank)), g.const([1])))
    sides = {}
    for side in ("then_branch", "else_branch"):
        nodes, values, g.nodes, g.values = g.nodes, g.values, [], [x]
        try:
            y = g.op("Identity", g.grow(g.grow(x, [unary, clamp, transpose]), [unary, transpose, cut]))
            sides[side] = (helper.make_graph(g.nodes, side, [], [y.info()]), y)
        finally:
            g.nodes, g.values = nodes, values
    runs = [sides["then_branch" if c.item() else "else_branch"][1].runs[i] for i, c in enumerate(condition.runs)]
    g.values.append(Value(g.name(), runs))
    g.nodes.append(helper.make_node("If", [condition.name], [f"v{g.count}"], **{k: v[0] for k, v in sides.items()}))
    return g.values[-1]


def generate(seed):
    """A builder that holds the graph, and the model."""
    g = Builder(seed)
    extents = [1, 1, 2, 2, 3, 4, 4, 6] + ["n", "m"] * g.pick(0, 0, 2) + [0] * g.chance(0.08)
    shape, dtype = [g.choice(extents) for _ in range(g.pick(1, 2, 2, 3, 3, 4, 4))], g.choice(["float32"] * 12 + TYPES)
    is_constant = g.chance(0.12) and not any(d in SIZES[0] for d in shape)
    x = g.const(g.data(shape, dtype), dtype) if is_constant else g.input(shape, dtype)
    g.first = x
    if g.chance(0.04) and not is_constant:  # hides the rank
        target = Value(g.name(), [np.array(a.shape) for a in x.runs])
        g.inputs.append(target.info(["rank"]))
        g.fed.append(target)
        with contextlib.suppress(InvalidError):
            x = g.op("Reshape", x, target)
    # A few kinds of step to a graph, so that they meet each other.
    steps = g.sample(STEPS, g.pick(1, 2, 3, 5)) + g.pick([], [], [layer], [sandwich], [squeeze, unsqueeze, reshape])
    for _ in range(g.randint(2, 8)):
        x = g.grow(g.choice(g.values) if g.values and g.chance(0.1) else x, steps)
    outputs = {v.name: v for v in [*g.values[-1:], *[v for v in g.values if v is x or g.chance(0.04)]]}
    outputs = [v for v in outputs.values() if len({a.ndim for a in v.runs}) == 1]
    return g, g.model(g.nodes, g.inputs, [v.info([None] * v.rank) for v in outputs], g.constants)
