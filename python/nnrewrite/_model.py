from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from . import _core
from ._data import Value, from_core
from ._errors import Error

AnyPath = str | os.PathLike[str]
Names = str | Iterable[str]
OnProgress = Callable[[str, int, int], object]
"""Takes the step, how much is done, and a total or 0. What it raises stops the work."""

TF_MESSAGES = {
    "GraphDef": "tensorflow.core.framework.graph_pb2",
    "MetaGraphDef": "tensorflow.core.protobuf.meta_graph_pb2",
    "SavedModel": "tensorflow.core.protobuf.saved_model_pb2",
}


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Match(Mapping[str, Any]):
    """What a pattern's variables bind: a Value, a list of them, or an attribute's data."""

    def __init__(self, core: _core.Match) -> None:
        self._core = core

    @property
    def op(self) -> str:
        """Of the root; empty if that is a constant."""
        return self._core.op

    @property
    def name(self) -> str:
        return self._core.name

    @cached_property
    def _bindings(self) -> dict[str, Any]:
        return self._core.bindings()

    def __getitem__(self, variable: str) -> Any:
        return from_core(self._bindings[variable])

    def __iter__(self) -> Iterator[str]:
        return iter(self._bindings)

    def __len__(self) -> int:
        return len(self._bindings)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Match at {self._core.text}>"


class Model:
    """Made by `load`. Threads that share one take turns."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core

    @property
    def dialect(self) -> str:
        return self._core.dialect()

    @property
    def inputs(self) -> list[Value]:
        return [Value(value) for value in self._core.info([]).inputs]

    @property
    def outputs(self) -> list[Value]:
        return [Value(value) for value in self._core.info([]).outputs]

    @property
    def ops(self) -> dict[str, int]:
        """How often each occurs, nested graphs included."""
        return self._core.info([]).ops

    def find(self, pattern: str) -> list[Match]:
        """One match for each root. The pattern may have `where`, and ignores attributes that it does not name."""
        return [Match(match) for match in self._core.find(pattern)]

    def text(self, around: Names = (), distance: int = 2) -> str:
        """The graph as rules spell it, or only the ops near some values."""
        return self._core.text(listed(around), distance)

    def copy(self) -> Model:
        return Model(self._core.copy())

    def cut(self, inputs: Names = (), outputs: Names = ()) -> Model:
        """The part between named values, as a new model. What is left out is the model's own."""
        return Model(self._core.cut(listed(inputs), listed(outputs)))

    def save(self, path: AnyPath, *, progress: OnProgress | None = None) -> Path:
        """The extension picks the format. All files appear whole, or none does. Warns of what had to be dropped."""
        written, notes = self._core.save(path, progress)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return written

    def to_bytes(self) -> bytes:
        """Raises Error if the model needs a second file."""
        return self._core.to_bytes()

    def to_proto(self) -> Any:
        """An `onnx.ModelProto`, with any external data loaded, or TensorFlow's GraphDef, MetaGraphDef or SavedModel."""
        container, _, form = dict(self._core.info([]).details).get("container", "").partition(", ")
        if container in TF_MESSAGES:
            message = getattr(importlib.import_module(TF_MESSAGES[container]), container)()
            if form.startswith("as text"):
                return importlib.import_module("google.protobuf.text_format").Parse(self.to_bytes(), message)
            return message.FromString(self.to_bytes())
        if self.dialect != "onnx" or container:
            raise Error(f"error: a {container or self.dialect} model is no protobuf message\n  use `to_bytes`")
        onnx = importlib.import_module("onnx")
        if len(self._core.files()) == 1:
            return onnx.ModelProto.FromString(self.to_bytes())
        with importlib.import_module("tempfile").TemporaryDirectory() as folder:
            return onnx.load(self._core.save(Path(folder, "model.onnx"), None)[0])

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()

    __copy__ = copy

    def __repr__(self) -> str:
        return f"<Model for {self.dialect}, of {sum(self.ops.values())} ops>"


def load(source: AnyPath | bytes | bytearray | memoryview | Message, weights: AnyPath = "") -> Model:
    """From a path, a file's bytes, an `onnx.ModelProto` or a GraphDef, none of which is changed.

    `weights` names the companion file, where that does not lie beside the model.
    """
    if isinstance(source, str | os.PathLike):
        return Model(_core.Model.load(source, weights))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_core.Model.from_bytes(bytes(source), weights))
    if not hasattr(source, "SerializeToString"):
        raise TypeError(f"load takes a path, bytes or a protobuf message, not {type(source).__name__}")
    return Model(_core.Model.from_bytes(source.SerializeToString(), weights))
