"""Runs the built command."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REWRITE_BUILD", ROOT / "build"))
CORPUS = Path(os.environ.get("REWRITE_CORPUS", ROOT.parent / "shared/corpus"))
EXAMPLE = ROOT / "examples/model.tflite"


def llvm(tool):
    """Debian puts the version in the name, and conda-forge does not."""
    return shutil.which(f"{tool}-22") or tool


def call(*command, **options):
    """Any program, which must succeed. Gives its output."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run(*arguments, status=0, validate=True, python=sys.executable, **options):
    environment = os.environ | {"REWRITE_PYTHON": str(python)} | ({"REWRITE_VALIDATE": "1"} if validate else {})
    result = subprocess.run(
        [BUILD / "rewrite", *arguments], capture_output=True, text=True, env=environment, timeout=120, **options
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


@dataclass
class Rewritten:
    path: Path
    counts: dict
    stdout: str
    stderr: str


def rewrite(folder, model, rules, *arguments, **options):
    """Applies the text `rules`, which needs no dialect line."""
    (folder / "rules.rw").write_text(f"dialect {Path(model).suffix[1:]}\n{rules}")
    output = folder / f"{Path(model).stem}.out{Path(model).suffix}"
    report = folder / "report.json"
    result = run("--rules", folder / "rules.rw", model, "-o", output, "--report", report, *arguments, **options)
    return Rewritten(output, json.loads(report.read_text())["rules"], result.stdout, result.stderr)
