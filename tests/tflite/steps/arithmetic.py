"""Steps that compute."""

import itertools
import math

import numpy as np

from tests.tflite.steps import layout
from tests.tflite.steps.graph import following, is_free, need, product

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
SAME, VALID = range(2)
FUSING = ("ADD", "SUB", "MUL", "DIV")
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
FIXED_STEPS = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
FIXED_STEPS |= {"L2_NORMALIZATION": (1 / 128, 0), "LOG_SOFTMAX": (1 / 16, 127)}
# The quantized types that each op takes, beside floats.
BYTES, ALL = ("int8", "uint8"), ("int8", "uint8", "int16")
UNARY = dict.fromkeys(["RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "SOFTMAX"], ALL)
UNARY |= dict.fromkeys(["RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "GELU", "LOG_SOFTMAX", "L2_NORMALIZATION"], BYTES)
UNARY |= dict.fromkeys(["ABS", "ELU", "EXP"], ("int8",))
UNARY |= dict.fromkeys(["NEG", "SQUARE", "SIN", "COS", "FLOOR", "CEIL", "ROUND"], ())


def activation(g):
    """Kernels take TANH too, and do not apply it."""
    return g.mostly(g.pick(RELU, RELU6, RELU_N1_TO_1), TANH) if g.chance(0.15) else NONE


def applied(g, op, x):
    need(x.is_float or (x.steps and x.dtype in UNARY.get(op, ("int8",))))
    need(x.rank > 0 or op not in FIXED_STEPS)
    options = {
        "LEAKY_RELU": {"alpha": g.mostly(0.2, 0.01, 1.0, 1.5, 0.0, -0.5)},
        "GELU": {"approximate": g.chance(0.5)},
        "SOFTMAX": {"beta": g.pick(1.0, 0.5)},
    }
    steps = g.rescaled(x)
    if x.steps and op in FIXED_STEPS:
        scale, zero_point = FIXED_STEPS[op]
        steps = (1 / 32768, 0) if x.dtype == "int16" else (scale, zero_point + 128 * (x.dtype == "uint8"))
    return g.op(op, [x], steps=steps, **options.get(op, {}))


def unary(g, x):
    return applied(g, g.pick(*UNARY), x)


def one_of(*ops):
    return lambda g, x: applied(g, g.pick(*ops), x)


def broadcast(*shapes):
    columns = itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1)
    fixed_first = [sorted(dims, key=lambda d: (-d, is_free(d))) for dims in columns]
    return [following(1, *dims) if dims[0] == 1 else dims[0] for dims in fixed_first][::-1]


def combined(g, op, a, b, fused=None):
    """`b` may be a number. Commutative ops get their operands in either order."""
    keeps_steps = op in ("MAXIMUM", "MINIMUM")
    b = g.number(a, b, steps=a.steps if keeps_steps else None) if isinstance(b, int | float) else b
    options = {"fusedActivationFunction": g.mostly(NONE, activation(g)) if fused is None else fused}
    options = (options if op in FUSING else {}) | ({"potScaleInt16": False} if op in ("ADD", "SUB") else {})
    operands = g.shuffled([a, b]) if op in ("ADD", "MUL", "MAXIMUM", "MINIMUM") else [a, b]
    shape = broadcast(a.shape, b.shape)
    need(len(shape) <= (5 if op in FUSING or keeps_steps else 4))
    if op in COMPARISONS:
        return g.op(op, operands, shape, "bool")
    return g.op(op, operands, shape, steps=a.steps if keeps_steps else g.rescaled(a), **options)


def shape_beside(g, x):
    """One that broadcasts with that of `x`."""
    shape = [1 if g.chance(0.3) else g.mostly(d, 2) if d == 1 else d for d in x.shape]
    return g.pick(x.shape, x.shape, shape, shape[g.between(0, x.rank) :], g.mostly(x.shape[-1:], [2, *shape]))


def binary(g, x):
    need(x.dtype != "bool")
    op = g.pick("ADD", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    need(op != "SQUARED_DIFFERENCE" or x.dtype in ("float32", "int8"))
    other = g.partner(x, shape_beside(g, x), x.steps if op in ("MAXIMUM", "MINIMUM") else None)
    other = layout.broadcast_to(g, other) if x.shape == other.shape and 1 not in x.shape and g.chance(0.05) else other
    return combined(g, op, *g.shuffled([x, other]), activation(g))


def affine(g, x):
    """A scale or a shift, as a rule for each channel."""
    need(x.is_real)
    op = g.pick("ADD", "SUB", "MUL", "DIV" if x.is_float else "MUL")
    channels = [int(d) for d in x.shape[-1:]]
    shape = g.pick(channels, channels, [1] * (x.rank - 1) + channels, [], [int(d) for d in shape_beside(g, x)])
    numbers = g.numpy.uniform(0.5, 2, shape) * g.numpy.choice([-1, 1], shape)
    c = g.number(x, g.pick(int(op == "DIV"), 1, 1) if g.chance(0.2) else numbers, shape)
    return combined(g, op, *([c, x] if op == "SUB" and g.chance(0.2) else [x, c]), activation(g))


def clamp(g, x):
    need(x.is_real)
    if g.chance(0.6):
        return applied(g, g.pick("RELU", "RELU6", "RELU_N1_TO_1", g.mostly("RELU", "RELU_0_TO_1")), x)
    op, bound = g.pick(("MAXIMUM", 0), ("MINIMUM", 6), ("MAXIMUM", -1), ("MINIMUM", 1))
    return combined(g, op, x, g.mostly(bound, 0, 6, 0.5))


def positive(g, x):
    return combined(g, "ADD", applied(g, "ABS", x), 0.5, NONE)


def root(g, x):
    x = positive(g, x)
    if x.is_float and g.chance(0.4):
        return combined(g, "POW", x, g.pick(-0.5, -0.5, 0.5, 2, 3, -1, 1.5))
    if x.is_float and g.chance(0.5):
        return combined(g, "DIV", g.number(x, g.mostly(1, 2)), applied(g, "SQRT", x))
    return applied(g, g.pick("SQRT", "LOG", "RSQRT" if x.is_float else "LOG"), x)


def reduced(g, x, axes, keeps):
    if x.dtype == "bool":
        op = g.pick("REDUCE_ANY", "REDUCE_ALL")
    else:
        op = g.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    shape = [1 if i in axes else d for i, d in enumerate(x.shape) if keeps or i not in axes]
    spelled = [g.spelled(axis, x.rank) for axis in g.mostly(axes, axes + axes[:1])]
    spelled = spelled[0] if len(spelled) == 1 and g.chance(0.2) else spelled
    steps = g.rescaled(x) if op in ("MEAN", "SUM") else None
    return g.op(op, [x, spelled], shape, steps=steps, keepDims=keeps)


def reduce(g, x):
    """Often with the reshape that `keep_dims` would spare."""
    need(x.rank > 0)
    axes, keeps = g.shuffled(range(x.rank))[: g.pick(1, 1, 2, 3)], g.chance(0.5)
    y = reduced(g, x, axes, keeps)
    if g.chance(0.6):
        return y
    if keeps:
        return layout.squeeze(g, y, g.mostly(axes, None))
    if len(axes) == 1:
        return layout.expand(g, y, g.mostly(axes[0], None))
    return layout.reshaped(g, y, [1 if i in axes else d for i, d in enumerate(x.shape)])


def add_n(g, x):
    need(x.is_float)
    return g.op("ADD_N", [x, *[g.partner(x, x.shape) for _ in range(g.between(1, 3))]])


def prelu(g, x):
    need(0 < x.rank <= 4 and x.is_real and x.dtype != "int16")
    shape = [int(x.shape[-1])]
    return g.op("PRELU", [x, g.number(x, g.numpy.uniform(-1, 1, shape), shape)], steps=g.rescaled(x))


# ---- Types


def quantized(g, x, dtype, steps=None):
    return g.op("QUANTIZE", [x], dtype=dtype, steps=steps or g.steps_for(dtype))


def dequantized(g, x):
    return g.op("DEQUANTIZE", [x], dtype="float32")


def convert(g, x):
    need(x.is_real)
    if x.is_float:
        return quantized(g, x, g.mostly("int8", "uint8", "int16"))
    form = g.pick("requantize", "requantize", "flip", "floats", "detour")
    if form == "requantize":
        return quantized(g, x, x.dtype, g.rescaled(x))
    if form == "flip" and x.dtype in BYTES:
        other, shift = ("uint8", 128) if x.dtype == "int8" else ("int8", -128)
        return quantized(g, x, other, g.mostly((x.steps[0], x.steps[1] + shift), None))
    y = dequantized(g, x)
    if form == "floats":
        return y
    return quantized(g, applied(g, g.pick("NEG", "SQUARE"), y) if g.chance(0.6) else y, x.dtype, g.rescaled(x))


def cast(g, x, dtype=None):
    dtype = dtype or g.pick("float32", "float32", "int32", "int64", "bool")
    return g.op("CAST", [x], dtype=dtype)


# ---- Integers and conditions


def arg_extreme(g, x):
    need(x.dtype in ("float32", "int32", *BYTES))
    axis, dtype = layout.some_axis(g, x), g.pick("int32", "int64", "int64")
    operands = [x, g.indices(g.spelled(axis, x.rank))]
    y = g.op(
        g.pick("ARG_MAX", "ARG_MIN"),
        operands,
        layout.replaced(x.shape, axis),
        dtype,
        outputType=2 if dtype == "int32" else 4,
    )
    if g.chance(0.2):
        return g.op("GATHER", [g.floats(g.numpy.normal(size=[x.shape[axis], 2])), y], [*y.shape, 2])
    return y


def integers(g, x):
    if x.dtype not in ("int32", "int64"):
        measures = x.rank > 0 and g.chance(0.4)
        x = layout.shape_of(g, x, g.pick("int32", "int64")) if measures else arg_extreme(g, x)
        need(not x.is_float)
    x = cast(g, x, "int64") if x.dtype == "int32" and g.chance(0.3) else x
    op = g.pick("ADD", "SUB", "MUL", "FLOOR_MOD", "MAXIMUM", *(["DIV", "FLOOR_DIV"] if x.dtype == "int32" else []))
    large = [2**30, 2**31 - 1, 2**33] if x.dtype == "int64" and op != "MUL" else [1000]
    return combined(g, op, x, g.mostly(g.pick(1, 2, 3, -2, -3), *large), activation(g) if x.dtype == "int32" else NONE)


def select(g, x):
    need(x.dtype not in ("bool", "int16"))
    condition = combined(g, g.pick(*COMPARISONS), x, g.partner(x, x.shape) if g.chance(0.5) else 1)
    if condition.shape != x.shape or g.chance(0.2):
        return condition
    op = g.pick("SELECT", "SELECT_V2")
    if op == "SELECT" and x.rank > 1 and g.chance(0.4):
        condition = reduced(g, condition, list(range(1, x.rank)), False)
    other = g.partner(x, x.shape if op == "SELECT" else g.pick(x.shape, x.shape[-1:]), x.steps)
    return g.op(op, [condition, *g.shuffled([x, other])], x.shape, x.dtype, x.steps)


# ---- Layers


def weights(g, x, shape, axis, bias="optional", may_be_hybrid=True):
    """Weights and a bias for a layer on `x`, with channels along `axis`."""
    channels, gain = shape[axis], 1 / math.sqrt(math.prod(shape) / shape[axis])
    has_bias = bias == "required" or (bias == "optional" and g.chance(0.6))
    if x.is_float and not (may_be_hybrid and g.chance(0.1)):
        shared = [c for c in g.constants.values() if c.shape == shape and c.is_float]
        w = g.pick(*shared) if shared and g.chance(0.3) else g.floats(g.numpy.normal(0, gain, shape))
        w = combined(g, "MUL", w, g.partner(x, []), NONE) if g.chance(0.04) else w
    else:
        is_per_channel = x.dtype != "uint8" and bias != "none" and (g.chance(0.6) or (x.is_float and axis == 3))
        scales = np.float32(g.numpy.uniform(0.5, 1.5, channels if is_per_channel else 1) * gain / 100)
        dtype, middle = ("uint8", g.between(120, 128)) if x.dtype == "uint8" else ("int8", 0)
        w = g.constant(g.numpy.integers(-120, 121, shape) + middle, dtype, (scales, middle), axis)
    if not has_bias:
        return [w, *g.pick([], [None])] if bias == "optional" else [w]
    numbers = g.numpy.normal(0, g.mostly(1, 0), channels)
    if x.is_float:
        return [w, g.floats(numbers)]
    scales = w.steps[0] * np.float32(x.steps[0])
    return [w, g.constant(numbers / scales, "int64" if x.dtype == "int16" else "int32", (scales, 0))]


def window(g, **fixed):
    """The options of a convolution, and the height and width of its weights."""
    options = {"padding": g.pick(SAME, VALID), "fusedActivationFunction": activation(g)}
    options |= {name: g.pick(1, 1, 1, 2, g.mostly(2, 3)) for name in ("strideH", "strideW")}
    options |= {name: g.mostly(1, 2) for name in ("dilationHFactor", "dilationWFactor")}
    return options | fixed, g.pick([1, 1], [3, 3], [2, 2], [g.between(1, 3), g.between(1, 3)])


def reaches(options, size):
    return [(n - 1) * options.get(f"dilation{side}Factor", 1) for n, side in zip(size, "HW", strict=True)]


def places(x, options, size):
    lost = reaches(options, size) if options["padding"] == VALID else [0, 0]
    strides = options["strideH"], options["strideW"]
    return [following(-((n - d) // s), d) for d, n, s in zip(x.shape[1:3], lost, strides, strict=True)]


def convolved(g, x, options, size, filters=None, steps=None):
    need(x.is_real and min(places(x, options, size)) > 0)
    channels = int(x.shape[3])
    if not filters and g.chance(0.3):
        op, count = "DEPTHWISE_CONV_2D", channels * g.mostly(1, 2)
        options = options | {"depthMultiplier": count // channels}
        operands = weights(g, x, [1, *size, count], 3, "required")
    else:
        groups = 1 if filters or g.chance(0.7) else g.pick(*[n for n in range(1, 7) if channels % n == 0])
        op, count = "CONV_2D", filters or groups * g.pick(1, 2, 3, 5)
        operands = weights(g, x, [count, *size, channels // groups], 0, "required")
        need(groups == 1 or not (x.is_float and operands[0].steps))
    shape = [x.shape[0], *places(x, options, size), count]
    return g.op(op, [x, *operands], shape, steps=steps or g.rescaled(x), **options)


def convolution(g, x):
    return convolved(g, layout.at_rank(g, x, 4), *window(g))


def transposed_convolution(g, x):
    need(x.is_real)
    x, stride, count = layout.at_rank(g, x, 4), g.pick(1, 2), g.pick(1, 3)
    shape = [int(x.shape[0]), x.shape[1] * stride, x.shape[2] * stride, count]
    w, *bias = weights(g, x, [count, 2, 2, int(x.shape[3])], 0, g.pick("none", "required"), may_be_hybrid=False)
    options = {"strideH": stride, "strideW": stride, "fusedActivationFunction": activation(g)}
    return g.op("TRANSPOSE_CONV", [shape, w, x, *bias], shape, x.dtype, g.rescaled(x), **options)


def pool(g, x):
    need(x.is_real)
    x, (options, size) = layout.at_rank(g, x, 4), window(g)
    options = {name: value for name, value in options.items() if "dilation" not in name}
    shape = [x.shape[0], *places(x, options, size), x.shape[3]]
    op = g.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
    return g.op(op, [x], shape, filterHeight=size[0], filterWidth=size[1], **options)


def dense(g, x):
    need(x.is_real and x.rank > 0)
    keeps, count = g.chance(0.5), g.pick(1, 2, 3, 6)
    spanned = 1 if keeps else g.mostly(1, x.rank, min(x.rank, 2))
    shape = [*x.shape[:-1], count] if keeps else [product(x.shape[:-spanned]), count]
    operands = [x, *weights(g, x, [count, math.prod(x.shape[-spanned:])], 0)]
    options = {"keepNumDims": keeps, "fusedActivationFunction": activation(g) % TANH}  # which this one refuses
    return g.op("FULLY_CONNECTED", operands, shape, steps=g.rescaled(x), **options)


def matmul(g, x):
    need(2 <= x.rank <= 5 and (x.is_float or (x.steps and x.dtype == "int8")))
    turns_x, turns_w, count = g.chance(0.1), g.chance(0.4), g.pick(1, 2, 3, 6)
    rows, inner = x.shape[-2:][:: -1 if turns_x else 1]
    batch = g.pick([], [], [1] * g.between(0, 3), x.shape[:-2])
    shape = [*map(int, batch), *([count, int(inner)] if turns_w else [int(inner), count])]
    result = [*broadcast(x.shape[:-2], batch), rows, count]
    if x.is_float and g.chance(0.2):
        w = g.partner(x, shape)
    else:
        # Above rank 3, LiteRT's own product of floats and integer weights is wrong.
        [w] = weights(g, x, shape, len(shape) - 1 - turns_w, "none", may_be_hybrid=len(result) <= 3)
    return g.op("BATCH_MATMUL", [x, w], result, steps=g.rescaled(x), adjX=turns_x, adjY=turns_w)


LAYERS = [convolution, convolution, dense, dense, matmul]
STEPS = [*LAYERS, transposed_convolution, pool, unary, unary, binary, binary, affine, clamp, clamp, root, reduce]
STEPS += [reduce, add_n, prelu, convert, cast, arg_extreme, integers, select]
