"""Makes inputs: from the user's data, and else seeded ones on which real models are likely to run."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .model import Array, Call, Port, Value
from .pairing import Link
from .protocol import Options, UsageError, listed

T = TypeVar("T")
Shapes = dict[Port, tuple[int, ...]]

# A batch size, the size of the first other dimension, and how much each further one adds.
SIZES = [(1, 32, 32), (3, 16, 8), (2, 32, 0), (1, 64, 0), (2, 8, 0), (1, 224, 0), (1, 256, 0), (1, 512, 0)]
SIZES += [(2, 512, 0), (1, 16000, 0), (3, 3, 0), (2, 2, 0), (1, 1, 0)]
OUTLINES: list[list[int | str]] = [["", ""], ["", "", "", 3], ["", "", ""], [""], []]  # for an unknown rank
MAX_ELEMENTS = 2**22  # of an input whose size is ours to choose, unless there is no smaller choice


@dataclass(frozen=True)
class Style:
    """Ranges to draw from. The first float is the range's start, so that a scalar sees each sign too."""

    floats: tuple[float, float]
    integers: tuple[int, int]


STYLES = [Style((-1, 1), (0, 7)), Style((1, 0), (1, 3)), Style((8, -8), (-8, 8))]
INDICES = [(0, 1), (1, 1)]  # for models that refuse other integers


def read_data(path: str) -> dict[str, Array]:
    try:
        with np.load(path) as file:
            return {name: file[name] for name in file.files if not name.startswith(("before/", "after/"))}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "") from error
    except Exception as error:
        raise UsageError(f"{path} is no .npz file of plain arrays", "numpy.savez writes one") from error


def by_port(given: dict[str, T], ports: list[Port]) -> dict[Port, T]:
    for name in given:
        if not any(name in port.names for port in ports):
            raise UsageError(f'there is no input "{name}"', f"the inputs are {listed([p.name for p in ports])}")
    return {port: given[name] for port in ports for name in reversed(port.names) if name in given}


def generator(seed: int, name: str) -> np.random.Generator:
    """Gives the same numbers for that name in both models."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def draw(port: Port, shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    if port.dtype is None:
        raise UsageError(f'cannot make a value of the type of the input "{port.name}"', "")
    if port.dtype.kind in "fc":
        start, end = style.floats
        data = start + (end - start) * random.random(shape)
        data = np.asarray(data + 1j * random.uniform(-1, 1, shape) if port.dtype.kind == "c" else data)
        data.flat[:1] = start
    elif port.dtype.kind not in "iub":
        data = np.asarray(random.choice(["a", "b", "Hello world", "1"], shape))
    elif "mask" in port.name.lower() and shape and not port.quantization:
        data = np.broadcast_to(np.arange(shape[-1]) < shape[-1] * 0.75, shape)  # a text, and its padding
    elif port.dtype.kind == "b":
        data = np.asarray(random.random(shape) < 0.5)
        data.flat[:1] = style.floats[0] > 0
    else:
        limits = np.iinfo(port.dtype)
        is_signal = port.quantization or (limits.bits == 8 and style.integers not in INDICES)
        low, high = (limits.min, limits.max) if is_signal else style.integers
        data = np.asarray(random.integers(max(low, limits.min), high, shape, port.dtype, endpoint=True))
    return np.array(data, port.dtype if port.dtype.kind != "S" else bytes, order="C")


class Inputs:
    choices: Sequence[tuple[int, int, int]] = SIZES

    def __init__(self, links: list[Link], shapes: dict[str, list[int]], options: Options, invocations: int) -> None:
        self.links, self.seed, self.invocations = links, options.seed, invocations
        ports = [port for link in links for port in link.before.inputs]
        self.data = by_port(read_data(options.data) if options.data else {}, ports)
        self.ports = [port for port in ports if port in self.data or not port.has_default]
        self.partners = {old: new for link in links for old, new in link.inputs.items()}
        self.is_all_given = all(port in self.data for port in self.ports)

        self.sizes = dict(options.dimensions)
        names = sorted({size for port in ports for size in port.shape if size and isinstance(size, str)})
        for name in self.sizes.keys() - names:
            raise UsageError(f'there is no dimension "{name}"', f"the named ones are {listed(names)}")
        given = by_port(shapes, ports) | {port: list(data.shape) for port, data in self.data.items()}
        self.shapes = {port: self.narrowed(port, given.get(port)) for port in self.ports}
        unranked = (port for port in self.ports if not port.has_rank and not self.partners.get(port, port).has_rank)
        # A flag or a text is most often a scalar.
        self.unranked = [port for port in unranked if port not in given and port.dtype not in (bool, object)]

    def narrowed(self, port: Port, given: list[int] | None) -> list[int | str]:
        """The shape with what the user or the other model has fixed, which then holds for all of a name's uses."""
        other = self.partners.get(port, port).shape
        known = other if given is None else [size if size >= 0 else "" for size in given]
        if len(known) != len(port.shape):
            return port.shape if given is None and port.shape else known
        shape = []
        for own, fixed in zip(port.shape, known, strict=True):
            if own and isinstance(own, str) and isinstance(fixed, int):
                self.sizes.setdefault(own, fixed)
            shape.append(fixed if isinstance(fixed, int) and (given or isinstance(own, str)) else own)
        return shape

    def sized(self, batch: int, first: int, step: int, outline: list[int | str]) -> Shapes:
        shapes = self.shapes | dict.fromkeys(self.unranked, outline)
        sizes = {str(shape[0]) or "#0": batch for shape in shapes.values() if len(shape) > 1} | self.sizes
        further = itertools.count(first, step)

        def size(name: str) -> int:
            if name not in sizes:
                is_sum = "total" in name or "+" in name  # of the past and the present, in a decoder
                sizes[name] = batch if "batch" in name.lower() else 2 * first if is_sum else next(further)
            return sizes[name]

        return {
            port: tuple(d if isinstance(d, int) else size(d or f"#{axis}") for axis, d in enumerate(shape))
            for port, shape in shapes.items()
        }

    def candidates(self) -> list[Shapes]:
        """Distinct shapes for all inputs, the likeliest first."""
        every = (
            self.sized(*sizes, outline) for sizes in self.choices for outline in (OUTLINES if self.unranked else [[]])
        )
        distinct = list({tuple(shapes.values()): shapes for shapes in every}.values())
        least = self.sized(1, 1, 0, [])
        return [
            shapes
            for shapes in distinct
            if all(math.prod(shapes[port]) <= max(MAX_ELEMENTS, 3 * math.prod(least[port])) for port in shapes)
        ]

    def styles(self) -> Iterable[Style]:
        return STYLES[:1] if self.is_all_given else STYLES

    def variants(self, style: Style) -> Iterator[Style]:
        yield style
        if any(p.dtype is not None and p.dtype.kind in "iu" and p not in self.data for p in self.ports):
            yield from (replace(style, integers=integers) for integers in INDICES)

    def values(self, port: Port, shape: tuple[int, ...], style: Style, invocation: int) -> tuple[Value, Value]:
        """Made for the coarser of the two ports, so that both models see the same numbers."""
        other = self.partners.get(port, port)
        coarser = min(port, other, key=lambda p: (not p.quantization, p.dtype.itemsize if p.dtype is not None else 0))
        random = generator(self.seed, repr((port.name, style, invocation)))
        if port.is_sequence:
            items = self.data[port] if port in self.data else [draw(port, shape or (4,), style, random) for _ in "ab"]
            return (Value([np.asarray(item, port.dtype) for item in items]),) * 2
        if port not in self.data:
            value = Value(draw(coarser, shape, style, random), coarser.quantization)
        elif self.data[port].dtype.kind == "f":
            value = coarser.converted(Value(self.data[port]))
        else:
            value = Value(self.data[port], port.quantization)
        return port.converted(value), other.converted(value)

    def calls(self, shapes: Shapes, style: Style) -> tuple[list[Call], list[Call]]:
        """For each model: every link in turn, for each invocation."""
        before: list[Call] = []
        after: list[Call] = []
        for invocation, link in itertools.product(range(self.invocations), self.links):
            made = {p: self.values(p, shapes[p], style, invocation) for p in link.before.inputs if p in shapes}
            before.append((link.before, {port.name: old for port, (old, _) in made.items()}))
            after.append((link.after, {link.inputs[p].name: new for p, (_, new) in made.items() if p in link.inputs}))
        return before, after
