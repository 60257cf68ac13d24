"""What ONNX Runtime does not tell or do. This is all that needs the `onnx` package."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from .model import Quantization

RANDOM_OPS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nested(attribute.g.node)


class File:
    def __init__(self, path: str) -> None:
        self.path = path
        self.model = onnx.load(path, "protobuf", load_external_data=False)

    def unseeded(self) -> list[onnx.NodeProto]:
        return [node for node in self.random_nodes() if all(a.name != "seed" for a in node.attribute)]

    def random_nodes(self) -> list[onnx.NodeProto]:
        bodies = [self.model.graph.node, *(function.node for function in self.model.functions)]
        return [node for body in bodies for node in nested(body) if node.op_type in RANDOM_OPS and not node.domain]

    def seed(self, seed: int, other: str) -> None:
        """The runtime would seed by a node's position, which rewrites change. Renamed nodes share one seed."""
        try:
            shared = {node.output[0] for node in File(other).unseeded()}
        except DecodeError:
            shared = set()
        for node in self.unseeded():
            name = node.output[0] if node.output[0] in shared else ""
            number = zlib.crc32(name.encode(), seed) % 2**24  # exact as a float
            node.attribute.append(onnx.helper.make_attribute("seed", float(number)))

    def serialized(self, all_outputs: bool) -> bytes:
        if not all_outputs:
            return bytes(self.model.SerializeToString())
        declared = {output.name for output in self.model.graph.output}
        extra = [onnx.ValueInfoProto(name=name) for name in self.computed() if name not in declared]
        # Concatenated messages merge, which saves a copy of the weights.
        return self.serialized(False) + bytes(onnx.ModelProto(graph=onnx.GraphProto(output=extra)).SerializeToString())

    def computed(self) -> list[str]:
        return [name for node in self.model.graph.node for name in node.output if name]

    def quantizations(self) -> dict[str, Quantization]:
        """Of the values that a QuantizeLinear makes or a DequantizeLinear reads, where there is one scale."""
        graph = self.model.graph
        constants = {tensor.name: tensor for tensor in graph.initializer}
        constants |= {n.output[0]: a.t for n in graph.node for a in n.attribute if n.op_type == "Constant"}
        scalars = {name: t for name, t in constants.items() if t.data_type and list(t.dims) in ([], [1])}
        folder = str(Path(self.path).parent)
        found = {}
        for node in graph.node:
            names = [name for name in node.input[1:] if name]
            if node.op_type in ("QuantizeLinear", "DequantizeLinear") and all(name in scalars for name in names):
                scale, *zero = (onnx.numpy_helper.to_array(scalars[n], folder).astype(float).reshape(()) for n in names)
                name = node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]
                found[name] = Quantization(scale, zero[0] if zero else np.zeros(()))
        return found

    def flaws(self) -> dict[str, str]:
        found = {}
        for check, full in ("onnx.checker's shape inference", True), ("onnx.checker", False):
            try:
                onnx.checker.check_model(self.path, full_check=full)
                break
            except Exception as error:
                found[check] = str(error).strip().partition("\n")[0]
        return dict(reversed(found.items()))
