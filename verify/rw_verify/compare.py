"""Tells whether two values are the same, within a tolerance that suits their type."""

import numpy as np

from .model import Array, Value

TOLERANCES = {16: 1e-2, 32: 1e-3, 64: 1e-9}
HUGE = 1e18  # what masks use for infinity, and so no measure of a tensor's magnitude


def family(array: Array) -> str:
    return {"f": "float", "c": "complex", "i": "integer", "u": "integer", "b": "bool"}.get(array.dtype.kind, "string")


def allowed_error(before: Value, after: Value, tolerance: float | None) -> Array:
    sides = before, after
    floats = [np.finfo(np.asarray(side.data).dtype) for side in sides if not side.quantization]
    if tolerance is None:
        tolerance = max((TOLERANCES[kind.bits] for kind in floats), default=0)
    elif tolerance == 0:
        return np.zeros(())
    sizes = np.abs(before.real()).astype(np.float64)
    usual = sizes[(sizes > 0) & (sizes < HUGE)]
    noise = max((float(kind.eps) for kind in floats), default=0)
    allowed = tolerance * (sizes + usual.mean()) if usual.size else tolerance * sizes + noise
    for side in sides:
        if side.quantization:
            allowed = np.maximum(allowed, side.quantization.scale * 1.01)  # one step, however it was rounded
    return np.asarray(allowed)


def unpadded(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[:2] if shape[2:] == (1, 1) else shape


def tensor_difference(before: Value, after: Value, tolerance: float | None) -> str:
    expected, actual = before.real(), after.real()
    if (before.is_padded or after.is_padded) and unpadded(expected.shape) == unpadded(actual.shape):
        actual = actual.reshape(expected.shape)
    if expected.shape != actual.shape:
        return f" has the shape {list(actual.shape)}, not {list(expected.shape)}"
    if family(expected) != family(actual):
        return f" is {np.asarray(after.data).dtype}, not {np.asarray(before.data).dtype}"
    wrong = errors = np.asarray(expected != actual)
    if expected.dtype.kind in "fc" and wrong.any():
        errors = np.abs(expected.astype(np.result_type(expected, np.float64)) - actual)
        close = np.isfinite(errors) & (errors <= allowed_error(before, after, tolerance))
        wrong = wrong & ~close & ~(np.isnan(expected) & np.isnan(actual))
    if not wrong.any():
        return ""
    worst = np.unravel_index(np.where(wrong, errors, 0).argmax(), wrong.shape)
    got, wanted = (f"{x[worst] + 0:.7g}" if x.dtype.kind in "fc" else repr(x.item(worst)) for x in (actual, expected))
    if not worst:
        return f" is {got}, not {wanted}"
    return f"{[int(i) for i in worst]} is {got}, not {wanted}; {wrong.sum()} of {wrong.size} elements differ"


def difference(before: Value, after: Value, tolerance: float | None) -> str:
    """Empty if there is none, and else the words to put right after the value's name."""
    expected, actual = before.data, after.data
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f" has the length {len(actual)}, not {len(expected)}"
        expected, actual = dict(enumerate(expected)), dict(enumerate(actual))
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            return f" has the key {min(expected.keys() ^ actual.keys(), key=str)!r} in only one model"
        for key in expected:
            # A map's float32 numbers arrive as Python's wider ones.
            items = (Value(np.float32(x) if isinstance(x, float) else x) for x in (expected[key], actual[key]))
            if found := difference(next(items), next(items), tolerance):
                return f"[{key!r}]{found}"
        return ""
    if any(x is None or isinstance(x, list | dict) for x in (expected, actual)):
        return "" if expected is actual else " is another kind of value"
    return tensor_difference(before, after, tolerance)
