"""The tests that are written in `.rw` and in C++."""

import re
import sys
from pathlib import Path

import pytest

from tests.command import BUILD, ROOT, call, run
from tests.kaldi.runtime import needs_kaldi


@pytest.mark.parametrize(
    "dialect", ["tflite", "onnx", "tf", "darknet", "mxnet", pytest.param("kaldi", marks=needs_kaldi)]
)
def test_standard_rules_on_the_real_runtimes(dialect):
    python = ROOT / ".venv-mxnet/bin/python" if dialect == "mxnet" else Path(sys.executable)
    if not python.exists():
        pytest.skip("MXNet is not installed in .venv-mxnet")
    report = run("test", "std", "--verify", "--dialect", dialect, python=python).stdout
    assert re.fullmatch(r"[1-9]\d* rewritten graphs? ran on the real runtime\n[1-9]\d* passed, 0 failed\n", report)


@pytest.mark.parametrize("file", sorted(path.name for path in ROOT.glob("tests/language/*.rw")))
def test_rule_file(file):
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed\n", run("test", file, cwd=ROOT / "tests/language").stdout)


def test_the_example_of_shape_values():
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed\n", run("test", ROOT / "examples/shape_values.rw").stdout)


@pytest.mark.parametrize("source", sorted(ROOT.glob("tests/*/*_test.cpp")), ids=lambda path: path.name)
def test_cpp(source):
    if source.stem == "own_symbols_test" and not (BUILD / "librewrite.a").exists():
        pytest.skip("only the static library has its own protobuf")
    assert re.search(
        r"assertions: +[1-9]", call(BUILD / f"{source.parent.name}_tests", f"--source-file=*/{source.name}")
    )
