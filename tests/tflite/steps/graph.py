"""A graph that grows at random. It works out its own shapes, so the runtime is asked only once."""

import functools
import math
import random
from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.tflite import models
from tools.generate_tflite_schema import members, options_of

# Few, so that neighbours often agree. Some imply a clamp, and some just do not.
RANGES = [(0.05, 0), (0.05, 3), (0.1, -10), (0.03, 20), (6 / 255, -128), (0.02, -128), (0.025, -128), (1 / 128, 0)]
MOST_ELEMENTS = 1500
# Their kernels do so whatever scale the result is said to have.
COPY_CODES = {"RESHAPE", "SQUEEZE", "TRANSPOSE", "PAD", "SLICE", "STRIDED_SLICE", "TILE", "GATHER", "GATHER_ND"}
COPY_CODES |= {"BROADCAST_TO", "REVERSE_V2", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"}


class Unfit(Exception):
    """A step cannot work on this value."""


def need(condition):
    if not condition:
        raise Unfit


class Free(int):
    """A dimension that the file marks as dynamic, with the size that it has in the run."""


def is_free(*dims):
    return any(isinstance(d, Free) for d in dims)


def following(size, *dims):
    return Free(size) if is_free(*dims) else int(size)


def product(dims):
    return following(math.prod(dims), *dims)


def signature(shape):
    return [-1 if is_free(d) else d for d in shape]


@dataclass(eq=False)
class Value:
    index: int
    shape: list
    dtype: str
    steps: tuple | None  # the scale and the zero point
    op: str | None = None
    operands: list = field(default_factory=list)
    is_constant: bool = False
    is_read: bool = False

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.dtype == "float32"

    @property
    def is_real(self):
        return self.is_float or self.steps is not None


@functools.cache
def options_table(op):
    union, tag = options_of(op)
    return tag and getattr(schema, members(["BuiltinOptions", "BuiltinOptions2"][union])[tag] + "T")


class Graph:
    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)
        self.builder = models.Builder()
        self.values = []  # of the subgraph in hand, which later steps may read
        self.constants = {}
        self.inputs = []
        self.depth = 0
        self.freedom = self.pick(0, 0, 0.15, 0.4)
        self.variables = 0

    # ---- Chance

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, p):
        return self.random.random() < p

    def between(self, low, high):
        return self.random.randint(low, high)

    def mostly(self, usual, *others):
        return usual if self.chance(0.88) else self.pick(*others)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def spelled(self, axis, rank):
        return axis - rank if self.chance(0.25) else axis

    def extents(self, rank):
        return [self.pick(1, 1, 2, 2, 3, 3, 4, 4, 6) if rank < 5 else self.pick(1, 2, 2, 3) for _ in range(rank)]

    def steps_for(self, dtype):
        scale, zero_point = self.mostly(self.pick(*RANGES), (self.random.uniform(0.01, 0.1), self.between(-128, 127)))
        scale = float(np.float32(scale))
        return (scale / 256, 0) if dtype == "int16" else (scale, zero_point + 128 * (dtype == "uint8"))

    def rescaled(self, x):
        return x.steps and (x.steps if self.chance(0.5) else self.steps_for(x.dtype))

    def samples(self, shape, dtype, steps):
        if steps:
            return self.numpy.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        if dtype == "float32":
            return np.asarray(self.numpy.normal(0, self.pick(1, 1, 4), shape), dtype)
        return np.asarray(self.numpy.integers(*((0, 2) if dtype == "bool" else (-9, 10)), shape), dtype)

    # ---- Values

    def tensors(self):
        return [tensor for graph in self.builder.model.subgraphs for tensor in graph.tensors]

    def value(self, shape, dtype, steps, stated=None):
        scale, zero_point = steps or (None, 0)
        index = self.builder.tensor(stated or signature(shape), dtype, scale=scale, zero_point=zero_point)
        self.values.append(Value(index, list(shape), dtype, steps))
        return self.values[-1]

    def input(self, shape, dtype, steps=None):
        shape = [Free(d) if self.chance(self.freedom * (2 if i == 0 else 0.6)) else d for i, d in enumerate(shape)]
        self.inputs.append(self.value(shape, dtype, steps))
        self.builder.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, numbers, dtype="int32", steps=None, axis=0):
        """Equal constants are often one tensor."""
        array = np.asarray(numbers, dtype)
        key = array.shape, dtype, array.tobytes(), str(steps)
        if key not in self.constants or self.chance(0.3):
            scale, zero_point = steps or (None, 0)
            index = self.builder.constant(array, dtype, scale=scale, zero_point=zero_point, axis=axis)
            self.constants[key] = Value(index, list(array.shape), dtype, steps, is_constant=True)
        return self.constants[key]

    def indices(self, numbers):
        return self.constant(numbers, self.mostly("int32", "int64"))

    def floats(self, numbers):
        if self.chance(0.12):
            return self.op("DEQUANTIZE", [self.constant(numbers, "float16")], dtype="float32")
        return self.constant(numbers, "float32")

    def number(self, x, numbers, shape=None, steps=None):
        """Real numbers in the type of `x`. Without a shape, it is one number at some rank."""
        shape = self.mostly(self.pick([], [1]), [1] * x.rank, [1] * min(x.rank + 1, 4)) if shape is None else shape
        numbers = np.broadcast_to(numbers, shape)
        if not x.steps:
            return self.floats(numbers) if x.is_float else self.constant(numbers, x.dtype)
        steps, limits = steps or self.rescaled(x), np.iinfo(x.dtype)
        return self.constant(np.clip(np.round(numbers / steps[0]) + steps[1], limits.min, limits.max), x.dtype, steps)

    def partner(self, x, shape, steps=None):
        """A value of the type of `x`: one that is there, a new input or a constant."""
        wanted = (list(shape), x.dtype, bool(x.steps))
        fits = [v for v in self.values if (v.shape, v.dtype, bool(v.steps)) == wanted and steps in (None, v.steps)]
        if fits and self.chance(0.3 if fits == [x] else 0.6):
            return self.pick(*fits)
        steps = steps or self.rescaled(x)
        if self.depth == 0 and not x.is_constant and self.chance(0.6):
            return self.input(shape, x.dtype, steps)
        return self.constant(self.samples(shape, x.dtype, steps), x.dtype, steps)

    # ---- Ops

    def ops(self, op, operands, types, **options):
        """An operand that is no value is a constant of integers. A type is a shape, an element type and steps."""
        need(all(len(shape) <= 6 and 0 < math.prod(shape) <= MOST_ELEMENTS for shape, _, _ in types))
        need(all(d > 0 for shape, _, _ in types for d in shape))
        operands = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        present = [x for x in operands if x is not None]
        results = []
        for shape, dtype, steps in types:
            # Converters also mark as dynamic what they could not work out.
            stated = [-1] * len(shape) if self.freedom and self.chance(0.04) else None
            results.append(self.value(shape, dtype, steps, stated))
            if self.freedom and self.chance(0.01):
                models.filled(self.builder.graph.tensors[-1], shape=[], shapeSignature=None, hasRank=False)
            results[-1].op, results[-1].operands = op, present
            results[-1].is_constant = bool(present) and all(x.is_constant for x in present)
        for x in present:
            x.is_read = True
        table = options_table(op)
        self.builder.operator(
            op,
            [-1 if x is None else x.index for x in operands],
            [y.index for y in results],
            models.filled(table(), **options) if table else None,
            version=2 if op == "BROADCAST_TO" else 1,
        )
        return results

    def op(self, op, operands, shape=None, dtype=None, steps=None, **options):
        """What is not given follows the first operand."""
        x = operands[0]
        if op in COPY_CODES and self.chance(0.05):
            steps = self.rescaled(x)
        kind = (dtype, steps) if dtype else (x.dtype, steps or x.steps)
        return self.ops(op, operands, [(x.shape if shape is None else shape, *kind)], **options)[0]

    def subgraph(self, operands, make):
        """Gives the index and the outputs of a subgraph, whose ops `make` adds to inputs like `operands`."""
        outer = self.builder.graph, self.values, self.constants
        index = self.builder.subgraph()
        self.values, self.constants, self.depth = [], {}, self.depth + 1
        try:
            inputs = [self.value(x.shape, x.dtype, x.steps) for x in operands]
            for inner, x in zip(inputs, operands, strict=True):
                inner.op, inner.operands = "PASSED", [x]
            self.builder.graph.inputs = [x.index for x in inputs]
            outputs = make(*inputs)
            self.builder.output(*[y.index for y in outputs])
        finally:
            self.builder.graph, self.values, self.constants = outer
            self.depth -= 1
        return index, outputs
