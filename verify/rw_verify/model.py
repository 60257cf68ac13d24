"""What the comparison needs of a runtime."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .protocol import Options

Array = NDArray[Any]


@dataclass
class Quantization:
    """Both fields broadcast against the tensor."""

    scale: Array
    zero_point: Array


@dataclass
class Value:
    data: Any  # an array, a list or dict of them, or None
    quantization: Quantization | None = None
    is_padded: bool = False  # its format does not tell [2, 3] from [2, 3, 1, 1]

    def real(self) -> Array:
        data, q = np.asarray(self.data), self.quantization
        return np.asarray((data.astype(np.float64) - q.zero_point) * q.scale) if q else data


@dataclass(eq=False)
class Port:
    """An input or an output."""

    name: str
    dtype: np.dtype[Any] | None  # None if NumPy has no such type
    shape: list[int | str]  # a dynamic dimension is its name, which may be empty
    quantization: Quantization | None = None
    aliases: tuple[str, ...] = ()
    is_sequence: bool = False
    has_default: bool = False
    has_rank: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    def converted(self, value: Value) -> Value:
        data, q = value.real(), self.quantization
        if q and data.dtype.kind == "f":
            limits = np.iinfo(str(self.dtype))
            data = np.clip(np.round(data / q.scale) + q.zero_point, limits.min, limits.max)
        return Value(np.array(data, self.dtype, order="C"), q)


@dataclass(eq=False)
class Entry:
    """A graph that can be called."""

    name: str
    inputs: list[Port]
    outputs: list[Port]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)


Values = dict[str, Value]
Call = tuple[Entry, Values]


class Runtime(ABC):
    """A loaded model."""

    entries: list[Entry]
    invocations = 1  # of each entry in one run; more where a model can have state
    has_optional_entries = False  # whether one that does not run is passed over, if another does

    @abstractmethod
    def __init__(self, path: str, other: str, options: Options) -> None:
        """`other` is the model that it will be compared with."""

    @abstractmethod
    def run(self, calls: list[Call]) -> list[Values]:
        """Each call's outputs, starting from the initial state."""

    @abstractmethod
    def trace(self, calls: list[Call]) -> Values:
        """All that the last call computes, in running order, starting from the initial state."""

    def lacks_kernel(self, cause: str) -> bool:
        """Whether this failure is that of a valid model, which only another device can run."""
        return False

    def flaws(self) -> dict[str, str]:
        """The complaint of each check, other than the runtime's own, that the file fails."""
        return {}
