"""MXNet symbols with their .params, on MXNet."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# Read as MXNet is imported. Its threads would not survive a fork, and a backend would fuse ops.
os.environ |= {"MXNET_ENGINE_TYPE": "NaiveEngine", "MXNET_SUBGRAPH_BACKEND": "NONE"}

import mxnet as mx
import numpy as np

from .inputs import MAX_ELEMENTS, generator
from .model import Array, Call, Entry, Port, Runtime, Value, Values, companion
from .protocol import Options, UsageError

Shapes = dict[str, tuple[int, ...]]

# Variables that are no data. Those that the .params file lacks get seeded values, by name.
LEARNED = r".*(weight|bias|gamma|beta|_mean|_var|parameters|label)"
PRIORS = ("_contrib_MultiBoxPrior", "_npx_multibox_prior")
IMAGE_SIZES = [32, 64, 224, 227, 299, 300, 112, 96, 48, 28, 24, 12, 8, 4, 128, 256, 512]


def params_beside(symbol: Path) -> Path | None:
    """The file that the command would take."""
    prefix = re.sub("(?i)-symbol$", "", symbol.stem)
    named = (re.fullmatch(rf"({re.escape(prefix)}-(\d+))(?i:\.params)", file.name) for file in symbol.parent.iterdir())
    last = [companion(symbol, m[1], ".params") for m in sorted(filter(None, named), key=lambda m: int(m[2]))[-1:]]
    plain = [companion(symbol, stem, ".params") for stem in (prefix, symbol.stem)]
    return next((file for file in (plain + last if prefix == symbol.stem else last + plain) if file.exists()), None)


@cache
def read_graph(path: str) -> Any:
    return json.loads(Path(path).read_text("utf-8-sig"))


def stated_shape(path: str, name: str) -> list[int]:
    """With 0 for a dimension that is not known. The other model may be of another format."""
    with suppress(ValueError, OSError):
        for node in (node for node in read_graph(path)["nodes"] if node["name"] == name):
            stated = node.get("attrs", node.get("attr", {})).get("__shape__", "")
            return [int(size) if size.isdigit() else 0 for size in re.findall(r"-?\d+|None", stated)]
    return []


def drop_images_of_priors(graph: Any) -> None:
    """Only converters take a prior's second operand, and it changes no result."""
    for node in graph["nodes"]:
        if node["op"] in PRIORS:
            del node["inputs"][1:]


def value_names(outputs: list[str]) -> list[str]:
    """As the command names them. Ops may share a name."""
    counts: dict[str, int] = {}
    names = []
    for name in (output.removesuffix("_output") for output in outputs):
        counts[name] = counts.get(name, 0) + 1
        names.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return names


class Model(Runtime):
    def __init__(self, path: str, other: str, options: Options) -> None:
        self.seed, self.paths = options.seed, (path, other)
        graph = read_graph(path)
        drop_images_of_priors(graph)
        mx.set_np_shape(bool(graph.get("attrs", {}).get("is_np_shape", [0, 0])[1]))
        self.symbol = mx.sym.load_json(json.dumps(graph, ensure_ascii=False))
        self.variables: list[str] = self.symbol.list_inputs()
        self.weights = self.load_weights(Path(path), options)

        unbound = [name for name in dict.fromkeys(self.variables) if name not in self.weights]
        data = [name for name in unbound if not re.fullmatch(LEARNED, name)]
        self.dtypes = self.likely_dtypes(data)
        shapes = self.likely_shapes(data)
        inputs = [
            Port(
                name,
                np.dtype(self.dtypes.get(name, np.float32)),
                list(shapes.get(name, ())),
                has_default=name not in data,
                has_rank=name in shapes,
            )
            for name in unbound
        ]
        self.entries = [Entry("", inputs, [Port(name, None, []) for name in value_names(self.symbol.list_outputs())])]

    def load_weights(self, path: Path, options: Options) -> dict[str, Any]:
        """--weights is for the first model, and for a second one that has none beside it."""
        if options.weights and not Path(options.weights).exists():
            raise UsageError(f"there is no file {options.weights}", "")
        beside = params_beside(path)
        file = (options.weights or beside) if options.is_first else (beside or options.weights)
        arrays = (mx.nd.load(str(file)) if file else None) or {}
        named = {re.sub(r"^(arg|aux):", "", key): array for key, array in arrays.items()}
        return {name: named[name].as_in_context(mx.cpu()) for name in self.variables if name in named}

    def by_variable(self, inferred: Any) -> dict[str, Any]:
        arguments, _, states = inferred
        names = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        return dict(zip(names, (arguments or []) + (states or []), strict=False))

    def likely_dtypes(self, names: list[str]) -> dict[str, Any]:
        """Inputs that state no type get the first that the weights allow."""
        notes = self.symbol.attr_dict()
        untyped = [name for name in names if "__dtype__" not in notes.get(name, {})]
        for dtype in np.float32, np.float16, np.float64, np.int32, np.int64:
            given = {name: array.dtype for name, array in self.weights.items()} | dict.fromkeys(untyped, dtype)
            with suppress(mx.MXNetError):
                return {
                    n: found for n, found in self.by_variable(self.symbol.infer_type_partial(**given)).items() if found
                }
        return {}

    def inferred(self, given: Shapes) -> Shapes:
        """The shapes that follow from these and from the weights. Raises MXNetError if they contradict each other."""
        known = {name: array.shape for name, array in self.weights.items()} | given
        shapes = self.by_variable(self.symbol.infer_shape_partial(**known))
        least = 0 if mx.is_np_shape() else 1
        return {n: s for n, s in shapes.items() if s is not None and len(s) >= least and min(s, default=1) >= least}

    def guesses(self, name: str) -> Iterator[tuple[int, ...]]:
        """A file seldom states a shape. The weights tell the likely numbers of channels and features."""
        for hint in filter(None, (stated_shape(path, name) for path in self.paths)):
            yield from ((hint[0] or 2, *(size or free for size in hint[1:])) for free in IMAGE_SIZES)
        widths = {
            rank: [array.shape[1] for array in self.weights.values() if array.ndim == rank][:4] for rank in (2, 3, 4)
        }
        for channels in dict.fromkeys([*widths[4], 3, 1]):
            yield from ((2, channels, size, size) for size in IMAGE_SIZES)
        yield from ((2, channels, 32) for channels in widths[3])
        for features in [*widths[2], 4]:
            yield from [(2, features), (4, 2, features)]
        yield from ((2, channels, size, size) for channels in range(2, 17) for size in IMAGE_SIZES[:3])

    def likely_shapes(self, names: list[str]) -> Shapes:
        shapes: Shapes = {}
        for name in names:
            known = self.inferred(shapes).get(name)
            smaller = [(1, *known[1:])] if known and math.prod(known) > MAX_ELEMENTS else []
            for guess in self.guesses(name) if known is None else [*smaller, known]:
                with suppress(mx.MXNetError):
                    self.inferred(shapes | {name: guess})
                    shapes[name] = guess
                    break
        return shapes

    def seeded(self, name: str, shape: tuple[int, ...]) -> Array:
        """Of a size that keeps the values in a deep network moderate."""
        random = generator(self.seed, name)
        if name.endswith(("_var", "gamma")):
            return random.uniform(0.5, 1.5, shape)
        return random.uniform(-1, 1, shape) * math.sqrt(3 / math.prod(shape[1:])) * (not name.endswith("label"))

    def call(self, symbol: Any, inputs: Values) -> Values:
        arrays = self.weights | {name: mx.nd.array(v.data, dtype=v.data.dtype) for name, v in inputs.items()}
        shapes = self.inferred({name: value.data.shape for name, value in inputs.items()})
        for name in (name for name in self.variables if name not in arrays):
            if name not in shapes:
                raise RuntimeError(f'the shape of "{name}" does not follow from the others')
            arrays[name] = mx.nd.array(self.seeded(name, shapes[name]), dtype=self.dtypes.get(name, np.float32))
        arguments, states = (
            [arrays[name] for name in names] for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
        )
        mx.random.seed(self.seed)
        results = symbol.bind(mx.cpu(), arguments, grad_req="null", aux_states=states).forward()
        return {n: Value(r.asnumpy()) for n, r in zip(value_names(symbol.list_outputs()), results, strict=True)}

    def run(self, calls: list[Call]) -> list[Values]:
        return [self.call(self.symbol, inputs) for _, inputs in calls]

    def trace(self, calls: list[Call]) -> Values:
        values = self.call(self.symbol.get_internals(), calls[-1][1])
        return {name: value for name, value in values.items() if name not in self.variables}
