"""Builds a random graph by running each node as it is added, and so knows all shapes without any inference."""

import contextlib
import functools
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx import runtime

# A graph runs once for each of these sizes of its dynamic dimensions. It may fail at those with a 0.
SIZES = [{"n": n, "m": m} for n, m in [(2, 3), (1, 1), (5, 4), (0, 2), (3, 0), (0, 0)]]
FAR = 2**63 - 1
VARIADIC = {"Max", "Min", "Sum", "Mean"}
TYPES = ["float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"]


class InvalidError(Exception):
    """A step does not suit its operand, or the runtime does not take a node."""


def need(condition):
    if not condition:
        raise InvalidError


def may_fail(size):
    return 0 in SIZES[size].values()


@dataclass
class Value:
    name: str
    runs: dict  # what it holds at each size: an array, or for a sequence a list

    @property
    def shape(self):
        return list(self.runs[0].shape)

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def dtype(self):
        return self.runs[0].dtype

    @property
    def kind(self):
        """Whether it is a sequence, and its element type."""
        is_sequence = isinstance(self.runs[0], list)
        return is_sequence, helper.np_dtype_to_tensor_dtype(self.runs[0][0].dtype if is_sequence else self.dtype)

    def info(self, shape=None):
        return declaration(self.name, self.kind, shape)


def declaration(name, kind, shape=None):
    return (helper.make_tensor_sequence_value_info if kind[0] else helper.make_tensor_value_info)(name, kind[1], shape)


def model_of(nodes, inputs, outputs, opset, constants=(), functions=(), ir_version=10):
    imports = [helper.make_opsetid("", opset)] + [helper.make_opsetid("local", 1)] * bool(functions)
    graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=ir_version, opset_imports=imports, functions=functions)


def session_for(node, kinds, opset, functions=()):
    """None if the runtime does not take the node."""
    inputs, outputs = [declaration(*pair) for pair in kinds], [onnx.ValueInfoProto(name=name) for name in node.output]
    with contextlib.suppress(Exception):
        return runtime.session(model_of([node], inputs, outputs, opset, functions=functions))
    return None


@functools.lru_cache(8192)
def shared_session(node, kinds, opset):
    """Making a session costs far more than running it, and most nodes have been seen before."""
    return session_for(onnx.NodeProto.FromString(node), kinds, opset)


@functools.cache
def oldest_alike(kind, opset):
    need(onnx.defs.has(kind, opset))  # ONNX Runtime has some ops before their time, and may crash on them
    return max(7, onnx.defs.get_schema(kind, opset).since_version)


class Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.choice([7, 9, 10, 11, 12, 13, 13, 14, 17, 18, 18, 19, 20, 21, 23, 24, 26, 28])
        self.ir_version = 3 if self.opset < 10 and self.chance(0.5) else 10
        self.sizes = list(range(len(SIZES)))  # those at which the graph runs
        self.nodes, self.constants, self.values = [], [], []  # of the graph in hand
        self.inputs, self.defaults, self.fed, self.functions, self.named = [], [], [], [], {}
        self.count, self.first, self.depth, self.constant_nodes = 0, None, 0, self.pick(0, 0, 0.5)

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def value(self, runs):
        """`runs` gives what it holds at a size."""
        self.count += 1
        self.named[f"v{self.count}"] = Value(f"v{self.count}", {size: runs(size) for size in self.sizes})
        return self.named[f"v{self.count}"]

    def arrays(self, x):
        return [x.runs[size] for size in self.sizes]

    def require(self, x, condition):
        """Gives up the sizes with a 0 at which `x` fails the condition, and the step if it does so at another."""
        failing = [size for size in self.sizes if not condition(x.runs[size])]
        need(all(map(may_fail, failing)))
        self.sizes = [size for size in self.sizes if size not in failing]

    def filled(self, x):
        self.require(x, np.size)

    def data(self, shape, dtype):
        """Multiples of a quarter, so that most sums and products are exact in any order."""
        if dtype == "bool":
            return np.asarray(self.numbers.random(shape) < 0.5)
        whole = self.numbers.integers(0 if dtype == "uint8" else -8, 9, shape)
        return np.asarray(whole / 4 if np.dtype(dtype).kind == "f" else whole).astype(dtype)

    def feed(self, runs, shape):
        value = self.value(runs)
        self.inputs.append(value.info(shape))
        self.fed.append(value)
        return value

    def input(self, shape, dtype):
        stated = [None if d in SIZES[0] and self.chance(0.1) else d for d in shape]
        return self.feed(lambda size: self.data([SIZES[size].get(d, d) for d in shape], dtype), stated)

    def const(self, array, dtype="int64"):
        array = np.asarray(array, dtype)
        value = self.value(lambda _: array)
        tensor = numpy_helper.from_array(array, value.name)
        if self.chance(self.constant_nodes) and (self.opset >= 9 or array.dtype.kind == "f"):
            self.nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        else:
            self.constants.append(tensor)
        return value

    def weights(self, shape, dtype):
        if not self.chance(0.1):
            return self.const(self.data(shape, dtype), dtype)
        value = self.input(shape, dtype)
        if self.ir_version > 3 and self.chance(0.3):
            self.defaults.append(numpy_helper.from_array(self.data(shape, dtype), value.name))
        return value

    def run(self, session, read):
        """The results of a node, whose session takes these values by name."""
        need(session)
        runs = {}
        for size in self.sizes:
            try:
                runs[size] = session.run(None, {name: v.runs[size] for name, v in read.items()})
            except Exception:
                need(may_fail(size))
        arrays = [a for results in runs.values() for a in results if not isinstance(a, list)]
        need(all(a.size <= 20000 and np.abs(a.astype("float64")).max(initial=0) < 1e4 for a in arrays))
        need(all(len(a) for a in runs[0] if isinstance(a, list)))
        self.sizes = list(runs)
        return [self.value(lambda size, i=i: runs[size][i]) for i in range(len(runs[0]))]

    def add(self, node, made):
        node.output[:] = [v.name for v in made]
        self.nodes.append(node)
        self.values += [v for v in made if not v.kind[0]]
        return made[0] if len(made) == 1 else made

    def op(self, kind, *operands, results=1, **attributes):
        operands = list(operands)
        while operands and operands[-1] is None:
            operands.pop()
        if kind in VARIADIC and self.opset < 8:  # only ONNX Runtime would broadcast
            need(all(v.runs[size].shape == operands[0].runs[size].shape for v in operands for size in self.sizes))
        if attributes.get("allowzero"):  # the checker refuses these two in one constant
            need(not {0, -1} <= set(operands[1].runs[0]))
        read = {f"x{i}": v for i, v in enumerate(operands) if v}
        inputs = [f"x{i}" if v else "" for i, v in enumerate(operands)]
        need([] not in [v for v in attributes.values() if isinstance(v, list)])
        node = helper.make_node(kind, inputs, [f"y{i}" for i in range(results)], **attributes)
        kinds = tuple((name, v.kind) for name, v in read.items())
        made = self.run(shared_session(node.SerializeToString(), kinds, oldest_alike(kind, self.opset)), read)
        node.input[:] = [v.name if v else "" for v in operands]
        return self.add(node, made)

    def listed(self, kind, x, since, results=1, lists=None, **attributes):
        """An op whose lists of integers were attributes before the opset `since`."""
        if self.opset < since:
            return self.op(kind, x, results=results, **lists, **attributes)
        operands = [None if v is None else self.const(v) for v in lists.values()]
        return self.op(kind, x, *operands, results=results, **attributes)

    def signed(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank):
        need(rank > 0)
        return self.signed(self.randrange(rank), rank)

    def axes(self, rank):
        return [self.signed(a, rank) for a in self.sample(range(rank), min(rank, self.pick(1, 1, 2, 3)))]

    def alike(self, x):
        return [v for v in self.values if v.dtype == x.dtype and v.shape == x.shape]

    def partner(self, x):
        """Something that broadcasts with `x`."""
        if self.chance(0.3) and (alike := self.alike(x)):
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


STEPS = []


def step(function):
    STEPS.append(function)
    return function
