"""Steps of a random graph. Each builds on the value `x` something that a standard rule matches, or nearly does."""

import numpy as np

from tests.tf.graph_builder import need

DTYPES = ["float32"] * 4 + ["float64", "float16", "int32", "int32", "int64", "int8", "uint8", "bool"]


def scalar(*_):
    return ()


def broadcast(*arrays):
    return np.broadcast_shapes(*(array.shape for array in arrays))


def any_axis(g, rank):
    need(rank > 0)
    return g.random.randrange(-rank, rank)


def fitting_shape(g, x):
    """It broadcasts with `x`, and at times enlarges it."""
    shape = [g.pick(1, 1, 2) if d == 1 else g.pick(1, d) if d >= 0 else 1 for d in x.shape]
    return g.pick([], [], shape, shape[g.random.randint(0, x.rank) :], [1, *shape])


def peer(g, x):
    return g.pick(x, *(v for v in g.values if (v.dtype, v.shapes) == (x.dtype, x.shapes)))


def partner(g, x):
    if g.chance(0.1):
        return g.pick(x, *(v for v in g.values if v.dtype == x.dtype))
    return peer(g, x) if g.chance(0.4) else g.seeded(fitting_shape(g, x), x.dtype)


def unary(g, x):
    if x.dtype == "bool":
        return g.op("LogicalNot", x)
    if g.chance(0.1):
        return g.op(g.pick("ZerosLike", "OnesLike"), x) if x.is_number else g.op("ZerosLike", x)
    if not x.is_float:
        need(x.dtype in ("int8", "int32", "int64"))
        return g.op(g.pick("Neg", "Abs", "Square", "Relu", "Relu6"), x)
    if x.exact and g.chance(0.3):
        return g.op(g.pick("Floor", "Ceil", "Round", "Sign", "Square"), x)
    if x.dtype == "float16" or g.chance(0.5):
        return g.op(g.pick("Neg", "Abs", "Relu", "Relu6"), x)
    if g.chance(0.3):
        positive = g.op("AddV2", g.op("Abs", x), g.constant(0.5, x.dtype))
        return g.op(g.pick("Sqrt", "Rsqrt", "Log", "Reciprocal"), positive, exact=False)
    if g.chance(0.3):
        return g.op("LeakyRelu", x, alpha=g.pick(0.2, 0.5, 2.0, -1.0))
    bounded = g.op("Relu6", x) if g.chance(0.3) else None
    if bounded:
        return g.op(g.pick("Sin", "Cos", "Exp"), bounded, exact=False)
    return g.op(g.pick("Tanh", "Sigmoid", "Erf", "Elu", *["Softmax"] * min(x.rank, 1)), x, exact=False)


def binary(g, x):
    ops = {"bool": ["LogicalAnd", "LogicalOr"], "object": ["Add"]}.get(x.dtype)
    ops = ops or ["Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum"]
    ops += ["SquaredDifference"] * (x.dtype in ("float32", "int32"))
    return g.op(g.pick(*ops), *g.random.sample([x, partner(g, x)], 2), shape=broadcast)


def divide(g, x):
    need(x.is_number and x.dtype != "float16")
    divisor = g.array(fitting_shape(g, x), x.dtype)
    divisor = np.where((divisor == 0) | (divisor == -1), 3, divisor)
    op = g.pick("Div", "RealDiv" if x.is_float else "Div", *["FloorDiv", "FloorMod"] * x.exact)
    return g.op(op, x, g.constant(divisor, x.dtype), shape=broadcast, exact=not x.is_float)


def neutral(g, x):
    need(x.is_number)
    op = g.pick("Add", "AddV2", "Sub", "Mul", "Div")
    number = int(op in ("Mul", "Div")) if g.chance(0.9) else 1
    inputs = [x, g.constant(np.full(fitting_shape(g, x), number), x.dtype)]
    return g.op(op, *(inputs if op == "Div" else g.random.sample(inputs, 2)), shape=broadcast)


def select(g, x):
    other = partner(g, x)
    need(x.exact and other.exact)
    op = g.pick("Equal", "NotEqual", *["Less", "LessEqual", "Greater", "GreaterEqual"] * x.is_number)
    condition = g.op(op, x, other, shape=broadcast)
    if g.chance(0.3):
        return condition
    if g.chance(0.3) and x.rank > 0 and x.shape[0] > 0:
        return g.op("Select", g.seeded(x.shape[:1], "bool"), x, peer(g, x), shape=lambda _, a, b: a)
    return g.op("SelectV2", condition, x, partner(g, x), shape=broadcast)


def cast(g, x):
    need(x.dtype != "object")
    start = x.dtype
    for dtype in [g.pick(*DTYPES), *[start] * g.chance(0.6)]:
        need(x.exact or dtype in ("float32", "float64"))
        if x.is_float and "int" in dtype:  # a number that does not fit has no defined result
            x = g.op("Relu6", x) if dtype == "uint8" else g.op("Sub", g.op("Relu6", x), g.constant(2.5, x.dtype))
        x = g.op("Cast", x, DstT=dtype, Truncate=g.chance(0.1))
    return x


def identity(g, x):
    if g.chance(0.2):
        return g.pick(*g.results("IdentityN", x, g.pick(*g.values), shape=lambda *xs: list(xs)))
    if g.chance(0.2):
        return g.op("PreventGradient", x, message="why")
    return g.op(g.pick("Identity", "Identity", "StopGradient", *["Snapshot"] * x.is_number), x)


def shape_of(g, x, dtype="int32"):
    return g.op("Shape", x, out_type=dtype, shape=lambda a: (a.ndim,))


def dimension(g, x, axis):
    if g.chance(0.3):
        return g.op("GatherV2", shape_of(g, x), g.indices(axis % x.rank), g.constant(0), shape=scalar)
    bounds = [g.constant([bound]) for bound in (axis, axis + 1, 1)]
    return g.op("StridedSlice", shape_of(g, x), *bounds, shrink_axis_mask=1, shape=scalar)


def pack(g, xs, axis=0):
    return g.op("Pack", *xs, axis=axis, shape=lambda *arrays: np.stack(arrays, axis))


def concatenate(g, xs, axis):
    return g.op("ConcatV2", *xs, g.indices(axis), shape=lambda *arrays: np.concatenate(arrays[:-1], axis))


def reshape(g, x):
    kind = g.pick("expand", "squeeze", "constant", "computed", "own")
    if kind == "expand":
        axis = any_axis(g, x.rank + 1)
        return g.op("ExpandDims", x, g.indices(g.pick(axis, [axis])), shape=lambda a, _: np.expand_dims(a, axis))
    if kind == "squeeze":
        axes = [g.pick(i, i - x.rank) for i, d in enumerate(x.shape) if d == 1 and g.chance(0.7)]
        y = g.op("Squeeze", x, squeeze_dims=axes, shape=lambda a: a.squeeze(tuple(axes) or None))
        need(len(y.shapes[0]) == len(y.shapes[1]))
        return y
    if kind == "own":
        return g.op("Reshape", x, shape_of(g, peer(g, x), g.pick("int32", "int64")))
    need(all(0 not in shape for shape in x.shapes))
    axes = g.random.sample(range(x.rank), x.rank) if g.chance(0.5) else list(range(x.rank))
    axes = axes[: g.random.randint(0, x.rank)]
    if kind == "constant":
        target = [x.shape[axis] for axis in axes if x.shape[axis] > 0]
        target.insert(g.random.randint(0, len(target)), -1)
        target = x.shape if g.chance(0.3) else target
        need(target.count(-1) <= 1)
        return g.op("Reshape", x, g.indices(target), shape=lambda a, _: a.reshape(target))
    target = pack(g, [*(dimension(g, x, axis) for axis in axes), g.constant(-1)])
    ones = [1] * g.chance(0.3)
    target = concatenate(g, [target, g.constant(ones)], 0) if g.chance(0.3) or ones else target
    return g.op("Reshape", x, target, shape=lambda a, _: a.reshape([*(a.shape[i] for i in axes), -1, *ones]))


def transposed(g, x, order):
    stated = [axis - x.rank if g.chance(0.05) else axis for axis in order]
    return g.op("Transpose", x, g.indices(stated), shape=lambda a, _: a.transpose(order))


def transpose(g, x):
    """Often twice, and with an op in between that it can sink through."""
    order = g.random.sample(range(x.rank), x.rank)
    y = transposed(g, x, order)
    if g.chance(0.3):
        g.values.append(transposed(g, peer(g, x), order))
    if g.chance(0.6):
        y = g.pick(unary, binary, select, identity, pad, join, reduce, cast)(g, y)
    return transposed(g, y, np.argsort(order).tolist()) if y.rank == x.rank and g.chance(0.5) else y


def plain_slice(g, x):
    least = list(map(min, *x.shapes)) if x.rank else []
    begin = [g.pick(0, 0, 0, min(1, d)) for d in least]
    size = [g.pick(-1, -1, d - b) for d, b in zip(least, begin, strict=True)]
    index = tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size, strict=True))
    return g.op("Slice", x, g.constant(begin), g.constant(size), shape=lambda a, *_: a[index])


def strided_slice(g, x):
    def bound():
        return g.pick(None, None, None, 0, 1, 2, -1, -2, 9, -9)

    need(x.rank > 0)
    index = [
        g.pick(slice(None), slice(None), slice(bound(), bound(), g.pick(1, 1, 2, -1, -2)), g.pick(0, -1, 1, None))
        for _ in range(g.random.randint(1, x.rank))
    ]
    if g.chance(0.3):
        index.insert(g.random.randint(0, len(index)), ...)
    parts = [
        item if isinstance(item, slice) else slice(item, 0) if isinstance(item, int) else slice(0, 0) for item in index
    ]
    masks = {
        "begin_mask": [part.start is None for part in parts],
        "end_mask": [part.stop is None for part in parts],
        "ellipsis_mask": [item is ... for item in index],
        "new_axis_mask": [item is None for item in index],
        "shrink_axis_mask": [isinstance(item, int) for item in index],
    }
    masks = {name: sum(bit << i for i, bit in enumerate(bits)) for name, bits in masks.items()}
    rows = [[g.pick(0, 1) if b is None else b for b in (part.start, part.stop)] + [part.step or 1] for part in parts]
    y = g.op("StridedSlice", x, *map(g.constant, zip(*rows, strict=True)), **masks, shape=lambda a, *_: a[tuple(index)])
    need(0 not in y.shapes[0] + y.shapes[1] or g.chance(0.2))
    return y


def pad(g, x):
    need(x.rank > 0 and x.is_number)
    most = g.pick(0, 1, 1)
    amounts = [[g.random.randint(0, most), g.random.randint(0, most)] for _ in range(x.rank)]
    op = g.pick("Pad", "PadV2", "MirrorPad")
    mode = g.pick("SYMMETRIC", "REFLECT")
    need(op != "MirrorPad" or min(x.shapes[0] + x.shapes[1]) > (mode == "REFLECT"))
    filler = [g.seeded([], x.dtype)] if op == "PadV2" else []
    grown = lambda a, *_: tuple(np.add(a.shape, np.sum(amounts, 1)))  # noqa: E731
    return g.op(op, x, g.indices(amounts), *filler, mode=mode, shape=grown)


def repeat(g, x):
    if g.chance(0.3):
        filler = g.seeded([], x.dtype)
        return g.op("Fill", shape_of(g, x), filler, shape=in_turn(x.shapes))
    if g.chance(0.3):
        return g.op("BroadcastTo", g.seeded([1] * x.rank, x.dtype), shape_of(g, x), shape=in_turn(x.shapes))
    repeats = [g.pick(1, 1, 1, 2) for _ in range(x.rank)]
    return g.op("Tile", x, g.indices(repeats), shape=lambda a, _: np.tile(a, repeats))


def in_turn(shapes):
    """For a result whose shapes in the two runs do not follow from its inputs' shapes."""
    remaining = iter(shapes)
    return lambda *_: next(remaining)


def join(g, x):
    if g.chance(0.2) and x.dtype in ("float32", "int32"):
        return g.op("AddN", x, peer(g, x))
    axis = any_axis(g, x.rank)
    shape = list(x.shape)
    shape[axis] = g.pick(0, 1, 2)
    other = g.seeded(shape, x.dtype) if -1 not in shape and g.chance(0.4) else peer(g, x)
    return concatenate(g, g.random.sample([x, other], 2), axis)


def disturbed(g, parts):
    """Mostly as they are."""
    g.values += [part for part in parts if g.chance(0.1)]
    parts = [g.op("Identity", part) if g.chance(0.2) else part for part in parts]
    return g.pick(parts, parts, parts, parts, parts[::-1], parts[1:] or parts, parts + parts[:1])


def stack(g, x):
    if g.chance(0.5):
        axis = any_axis(g, x.rank + 1)
        x = pack(g, [x, *(peer(g, x) for _ in range(g.pick(0, 1, 2)))], axis)
        x = g.op("Identity", x) if g.chance(0.2) else x
    else:
        axis = any_axis(g, x.rank)
    axis = g.pick(axis, axis % x.rank, any_axis(g, x.rank))
    need(0 < x.shape[axis] <= 4)
    parts = g.results("Unpack", x, num=x.shape[axis], axis=axis, shape=lambda a: a.take(0, axis))
    if g.chance(0.4):
        return g.pick(*parts)
    return pack(g, disturbed(g, parts), g.pick(axis, axis % x.rank, any_axis(g, x.rank)))


def split(g, x):
    axis = any_axis(g, x.rank)
    need(min(shape[axis] for shape in x.shapes) > 0)
    if g.chance(0.5):
        count = g.pick(2, 2, 3)
        parts = g.results("Split", g.constant(axis), x, num_split=count, shape=lambda _, a: np.split(a, count, axis))
    else:
        sizes = g.indices([1, g.pick(-1, max(-1, x.shape[axis] - 1))])
        parts = g.results("SplitV", x, sizes, g.constant(axis), num_split=2, shape=lambda a, *_: np.split(a, [1], axis))
    parts = disturbed(g, parts)
    if g.chance(0.2) or len(parts) == 1:
        return g.pick(*parts)
    return concatenate(g, parts, g.pick(axis, axis % x.rank, any_axis(g, x.rank)))


def reduce(g, x):
    need(x.dtype in ("float32", "float64", "int32", "int64", "bool") and 0 not in x.shapes[0] + x.shapes[1])
    if x.exact and x.is_number and g.chance(0.1):
        axis = any_axis(g, x.rank)
        return g.op("ArgMax", x, g.constant(axis), output_type="int32", shape=lambda a, _: a.any(axis))
    axes = [g.pick(i, i - x.rank) for i in g.random.sample(range(x.rank), g.random.randint(0, x.rank))]
    op = g.pick("Sum", "Mean", "Max", "Min", "Max" if x.is_float else "Prod") if x.is_number else g.pick("All", "Any")
    keep = g.chance(0.5)
    stated = g.indices(axes[0] if len(axes) == 1 and g.chance(0.5) else axes)
    reduced = lambda a, _: a.any(tuple(axes), keepdims=keep)  # noqa: E731
    return g.op(op, x, stated, keep_dims=keep, exact=not x.is_float or op in ("Max", "Min"), shape=reduced)


def gather(g, x):
    axis = any_axis(g, x.rank)
    least = min(shape[axis] for shape in x.shapes)
    need(least > 0)
    places = g.array(g.pick([], [2], [1, 2]), "int32") % least
    if g.chance(0.2):
        return g.op("ReverseV2", x, g.constant([axis]))
    return g.op("GatherV2", x, g.indices(places), g.indices(axis), shape=lambda a, *_: a.take(places, axis))


def measure(g, x):
    """Makes what the definitions say of its shape a result, and computes with that."""
    kind = g.pick("Shape", "Shape", "Size", "Rank", "dimension", "range")
    if kind == "Shape":
        y = shape_of(g, x, g.pick("int32", "int64"))
    elif kind in ("Size", "Rank"):
        y = g.op(kind, x, out_type="int32", shape=scalar)
    else:
        axis = any_axis(g, x.rank)
        y = dimension(g, x, axis)
    if kind == "range":
        step = g.pick(1, 1, 2)
        lengths = in_turn([(len(range(0, shape[axis], step)),) for shape in x.shapes])
        return shape_of(g, g.op("Range", g.constant(0), y, g.constant(step), shape=lengths))
    for _ in range(g.pick(0, 0, 1, 3)):
        g.values.append(y)
        y = g.pick(binary, binary, divide, cast, unary, select, reduce)(g, y)
    return y


def dropout(g, x):
    need(x.dtype == "float32")
    noise = g.op("RandomUniform", shape_of(g, x), dtype=x.dtype, shape=in_turn(x.shapes))
    number = g.pick(0, 0, 0, 1)  # the second mask keeps nothing, so that both are certain
    if g.chance(0.3):
        return g.op("Mul", x, g.op("Floor", g.op("AddV2", noise, g.constant(1 - number, x.dtype))))
    kept = g.op("GreaterEqual", noise, g.constant(number, x.dtype))
    if g.chance(0.5):
        return g.op("SelectV2", kept, x, g.constant(0, x.dtype))
    other = partner(g, x) if g.chance(0.3) else x
    return g.op("Mul", other, g.op("Cast", kept, DstT=x.dtype), shape=broadcast)


def in_layout(layout, height, width, other=1):
    return [other, height, width, other] if layout == "NHWC" else [other, other, height, width]


def window(g, x, op, layout, channels, *weights):
    """A convolution with these weights, or pooling."""
    sizes = weights[0].shape[:2] if weights else [g.pick(1, 2), g.pick(1, 2)]
    strides = [g.pick(1, 1, 2), g.pick(1, 1, 2)]
    strides = strides[:1] * 2 if op == "DepthwiseConv2dNative" else strides
    dilations = [g.pick(1, 2), 1] if op == "Conv2D" and strides == [1, 1] else [1, 1]
    padding = g.pick("SAME", "VALID", "EXPLICIT" if op == "Conv2D" else "SAME")
    amounts = [[g.pick(0, 1), g.pick(0, 1)] if padding == "EXPLICIT" else [0, 0] for _ in sizes]

    def shape(a, *_):
        result = list(a.shape)
        result[layout.index("C")] = channels
        for i, axis in enumerate([layout.index("H"), layout.index("W")]):
            reach = 0 if padding == "SAME" else (sizes[i] - 1) * dilations[i]
            result[axis] = -(-(result[axis] + sum(amounts[i]) - reach) // strides[i])
        need(min(result) > 0)
        return tuple(result)

    lists = {"ksize": sizes, "strides": strides, "dilations": dilations}
    lists = {name: in_layout(layout, *items) for name, items in lists.items()}
    lists["explicit_paddings"] = np.ravel(in_layout(layout, *amounts, [0, 0])) if padding == "EXPLICIT" else []
    return g.op(op, x, *weights, data_format=layout, padding=padding, **lists, exact=False, shape=shape)


def per_channel(g, x, layout):
    """A scale, a shift, a bias or a batch norm, at times along the wrong axis."""
    if x.rank == 4 and g.chance(0.7 if x.shape[1] == x.shape[3] else 0.1):
        layout = g.pick("NHWC", "NCHW")
    count = x.shape[1 if layout == "NCHW" else -1]
    need(count > 0)
    op = g.pick("BiasAdd", "Mul", "RealDiv", "AddV2", "Add", "Sub", *["norm"] * 3 * (x.rank == 4))
    if op == "BiasAdd":
        return g.op(op, x, g.seeded([count], x.dtype), data_format=layout)
    if op == "norm":
        statistics = [g.seeded([count], x.dtype) for _ in range(3)]
        statistics.append(g.constant(abs(g.array([count], x.dtype)) + 0.25, x.dtype))
        options = {"epsilon": g.pick(1e-4, 0.25), "is_training": g.chance(0.15)}
        options["epsilon"] = 0.25 if options["is_training"] else options["epsilon"]
        op = g.pick("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
        return g.op(op, x, *statistics, data_format=layout, **options, exact=False)
    along = [count, 1, 1] if layout == "NCHW" else [count]
    numbers = g.array(g.pick(along, along, [1] * (x.rank - len(along)) + along, fitting_shape(g, x)), x.dtype)
    inputs = [x, g.constant(np.where(numbers == 0, 3, numbers) if op == "RealDiv" else numbers, x.dtype)]
    return g.op(op, *(inputs if op == "RealDiv" or g.chance(0.7) else inputs[::-1]), shape=broadcast)


def layer(g, x):
    need(x.dtype == "float32" and x.rank in (2, 4) and 0 not in x.shapes[0] + x.shapes[1])
    layout = g.pick("NHWC", "NHWC", "NCHW") if x.rank == 4 else "NHWC"
    if x.rank == 2:
        flips = {"transpose_a": g.chance(0.2), "transpose_b": g.chance(0.4)}
        inner, width = x.shape[not flips["transpose_a"]], g.pick(1, 2, 3)
        need(inner > 0)
        w = g.seeded([width, inner] if flips["transpose_b"] else [inner, width], x.dtype)
        y = g.op("MatMul", x, w, **flips, exact=False, shape=lambda a, _: (a.shape[flips["transpose_a"]], width))
    else:
        channels, width = x.shape[layout.index("C")], g.pick(1, 2, 3)
        need(channels > 0)
        op = g.pick(
            "Conv2D", "Conv2D", "Conv2D", "DepthwiseConv2dNative", "DepthwiseConv2dNative", "MaxPool", "AvgPool"
        )
        weights = [] if "Pool" in op else [g.seeded([g.pick(1, 2), g.pick(1, 3), channels, width], x.dtype)]
        y = window(g, x, op, layout, width if op == "Conv2D" else channels * (width if weights else 1), *weights)
    for _ in range(g.pick(0, 1, 2, 2, 3)):
        if g.chance(0.15):
            g.values.append(y)
        y = per_channel(g, y, layout) if y.rank == x.rank else y
    return y


def stored(g, _):
    """Whatever follows it can be folded."""
    shape = [g.pick(1, 2, 2, 3) for _ in range(g.pick(0, 1, 1, 2, 3))]
    return g.seeded(shape, g.pick(*DTYPES, "object"))


# The result of each of these depends on all the nodes that it adds.
CHAINS = [unary, binary, divide, neutral, cast, reshape, transpose, plain_slice, strided_slice, pad, reduce, layer]
STEPS = [*CHAINS, select, identity, identity, reshape, repeat, join, stack, split, gather, dropout, layer, layer]
STEPS += [measure, measure, stored, stored]
