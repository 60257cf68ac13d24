"""The tests that are written in `.rw` and in C++."""

import re
import subprocess

import pytest

from tests.command import BUILD, ROOT, run


def test_standard_rules_on_the_real_runtimes():
    report = run("test", "std", "--verify").stdout
    assert re.fullmatch(r"\d{3,} rewritten graphs ran on the real runtime\n\d{3,} passed, 0 failed\n", report)


@pytest.mark.parametrize("file", sorted(path.name for path in ROOT.glob("tests/language/*.rw")))
def test_rule_file(file):
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed\n", run("test", file, cwd=ROOT / "tests/language").stdout)


def test_the_example_of_shape_values():
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed\n", run("test", ROOT / "examples/shape_values.rw").stdout)


@pytest.mark.parametrize("source", sorted(path.name for path in ROOT.glob("tests/unit/*_test.cpp")))
def test_unit(source):
    result = subprocess.run([BUILD / "unit_tests", f"--source-file=*/{source}"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"assertions: +[1-9]", result.stdout)
