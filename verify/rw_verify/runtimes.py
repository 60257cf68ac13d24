"""Finds the runtime for a file. A new one is a module with a `Model` class, and a line in `FORMATS`."""

import importlib
import re
import sys
from types import ModuleType
from typing import Any

from .protocol import UsageError

# How the file starts, the module, and the packages to install. An ONNX file starts with any field of a ModelProto.
FORMATS = [
    (rb"....TFL3", "tflite_model", "ai-edge-litert"),
    (rb"[\x08\x12\x1a\x22\x28\x32\x3a\x42\x72]", "onnx_model", "onnxruntime onnx"),
]


def load(module: str, packages: str) -> ModuleType:
    try:
        return importlib.import_module(f".{module}", __package__)
    except ImportError as error:
        raise UsageError(
            f"the runtime is missing: {error}",
            f"run `{sys.executable} -m pip install {packages}`, or name another Python in REWRITE_PYTHON",
        ) from error


def runtime_for(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            start = file.read(8)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "") from error
    for magic, module, packages in FORMATS:
        if re.match(magic, start, re.DOTALL):
            return load(module, packages).Model
    raise UsageError(f"{path} is neither an ONNX nor a TFLite model", "")
