"""Times the whole `rewrite` process beside its peers, in one run, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import models

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"
OUTPUT = WORK / "out.tflite"
REPORT = WORK / "report.json"
CHAIN_RULES = ROOT / "bench/chain.rw"

# The peer only reads and writes the file, and its import is not timed.
PEER = """
import sys, time
from tensorflow.lite.tools import flatbuffer_utils
start = time.perf_counter()
flatbuffer_utils.write_model(flatbuffer_utils.read_model(sys.argv[1]), sys.argv[2])
print(time.perf_counter() - start)
"""


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    ratio: str
    met: bool | None = None


def generated(make: Callable[[Path, int], None], size: int) -> Path:
    path = WORK / f"{make.__name__}_{size}.tflite"
    if not path.exists():
        print(f"Generating {path.name}", file=sys.stderr)
        make(OUTPUT, size)
        OUTPUT.rename(path)
    return path


def seconds(command: list[str | Path], runs: int) -> float:
    """The median, after one run that fills the page cache."""
    times = []
    os.sync()
    for _ in range(runs + 1):
        OUTPUT.unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def rewrite(model: Path, rules: str | Path, runs: int) -> float:
    return seconds([ROOT / "build/rewrite", "--rules", rules, model, "-o", OUTPUT], runs)


def rewrite_chain(ops: int, runs: int, rules: Path = CHAIN_RULES) -> float:
    model = generated(models.chain, ops)
    seconds([ROOT / "build/rewrite", "--rules", rules, model, "-o", OUTPUT, "--report", REPORT], 1)
    if json.loads(REPORT.read_text())["nodes_after"] != ops // 2:
        sys.exit("The rules did not remove half of the ops.")
    return rewrite(model, rules, runs)


def many_rules(count: int) -> Path:
    """The chain's rules after others that share their root ops, and never match."""
    ops = ["ABS", "SIN", "COS", "EXP", "LOG", "SQRT", "TANH", "CEIL", "FLOOR", "ROUND", "RELU6", "ELU", "SIGN", "GELU"]
    roots = ["NEG({})", "RELU({})", "LOGISTIC({})", "ADD({}, _)", "MUL({}, _)", "TANH({})"]
    patterns = [root.format(f"{a}({b}(x))") for a in ops for b in ops for root in roots][: count - 2]
    path = WORK / "many.rw"
    path.write_text("".join(f"rule r{i}: {p} => x\n" for i, p in enumerate(patterns)) + CHAIN_RULES.read_text())
    return path


def measure(runs: int) -> list[Row]:
    small, usual, large = (rewrite_chain(ops, runs) for ops in (12_000, 120_000, 1_200_000))
    peer_command = [sys.executable, "-c", PEER, str(generated(models.chain, 120_000)), str(OUTPUT)]
    peer = float(subprocess.run(peer_command, check=True, capture_output=True, text=True).stdout)
    with_many = rewrite_chain(120_000, runs, many_rules(1000))
    weights = generated(models.heavy, 1024)
    heavy, copy = rewrite(weights, CHAIN_RULES, runs), seconds(["cp", "--reflink=never", weights, OUTPUT], runs)
    tiny = rewrite(ROOT / "examples/model.tflite", "std/optimize", 5 * runs)
    python = seconds([sys.executable, "-c", "pass"], 5 * runs)
    return [
        Row("chain of 120,000 ops", usual, "flatbuffer_utils", peer, f"{peer / usual:.0f}x faster", peer >= 50 * usual),
        Row("chain of 120,000 ops", usual, "12,000 ops", small, f"{usual / small:.1f}x the time", usual <= 15 * small),
        Row(
            "chain of 1,200,000 ops", large, "120,000 ops", usual, f"{large / usual:.1f}x the time", large <= 15 * usual
        ),
        Row("120,000 ops, 1,000 rules", with_many, "2 rules", usual, f"{with_many / usual:.2f}x the time"),
        Row("1 GiB of weights, one edit", heavy, "cp", copy, f"{heavy / copy:.2f}x the time"),
        Row("std/optimize, small model", tiny, "python3 -c pass", python, f"{python / tiny:.1f}x faster"),
    ]


def show(rows: list[Row]) -> int:
    """Gives the exit status."""
    for row in rows:
        verdict = "   TARGET MISSED" if row.met is False else ""
        times = f"{row.ours * 1000:8.1f} ms   {row.peer:<18}{row.theirs * 1000:8.1f} ms"
        print(f"{row.work:<28}{times}   {row.ratio}{verdict}")
    return 1 if any(row.met is False for row in rows) else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9, help="how many timed runs each median is taken of")
    WORK.mkdir(parents=True, exist_ok=True)
    rows = measure(parser.parse_args().runs)
    OUTPUT.unlink(missing_ok=True)
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
