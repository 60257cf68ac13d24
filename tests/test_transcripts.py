"""Runs the examples in the docs, and the transcripts of messages.

In a Markdown file, an `rw` block that starts with `# NAME.rw` is saved under that name, and any other must compile and
pass its tests. Its dialect is the one that it states, or else the one that the page is named after, or else TFLite.
A `python` block must run. A `console` block holds commands with their output, and their exit status unless it is 0.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.command import BUILD, ROOT, call, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tests/messages/*.md"))]
BLOCK = re.compile(r"^```(rw|console|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def without_times(text):
    return re.sub(r"   [\d.]+ m?s$", "", text, flags=re.MULTILINE)


def transcript(block, folder):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "REWRITE_PYTHON": sys.executable}
    text = ""
    for command in re.findall(r"^\$ (.*)", block, re.MULTILINE):
        result = subprocess.run(
            command.replace("tools/run", "rewrite"),
            shell=True,
            cwd=folder,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        text += f"$ {command}\n{result.stdout}" + (f"[exit {result.returncode}]\n" if result.returncode else "")
    return text


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_page(page, tmp_path, request):
    # The README's first command leaves its output there.
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("*.rewritten*"))
    for model in tmp_path.glob("examples/model.*"):
        shutil.copy(model, tmp_path)
    dialect = page.stem if (ROOT / "rules" / page.stem).is_dir() else "tflite"

    def refreshed(match):
        kind, block = match.groups()
        if kind == "console":
            actual = transcript(block, tmp_path)
            return match[0] if without_times(actual) == without_times(block) else f"```console\n{actual}```"
        if kind == "python":
            call(sys.executable, "-c", block, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(BUILD / "python")})
        elif named := re.match(r"# (\S+\.rw)\n", block):
            (tmp_path / named[1]).write_text(block)
        else:
            states_one = re.search(r"^dialect ", block, re.MULTILINE)
            (tmp_path / "example.rw").write_text(block if states_one else f"dialect {dialect}\n{block}")
            run("test", tmp_path / "example.rw")
        return match[0]

    actual = BLOCK.sub(refreshed, page.read_text())
    if request.config.getoption("--update"):
        page.write_text(actual)
    assert actual == page.read_text()
