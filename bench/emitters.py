"""Writes a `Net` in each format. The makers' own libraries would take minutes over files of this size."""

import json
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bench.shapes import ORDERS, USUAL, Extents, Net, Op

Spellings = dict[str, str]


def spellings(text: str) -> Spellings:
    """`there` stands for both transposes."""
    ops = dict(pair.split("=") for pair in text.split())
    return ops | ({"back": ops["there"]} if "there" in ops else {})


def in_file_order(net: Net) -> Sequence[Op]:
    return net.ops[::-1] if "unsorted" in net.needs else net.ops


def floats(net: Net, constant: int) -> bytes:
    return struct.pack("<f", constant) * math.prod(net.extents[constant])


def integers(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def inner_name(net: Net, value: int) -> str:
    return "same" if "one name" in net.needs and value not in (0, net.outputs[0]) else net.name(value)


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, *values: int | str | bytes) -> bytes:
    """A protobuf field, once for each value."""
    parts = []
    for value in values:
        data = value.encode() if isinstance(value, str) else value
        if isinstance(data, int):
            parts += [varint(number << 3), varint(data)]
        else:
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def onnx(net: Net, ops: Spellings) -> bytes:
    def node(op: str, operands: Iterable[str], results: Iterable[str], attributes: bytes = b"") -> bytes:
        return field(1, field(1, *operands) + field(2, *results) + field(4, op) + attributes)

    def attribute(name: str, kind: int, value: bytes) -> bytes:
        return field(5, field(1, name) + field(20, kind) + value)

    def info(value: int) -> bytes:
        extents = (field(1, d) if d >= 0 else field(2, f"d{value}") for d in net.extents[value])
        tensor = field(1, 7 if value in net.integers else 1) + field(2, field(1, *extents))
        return field(1, net.name(value)) + field(2, field(1, tensor))

    def branch(name: str, value: int) -> bytes:
        nodes = node("Tanh", [net.name(value)], ["inner"]) + node("Relu", ["inner"], [name])
        return attribute(name, 5, field(6, nodes + field(2, name) + field(12, field(1, name))))

    attributes = {kind: attribute("perm", 7, field(8, *order)) for kind, order in ORDERS.items()}
    attributes |= dict.fromkeys(["concat", "split"], attribute("axis", 2, field(3, 1)))
    parts = [field(2, "net"), field(11, *map(info, net.inputs)), field(12, *map(info, net.outputs))]
    for op in in_file_order(net):
        operands, stated = list(map(net.name, op.operands)), attributes.get(op.kind, b"")
        if op.kind == "call":
            operands, stated = ["flag"], branch("then_branch", op.operands[0]) + branch("else_branch", op.operands[0])
        parts.append(node(ops[op.kind], operands, map(net.name, op.results), stated))
    for k in net.constants:
        parts.append(
            field(5, field(1, *net.extents[k]) + field(2, 1) + field(8, net.name(k)) + field(9, floats(net, k)))
        )
    if "call" in net.needs:
        parts.append(field(5, field(2, 9) + field(8, "flag") + field(9, b"\1")))
    return field(1, 8) + field(7, b"".join(parts)) + field(8, field(2, 17))


def graph_def(net: Net, ops: Spellings) -> bytes:
    def node(name: str, op: str, operands: Iterable[str] = (), **attributes: bytes) -> bytes:
        entries = (field(1, key) + field(2, value) for key, value in attributes.items())
        return field(1, name) + field(2, op) + field(3, *operands) + field(5, *entries)

    def shape(extents: Extents) -> bytes:
        return field(2, *(field(1, extent) for extent in extents))

    def constant(name: str, code: int, extents: Extents, data: bytes) -> bytes:
        tensor = field(1, code) + field(2, shape(extents)) + field(4, data)
        return node(name, "Const", dtype=field(6, code), value=field(8, tensor))

    def function(name: str) -> bytes:
        signature = field(1, name) + field(2, field(1, "x") + field(3, 1)) + field(3, field(1, "y") + field(3, 1))
        body = field(3, node("inner", "Tanh", ["x"], T=f32))
        return field(1, signature) + body + field(4, field(1, "y") + field(2, "inner:y:0"))

    f32, i32 = field(6, 1), field(6, 3)
    nodes = [node(net.name(x), "Placeholder", dtype=f32, shape=field(7, shape(net.extents[x]))) for x in net.inputs]
    nodes += [constant(net.name(k), 1, net.extents[k], floats(net, k)) for k in net.constants]
    nodes += [constant(kind, 3, (4,), integers(order)) for kind, order in ORDERS.items() if kind in net.needs]
    nodes += [constant("axis", 3, (), integers([1]))] if net.needs & {"concat", "split"} else []
    ports = {y: f"{net.name(op.results[0])}:{i}" for op in net.ops for i, y in enumerate(op.results) if i > 0}
    functions = []
    for op in in_file_order(net):
        name, operands = net.name(op.results[0]), [ports.get(x) or net.name(x) for x in op.operands]
        stated = {"T": i32 if op.operands[0] in net.integers else f32}
        if op.kind in ORDERS:
            operands.append(op.kind)
        elif op.kind == "concat":
            operands, stated["N"] = [*operands, "axis"], field(3, len(operands))
        elif op.kind == "split":
            operands, stated["num_split"] = ["axis", *operands], field(3, len(op.results))
        elif op.kind == "call":
            stated = {"Tin": field(1, f32), "Tout": field(1, f32), "f": field(10, field(1, f"of_{name}"))}
            functions.append(function(f"of_{name}"))
        nodes.append(node(name, ops[op.kind], operands + [f"^{net.name(x)}" for x in op.awaited], **stated))
    return field(1, *nodes) + field(2, field(1, *functions)) + field(4, field(1, 1882))


class FlatBuffer:
    """Built from the end. Each field takes four bytes, and a negative one is what an earlier call gave."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.start = 0

    def put(self, data: bytes) -> int:
        self.parts.append(data + bytes(-len(data) % 4))
        self.start -= len(self.parts[-1])
        return self.start

    def words(self, first: int, items: Sequence[int]) -> int:
        place = self.start - 4 * len(items)
        return self.put(integers([first, *(x - place - 4 * i if x < 0 else x for i, x in enumerate(items))]))

    def vector(self, items: Sequence[int]) -> int:
        return self.words(len(items), items)

    def numbers(self, items: Sequence[int]) -> int:
        return self.put(integers([len(items), *items]))

    def text(self, data: bytes) -> int:
        return self.put(integers([len(data)]) + data + b"\0")

    def table(self, *fields: int | None) -> int:
        size = 4 + 4 * len(fields)
        places = [0 if value is None else 4 + 4 * i for i, value in enumerate(fields)]
        self.put(struct.pack(f"<{len(fields) + 2}H", 4 + 2 * len(fields), size, *places))
        return self.words(-size, [value or 0 for value in fields])

    def finish(self, root: int, identifier: bytes) -> bytes:
        return integers([root - self.start + 8]) + identifier + b"".join(reversed(self.parts))


def tflite(net: Net, ops: Spellings) -> bytes:
    # The code of each op, and that of its options.
    codes = {"relu": (19, 0), "tanh": (28, 0), "add": (0, 11), "identity": (22, 0), "shape": (77, 55)}
    codes |= {"there": (39, 0), "back": (39, 0), "concat": (2, 10), "split": (49, 35), "call": (118, 92)}
    out = FlatBuffer()
    buffers = [out.table()]

    def tensor(name: str, extents: Extents, code: int = 0, data: bytes = b"") -> int:
        buffers.extend([out.table(out.text(data))] if data else [])
        shape, signature = out.numbers([abs(d) for d in extents]), out.numbers(extents) if -1 in extents else None
        buffer = len(buffers) - 1 if data else 0
        return out.table(shape, code, buffer, out.text(name.encode()), None, None, None, signature)

    def operator(kind: str, operands: Sequence[int], results: Sequence[int], *options: int) -> int:
        tag = codes[kind][1]
        stated = out.table(*options) if tag else None
        return out.table(list(codes).index(kind), out.numbers(operands), out.numbers(results), tag, stated)

    def subgraph(tensors: list[int], inputs: list[int], outputs: list[int], operators: list[int]) -> int:
        return out.table(out.vector(tensors), out.numbers(inputs), out.numbers(outputs), out.vector(operators))

    stored = {k: floats(net, k) for k in net.constants}
    tensors = [
        tensor(inner_name(net, x), extents, 2 if x in net.integers else 0, stored.get(x, b""))
        for x, extents in enumerate(net.extents)
    ]
    extra = {}
    for kind, numbers in (ORDERS | {"identity": list(USUAL), "split": [1], "call": [1]}).items():
        if kind in net.needs:
            extra[kind] = [len(tensors)]
            tensors.append(
                tensor(kind, (4,) if len(numbers) > 1 else (), 6 if kind == "call" else 2, integers(numbers))
            )
    operators: list[int] = []
    called: list[int] = []
    for op in net.ops:
        more = extra.get(op.kind, [])
        operands = [*more, *op.operands] if op.kind in ("split", "call") else [*op.operands, *more]
        options = {"concat": [1], "split": [len(op.results)], "shape": [2], "call": [len(called) + 1] * 2}
        operators.append(operator(op.kind, operands, op.results, *options.get(op.kind, [])))
        if op.kind == "call":
            called.append(subgraph([tensor("x", USUAL), tensor("y", USUAL)], [0], [1], [operator("tanh", [0], [1])]))
    subgraphs = out.vector([subgraph(tensors, net.inputs, net.outputs, operators), *called])
    opcodes = out.vector([out.table(code, None, 1, code) for code, _ in codes.values()])
    return out.finish(out.table(3, opcodes, subgraphs, None, out.vector(buffers)), b"TFL3")


def mxnet(net: Net, ops: Spellings) -> bytes:
    nodes: list[dict[str, object]] = []
    entries = {}
    for x in net.inputs:
        entries[x] = [len(nodes), 0, 0]
        shape = str(tuple(max(extent, 0) for extent in net.extents[x]))
        nodes.append({"op": "null", "name": net.name(x), "attrs": {"__shape__": shape}, "inputs": []})
    for op in net.ops:
        stated = {"concat": {"num_args": str(len(op.operands))}, "split": {"num_outputs": str(len(op.results))}}
        attributes = {"axes": str(tuple(ORDERS[op.kind]))} if op.kind in ORDERS else stated.get(op.kind, {})
        entries.update({y: [len(nodes), i, 0] for i, y in enumerate(op.results)})
        nodes.append({"op": ops[op.kind].removeprefix("mxnet."), "name": inner_name(net, op.results[0])})
        nodes[-1] |= {"attrs": attributes, "inputs": [entries[x] for x in op.operands]}
        nodes[-1] |= {"control_deps": [entries[x][0] for x in op.awaited]} if op.awaited else {}
    symbol = {"nodes": nodes, "arg_nodes": [entries[x][0] for x in net.inputs]}
    symbol |= {"heads": [entries[y] for y in net.outputs]}
    return json.dumps({**symbol, "attrs": {"mxnet_version": ["int", 10901]}}).encode()


def darknet(net: Net, ops: Spellings) -> bytes:
    sections = [f'[net]\n# name: "{net.name(0)}"\nwidth=2\nheight=2\nchannels=2', "[maxpool]\nsize=1\nstride=1"]
    layers = {0: 0}
    for op in net.ops:
        read, kind = [str(layers[x]) for x in op.operands], ops[op.kind].removeprefix("darknet.")
        if kind != "route" and layers[op.operands[0]] != len(sections) - 2:
            sections.append(f"[route]\nlayers={read[0]}")
        keys = {"route": f"\nlayers={','.join(read)}", "shortcut": f"\nfrom={read[-1]}"}.get(kind, "")
        layers[op.results[0]] = len(sections) - 1
        sections.append(f'[{kind}]\n# name: "{net.name(op.results[0])}"{keys}')
    return "\n\n".join([*sections, ""]).encode()


def kaldi(net: Net, ops: Spellings) -> bytes:
    makers = {y: f"of_{net.name(y)}" for y in net.outputs}  # an output is a node of its own
    lines = [f"input-node name={net.name(x)} dim=2" for x in net.inputs]
    for op in in_file_order(net):
        name = makers.get(op.results[0]) or net.name(op.results[0])
        source, kind = ", ".join(map(net.name, op.operands)), ops[op.kind]
        if not kind.endswith("Component"):
            source, kind = f"{kind}({source})", ops["identity"]
        lines.append(f"component name={name} type={kind} dim={net.extents[op.results[0]][1]}")
        lines.append(f"component-node name={name} component={name} input={source}")
    lines += [f"output-node name={net.name(y)} input={maker}" for y, maker in makers.items()]
    return "\n".join([*lines, ""]).encode()


def json_graph(net: Net, ops: Spellings) -> bytes:
    values = {x: {"name": net.name(x), "dtype": "f32", "shape": net.extents[x]} for x in net.inputs + net.constants}
    for k in net.constants:
        values[k]["data"] = [k] * math.prod(net.extents[k])
    stated: dict[str, object] = {kind: {"perm": order} for kind, order in ORDERS.items()}
    stated |= {kind: {"axis": 1} for kind in ("concat", "split")}
    nodes = [
        {"op": ops[op.kind], "operands": list(map(net.name, op.operands)), "results": list(map(net.name, op.results))}
        | ({"attributes": stated[op.kind]} if op.kind in stated else {})
        for op in in_file_order(net)
    ]
    graph = {"rewrite_graph": 1, "dialect": "onnx", "opset": 17, "values": list(values.values()), "nodes": nodes}
    graph |= {"inputs": list(map(net.name, net.inputs)), "outputs": list(map(net.name, net.outputs))}
    return json.dumps(graph).encode()


@dataclass
class Format:
    name: str
    suffix: str
    emit: Callable[[Net, Spellings], bytes]
    ops: Spellings  # as rules spell them
    features: set[str]

    @property
    def dialect(self) -> str:
        return "onnx" if self.name == "json" else self.name

    def holds(self, net: Net) -> bool:
        return net.needs <= self.features | self.ops.keys()


ONNX = spellings("relu=Relu tanh=Tanh add=Add identity=Identity there=Transpose concat=Concat split=Split shape=Shape")
TF = ONNX | spellings("add=AddV2 concat=ConcatV2 call=PartitionedCall")
TFLITE = spellings("relu=RELU tanh=TANH add=ADD identity=RESHAPE there=TRANSPOSE concat=CONCATENATION split=SPLIT")
TFLITE |= spellings("shape=SHAPE call=IF")
MXNET = spellings("relu=mxnet.relu tanh=mxnet.tanh add=mxnet.elemwise_add identity=mxnet._copy there=mxnet.transpose")
MXNET |= spellings("concat=Concat split=SliceChannel")
# Darknet has no activation by itself, so two other layers without weights stand in.
DARKNET = spellings("relu=darknet.dropout tanh=darknet.softmax add=darknet.shortcut identity=darknet.route")
DARKNET |= spellings("concat=darknet.route")
KALDI = spellings("relu=RectifiedLinearComponent tanh=TanhComponent add=Sum identity=NoOpComponent concat=Append")

USUAL_FEATURES = {"inputs", "constants", "dynamic"}
FORMATS = [
    Format("onnx", ".onnx", onnx, ONNX | {"call": "If"}, USUAL_FEATURES | {"unsorted", "defaults"}),
    Format("tflite", ".tflite", tflite, TFLITE, USUAL_FEATURES | {"one name"}),
    Format("tf", ".pb", graph_def, TF, USUAL_FEATURES | {"unsorted", "control"}),
    Format("mxnet", "-symbol.json", mxnet, MXNET, {"inputs", "dynamic", "one name", "control"}),
    Format("darknet", ".cfg", darknet, DARKNET, set()),
    Format("kaldi", ".config", kaldi, KALDI, {"inputs", "unsorted"}),
    Format("json", ".json", json_graph, ONNX, USUAL_FEATURES | {"unsorted"}),
]
