"""The formatters, the linters and the type checker, on all code."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.command import BUILD, ROOT, llvm

FOLDERS = [
    "adapters",
    "api",
    "author",
    "bench",
    "cli",
    "dsl",
    "engine",
    "examples",
    "include",
    "python",
    "rules",
    "tests",
    "verify",
]


def files(pattern):
    return sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob(pattern))


def complaints(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else ""


def test_clang_format():
    assert complaints(llvm("clang-format"), "--dry-run", "--Werror", *files("*.cpp"), *files("*.h")) == ""


def test_clang_tidy():
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda path: complaints(llvm("clang-tidy"), "-p", BUILD, "--quiet", path), files("*.cpp"))
    assert "".join(found) == ""


def test_rule_files_are_formatted():
    assert complaints(BUILD / "rewrite", "fmt", "--check", *FOLDERS) == ""


@pytest.mark.parametrize("command", ["ruff check", "ruff format --check", "mypy"])
def test_python(command):
    assert complaints(sys.executable, "-m", *command.split()) == ""


@pytest.mark.parametrize("script", sorted(ROOT.glob("tools/generate_*.py")), ids=lambda script: script.stem)
def test_generated_files_are_current(script):
    assert complaints(sys.executable, "-m", f"tools.{script.stem}", "--check") == ""
