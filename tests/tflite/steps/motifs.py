"""Steps of several ops, which the standard rules match or nearly match."""

import contextlib
import math

import numpy as np

from tests.tflite.steps import arithmetic, layout
from tests.tflite.steps.arithmetic import RELU6, VALID, applied, combined
from tests.tflite.steps.graph import Unfit, following, is_free, need


def then(g, x, *steps):
    """One of the steps, if it fits."""
    with contextlib.suppress(Unfit):
        return g.pick(*steps)(g, x)
    return x


def layer(g, x):
    """With what may fold into it from either side."""
    x = g.pick(*arithmetic.LAYERS, arithmetic.pool)(g, then(g, x, arithmetic.affine) if g.chance(0.4) else x)
    if x.rank > 1 and g.chance(0.3):
        rows = layout.factors(g, math.prod(x.shape[:-1]), g.between(1, 3))
        x = layout.reshaped(g, x, g.mostly([*rows, x.shape[-1]], [x.shape[-1], *rows]))
    for _ in range(g.between(1, 2)):
        x = then(g, x, arithmetic.affine, arithmetic.affine, arithmetic.clamp)
    return x


def normalized_convolution(g, x):
    return arithmetic.convolution(g, arithmetic.affine(g, layout.at_rank(g, x, 4)))


def clamps(g, x):
    x = then(g, x, arithmetic.binary, arithmetic.clamp)
    return arithmetic.clamp(g, then(g, x, layout.reshape) if g.chance(0.3) else x)


def reshapes(g, x):
    for _ in range(g.between(2, 3)):
        x = then(g, x, *layout.RESHAPES, layout.transpose)
    return x


def pads(g, x):
    return layout.pad(g, layout.pad(g, x))


def padded_convolution(g, x):
    x, (options, size) = layout.at_rank(g, x, 4), arithmetic.window(g, padding=g.mostly(VALID, 0))
    amounts = []
    for d, reach, side in zip(x.shape[1:3], arithmetic.reaches(options, size), "HW", strict=True):
        total = g.mostly(max(0, reach - (d - 1) % options[f"stride{side}"]), reach)
        amounts.append([total // 2, total - total // 2][:: g.mostly(1, -1)])
    need(x.is_real)
    x = layout.padded(g, x, [[0, 0], *amounts, [0, g.mostly(0, 0, 1)]], g.mostly("PAD", "PADV2"))
    return arithmetic.convolved(g, x, options, size)


def dilated_convolution(g, x):
    need(x.is_real)
    x, block = layout.at_rank(g, x, 4), [g.pick(1, 2, 2, 3), g.pick(2, 2, 3)]
    options, size = arithmetic.window(g, padding=g.mostly(VALID, 0), strideH=g.mostly(1, 2), strideW=1)
    wanted = [[(n - 1) * b // 2, ((n - 1) * b + 1) // 2] for n, b in zip(size, block, strict=True)]
    wanted = g.pick(wanted, wanted, [[0, 0], [0, 0]])
    extra = [-(d + sum(p)) % b for d, p, b in zip(x.shape[1:3], wanted, block, strict=True)]
    paddings = [[p[0], p[1] + e] for p, e in zip(wanted, extra, strict=True)]
    crops = [[g.mostly(0, 0, 1), e] for e in extra]
    inner = [following((d + sum(p)) // b, d) for d, p, b in zip(x.shape[1:3], paddings, block, strict=True)]
    amounts = paddings, crops
    if is_free(*x.shape[1:3]) and not crops[0][0] + crops[1][0]:
        amounts = computed_amounts(g, x, block, wanted)
    batch = following(x.shape[0] * math.prod(block), x.shape[0])
    y = g.op("SPACE_TO_BATCH_ND", [x, block, amounts[0]], [batch, *inner, x.shape[3]])
    y = arithmetic.convolved(g, y, options, size)
    outer = [following(d * b - sum(c), d) for d, b, c in zip(y.shape[1:3], block, crops, strict=True)]
    return g.op("BATCH_TO_SPACE_ND", [y, block, amounts[1]], [x.shape[0], *outer, y.shape[3]])


def computed_amounts(g, x, block, wanted):
    """The paddings and crops, as TensorFlow computes them for an image of any size."""
    size = g.op("STRIDED_SLICE", [layout.shape_of(g, x), [1], [3], [1]], [2])
    full, blocks = g.op("ADD", [size, [sum(p) for p in wanted]]), g.constant(block)
    extra = g.op("FLOOR_MOD", [g.op("SUB", [blocks, g.op("FLOOR_MOD", [full, blocks])]), blocks])
    ends = g.op("ADD", [extra, [p[1] for p in wanted]])
    return [
        layout.stacked(g, [layout.stacked(g, [starts[i], layout.item(g, last, i)]) for i in range(2)])
        for starts, last in (([p[0] for p in wanted], ends), ([0, 0], extra))
    ]


def groups(g, x):
    """Convolutions side by side."""
    x, (options, size), filters = layout.at_rank(g, x, 4), arithmetic.window(g), g.between(1, 3)
    count = g.pick(*[n for n in (2, 3) if x.shape[3] % n == 0] or [1])
    steps, parts = g.rescaled(x), layout.parted(g, x, 3, [x.shape[3] // count] * count)
    odd = options | {"fusedActivationFunction": RELU6}
    results = [
        arithmetic.convolved(g, part, g.mostly(options, odd), size, g.mostly(filters, 2), steps)
        for part in g.mostly(parts, parts[::-1])
    ]
    return layout.joined(g, results, 3)


def swish(g, x):
    return combined(g, "MUL", x, applied(g, g.mostly("LOGISTIC", "TANH", "SOFTMAX"), x))


def sandwich(g, x):
    """Ops between transposes that would cancel."""
    need(x.rank > 1)
    order = g.shuffled(range(x.rank))

    def twin(g, y):
        need(y.rank == x.rank and y.dtype != "bool")
        other = g.partner(y, [y.shape[axis] for axis in np.argsort(order)], y.steps)
        other = layout.transposed(g, other, order)
        form = g.pick("ADD", "SUB", "MAXIMUM", "join", "pack")
        if form == "join":
            return layout.joined(g, [y, other], layout.some_axis(g, y))
        return layout.packed(g, [y, other], g.between(0, y.rank)) if form == "pack" else combined(g, form, y, other)

    y = layout.transposed(g, x, order)
    inner = [twin, twin, swish, layout.pad, layout.concatenate, arithmetic.unary, arithmetic.affine, arithmetic.reduce]
    rarer = [arithmetic.convert, arithmetic.prelu, arithmetic.clamp, arithmetic.cast, arithmetic.add_n]
    rarer += [arithmetic.select, arithmetic.binary, arithmetic.root]
    for _ in range(g.between(0, 3)):
        y = then(g, y, *inner, *inner, *rarer)
    return layout.transposed(g, y, np.argsort(order).tolist()) if y.rank == x.rank else layout.transpose(g, y)


def around_reshape(g, x):
    x, order = layout.at_rank(g, x, 3), g.shuffled(range(3))
    axis = g.between(0, 3)
    y = layout.expand(g, layout.transposed(g, x, order), axis)
    back = [a + (a >= axis) for a in np.argsort(order).tolist()]
    back.insert(g.between(0, 3), axis)
    return layout.transposed(g, y, g.mostly(back, g.shuffled(back)))


def gated(g, x, gate, divisor):
    op, k = g.pick(("MUL", 1 / divisor), ("DIV", divisor))
    k = g.mostly(k, k * 1.01)
    if g.chance(0.35):
        return combined(g, op, combined(g, "MUL", x, gate), k)
    a, b = g.shuffled([x, gate])
    return combined(g, "MUL", combined(g, op, a, k), b)


def hard_swish(g, x):
    need(x.is_real and (x.is_float or g.chance(0.1)))
    three = g.mostly(3, 3.01)
    ramp = combined(g, "ADD", x, three, RELU6) if g.chance(0.5) else applied(g, "RELU6", combined(g, "ADD", x, three))
    return gated(g, x, ramp, 6) if x.is_float else combined(g, "MUL", combined(g, "MUL", x, ramp), 1 / 6)


def gelu(g, x):
    need(x.is_float)
    if g.chance(0.4):
        cube = combined(g, "POW", x, g.mostly(3, 2))
    else:
        cube = combined(g, "MUL", x, applied(g, "SQUARE", x) if g.chance(0.5) else combined(g, "MUL", x, x))
    inner = combined(g, "ADD", x, combined(g, "MUL", cube, g.mostly(0.044715, 0.05)))
    gate = applied(g, "TANH", combined(g, "MUL", inner, g.mostly(0.7978846, 0.81)))
    return gated(g, x, combined(g, "ADD", gate, 1), 2)


def rectifier(g, x):
    need(x.is_float)
    if g.chance(0.4):
        return combined(g, g.mostly("MAXIMUM", "MINIMUM"), x, combined(g, "MUL", x, g.mostly(0.2, 1.5, -0.2, 1.0)))
    shape = [int(d) for d in g.mostly(x.shape[-1:], arithmetic.shape_beside(g, x))]
    slopes = g.number(x, g.numpy.uniform(-1, 1, shape), shape)
    below = combined(g, "MINIMUM", x, 0) if g.chance(0.4) else applied(g, "RELU", applied(g, "NEG", x))
    return combined(g, g.pick("ADD", "ADD", "SUB"), applied(g, "RELU", x), combined(g, "MUL", below, slopes))


def requantize(g, x):
    need(x.steps)
    x = then(g, x, *arithmetic.LAYERS, arithmetic.binary, arithmetic.reduce, arithmetic.unary, arithmetic.prelu)
    x = then(g, x, layout.reshape, layout.pad, layout.slice_, arithmetic.pool) if g.chance(0.3) else x
    scale, zero_point = x.steps
    near = float(np.float32(scale * g.pick(0.8, 1.25))), zero_point
    y = arithmetic.quantized(g, x, x.dtype, g.pick(near, near, None))
    return then(g, y, *arithmetic.LAYERS) if g.chance(0.3) else y


def high_rank(g, x):
    x = layout.at_rank(g, x, g.mostly(5, 6))
    steps = [arithmetic.unary, arithmetic.binary, arithmetic.reduce, arithmetic.matmul, arithmetic.dense]
    steps += [arithmetic.arg_extreme, layout.transpose, layout.transpose, layout.pad, layout.slice_, layout.tile]
    steps += [layout.strided_slice, layout.concatenate, layout.pack, layout.unpack, layout.split, layout.squeeze]
    return then(g, g.pick(*steps)(g, x), *steps)


def spread(g, x):
    """Arithmetic on an operand that is broadcast for it."""
    need(x.rank > 0 and x.dtype != "bool")
    shape = [int(d) for d in x.shape]
    small = g.partner(x, [g.pick(1, d) for d in shape][g.between(0, x.rank - 1) :], x.steps)
    wide = g.op("BROADCAST_TO", [small, g.indices(shape)], shape)
    return combined(g, g.pick("ADD", "SUB", "MUL", "MAXIMUM"), *g.shuffled([g.mostly(x, small), wide]))


def image(g, x):
    """A new input that is prepared as NCHW."""
    need(g.depth == 0 and x.is_real)
    x = g.input([g.pick(1, 2), g.pick(1, 3), 4, 5], x.dtype, x.steps)
    for _ in range(g.between(0, 2)):
        x = then(g, x, arithmetic.affine, layout.pad, arithmetic.convert)
    need(x.rank == 4)
    if x.shape[1] == 1 and g.chance(0.5):
        return layout.reshaped(g, x, [x.shape[axis] for axis in (0, 2, 3, 1)])
    return layout.transposed(g, x, [0, 2, 3, 1])


def constants(g, x):
    """Ops on a constant, to be folded."""
    dtype, steps = g.pick((x.dtype, x.steps), ("float32", None), ("int32", None))
    y = g.constant(g.samples(g.extents(g.between(0, 4)), dtype, steps), dtype, steps)
    for _ in range(g.between(1, 3)):
        y = then(g, y, *layout.STEPS, *arithmetic.STEPS, arithmetic.unary, arithmetic.integers)
    return y


def variable(g, x):
    """Only the order of its ops says which value each read gets."""
    need(x.is_float and not is_free(*x.shape))
    g.variables += 1
    name, reads = f"variable{g.variables}", []

    def handle():
        g.ops("VAR_HANDLE", [], [([], "resource", None)], container="", sharedName=name)
        return g.values.pop()  # no other step may read it

    for value in (x, varied(g, x)):
        g.ops("ASSIGN_VARIABLE", [handle(), value], [])
        reads.append(g.op("READ_VARIABLE", [handle()], x.shape, x.dtype))
        reads[-1].operands = [value]
    return combined(g, "SUB", *reads)


def shuffled_channels(g, x):
    """Too many runs for slices."""
    x = layout.at_rank(g, x, 4)
    return g.op("GATHER", [x, g.numpy.integers(0, x.shape[3], 60)], [*x.shape[:3], 60], axis=3)


def pixel_shuffle(g, x):
    need(g.depth == 0)
    return layout.blocks(g, g.input([g.mostly(1, 2), *g.extents(2), g.pick(4, 8)], x.dtype, x.steps))


# ---- Nested graphs


def varied(g, x):
    """A value of the type of `x`, after a few steps."""
    y = x
    for _ in range(g.between(0, 3)):
        later = then(g, y, *STEPS, arithmetic.affine, arithmetic.clamp, arithmetic.unary, layout.reshape)
        if (math.prod(later.shape), later.dtype, bool(later.steps)) == (math.prod(x.shape), x.dtype, bool(x.steps)):
            y = later
    y = y if y.shape == x.shape else layout.reshaped(g, y, x.shape)
    return y if y.steps == x.steps else arithmetic.quantized(g, y, x.dtype, x.steps)


def called(g, op, operands, outputs, **options):
    """`outputs` are those of each subgraph that may give the results."""
    results = g.ops(op, operands, [(y.shape, y.dtype, y.steps) for y in outputs[0]], **options)
    for y, *sources in zip(results, *outputs, strict=True):
        y.operands, y.is_constant = sources, False
    return results


def branch(g, x):
    need(g.depth < 2)
    operands = [x, g.partner(x, x.shape)][: g.between(1, 2)]
    is_given = g.depth == 0 and g.chance(0.7)
    condition = g.input(g.pick([], [1]), "bool") if is_given else g.constant(g.chance(0.5), "bool")
    (yes, first), (no, second) = [g.subgraph(operands, lambda *xs: [varied(g, v) for v in xs]) for _ in range(2)]
    return called(g, "IF", [condition, *operands], [first, second], thenSubgraphIndex=yes, elseSubgraphIndex=no)[0]


def loop(g, x):
    need(g.depth < 2)
    operands, turns = [g.constant(0), x, g.partner(x, x.shape, x.steps)], g.pick(0, 1, 2, 3)

    def body(i, a, b):
        return [g.op("ADD", [i, 1]), *g.mostly([varied(g, a), b], [b, varied(g, a)], [varied(g, a), varied(g, a)])]

    condition, _ = g.subgraph(operands, lambda i, *_: [g.op("LESS", [i, turns], dtype="bool")])
    index, outputs = g.subgraph(operands, body)
    results = called(g, "WHILE", operands, [operands, outputs], condSubgraphIndex=condition, bodySubgraphIndex=index)
    for y in results[1:]:
        y.operands = operands[1:] + outputs[1:]
    return results[1]


def composite(g, x):
    need(g.depth < 2)
    index, outputs = g.subgraph([x], lambda v: [varied(g, combined(g, "MAXIMUM", v, v) if v.is_real else v)])
    options = {"name": "part", "decompositionSubgraphIndex": index, "compositeAttributes": [0, 0, 1, 0, 0, 36, 1]}
    return called(g, "STABLEHLO_COMPOSITE", [x], [outputs], **options)[0]


STEPS = [layer, layer, layer, clamps, reshapes, pads, padded_convolution, dilated_convolution, sandwich, sandwich]
STEPS += [
    normalized_convolution,
    sandwich,
    around_reshape,
    hard_swish,
    gelu,
    rectifier,
    constants,
    variable,
    branch,
    loop,
]
