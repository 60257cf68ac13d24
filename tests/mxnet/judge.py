"""MXNet, in a child process that lasts as long as the tests."""

import atexit
import json
import pickle
import subprocess
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.command import ROOT, run

PYTHON = ROOT / ".venv-mxnet/bin/python"
SSD = ROOT / "examples/ssd-symbol.json"
IMAGE = {"x": (2, 4, 6, 6)}
# Changes any model, and none of its results.
TOUCH = ["-e", "rule touch [once]: Output(x, index=0) => Output(mxnet._copy(x)) where x.op != mxnet._copy"]


def python():
    if not PYTHON.exists():
        pytest.skip("MXNet is not installed in .venv-mxnet")
    return PYTHON


@cache
def worker():
    command = [python(), Path(__file__).with_name("worker.py")]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    atexit.register(child.communicate)
    return child


def ask(code, **names):
    """The value of the code's last line. It sees the names of worker.py, and the variables `x`, `y` and `data`."""
    plain = {name: str(value) if isinstance(value, Path) else value for name, value in names.items()}
    pickle.dump((textwrap.dedent(code), plain), worker().stdin)
    worker().stdin.flush()
    is_done, reply = pickle.load(worker().stdout)
    assert is_done, reply
    return reply


def build(folder, code, shapes=IMAGE, name="net", **options):
    """Saves the symbols of the code's last line, with seeded weights."""
    *statements, last = textwrap.dedent(code).strip().split("\n")
    ask("\n".join([*statements, f"save(to, ({last}), shapes, **more)"]), to=folder / name, shapes=shapes, more=options)
    return folder / f"{name}-symbol.json"


def params_of(model):
    return max(model.parent.glob(model.name.replace("-symbol.json", "-[0-9]*.params")), default=None)


def results(model, shapes=IMAGE):
    return ask("run(model, params, shapes)", model=model, params=params_of(model), shapes=shapes)


def arrays(model):
    return ask("{k: v.asnumpy() for k, v in (mx.nd.load(params) or {}).items()}", params=params_of(model))


def assert_same(before, after, shapes=IMAGE):
    expected, actual = results(before, shapes), results(after, shapes)
    assert [name for name, _ in actual] == [name for name, _ in expected]
    for (name, wanted), (_, got) in zip(expected, actual, strict=True):
        assert np.isfinite(wanted).all(), name
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=name, strict=True)


def rewritten(model, *arguments, folder=None, name="out"):
    output = (folder or model.parent) / f"{name}-symbol.json"
    run(model, "-o", output, *arguments)
    return output


def nodes(model):
    return {node["name"]: node for node in json.loads(model.read_text())["nodes"]}


def info(model, *arguments):
    return json.loads(run("info", "--json", model, *arguments).stdout)


def written(folder, listed, name="net", **more):
    """A file as people write it: each node is its op, its name, the numbers of its inputs, and its attributes."""
    made = [{"op": op, "name": n, "inputs": [[i, 0] for i in inputs], "attrs": a} for op, n, inputs, a in listed]
    variables = [i for i, node in enumerate(made) if node["op"] == "null"]
    path = folder / f"{name}-symbol.json"
    path.write_text(json.dumps({"nodes": made, "arg_nodes": variables, "heads": [[len(made) - 1, 0]]} | more, indent=2))
    return path
