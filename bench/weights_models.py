"""Generates models that are nearly all weights: one op that a small rule removes, and then layers with a scale each."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper

from bench.emitters import varint
from bench.tflite_models import Op, Writer

Pieces = list[bytes | memoryview]


@dataclass
class Layers:
    """Square matrices, which as f32 take so many mebibytes together."""

    mebibytes: int
    width: int = 2048
    are_halves: bool = False
    are_equal: bool = False
    are_bare: bool = False  # with no scale and no activation

    @property
    def count(self) -> int:
        return (self.mebibytes << 18) // self.width**2

    def matrices(self) -> Iterator[tuple[int, Pieces]]:
        """They share all but their first bytes, and so take no time to make."""
        numbers = np.random.default_rng(0).standard_normal(self.width**2, np.float32)
        shared = memoryview(numbers.astype(np.float16 if self.are_halves else np.float32).tobytes())
        for index in range(self.count):
            yield index, [struct.pack("<HH", 0 if self.are_equal else index, 0x3C00), shared[4:]]

    def vector(self, index: int) -> bytes:
        return np.linspace(0.5, 1.5 + index / self.count, self.width, dtype=np.float32).tobytes()


def save(path: Path, pieces: Pieces) -> None:
    with path.open("wb", buffering=1 << 20) as file:
        file.writelines(pieces)


def integer(number: int, value: int) -> bytes:
    return varint(number << 3) + varint(value)


def field(number: int, *pieces: bytes | memoryview) -> Pieces:
    """Of protobuf, around pieces that are not copied."""
    return [varint(number << 3 | 2) + varint(sum(map(len, pieces))), *pieces]


def onnx(path: Path, layers: Layers, storage: str = "raw_data") -> None:
    """Convolutions and batch norms. `storage` may also be "external", or "nodes" for `float_data` in Constant nodes."""
    nodes: Pieces = []
    initializers: Pieces = []
    outside: Pieces = []

    def op(kind: str, inputs: list[str], name: str, to: int | None = None) -> str:
        nodes.extend(field(1, helper.make_node(kind, inputs, [name], name, to=to).SerializeToString()))
        return name

    def constant(name: str, shape: list[int], data: Pieces, dtype: int = TensorProto.FLOAT) -> str:
        tensor = TensorProto(name=name, dims=shape, data_type=dtype)
        if storage == "external":
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(sum(map(len, outside))))
            outside.extend(data)
            initializers.extend(field(5, tensor.SerializeToString()))
        elif storage == "nodes":
            value = [*field(1, b"value"), *field(5, tensor.SerializeToString(), *field(4, *data)), integer(20, 4)]
            nodes.extend(field(1, *field(2, name.encode()), *field(4, b"Constant"), *field(5, *value)))
        else:
            initializers.extend(field(5, tensor.SerializeToString(), *field(9, *data)))
        return name

    width, last = layers.width, op("Neg", [op("Neg", ["x"], "negated")], "start")
    statistics = [constant("statistics", [width], [layers.vector(0)])] * 3
    for i, data in layers.matrices():
        w = constant(
            f"w{i}", [width, width, 1, 1], data, TensorProto.FLOAT16 if layers.are_halves else TensorProto.FLOAT
        )
        last = op(
            "Conv", [last, op("Cast", [w], f"wide{i}", TensorProto.FLOAT) if layers.are_halves else w], f"conv{i}"
        )
        if layers.are_bare:
            continue
        last = op("BatchNormalization", [last, constant(f"k{i}", [width], [layers.vector(i)]), *statistics], f"norm{i}")
        last = op("Relu", [last], f"y{i}")
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width, 1, 1])] for name in ("x", last))
    graph = field(7, *nodes, *initializers, helper.make_graph([], "heavy", x, y).SerializeToString())
    save(path, [integer(1, 8), *graph, *field(8, helper.make_opsetid("", 17).SerializeToString())])
    if outside:
        save(path.with_name("weights.bin"), outside)


def tflite(path: Path, layers: Layers) -> None:
    width, shape = layers.width, [1, layers.width]
    writer = Writer((layers.mebibytes + 32) << 20)
    last = writer.op(Op.NEG, [writer.op(Op.NEG, [writer.tensor(shape)], shape)], shape)
    dtype = schema.TensorType.FLOAT16 if layers.are_halves else schema.TensorType.FLOAT32
    for i, data in layers.matrices():
        w = writer.tensor([width, width], b"".join(data), dtype)
        w = writer.op(Op.DEQUANTIZE, [w], [width, width]) if layers.are_halves else w
        last = writer.op(Op.FULLY_CONNECTED, [last, w, -1], shape)
        if layers.are_bare:
            continue
        last = writer.op(Op.TANH, [writer.op(Op.MUL, [last, writer.tensor([width], layers.vector(i))], shape)], shape)
    writer.save(path)


def graph_def(path: Path, layers: Layers) -> None:
    nodes: Pieces = []
    single, half = integer(6, 1), integer(6, 19)

    def op(kind: str, inputs: list[str], name: str, **attributes: Pieces) -> str:
        listed = [piece for text in inputs for piece in field(3, text.encode())]
        for key, value in (attributes or {"T": [single]}).items():
            listed += field(5, *field(1, key.encode()), *field(2, *value))
        nodes.extend(field(1, *field(1, name.encode()), *field(2, kind.encode()), *listed))
        return name

    def dimensions(*extents: int) -> Pieces:
        return [piece for extent in extents for piece in field(2, integer(1, extent))]

    def constant(name: str, shape: Pieces, data: Pieces, code: int = 1) -> str:
        tensor = field(8, integer(1, code), *field(2, *shape), *field(4, *data))
        return op("Const", [], name, dtype=[integer(6, code)], value=tensor)

    width = layers.width
    last = op("Placeholder", [], "x", dtype=[single], shape=field(7, *dimensions(1, width)))
    last = op("Neg", [op("Neg", [last], "negated")], "start")
    for i, data in layers.matrices():
        w = constant(f"w{i}", dimensions(width, width), data, 19 if layers.are_halves else 1)
        w = op("Cast", [w], f"wide{i}", SrcT=[half], DstT=[single]) if layers.are_halves else w
        last = op("MatMul", [last, w], f"product{i}")
        if layers.are_bare:
            continue
        last = op("Mul", [last, constant(f"k{i}", dimensions(width), [layers.vector(i)])], f"scaled{i}")
        last = op("Relu", [last], f"y{i}")
    save(path, [*nodes, *field(4, integer(1, 1000))])


def mxnet(path: Path, layers: Layers) -> None:
    nodes: list[dict[str, object]] = []
    arrays: dict[str, Pieces] = {}

    def op(kind: str, inputs: list[int], name: str, **attributes: str) -> int:
        nodes.append({"op": kind, "name": name, "attrs": attributes, "inputs": [[i, 0, 0] for i in inputs]})
        return len(nodes) - 1

    def constant(key: str, shape: list[int], data: Pieces) -> int:
        arrays[key] = [struct.pack(f"<Iii{len(shape)}qiii", 0xF993FAC9, 0, len(shape), *shape, 1, 0, 0), *data]
        return op("null", [], key[4:])

    width = layers.width
    last = op("null", [], "data", __shape__=f"(1, {width})")
    last = op("negative", [op("negative", [last], "negated")], "start")
    for i, data in layers.matrices():
        w = constant(f"arg:w{i}", [width, width], data)
        last = op("FullyConnected", [last, w], f"product{i}", num_hidden=str(width), no_bias="True")
        keys = ("arg:gamma", "arg:beta", "aux:mean", "aux:variance")
        statistics = [constant(f"{key}{i}", [width], [layers.vector(4 * i + j)]) for j, key in enumerate(keys)]
        last = op("relu", [op("BatchNorm", [last, *statistics], f"norm{i}", fix_gamma="False")], f"y{i}")
    variables = [i for i, node in enumerate(nodes) if node["op"] == "null"]
    version = {"mxnet_version": ["int", 10900]}
    path.write_text(json.dumps({"nodes": nodes, "arg_nodes": variables, "heads": [[last, 0, 0]], "attrs": version}))
    pieces = [struct.pack("<3Q", 0x112, 0, len(arrays)), *(piece for array in arrays.values() for piece in array)]
    names = [struct.pack("<Q", len(key)) + key.encode() for key in arrays]
    save(path.with_suffix(".params"), [*pieces, struct.pack("<Q", len(arrays)), *names])


def darknet(path: Path, layers: Layers) -> None:
    start = f"[net]\nbatch=1\nwidth=1\nheight=1\nchannels={layers.width}\n\n[maxpool]\nsize=1\nstride=1\n"
    layer = f"\n[convolutional]\nbatch_normalize=1\nfilters={layers.width}\nsize=1\nactivation=leaky\n"
    path.write_text(start + layer * layers.count)
    pieces: Pieces = [struct.pack("<iiiq", 0, 2, 5, 0)]
    for i, data in layers.matrices():
        pieces += [layers.vector(i) * 4, *data]
    save(path.with_suffix(".weights"), pieces)


def kaldi(path: Path, layers: Layers) -> None:
    lines = [f"input-node name=input dim={layers.width}"]
    components: Pieces = []
    width = struct.pack("<bi", 4, layers.width)

    def component(kind: str, source: str, name: str, *fields: bytes | memoryview) -> str:
        lines.append(f"component-node name={name} component={name} input={source}")
        components.extend([f"<ComponentName> {name} <{kind}> ".encode(), *fields, f"</{kind}> ".encode()])
        return name

    last = component("FixedBiasComponent", "input", "start", b"<Bias> FV ", width, layers.vector(0))
    for i, data in layers.matrices():
        vector = b"FV " + width + layers.vector(i)
        fields = [b"<LinearParams> FM " + width * 2, *data, b"<BiasParams> " + vector]
        last = component("FixedAffineComponent", last, f"product{i}", *fields)
        last = component("FixedScaleComponent", last, f"y{i}", b"<Scales> " + vector)
    count = struct.pack("<bi", 4, len(lines) - 1)
    text = "\n".join(["\0B<Nnet3> ", *lines, f"output-node name=output input={last}", "", "<NumComponents> "])
    save(path, [text.encode(), count, *components, b"</Nnet3> "])
