"""Steps that work on each element by itself."""

import numpy as np
from onnx import helper

from tests.onnx.steps.builder import TYPES, need, step


@step
def unary(g, x):
    kind = g.pick("Relu", "Relu", "Neg", "Neg", "Abs", "Identity", "Not", "Sigmoid", "Tanh", "LeakyRelu", "Dropout")
    if g.chance(0.15):
        kind = g.pick("Gelu", "HardSwish", "Swish", "Mish", "BitwiseNot", "Elu", "Softplus")
    options = {"Gelu": {"approximate": g.pick(None, "tanh")}, "Swish": {"alpha": g.pick(None, 2.0)}}
    return g.op(kind, x, **options.get(kind, {}))


@step
def arithmetic(g, x):
    kind, other = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Sum", "PRelu"), g.partner(x)
    if kind == "Div":
        return g.op(kind, x, g.const(np.full(other.shape, g.pick(1, 2, 4)), x.dtype))
    if kind == "PRelu":  # ONNX Runtime would let the slope enlarge the result, which the specification does not
        need(x.dtype.kind == "f")
        fits = g.value(lambda size: (x.runs[size].shape, other.runs[size].shape))
        g.require(
            fits,
            lambda pair: (
                len(pair[1]) <= len(pair[0])
                and all(s in (1, d) for d, s in zip(pair[0][::-1], pair[1][::-1], strict=False))
            ),
        )
        return g.op(kind, x, other)
    return g.op(kind, *([other, x] if g.chance(0.3) else [x, other]))


@step
def twice(g, x):
    kind = g.pick("Mul", "Max", "Min", "Add", "Sub")
    return g.op(g.pick(kind, kind, "Add"), g.op(kind, x, g.partner(x)), g.partner(x))


@step
def inverse(g, x):
    if g.chance(0.5):
        return g.op(g.pick("Add", "Sub"), *g.sample([x, g.op("Neg", g.input([1], x.dtype))], 2))
    divisor = g.feed(lambda size: np.array(2 ** (size % 3), x.dtype), [])
    one = g.const(np.ones(g.pick([], [], [1, 1])), x.dtype)
    return g.op("Mul", x, g.op("Reciprocal", divisor) if g.chance(0.5) else g.op("Div", one, divisor))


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
        g.require(x, lambda a: np.all((a * 4 % 1 == 0) & (a < 128) & (a >= (0 if to.kind == "u" else -128))))
    if g.chance(0.15):
        return g.op("CastLike", x, g.weights([1], to))
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))
