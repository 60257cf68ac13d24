"""Values and arrays, on their way between rules and Python. NumPy is imported only once an array is wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import Error

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

NUMPY_TYPES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
OWN_TYPES = {numpy: own for own, numpy in NUMPY_TYPES.items()}


def view_of(array: _core.Array) -> NDArray[Any]:
    if array.dtype not in NUMPY_TYPES:
        raise Error(f"error: NumPy has no type for {array.dtype}\n  use `tobytes`, or `cast(w, f32)` in a rule")
    return array.bytes().view(NUMPY_TYPES[array.dtype]).reshape(array.shape)


class Value:
    """What an op reads or makes, as it was when this was taken."""

    def __init__(self, core: _core.Value) -> None:
        self._core = core

    @property
    def name(self) -> str:
        return self._core.name

    @property
    def dtype(self) -> str:
        """As rules spell it, such as "f32"."""
        return self._core.dtype

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None if the rank is unknown. A dynamic dimension is -1."""
        shape = self._core.shape
        return None if shape is None else tuple(shape)

    @property
    def scale(self) -> list[float]:
        """Empty unless it is quantized; then one, or one for each index along `axis`."""
        return self._core.scale

    @property
    def zero_point(self) -> list[int]:
        return self._core.zero_point

    @property
    def axis(self) -> int:
        return self._core.axis

    @property
    def is_constant(self) -> bool:
        return self._core.constant is not None

    def numpy(self) -> NDArray[Any]:
        """A constant's stored numbers, as a read-only view that stays valid as long as it is held."""
        return view_of(self._constant())

    def tobytes(self) -> bytes:
        return self._constant().bytes().tobytes()

    def _constant(self) -> _core.Array:
        if (constant := self._core.constant) is None:
            raise Error(f"error: {self.name!r} is not a constant")
        return constant

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        return f"<Value {self.name!r}: {'const ' if self.is_constant else ''}{self._core.type}>"


def from_core(data: Any) -> Any:
    if isinstance(data, list):
        return [from_core(item) for item in data]
    if isinstance(data, dict):
        return {name: from_core(item) for name, item in data.items()}
    if isinstance(data, _core.Array):
        return view_of(data)
    return Value(data) if isinstance(data, _core.Value) else data


def to_core(data: Any) -> Any:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    if data is None or isinstance(data, bool | int | float | bytes):
        return data
    if isinstance(data, list | tuple):
        return [to_core(item) for item in data]
    if isinstance(data, dict):
        return {name: to_core(item) for name, item in data.items()}
    import numpy

    if isinstance(data, numpy.generic):
        return to_core(data.item())
    array = numpy.asarray(data)
    if array.dtype.name not in OWN_TYPES:
        raise TypeError(f"a function gave {type(data).__name__} of {array.dtype}, which no rule can take")
    return _core.Array(
        OWN_TYPES[array.dtype.name], list(array.shape), array.astype(array.dtype.name, copy=False).tobytes()
    )
