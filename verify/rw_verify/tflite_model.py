"""TFLite models, on LiteRT."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .model import Array, Call, Entry, Port, Quantization, Runtime, Value, Values
from .protocol import Options

Detail = dict[str, Any]


def quantization_of(detail: Detail) -> Quantization | None:
    found = detail["quantization_parameters"]
    if not found["scales"].any() or np.dtype(detail["dtype"]).kind not in "iu":
        return None
    axes_after = len(detail["shape"]) - found["quantized_dimension"] - 1
    shape = [-1] + [1] * axes_after if found["scales"].size > 1 else []
    return Quantization(found["scales"].reshape(shape), found["zero_points"].reshape(shape))


def port(detail: Detail, name: str, *aliases: str) -> Port:
    shape: list[int | str] = [int(size) if size >= 0 else "" for size in detail["shape_signature"]]
    return Port(name, np.dtype(detail["dtype"]), shape, quantization_of(detail), (*aliases, detail["name"]))


def output(interpreter: Any, index: int) -> Array:
    try:
        return np.asarray(interpreter.get_tensor(index))
    except ValueError:  # as for an empty tensor, at times
        detail = next(detail for detail in interpreter.get_output_details() if detail["index"] == index)
        if detail["shape"].all():
            raise
        return np.zeros(detail["shape"], detail["dtype"])


class Model(Runtime):
    invocations = 2

    def __init__(self, path: str, other: str, options: Options) -> None:
        self.content = Path(path).read_bytes()
        interpreter = self.interpreter()
        model = schema.Model.GetRootAs(self.content)
        signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
        self.subgraphs = {(each.SignatureKey() or b"").decode(): each.SubgraphIndex() for each in signatures} or {"": 0}
        self.graphs = {key: model.Subgraphs(index) for key, index in self.subgraphs.items()}
        self.tensors: dict[Port, int] = {}
        self.entries = [self.entry(interpreter, key) for key in self.subgraphs]

    def interpreter(self, keep_all: bool = False) -> Any:
        return Interpreter(
            model_content=self.content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=keep_all,
        )

    def entry(self, interpreter: Any, key: str) -> Entry:
        def of_signature(details: dict[str, Detail], order: list[int]) -> list[Port]:
            prefix = f"{key}/" if len(self.subgraphs) > 1 else ""
            places = {index: place for place, index in enumerate(order)}
            ordered = sorted(details.items(), key=lambda item: places.get(item[1]["index"], 0))
            return [port(detail, prefix + name, name) for name, detail in ordered]

        def of_graph(details: list[Detail]) -> list[Port]:
            counts = Counter(detail["name"] for detail in details)
            ports = [port(d, d["name"] + (f"#{i}" if counts[d["name"]] > 1 else "")) for i, d in enumerate(details)]
            self.tensors.update(zip(ports, (detail["index"] for detail in details), strict=True))
            return ports

        if not key:
            return Entry(key, of_graph(interpreter.get_input_details()), of_graph(interpreter.get_output_details()))
        runner, graph = interpreter.get_signature_runner(key), self.graphs[key]
        return Entry(
            key,
            of_signature(runner.get_input_details(), [graph.Inputs(i) for i in range(graph.InputsLength())]),
            of_signature(runner.get_output_details(), [graph.Outputs(i) for i in range(graph.OutputsLength())]),
        )

    def call(self, interpreter: Any, entry: Entry, inputs: Values) -> Values:
        if entry.name:
            runner = interpreter.get_signature_runner(entry.name)
            results = runner(**{p.aliases[0]: inputs[p.name].data for p in entry.inputs})
            return {p.name: Value(results[p.aliases[0]], p.quantization) for p in entry.outputs}
        for p in entry.inputs:
            interpreter.resize_tensor_input(self.tensors[p], inputs[p.name].data.shape)
        interpreter.allocate_tensors()
        for p in entry.inputs:
            interpreter.set_tensor(self.tensors[p], inputs[p.name].data)
        interpreter.invoke()
        return {p.name: Value(output(interpreter, self.tensors[p]), p.quantization) for p in entry.outputs}

    def run(self, calls: list[Call]) -> list[Values]:
        interpreter = self.interpreter()
        return [self.call(interpreter, *call) for call in calls]

    def trace(self, calls: list[Call]) -> Values:
        interpreter = self.interpreter(keep_all=True)
        for call in calls:
            self.call(interpreter, *call)
        key = calls[-1][0].name
        graph, subgraph = self.graphs[key], self.subgraphs[key]
        details = {detail["index"]: detail for detail in interpreter.get_tensor_details(subgraph)}
        counts = Counter(detail["name"] for detail in details.values())
        values = {}
        for op in map(graph.Operators, range(graph.OperatorsLength())):
            for index in map(op.Outputs, range(op.OutputsLength())):
                detail = details.get(index)
                # A shared name identifies nothing, and a resource has no contents to read.
                if detail and counts[detail["name"]] == 1 and detail["dtype"] is not np.object_:
                    with suppress(ValueError):
                        values[detail["name"]] = Value(interpreter.get_tensor(index, subgraph), quantization_of(detail))
        return values
