"""Times whole processes, and prints each figure beside its peer's."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REWRITE = ROOT / "build/rewrite"
CORPUS = Path(os.environ.get("REWRITE_CORPUS", ROOT.parent / "shared/corpus"))
WORK = ROOT / "build/bench"
OUTPUTS = WORK / "out"  # empty at the start of each run
REPORT = OUTPUTS / "report.json"

Command = Sequence[str | Path]


def generated(name: str, make: Callable[[Path], object]) -> Path:
    """A file that is made once, and kept."""
    path = WORK / name
    if not path.exists():
        print(f"Generating {name}", file=sys.stderr)
        clear_outputs()
        make(OUTPUTS / name)
        (OUTPUTS / name).rename(path)
        os.sync()
    return path


def clear_outputs() -> None:
    shutil.rmtree(OUTPUTS, ignore_errors=True)
    OUTPUTS.mkdir(parents=True)


def output_of(command: Command) -> str:
    clear_outputs()
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(result.stdout)
    return result.stdout


def median_of(measure: Callable[[], float], runs: int) -> float:
    """After one run that fills the caches."""
    return statistics.median([measure() for _ in range(runs + 1)][1:])


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds(command: Command, runs: int) -> float:
    def once() -> float:
        clear_outputs()
        return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    return median_of(once, runs)


def mebibytes(command: Command) -> float:
    """The peak of resident memory. GNU time is its parent, since a child of ours would count our own."""
    return int(output_of(["time", "-f", "%M", *command]).split()[-1]) / 1024


def rewriting(model: Path, rules: str | Path) -> Command:
    return [REWRITE, "--rules", rules, model, "-o", OUTPUTS / model.name, "--report", REPORT]


def phase(command: Command, name: str, runs: int) -> float:
    """The seconds that the report gives for "compile", "load", "rewrite" or "save"."""

    def once() -> float:
        output_of(command)
        return float(json.loads(REPORT.read_text())["seconds"][name])

    return median_of(once, runs)


def require_ops_left(count: int) -> None:
    if (left := json.loads(REPORT.read_text())["nodes_after"]) != count:
        sys.exit(f"The rules left {left} ops, not {count}.")


@dataclass
class Row:
    """In seconds, unless the unit is MiB. With a `target`, ours may be at most that many times the peer's."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: str = "ms"

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ours > self.target * self.theirs

    def __str__(self) -> str:
        ours, theirs = (f"{n * (1000 if self.unit == 'ms' else 1):,.1f} {self.unit}" for n in (self.ours, self.theirs))
        ratio = self.ours / self.theirs
        words = f"{1 / ratio:,.1f}x less" if ratio < 0.75 else f"{ratio:.2f}x"
        return (
            f"| {self.work} | {ours} | {self.peer} | {theirs} | {words}{', TARGET MISSED' if self.is_missed else ''} |"
        )


def show(rows: Iterable[Row]) -> int:
    """Gives the exit status."""
    print("| Work | `rewrite` | Beside | | Ratio |\n| --- | ---: | --- | ---: | --- |")
    is_missed = False
    for row in rows:
        print(row, flush=True)
        is_missed = is_missed or row.is_missed
    shutil.rmtree(OUTPUTS, ignore_errors=True)
    return int(is_missed)
