"""The formatters, the linters and the type checker, on all code."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.command import BUILD, ROOT, call, llvm

LIBRARIES = ["adapters", "api", "author", "dsl", "engine", "rules", "verify"]
FOLDERS = [*LIBRARIES, "bench", "cli", "examples", "include", "python", "tests"]
# Parsing these for each file would take a third of clang-tidy's time.
USUAL_HEADERS = """
    absl/container/flat_hash_map.h absl/container/flat_hash_set.h absl/container/inlined_vector.h fmt/format.h
    fmt/ranges.h algorithm deque filesystem functional map memory mutex optional ranges set span variant"""


def files(pattern):
    return sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob(pattern))


def complaints(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else ""


def test_clang_format():
    assert complaints(llvm("clang-format"), "--dry-run", "--Werror", *files("*.cpp"), *files("*.h")) == ""


def test_clang_tidy(tmp_path):
    (tmp_path / "usual.h").write_text("".join(f"#include <{header}>\n" for header in USUAL_HEADERS.split()))
    flags = ["-std=c++20", "-O2", "-DNDEBUG", "-DFMT_SHARED", "-fPIC", "-fpch-instantiate-templates"]
    call(llvm("clang++"), *flags, "-x", "c++-header", tmp_path / "usual.h", "-o", tmp_path / "usual.pch")
    tidy = [llvm("clang-tidy"), "-p", BUILD, "--quiet"]
    quick = [*tidy, *(f"--extra-arg={flag}" for flag in ("-O2", "-include-pch", tmp_path / "usual.pch"))]

    def found_in(path):
        # The others are built with flags of their own, which the precompiled header does not fit.
        return complaints(*(quick if path.relative_to(ROOT).parts[0] in LIBRARIES else tidy), path)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(found_in, files("*.cpp")))
    assert not found, found


def test_rule_files_are_formatted():
    assert complaints(BUILD / "rewrite", "fmt", "--check", *FOLDERS) == ""


@pytest.mark.parametrize("command", ["ruff check", "ruff format --check", "mypy"])
def test_python(command):
    assert complaints(sys.executable, "-m", *command.split()) == ""


@pytest.mark.parametrize("script", sorted(ROOT.glob("tools/generate_*.py")), ids=lambda script: script.stem)
def test_generated_files_are_current(script):
    assert complaints(sys.executable, "-m", f"tools.{script.stem}", "--check") == ""
