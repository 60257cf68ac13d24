"""Checks what the standard rules make of seeded random graphs, on the real runtime.

`python -m tests.trust.random_check GENERATOR FIRST LAST [FOLDER]` runs these seeds, and keeps the models that fail.
A generator, such as `tests.onnx.random_graphs`, is a module whose `case(seed)` gives a `Case`, or None for a seed whose
graph the runtime does not take.
"""

import contextlib
import functools
import importlib
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.command import BUILD

sys.path.insert(0, str(BUILD / "python"))
import nnrewrite as rw

# From this seed on, graphs are several times as long, so that what the engine remembers of one node meets the next.
FIRST_LONG = 10**9


def length_factor(seed):
    return 4 if seed >= FIRST_LONG else 1


@dataclass
class Case:
    model: bytes
    suffix: str
    packs: list[str]  # each is applied to the model by itself; one with a space in it is the text of rules
    # Gets a pack's name and what it wrote, and raises unless the runtime gives the original's results.
    judge: Callable[[str, bytes], None]
    # Raises unless the model itself is read rightly.
    judge_reading: Callable[[], None] = lambda: None
    fired: Counter = field(default_factory=Counter)  # in what the judge tries by itself


@functools.cache
def compiled(pack):
    return rw.Rules(pack) if " " in pack else rw.Rules.load(pack)


def rewritten(pack, data):
    model = rw.load(data)
    counts = compiled(pack).apply(model).counts
    return model.to_bytes(), {name: count for name, count in counts.items() if count}


@contextlib.contextmanager
def noted(text):
    try:
        yield
    except Exception as failure:
        failure.add_note(text)
        raise


def check(case):
    """Gives how often each rule fired."""
    case.judge_reading()
    fired = Counter()
    for pack in case.packs:
        with noted(f"with {pack}"):
            result, counts = rewritten(pack, case.model)
            fired.update(counts)
            if result != case.model:
                case.judge(pack, result)
                assert rewritten(pack, case.model)[0] == result, "the same input gives other bytes"
                assert rewritten(pack, result)[0] == result, "a second run changes it"
    return fired + case.fired


def check_seeds(case, seeds):
    """Gives how many of the seeds are valid, and how often each rule fired."""
    valid, fired = 0, Counter()
    for seed in seeds:
        if made := case(seed):
            with noted(f"at seed {seed}"):
                fired += check(made)
            valid += 1
    return valid, fired


def main(generator, first, last, folder=None):
    kept, make = Path(folder or tempfile.mkdtemp()), importlib.import_module(generator).case
    fired, passed, failed = Counter(), 0, 0
    examples, started = {}, time.process_time()  # a model for each pack
    for seed in range(int(first), int(last)):
        (kept / "seed").write_text(str(seed))  # for when a runtime crashes
        if (case := make(seed)) is None:
            continue
        try:
            fired += check(case)
            passed += 1
            examples |= dict.fromkeys(case.packs, case.model)
        except Exception as failure:
            failed += 1
            (kept / f"{seed}{case.suffix}").write_bytes(case.model)
            print(seed, *getattr(failure, "__notes__", []), " ".join(str(failure).split())[:240], flush=True)
    print(f"{passed} graphs passed and {failed} failed, which are in {kept}")
    print(f"{(passed + failed) / (time.process_time() - started):.0f} graphs a second")
    print(f"{len(fired)} rules fired, {fired.total()} times in all")
    known = {name for pack, data in examples.items() for name in compiled(pack).apply(rw.load(data)).counts}
    print("never:", *sorted(known - fired.keys()))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
