"""Finds the runtime for a file. A new one is a module with a `Model` class, and a line in `FORMATS`."""

import importlib
import re
import sys
from types import ModuleType
from typing import Any

from . import tf_location
from .protocol import UsageError

# How the file starts, the module, and the packages to install. An ONNX file starts with any field of a ModelProto.
FORMATS = [
    (rb"....TFL3", "tflite_model", "ai-edge-litert"),
    (rb"(\xef\xbb\xbf)?(\s|[#;][^\r\n]*[\r\n])*\[\s*net(work)?\s*\]", "darknet_model", "'opencv-python-headless<5'"),
    (rb"(\0B|\xef\xbb\xbf)?(\s|#[^\n]*\n)*(<\w+>\s|(component|[a-z-]+-node)\s)", "kaldi_model", "numpy"),
    (rb'(\xef\xbb\xbf)?\s*\{\s*"(nodes|arg_nodes|node_row_ptr|heads|attrs)"', "mxnet_model", "mxnet 'numpy<1.24'"),
    (tf_location.START, "tf_model", "tensorflow-cpu"),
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


def format_of(path: str) -> tuple[str, str]:
    try:
        with tf_location.model_file(path).open("rb") as file:
            start = file.read(1 << 16)  # comments may come first
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "") from error
    for magic, module, packages in FORMATS:
        if re.match(magic, start, re.DOTALL):
            return module, packages
    raise UsageError(f"{path} is in no format that has a runtime", "")


def runtimes_for(paths: list[str], more_follow: bool) -> dict[str, Any]:
    """Each path's `Model` class, or the error that says why there is none."""
    formats = {path: format_of(path) for path in paths}
    tf_location.configure([path for path, (module, _) in formats.items() if module == "tf_model"], more_follow)
    runtimes: dict[tuple[str, str], Any] = {}
    for found in dict.fromkeys(formats.values()):
        try:
            runtimes[found] = load(*found).Model
        except UsageError as error:
            runtimes[found] = error
    return {path: runtimes[found] for path, found in formats.items()}
