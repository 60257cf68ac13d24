"""The tests that are written in `.rw` and in C++."""

import re

import pytest

from tests.command import BUILD, ROOT, call, run


def test_standard_rules_on_the_real_runtimes():
    report = run("test", "std", "--verify").stdout
    assert re.fullmatch(r"\d{3,} rewritten graphs ran on the real runtime\n\d{3,} passed, 0 failed\n", report)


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
