"""The same work through the command, C++ and Python; and a ModelProto beside onnxslim in one process."""

import importlib
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nnrewrite as rw
import onnx

from bench.chain_models import RULES, onnx_chain
from bench.exports import EXPORTS, export
from bench.timing import OUTPUTS, ROOT, Row, clear_outputs, median_of, output_of, rewriting, seconds, show, timed


def in_python(model: Path, rules: str | Path) -> float:
    def work() -> None:
        loaded = rw.load(model)
        rw.Rules.load(rules).apply(loaded)
        loaded.save(OUTPUTS / model.name)

    clear_outputs()
    return timed(work)


def in_cpp(model: Path, rules: str | Path) -> float:
    return float(output_of([ROOT / "build/bench/bench_interfaces", rules, model, OUTPUTS / model.name]))


def through_each(work: str, model: Path, rules: str | Path) -> Iterator[Row]:
    """They take turns, so that all three meet the same machine."""
    ways: list[Callable[[], float]] = [partial(seconds, rewriting(model, rules), 1)]
    ways += [partial(way, model, rules) for way in (in_cpp, in_python)]
    command, cpp, python = map(statistics.median, zip(*([way() for way in ways] for _ in range(9)), strict=True))
    yield Row(f"{work}, C++", cpp, "the command", command, 1.1)
    yield Row(f"{work}, Python", python, "the command", command, 1.1)


def on_a_proto(name: str, path: Path) -> Row:
    """Neither the peer's import is timed, nor the compiling of our rules."""

    def ours() -> None:
        model = rw.load(proto)
        rules.apply(model)
        model.to_proto()

    rules = rw.Rules.load("std/optimize")
    proto = onnx.load(path)
    slim = importlib.import_module("onnxslim").slim
    theirs = median_of(lambda: timed(partial(slim, onnx.load(path))), 1)
    return Row(
        f"`std/optimize` on the `ModelProto` of {name}", median_of(lambda: timed(ours), 5), "onnxslim", theirs, 1 / 5
    )


def rows() -> Iterator[Row]:
    small = ROOT / "examples/model.onnx"
    yield from through_each("`std/optimize` on a small model", small, "std/optimize")
    yield from through_each("`std/optimize` on piper", export("piper"), "std/optimize")
    yield from through_each("chain of 1,000,000", onnx_chain(1_000_000), RULES)
    yield on_a_proto("a small model", small)
    for name in EXPORTS:
        yield on_a_proto(name, export(name))


if __name__ == "__main__":
    sys.exit(show(rows()))
