"""Prints what `std/optimize` does to the op count and to LiteRT's latency, for each corpus model that it changes."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.timing import CORPUS, ROOT, timed

REWRITE = Path(os.environ.get("REWRITE_BUILD", ROOT / "build")) / "rewrite"

RESOLVERS = {"XNNPACK": OpResolverType.AUTO, "Built-in kernels": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
# The size of each dynamic dimension but the batch.
DYNAMIC_EXTENT = 64
FEWEST_ROUNDS = 5


def op_count(model: Path) -> int:
    info = subprocess.run([REWRITE, "info", "--json", model], check=True, capture_output=True).stdout
    return sum(int(count) for count in json.loads(info)["ops"].values())


def loaded(model: Path, resolver: Any) -> Any:
    interpreter = Interpreter(model_path=str(model), experimental_op_resolver_type=resolver, num_threads=1)
    for detail in interpreter.get_input_details():
        signature = list(detail["shape_signature"])
        if -1 in signature[1:]:
            shape = [detail["shape"][0], *(DYNAMIC_EXTENT if d < 0 else d for d in signature[1:])]
            interpreter.resize_tensor_input(detail["index"], shape)
    interpreter.allocate_tensors()
    return interpreter


def seconds_to_invoke(interpreter: Any, inputs: list[Any]) -> float:
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    return timed(interpreter.invoke)


def latencies(before: Path, after: Path, resolver: Any, seconds: float) -> list[float]:
    """The two medians. The models take turns, and go first in turn, so that drift touches both alike."""
    interpreters = [loaded(before, resolver), loaded(after, resolver)]
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 2, d["shape"]).astype(d["dtype"]) for d in interpreters[0].get_input_details()]
    for interpreter in interpreters:
        seconds_to_invoke(interpreter, inputs)
    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < FEWEST_ROUNDS or time.perf_counter() < deadline:
        for which in (0, 1) if len(times[0]) % 2 else (1, 0):
            times[which].append(seconds_to_invoke(interpreters[which], inputs))
    return [statistics.median(samples) for samples in times]


def latency_cell(before: Path, after: Path, resolver: Any, seconds: float) -> str:
    try:
        loaded(before, resolver)
    except RuntimeError:
        return "does not load"
    old, new = latencies(before, after, resolver, seconds)
    return f"{old * 1e3:.3g} → {new * 1e3:.3g} ms ({new / old - 1:+.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=sorted(CORPUS.glob("tflite/*.tflite")))
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each pair of models")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a param of std/optimize")
    arguments = parser.parse_args()
    if not arguments.models:
        parser.error(f"there is no model in {CORPUS / 'tflite'}; name some, or set REWRITE_CORPUS")
    settings = [word for setting in arguments.set for word in ("--set", setting)]

    print(f"| Model | Ops before | Ops after | {' | '.join(RESOLVERS)} |")
    print("| --- |" + " ---: |" * (2 + len(RESOLVERS)))
    with tempfile.TemporaryDirectory() as folder:
        for before in arguments.models:
            after = Path(folder) / before.name
            subprocess.run([REWRITE, "--quiet", before, "-o", after, *settings], check=True)
            if after.read_bytes() != before.read_bytes():
                cells = [latency_cell(before, after, resolver, arguments.seconds) for resolver in RESOLVERS.values()]
                print(f"| {before.stem} | {op_count(before)} | {op_count(after)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
