import builtins
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

_Path = str | PathLike[str]
_OnProgress = Callable[[str, int, int], object] | None

class Array:
    dtype: str
    shape: list[int]
    def __init__(self, dtype: str, shape: list[int], data: builtins.bytes, /) -> None: ...
    def bytes(self) -> NDArray[Any]: ...

class Value:
    name: str
    dtype: str
    shape: list[int] | None
    scale: list[float]
    zero_point: list[int]
    axis: int
    type: str
    constant: Array | None

class RuleReport:
    name: str
    count: int
    from_standard_library: bool
    why_not: str

class Violation:
    is_certain: bool
    text: str

class Explanation:
    rule: str
    text: str

class Report:
    explanations: list[Explanation]
    rules: list[RuleReport]
    violations: list[Violation]
    notes: list[str]
    nodes_before: int
    nodes_after: int

class Info:
    inputs: list[Value]
    outputs: list[Value]
    details: list[tuple[str, str]]
    ops: dict[str, int]

class Match:
    op: str
    name: str
    text: str
    def bindings(self) -> dict[str, Any]: ...

class Model:
    @staticmethod
    def load(path: _Path, weights: _Path, /) -> Model: ...
    @staticmethod
    def from_bytes(data: bytes, weights: _Path, /) -> Model: ...
    def save(self, path: _Path, progress: _OnProgress, /) -> tuple[Path, list[str]]: ...
    def to_bytes(self) -> bytes: ...
    def dialect(self) -> str: ...
    def files(self) -> list[Path]: ...
    def info(self, targets: list[str], /) -> Info: ...
    def text(self, around: list[str], distance: int, /) -> str: ...
    def find(self, pattern: str, /) -> list[Match]: ...
    def copy(self) -> Model: ...
    def cut(self, inputs: list[str], outputs: list[str], /) -> Model: ...

class Rules:
    def __init__(self, source: bytes, is_file: bool, functions: dict[str, Any], skipped: list[str], /) -> None: ...
    def apply(
        self, model: Model, params: dict[str, str], kept: list[str], explained: list[str], progress: _OnProgress, /
    ) -> Report: ...
