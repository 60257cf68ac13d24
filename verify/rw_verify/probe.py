"""Judges a pair of tiny models for `rewrite test --search`: on harsher inputs, and excusing what rounding explains."""

import ctypes
import signal
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from . import trial
from .compare import allowed_error, difference, family
from .inputs import STYLES, Inputs, Shapes, Style
from .isolation import Guard, StepError
from .model import Array, Call, Runtime, Value, Values
from .protocol import Kind, Options, Pair, Verdict
from .trial import Run, Trial

ULPS = 8  # the error that a few operations in another order may have
NUDGES = 6
M_PERTURB = -6  # makes glibc fill new memory with a byte
CPU_SECONDS = 1  # past this, the first model is taken to loop
TINY = Style((-4e-6, 4e-6), (0, 1))
WIDE = Style((-1000, 1000), (-8, 8))
WIDEST = replace(WIDE, integers=(-300, 300))


class SmallInputs(Inputs):
    choices = (2, 3, 1), (1, 4, 0), (3, 2, 0), (1, 1, 0), (4, 5, 1), (2, 2, 0), (3, 3, 0), (6, 6, 0)
    sizes_follow_values = False

    def styles(self) -> Iterator[Style]:
        yield from STYLES
        if any(port.dtype is not None and port.dtype.kind == "f" for port in self.ports):
            yield TINY
        # Large integers that are sizes would take all memory.
        yield WIDE if self.sizes_follow_values or any(len(port.shape) < 2 for port in self.ports) else WIDEST


def floats_in(values: Values) -> list[Array]:
    return [v.data for v in values.values() if isinstance(v.data, np.ndarray) and v.data.dtype.kind in "fc"]


def is_finite(values: Values) -> bool:
    return all(np.isfinite(data).all() for data in floats_in(values))


def tells(outputs: Values) -> bool:
    return is_finite(outputs) and any(getattr(value.data, "size", 1) for value in outputs.values())


def is_numbers(value: Value) -> bool:
    return isinstance(value.data, np.ndarray | np.generic) and value.data.dtype.kind in "fciub"


def nudged(value: Value, index: int) -> Value:
    """As if it had been rounded otherwise: all up, all down, and then each element its own way."""
    if not is_numbers(value):
        return value
    data = value.data
    signs = np.random.default_rng(index).choice([-1, 1], data.shape) if index > 1 else 1 - 2 * index
    if value.quantization:
        limits = np.iinfo(data.dtype)
        data = np.clip(data.astype(np.int64) + signs, limits.min, limits.max)
    elif data.dtype.kind == "f":
        data = data + signs * ULPS * np.spacing(np.abs(data))
    return replace(value, data=np.array(data, value.data.dtype, order="C"))


def rounding_noise(boundary: list[Values], inner: Values) -> float:
    """What the coarsest step or the largest number on the way can cost a result, however small that is."""
    kinds = [np.finfo(data.dtype) for values in boundary for data in floats_in(values)]
    largest = max((np.abs(x).max(initial=0) for values in (*boundary, inner) for x in floats_in(values)), default=0)
    errors = [ULPS * (float(kind.eps) * float(largest) + float(kind.smallest_subnormal)) for kind in kinds]
    errors += [1.01 * float(value.quantization.scale.max()) for value in inner.values() if value.quantization]
    return max(errors, default=0)


def cancellation_noise(data: Array) -> Array | float:
    """Where numbers near 1 have cancelled inside one op, what is left is a multiple of their precision."""
    if data.dtype.kind != "f":
        return 0
    precision = float(np.finfo(data.dtype).eps)
    return np.where((data != 0) & (data % (precision / 2) == 0), ULPS * precision, 0)


def excused(expected: Value, actual: Value, neighbours: list[Value], noise: float, tolerance: float | None) -> bool:
    """Whether `actual` is no further from `expected` than the noise, or than the results for nudged inputs are."""
    if not all(map(is_numbers, (expected, actual))) or any(np.shape(n.data) != expected.data.shape for n in neighbours):
        return any(difference(expected, neighbour, tolerance) for neighbour in neighbours)
    wanted, got = expected.real(), actual.real()
    if wanted.shape != got.shape or family(wanted) != family(got):
        return False
    spread = np.max([np.abs(n.real() * 1.0 - wanted) for n in neighbours], axis=0)
    if wanted.dtype.kind in "iub":
        return bool(((got == wanted) | (spread > 0)).all())
    slack = allowed_error(expected, actual, tolerance) + 2 * np.nan_to_num(spread, nan=np.inf) + noise
    slack = slack + cancellation_noise(expected.data) + cancellation_noise(actual.data)
    return bool((np.abs(got * 1.0 - wanted) <= slack).all())


class Probe(Trial):
    inputs_type = SmallInputs
    inputs: SmallInputs

    def run_before(self, shapes: Shapes, calls: list[Call]) -> list[Values]:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            return super().run_before(shapes, calls)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def unsteadiness(self, run: Run) -> Verdict | None:
        """A kernel that leaves a result unwritten gives the same each time, unless new memory is filled anew."""
        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
        try:
            for byte in 0x3E, 0xBF:
                mallopt(M_PERTURB, byte)
                if found := super().unsteadiness(run):
                    return found
        finally:
            mallopt(M_PERTURB, 0)
        return None

    def inner_values(self, run: Run, count: int) -> Values:
        with self.guard.step(Verdict(Kind.BEFORE_FAILS, ["inner values cannot be read"])):
            return self.before.trace(run.before[:count])

    def is_rounding(self, run: Run, results: list[Values], count: int) -> bool:
        """Whether the outputs of that call differ only because the first model is ill-conditioned there."""
        inputs, expected, actual = run.before[count - 1][1], run.expected[count - 1], results[count - 1]
        inner = self.inner_values(run, count)
        if not is_finite(inner) or not is_finite(expected):
            return True
        noise = rounding_noise([inputs, expected], inner)
        neighbours = []
        for index in range(NUDGES):
            calls = [(entry, {name: nudged(x, index) for name, x in fed.items()}) for entry, fed in run.before[:count]]
            try:
                neighbours.append(self.run_before(run.shapes, calls)[-1])
            except StepError:
                return True
        return all(
            excused(
                expected[old.name], actual[new.name], [n[old.name] for n in neighbours], noise, self.options.tolerance
            )
            for old, new in self.links[(count - 1) % len(self.links)].outputs.items()
        )

    def mismatch(self, run: Run) -> Verdict | None:
        try:
            results = self.run_after(run)
        except StepError as error:
            if self.after.lacks_kernel(error.verdict.lines[0]):
                return replace(error.verdict, kind=Kind.BEFORE_FAILS)
            counts = range(1, len(run.before) + 1)
            return error.verdict if all(is_finite(self.inner_values(run, count)) for count in counts) else None
        for count, found in self.differences(run, results):
            if unsteady := self.unsteadiness(run):
                return unsteady
            if not self.is_rounding(run, results, count):
                return Verdict(Kind.DIFFERENT, [found, *self.notes])
        return None

    def verdict(self) -> Verdict:
        is_telling = False
        sizes: dict[object, object] = {}
        with np.errstate(all="ignore"):
            for run in self.runs():
                if found := self.mismatch(run):
                    return found
                is_telling = is_telling or all(map(tells, run.expected))
                own = [getattr(value.data, "shape", None) for value in run.expected[0].values()]
                self.inputs.sizes_follow_values |= sizes.setdefault(tuple(run.shapes.values()), own) != own
        if not is_telling:
            return Verdict(Kind.BEFORE_FAILS, ["the first model gives no finite numbers"])
        return self.new_flaw() or Verdict(Kind.SAME, [])


def judge(pair: Pair, runtimes: tuple[type[Runtime], type[Runtime]], options: Options, guard: Guard) -> Verdict:
    return trial.judge(pair, runtimes, options, guard, Probe)
