"""Graphs of the shapes that make programs slow, each described once for all formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

Extents = tuple[int, ...]
USUAL = (1, 2, 2, 2)  # a transpose keeps it; -1 is a dynamic dimension
ORDERS = {"there": [0, 3, 1, 2], "back": [0, 2, 3, 1]}  # the two kinds of transpose


@dataclass(slots=True)
class Op:
    """`concat` and `split` work on axis 1. `call` is a tanh inside a subgraph of its own."""

    kind: str
    operands: Sequence[int]
    results: range
    awaited: Sequence[int]  # the first results of other ops


@dataclass
class Net:
    """Values go by their numbers. `needs` has the kinds of op, and whatever else not every format can hold."""

    prefix: str = "v"
    extents: list[Extents] = field(default_factory=list)
    integers: set[int] = field(default_factory=set)
    inputs: list[int] = field(default_factory=list)
    constants: list[int] = field(default_factory=list)  # full of their own numbers; an input among them has a default
    outputs: list[int] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    needs: set[str] = field(default_factory=set)

    def name(self, value: int) -> str:
        return f"{self.prefix}{value}"

    def values(self, count: int, extents: Extents) -> range:
        self.extents += [extents] * count
        return range(len(self.extents) - count, len(self.extents))

    def input(self, extents: Extents = USUAL) -> int:
        self.needs |= {"inputs"} if self.inputs else set()
        self.inputs += self.values(1, extents)
        return self.inputs[-1]

    def constant(self, extents: Extents = USUAL) -> int:
        self.needs.add("constants")
        self.constants += self.values(1, extents)
        return self.constants[-1]

    def add(self, kind: str, operands: Sequence[int], results: range, awaited: Sequence[int] = ()) -> range:
        self.needs |= {kind, "control"} if awaited else {kind}
        self.ops.append(Op(kind, operands, results, awaited))
        return results

    def op(self, kind: str, *operands: int, awaited: Sequence[int] = ()) -> int:
        extents = self.extents[operands[0]]
        if kind == "concat":
            extents = (extents[0], sum(self.extents[x][1] for x in operands), *extents[2:])
        result = self.add(kind, operands, self.values(1, (4,) if kind == "shape" else extents), awaited)[0]
        if kind == "shape" or operands[0] in self.integers:
            self.integers.add(result)
        return result

    def chain(self, value: int, kinds: Sequence[str], length: int) -> int:
        for index in range(length):
            value = self.op(kinds[index % len(kinds)], value)
        return value

    def split(self, value: int) -> range:
        return self.add("split", [value], self.values(self.extents[value][1] // USUAL[1], USUAL))


# Each of these builds a graph of about `n` parts, and gives its outputs.


def chain(net: Net, n: int) -> list[int]:
    return [net.chain(net.input(), ["relu", "relu", "tanh", "identity", "tanh"], n)]


def unsorted(net: Net, n: int) -> list[int]:
    net.needs.add("unsorted")
    return chain(net, n)


def one_name(net: Net, n: int) -> list[int]:
    net.needs.add("one name")  # for all inner values
    return chain(net, n)


def long_names(net: Net, n: int) -> list[int]:
    net.prefix = "a." * (n // 2)
    return chain(net, 100)


def users(net: Net, n: int) -> list[int]:
    hub = net.op("relu", net.input())
    total = net.op("relu", hub)
    for _ in range(n // 2):
        total = net.op("add", total, net.op("tanh", hub))
    return [total]


def chain_to_users(net: Net, n: int) -> list[int]:
    hub = net.chain(net.input(), ["relu", "identity"], n // 2)
    total = net.op("tanh", hub)
    for _ in range(n // 2):
        total = net.op("add", total, hub)
    return [total]


def operands(net: Net, n: int) -> list[int]:
    value = net.input()
    parts = [net.op("identity", value := net.op("tanh", value)) for _ in range(n // 2)]
    return [net.op("relu", net.op("concat", *parts))]


def transposed_operands(net: Net, n: int) -> list[int]:
    value = net.input()
    parts = [net.op("there", value := net.op("tanh", value)) for _ in range(n // 2)]
    return [net.op("relu", net.op("concat", *parts))]


def operands_and_users(net: Net, n: int) -> list[int]:
    hub = net.op("concat", *[net.op("tanh", net.input())] * n)
    return [net.op("relu", net.op("relu", hub)) for _ in range(n // 2)]


def growing_concats(net: Net, n: int) -> list[int]:
    total = part = net.op("tanh", net.input())
    for _ in range(n):
        total = net.op("concat", total, part)
    return [total]


def results(net: Net, n: int) -> list[int]:
    return [net.op("relu", net.op("tanh", part)) for part in net.split(net.input((1, n, 2, 2)))]


def constant_results(net: Net, n: int) -> list[int]:
    total = net.input()
    for part in net.split(net.constant((1, n, 2, 2))):
        total = net.op("add", total, part)
    return [total]


def shared_constant(net: Net, n: int) -> list[int]:
    value, constant = net.input(), net.constant()
    for _ in range(n // 2):
        value = net.op("tanh", net.op("add", value, constant))
    return [value]


def weights(net: Net, n: int) -> list[int]:
    value = net.input()
    for _ in range(n // 2):
        value = net.op("add", value, net.constant())
    return [value]


def defaults(net: Net, n: int) -> list[int]:
    net.needs.add("defaults")
    outputs = weights(net, n)
    net.inputs += net.constants
    return outputs


def diamonds(net: Net, n: int) -> list[int]:
    value = net.input()
    for _ in range(n // 4):
        value = net.op("add", net.op("tanh", value), net.op("relu", net.op("relu", value)))
    return [value]


def transposes(net: Net, n: int) -> list[int]:
    """The two cancel, if one can get through the chain."""
    return [net.op("back", net.chain(net.op("there", net.input()), ["relu", "tanh"], n))]


def transposed_diamonds(net: Net, n: int) -> list[int]:
    value = net.op("there", net.input())
    for index in range(n // 3):
        value = net.op("add", net.op("tanh", value), net.op("relu", value))
        value = net.op("there", net.op("relu", net.op("back", value))) if index % 10 == 0 else value
    return [net.op("back", value)]


def identities(net: Net, n: int) -> list[int]:
    return [net.op("tanh", net.chain(net.input(), ["identity"], n))]


def tapped_identities(net: Net, n: int) -> list[int]:
    """Each that goes hands its readers on to the one before it."""
    value = total = net.op("tanh", net.input())
    for _ in range(n // 2):
        total = net.op("add", total, value := net.op("identity", value))
    return [total]


def interface(net: Net, n: int) -> list[int]:
    return [net.chain(net.input(), ["tanh", "relu", "relu"], 3) for _ in range(n // 4)]


def outputs(net: Net, n: int) -> list[int]:
    value = net.input()
    return [net.op("relu", net.op("identity", value := net.op("tanh", value))) for _ in range(n // 3)]


def dynamic(net: Net, n: int) -> list[int]:
    net.needs.add("dynamic")
    total = net.input((-1, 2, 2, 2))
    for _ in range(n // 3):
        total = net.op("add", total, net.op("tanh", net.input((-1, 2, 2, 2))))
    return [total]


def shape_arithmetic(net: Net, n: int) -> list[int]:
    net.needs.add("dynamic")
    total = shape = net.op("shape", net.op("tanh", net.input((-1, 2, 2, 2))))
    for _ in range(n):
        total = net.op("add", total, shape)
    return [total]


def control_edges(net: Net, n: int) -> list[int]:
    """One op that all wait for, and one that waits for all."""
    first = value = net.op("add", *[net.input()] * 2)
    steps = [value := net.op("tanh", value, awaited=[first]) for _ in range(n // 2)]
    return [net.op("add", value, first, awaited=steps)]


def subgraphs(net: Net, n: int) -> list[int]:
    return [net.chain(net.input(), ["call", "relu", "relu", "tanh"], n // 2)]


Builder = Callable[[Net, int], list[int]]


def built(shape: Builder, size: int) -> Net:
    net = Net()
    net.outputs = shape(net, size)
    return net
