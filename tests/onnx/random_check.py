"""Checks what std/optimize makes of a random graph.

`python -m tests.onnx.random_check FIRST LAST [FOLDER]` runs a range of seeds, and keeps the models that fail.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.command import run
from tests.onnx import runtime
from tests.onnx.random_graphs import SIZES, generate


def assert_true_shapes(g, printed):
    """Each number, symbol and polynomial that `rewrite print` shows."""
    meanings = [dict(sizes) for sizes in SIZES]
    shown = dict(re.findall(r"\b(v\d+): \w+\[([^\]]*)\]", printed))
    for value in g.values:
        if value.name not in shown:
            continue
        extents = [d.strip(' "') for d in shown[value.name].split(",") if d]
        for sizes, array in zip(meanings, value.runs, strict=True):
            message = f"{value.name} is {array.shape}, not {extents}"
            assert len(extents) == array.ndim, message
            for extent, actual in zip(extents, array.shape, strict=True):
                if re.fullmatch(r"d\d+", extent):
                    sizes.setdefault(extent, actual)
                with contextlib.suppress(NameError, SyntaxError):
                    assert eval(extent, {}, sizes) == actual, message


def check(seed, folder):
    """Whether the seed gives a valid model. Raises if std/optimize then breaks its promise."""
    g, model = generate(seed)
    feeds = [{v.name: v.runs[i] for v in g.fed} for i in range(len(SIZES))]
    try:
        onnx.checker.check_model(model, full_check=True)
        session = runtime.session(model)
        expected = [session.run(None, feed) for feed in feeds]
    except Exception:
        return False
    before, after, again = (folder / f"{seed}{suffix}.onnx" for suffix in ("", ".after", ".again"))
    onnx.save(model, before)
    assert_true_shapes(g, run("print", before).stdout)
    run(before, "-o", after)
    onnx.checker.check_model(after, full_check=True)
    session = runtime.session(after)
    tolerance = 2e-2 if any(v.dtype == "float16" for v in g.values) else 1e-4
    for feed, arrays in zip(feeds, expected, strict=True):
        for old, new in zip(arrays, session.run(None, feed), strict=True):
            assert (new.dtype, new.shape) == (old.dtype, old.shape), f"{new.shape} was {old.shape}"
            slack = tolerance * np.abs(old).max(initial=1) if old.dtype.kind == "f" else 0
            np.testing.assert_allclose(new, old, rtol=0, atol=slack)
    assert len(runtime.ops(after)) <= len(runtime.ops(before)), "more ops"
    run(after, "-o", again)
    assert again.read_bytes() == after.read_bytes(), "a second run changes it"
    for path in (before, after, again):
        path.unlink()
    return True


if __name__ == "__main__":
    kept = Path(sys.argv[3] if len(sys.argv) > 3 else tempfile.mkdtemp())
    valid = 0
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            valid += check(number, kept)
        except Exception as failure:
            print(number, " ".join(str(failure).split())[:240], flush=True)
    print(f"{valid} valid graphs passed; the failures are in {kept}")
