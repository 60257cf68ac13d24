"""Steps that move elements, or compute shapes."""

import numpy as np
from onnx import numpy_helper

from tests.onnx.steps.builder import FAR, need, step
from tests.onnx.steps.elements import unary


@step
def transpose(g, x):
    need(x.rank > 1)
    return g.op("Transpose", x, perm=None if g.chance(0.15) else g.sample(range(x.rank), x.rank))


@step
def across_units(g, x):
    return transpose(g, g.grow(transpose(g, x), [squeeze, unsqueeze, reshape]))


@step
def transposed_pair(g, x):
    need(x.rank > 1)
    perm = g.sample(range(x.rank), x.rank)
    parts = [g.op("Transpose", v, perm=g.pick(perm, perm, None)) for v in (x, g.grow(x, [unary]))]
    return joined(g, parts, g.axis(x.rank)) if g.chance(0.3) else g.op(g.pick("Sub", "Mul", "Max"), *parts)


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


@step
def there_and_back(g, x):
    need(g.opset >= 13)
    axes = g.feed(lambda size: np.array([size % 2 - 1]), [1])
    return g.op("Squeeze", g.op("Unsqueeze", x, axes), axes)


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
    if g.chance(0.1):
        parts[-1:] = [g.op("Div", parts[-1], g.const([2])), g.const([2])]
    if g.chance(0.1):
        parts[-1] = g.feed(lambda size, last=parts[-1]: last.runs[size], [1])
    if g.chance(0.3):
        g.shuffle(parts)
    if g.chance(0.3):
        parts[g.randrange(len(parts))] = g.const([-1])
    if g.chance(0.3):
        parts.insert(g.randrange(len(parts)), g.const([1]))
    shape = g.op("Concat", *parts, axis=0)
    if g.chance(0.6):
        y = g.grow(x, [flatten, unary, unsqueeze, transpose, reshape])
        return g.op("Reshape", y, shape, allowzero=1 if g.opset >= 14 and g.chance(0.2) else None)
    fill = numpy_helper.from_array(np.array([g.pick(0, 1, 2)], x.dtype))
    other = g.op("Expand", g.partner(x), shape) if g.chance(0.5) else g.op("ConstantOfShape", shape, value=fill)
    other = g.grow(other, [unsqueeze, transpose, flatten]) if g.chance(0.2) else other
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
    if g.chance(0.2):
        return g.op("Reshape", x, g.op("Concat", *g.sample([d, g.const([g.pick(-1, 1, 2)])], 2), axis=0))
    if g.chance(0.3):
        return g.op("Range", g.const(g.pick(0, 1)), g.op("Squeeze", d), g.const(g.pick(1, 2, -1)))
    return g.op("Slice", x, *g.sample([g.const([g.pick(0, 0, 1, FAR)]), d], 2), g.const([g.axis(x.rank)]))


@step
def expand(g, x):
    if g.chance(0.3):
        return g.op("Tile", x, g.const([g.pick(1, 1, 2) for _ in x.shape]))
    if g.chance(0.1):
        fill = g.op("ConstantOfShape", g.const([*x.shape[-1:], 400]))
        return g.op("Mul", g.listed("Unsqueeze", x, 13, lists={"axes": [x.rank]}), g.grow(fill, [unsqueeze, reshape]))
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


def joined(g, parts, axis):
    """ONNX Runtime lets an empty part have any shape, which the specification does not."""

    def off_axis(size):
        return {
            np.delete(v.runs[size].shape, axis).tobytes() if v.runs[size].ndim == parts[0].rank else b"" for v in parts
        }

    need(-parts[0].rank <= axis < parts[0].rank)
    g.require(g.value(off_axis), lambda shapes: len(shapes) == 1)
    return g.op("Concat", *parts, axis=axis)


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
    return joined(g, [g.grow(v, [unary]) if g.chance(0.2) else v for v in parts], axis)


@step
def concat(g, x):
    alike = g.alike(x) or [x]
    parts = [x, *[g.choice(alike) if g.chance(0.7) else g.weights(x.shape, x.dtype) for _ in range(g.randrange(3))]]
    axis = g.axis(x.rank)
    g.shuffle(parts)
    y = joined(g, parts, axis)
    if g.chance(0.15):
        start = g.pick(0, 1, x.shape[axis])
        return g.listed("Slice", y, 10, lists={"starts": [start], "ends": [start + x.shape[axis]], "axes": [axis]})
    if g.chance(0.15) and len(parts) > 1:
        return g.choice(g.listed("Split", y, 13, len(parts), {"split": [x.shape[axis]] * len(parts)}, axis=axis))
    return joined(g, [y, x], g.pick(axis, axis, 0)) if g.chance(0.2) else y


@step
def gather(g, x):
    axis = g.axis(x.rank)
    d = x.shape[axis]
    need(d > 0)
    if g.chance(0.2):
        indices = g.feed(lambda size: np.array([size % 2 - 1, 0]), [2])
        return g.op("Gather", x, g.grow(indices, [unsqueeze, concat, reshape, cut]), axis=axis)
    options = [0, -1, [0], [d - 1, 0], [[0], [-1]], range(d), range(1, d)]
    y = g.op("Gather", x, g.const(g.choice(options)), axis=axis)
    if g.chance(0.2):
        return joined(g, [y, g.op("Gather", x, g.const(g.choice(options)), axis=axis)], axis)
    return g.op("Gather", y, g.const(g.choice(options)), axis=axis) if g.chance(0.2) else y


@step
def scatter(g, x):
    need(x.rank > 0 and x.shape[0] > 0)
    if g.opset in (9, 10):
        return g.op(
            "Scatter", x, g.const(np.zeros([1] * x.rank)), g.weights([1] * x.rank, x.dtype), axis=g.axis(x.rank)
        )
    rows = [[i] for i in range(x.shape[0])][:: g.pick(1, 1, -1)]
    reduction = g.pick(None, None, "add") if g.opset >= 16 else None
    return g.op("ScatterND", x, g.const(rows), g.input(x.shape, x.dtype), reduction=reduction)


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
    axis, sizes = g.axis(x.rank), g.pick(None, None, 1, 2, "list")
    if g.chance(0.3):
        parts = g.op("SequenceConstruct", x, g.grow(x, [unary]))
    else:
        sizes = [1, x.shape[axis] - 1] if sizes == "list" else sizes
        keepdims = g.pick(0, 1) if sizes is None else None
        parts = g.op("SplitToSequence", x, sizes and g.const(sizes), axis=axis, keepdims=keepdims)
    if g.chance(0.3):
        g.require(parts, lambda arrays: len({a.shape for a in arrays}) == 1)
        return g.op("ConcatFromSequence", parts, axis=axis, new_axis=g.pick(None, None, 1))
    return g.op("SequenceAt", parts, g.const(g.pick(0, 1, -1)))


@step
def pad(g, x):
    need(x.rank > 0)
    g.filled(x)
    pads = [g.pick(0, 1, 1, 2, -1) if i % x.rank > 1 or g.chance(0.1) else 0 for i in range(2 * x.rank)]
    mode, value = g.pick(None, None, None, "edge", "reflect"), g.pick(None, None, 0.0, 1.0)
    if g.opset < 11:
        return g.op("Pad", x, pads=pads, mode=mode, value=value)
    axes = g.const(g.sample(range(-x.rank, 0), x.rank)) if g.opset >= 18 and g.chance(0.2) else None
    return g.op("Pad", x, g.const(pads), None if value is None else g.const(value, x.dtype), axes, mode=mode)
