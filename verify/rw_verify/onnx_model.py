"""ONNX models, on ONNX Runtime."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from .model import Call, Entry, Port, Quantization, Runtime, Value, Values
from .protocol import Options

HAS_ONNX = find_spec("onnx") is not None
if HAS_ONNX:
    from .onnx_file import File

DTYPES = {"float": "float32", "double": "float64", "string": "object", "float16": "float16", "bool": "bool"}
DTYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def dtype_of(argument: Any) -> np.dtype[Any] | None:
    element = re.search(r"tensor\((\w+)\)", argument.type)
    return np.dtype(DTYPES[element[1]]) if element and element[1] in DTYPES else None


class Model(Runtime):
    def __init__(self, path: str, other: str, options: Options) -> None:
        self.path, self.seed = path, options.seed
        self.threads = 1 if options.probes else 0  # starting them costs more than running a tiny model
        self.file = File(path) if HAS_ONNX else None
        self.is_random = bool(self.file and self.file.random_nodes())
        if self.file and self.is_random:
            self.file.seed(self.seed, other)
        self.quantizations = self.file.quantizations() if self.file else {}
        self.session, self.has_run = self.open(), False
        inputs = [self.port(argument) for argument in self.session.get_inputs()]
        inputs += [self.port(argument, has_default=True) for argument in self.session.get_overridable_initializers()]
        self.entries = [Entry("", inputs, [self.port(argument) for argument in self.session.get_outputs()])]

    def open(self, all_outputs: bool = False) -> Any:
        onnxruntime.set_seed(self.seed)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = self.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # two sessions take turns
        source: str | bytes = self.path
        if self.file and (all_outputs or self.is_random):
            source = self.file.serialized(all_outputs)
            folder = str(Path(self.path).absolute().parent)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    def quantization(self, argument: Any) -> Quantization | None:
        return self.quantizations.get(argument.name) if "int" in argument.type else None

    def port(self, argument: Any, has_default: bool = False) -> Port:
        return Port(
            argument.name,
            None if "map(" in argument.type else dtype_of(argument),
            ["" if size is None else size for size in argument.shape],
            self.quantization(argument),
            is_sequence="seq(" in argument.type,
            has_default=has_default,
        )

    def call(self, session: Any, outputs: list[Any], inputs: Values) -> Values:
        results = session.run([o.name for o in outputs], {name: value.data for name, value in inputs.items()})
        return {o.name: Value(data, self.quantization(o)) for o, data in zip(outputs, results, strict=True)}

    def run(self, calls: list[Call]) -> list[Values]:
        # Only a new session starts its random ops again.
        if self.has_run and (self.is_random or not self.file):
            self.session = self.open()
        self.has_run = True
        return [self.call(self.session, self.session.get_outputs(), inputs) for _, inputs in calls]

    def trace(self, calls: list[Call]) -> Values:
        if not self.file:
            raise RuntimeError("that needs `pip install onnx`, as do random ops and quantized inputs and outputs")
        session = self.open(all_outputs=True)
        readable = {output.name: output for output in session.get_outputs() if dtype_of(output) is not None}
        return self.call(session, [readable[name] for name in self.file.computed() if name in readable], calls[-1][1])

    def flaws(self) -> dict[str, str]:
        return self.file.flaws() if self.file else {}
