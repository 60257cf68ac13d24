"""Steps that make a network's layers."""

import numpy as np
from onnx import helper

from tests.onnx.steps.builder import need, step
from tests.onnx.steps.elements import arithmetic, choose, clamp, twice, unary
from tests.onnx.steps.layout import (
    concat,
    cut,
    dimension,
    expand,
    gather,
    pad,
    reshape,
    split,
    squeeze,
    transpose,
    unsqueeze,
)


@step
def exact_function(g, x):
    """These jump, so they get only values that no rounding has touched."""
    need(x is g.first)
    if g.chance(0.4):
        return g.op(g.pick("Floor", "Ceil", "Round", "Sign", "Exp", "Erf", "HardSigmoid", "HardSwish", "Sin"), x)
    if g.chance(0.3):
        return g.op("Trilu", x, g.const(g.pick(-1, 0, 2)), upper=g.pick(0, 1))
    if g.chance(0.3):
        g.filled(x)
        y = g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x.rank), keepdims=g.pick(0, 1))
        return g.grow(y, [squeeze, unsqueeze])
    kind, other = (
        g.pick("Mod", "Div", "Pow", "Mean", "Less"),
        g.const(np.array(g.pick(2, 3, -3)).astype(x.dtype), x.dtype),
    )
    return g.op(kind, x, other, fmod=g.pick(0, 1) if kind == "Mod" else None)


@step
def integers(g, x):
    """What std/int32 and std/float_inputs move their casts through."""
    dtype = g.pick("int64", "int64", "uint8")
    y = g.input(g.pick([], [1], x.shape[-1:]), dtype)
    for _ in range(g.randrange(3)):
        y = g.grow(y, [unsqueeze, reshape, twice, choose])
    if g.chance(0.3):
        y = g.op(g.pick("Less", "Equal"), y, g.const(g.pick(1, 200 if dtype == "uint8" else 2**32 + 1), dtype))
    elif g.chance(0.2):
        y = g.op("Gather", g.op("Shape", y), g.const(0))
    return g.op("Add", x, g.op("Cast", y, to=helper.np_dtype_to_tensor_dtype(x.dtype)))


@step
def quantized(g, x):
    need(x is g.first)
    dtype = g.pick("uint8", "int8")
    scale, zero = g.const(g.pick(0.5, 0.25), "float32"), g.pick(None, g.const(3, dtype))
    codes = g.op("QuantizeLinear", x, scale, zero)
    if x.rank > 2 and g.chance(0.6):
        kernel, attributes = window(g, codes)
        pads = [g.pick(0, 1) if i % x.rank > 1 else 0 for i in range(2 * x.rank)]
        padded = g.op("Pad", codes, g.const(pads), g.pick(zero, zero, None))
        return g.op("ConvInteger", padded, g.weights([2, x.shape[1], *kernel], codes.dtype), zero, **attributes)
    real = g.op("DequantizeLinear", codes, scale, zero)
    return g.op("QuantizeLinear", real, g.pick(scale, scale, g.const(1, "float32")), g.pick(zero, zero, None))


def window(g, x):
    need(2 < x.rank < 6)
    g.filled(x)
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
    # Before opset 22, only the checker counts a last window that starts in the padding.
    may_round_up = g.opset >= 22 or (min(kernel) > 1 and not attributes.get("pads"))
    attributes["ceil_mode"] = 1 if may_round_up and g.chance(0.3) else None
    g.require(x, lambda a: all(d >= k for d, k in zip(a.shape[2:], kernel, strict=False)))
    if g.chance(0.5):
        return g.op("MaxPool", x, kernel_shape=kernel, **attributes)
    return g.op("AveragePool", x, kernel_shape=kernel, count_include_pad=g.pick(0, 1), **attributes)


@step
def between_scales(g, x):
    """A product of matrices, with a constant for each column on either side."""

    def scaled(v):
        return g.op(g.pick("Mul", "Add", "Sub"), v, g.weights(v.shape[-1:], v.dtype)) if g.chance(0.6) else v

    return scaled(multiply(g, scaled(g.op("Flatten", x, axis=g.axis(x.rank)))))


@step
def padded_pool(g, x):
    need(x.rank > 2)
    g.filled(x)
    pads = [g.pick(0, 1) if i % x.rank > 1 else 0 for i in range(2 * x.rank)]
    y = g.op("Relu", x) if g.chance(0.6) else x
    y = g.listed("Pad", y, 11, lists={"pads": pads})
    if g.chance(0.5):
        return g.pick(pool, convolve, pad)(g, y)
    kind, counts = g.pick(("MaxPool", None), ("AveragePool", 0), ("AveragePool", 1))
    return g.op(kind, y, kernel_shape=[3] * (x.rank - 2), pads=[1] * (2 * x.rank - 4), count_include_pad=counts)


@step
def normalize(g, x):
    need(x.rank > 1)
    g.filled(x)
    if g.chance(0.25):
        axis = g.pick(-1, g.axis(x.rank))
        scale = g.const(np.ones(x.shape[axis:]), x.dtype) if g.chance(0.5) else g.weights(x.shape[axis:], x.dtype)
        y = g.op(g.pick("LayerNormalization", "RMSNormalization"), x, scale, axis=axis, epsilon=0.25)
        return g.op(g.pick("Mul", "Add"), y, g.pick(g.partner(y), g.weights(scale.shape, x.dtype)))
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
    shape = [x.shape[1 - a], columns][:: -1 if b else 1]
    w = g.op("Transpose", g.input(shape[::-1], x.dtype)) if g.chance(0.15) else g.weights(shape, x.dtype)
    c = g.weights(g.pick([], [columns], [1, columns], [x.shape[a], 1]), x.dtype) if g.chance(0.7) else None
    return g.op("Gemm", x, w, c, transA=a, transB=b, alpha=g.pick(None, 0.5), beta=g.pick(None, None, 2.0, 0.0))


@step
def dense(g, x):
    need(x.rank > 0)
    y = g.op("MatMul", x, g.weights([x.shape[-1], 2], x.dtype))
    return g.op("Add", y, g.weights([2], x.dtype))


@step
def layer(g, x):
    x = g.grow(x, [pad, arithmetic, normalize, transpose, unary])
    x = g.grow(x, [convolve, convolve, pool, multiply, dense] if x.rank > 2 else [multiply])
    x = g.grow(x, [arithmetic, normalize])
    return g.grow(x, [arithmetic]) if g.chance(0.4) else x


@step
def recur(g, x):
    need(x.rank == 3)
    g.filled(x)
    kind, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    w, r = (g.weights([1, 2 * gates, d], x.dtype) for d in (x.shape[2], 2))
    shape = g.op("Concat", g.const([1]), dimension(g, x, 1), g.const([2]), axis=0)
    states = [g.op("Expand", g.const(g.pick(0, 0, 0, 1), x.dtype), shape) for _ in range(1 + (kind == "LSTM"))]
    return g.choice(g.op(kind, x, w, r, None, None, *states, results=2, hidden_size=2))


def reduction(g, kind, x, axes, **attributes):
    return g.listed(kind, x, 13 if kind == "ReduceSum" else 18, lists={"axes": axes}, **attributes)


@step
def reduce(g, x):
    need(x.rank > 0)
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare")
    noop = 1 if g.opset >= 18 and g.chance(0.1) else None
    axes = None if g.chance(0.15) else g.axes(x.rank)
    if kind not in ("ReduceSum", "ReduceL1"):
        g.filled(x)
    y = reduction(g, kind, x, axes, keepdims=g.pick(0, 1, 1), noop_with_empty_axes=noop)
    return g.grow(y, [squeeze, unsqueeze]) if g.chance(0.3) else y


@step
def softmax(g, x):
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=g.pick(None, g.axis(x.rank)))


@step
def resize(g, x):
    need(x.rank > 1)
    g.filled(x)
    scales = [g.pick(1, 1, 2, 1.25, 0.5) if i >= x.rank - 2 else 1 for i in range(x.rank)]
    if g.opset < 11:
        kind, mode = "Upsample" if g.opset < 10 else "Resize", g.pick("nearest", "linear")
        if g.opset < 9:
            return g.op(kind, x, scales=[float(k) for k in scales], mode=mode)
        given = g.const(scales, "float32")
        return g.op(kind, x, g.feed(given.runs.get, [x.rank]) if g.chance(0.3) else given, mode=mode)
    empty = g.const([], "float32") if g.opset < 13 else None
    sizes = [max(1, int(d * k)) for d, k in zip(x.shape, scales, strict=True)]
    operands = [g.const(scales, "float32")] if g.chance(0.6) else [empty, g.const(sizes)]
    places = g.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel")
    return g.op("Resize", x, empty, *operands, mode=g.pick("nearest", "linear"), coordinate_transformation_mode=places)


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
def spelled_out(g, x):
    need(x.dtype.kind == "f" and x.rank > 0)

    def by(kind, a, number):
        return g.op(kind, a, g.const(np.full(g.pick(*[[]] * 8, [1], [1] * 5), number), x.dtype))

    if g.chance(0.35):
        if g.chance(0.5):
            gate = g.op("Erf", by("Div", x, g.pick(2**0.5, 2**0.5, 1.5)))
        else:
            cubic = g.op("Add", x, by("Mul", by("Pow", x, g.pick(3, 3, 2)), 0.044715))
            gate = g.op("Tanh", by("Mul", cubic, g.pick(0.7978846, 0.7978846, 0.75)))
        return by("Mul", g.op("Mul", x, by("Add", gate, 1)), 0.5)
    if g.chance(0.3):
        ramp = by("Min", g.op("Relu", by("Add", x, 3)), 6)
        return by("Div", g.op("Mul", x, ramp) if g.chance(0.7) else ramp, 6)
    g.filled(x)
    axes = g.pick([-1], [x.rank - 1], list(range(min(2, x.rank - 1), x.rank)), g.axes(x.rank))
    d = g.op("Sub", x, reduction(g, "ReduceMean", x, axes))
    y = g.op("Div", d, g.op("Sqrt", by("Add", reduction(g, "ReduceMean", by("Pow", d, 2), axes), 0.25)))
    return g.op("Add", g.op("Mul", y, g.partner(y)), g.partner(y))
