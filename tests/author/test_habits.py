"""`rewrite rules`, the help, completion and the progress bar."""

import os
import pty
import re
import shlex
import signal
import subprocess
import time

import pytest

from tests.command import BUILD, EXAMPLE, ROOT, run
from tests.forms import FORMS

OWN = """# Mine. A second sentence.
dialect tflite

## How many.
param limit = 4

repeat {
  ## Equal things merge.
  run cse
}

# No doc.
## Two lines
## of doc.
rule no_square:
  SQUARE(x) => MUL(x, x)  # why not

dialect onnx
rule no_square: Pow(x, 2) => Mul(x, x)
"""


def commands():
    names = re.findall(r"^  (\w+) ", run("--help").stdout.split("Subcommands:")[1].split("Example:")[0], re.MULTILINE)
    assert len(names) > 10
    return names


def test_each_help_has_an_example():
    for command in ["", *commands()]:
        example = run(*command.split(), "--help").stdout.partition("Example")[2]
        assert re.search(rf"\brewrite {command}", example), command


def test_packs_are_listed_by_dialect():
    everything, narrowed = run("rules").stdout, run("rules", "onnx").stdout
    assert re.search(r"^tflite\n(  std/.*\n)*  std/target/micro +For TensorFlow Lite", everything, re.MULTILINE)
    assert not re.search("std/ops|std/optimize/", everything)
    assert narrowed.startswith("onnx\n")
    assert narrowed in everything
    assert narrowed == run("rules", "--dialect", "onnx").stdout


def test_a_pack_lists_what_it_imports():
    text = run("rules", "std/optimize", "tflite").stdout
    assert re.search(r"^  drop_neutral +Adding 0", text, re.MULTILINE)
    assert re.search(r"^  param exact = ", text, re.MULTILINE)
    assert re.search(r"^  run cse +Equal", text, re.MULTILINE)


@pytest.mark.parametrize("form", [str, *FORMS.values()], ids=["clean", *FORMS])
def test_a_file_and_a_source(form, tmp_path):
    (tmp_path / "own.rw").write_bytes(form(OWN).encode())
    assert run("rules", "own.rw", "tflite", cwd=tmp_path).stdout == (
        "own.rw for tflite: Mine. A second sentence.\n"
        "  param limit = 4  How many.\n"
        "  run cse          Equal things merge.\n"
        "  no_square        Two lines of doc.\n"
    )
    assert run("rules", "own.rw", "no_square", cwd=tmp_path).stdout.replace("rule  ", "rule ") == (
        "# own.rw:15, for tflite\n## Two lines\n## of doc.\nrule no_square:\n  SQUARE(x) => MUL(x, x)  # why not\n\n"
        "# own.rw:19, for onnx\nrule no_square: Pow(x, 2) => Mul(x, x)\n"
    )


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("rules drop_nuetral", "did you mean `drop_neutral`?"),
        ("rules optimize", "did you mean `std/optimize`?"),
        ("rules std/optimise", "did you mean `std/optimize`?"),
        ("rules --dialect onxx", "did you mean `onnx`?"),
        ("rules std/rank4 onnx", "it has some for tflite"),
        ("rules absent.rw", "cannot read absent.rw"),
        ("completion powershell", "the shells are bash, zsh, fish"),
    ],
)
def test_unknown_names(arguments, hint):
    assert hint in run(*arguments.split(), status=2).stderr


def test_the_catalogue_is_current(request):
    page, text = ROOT / "docs/catalogue.md", run("rules", "--markdown").stdout
    if request.config.getoption("--update"):
        page.write_text(text)
    assert page.read_text() == text
    assert re.findall(r"^- `[^`]*`$", text, re.MULTILINE) == [], "these have no `##` doc"


def completions(line, folder):
    words = [*line.replace("=", " = ").split(), *[""] * line.endswith(" ")]
    script = f"""source <({shlex.quote(str(BUILD / "rewrite"))} completion bash)
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p rewrite | sed 's/.*-F //')
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    result = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return sorted(filter(None, result.stdout.splitlines()))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rewrite pri", ["print"]),
        ("rewrite --expl", ["--explain"]),
        ("rewrite find --co", ["--count"]),
        ("rewrite find --expl", []),
        ("rewrite --rules std/target/m", ["std/target/micro"]),
        ("rewrite --rules=std/opt", ["std/optimize"]),
        ("rewrite check std/opt", ["std/optimize"]),
        ("rewrite info std/opt", []),
        ("rewrite info m", ["my $(model).onnx"]),
        ("rewrite -n m", ["my $(model).onnx"]),
        ("rewrite --keep ", []),
        ("rewrite rules --dialect on", ["onnx"]),
        ("rewrite completion ", ["bash", "fish", "zsh"]),
    ],
)
def test_bash_completes(line, expected, tmp_path):
    (tmp_path / "my $(model).onnx").touch()
    assert completions(line, tmp_path) == expected


def test_each_shell_knows_each_command(tmp_path):
    assert completions("rewrite ", tmp_path) == sorted(commands())
    zsh, fish = run("completion", "zsh").stdout, run("completion", "fish").stdout
    for command in commands():
        assert f"\n    '{command}:" in zsh
        assert f" -a {command} -d " in fish


def on_terminal(*arguments, wait=0.0, interrupts=False):
    """What reaches standard error. The model comes through a pipe, so that the work is as long on every machine."""
    screen, terminal = pty.openpty()
    command = [BUILD / "rewrite", *arguments, "/dev/stdin"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        time.sleep(wait)
        process.stdin.write(EXAMPLE.read_bytes())
        process.stdin.close()
        shown = b""
        try:
            while chunk := os.read(screen, 4096):
                shown += chunk
                if interrupts:
                    process.send_signal(signal.SIGTERM)
        except OSError:  # the other end has closed
            pass
    os.close(screen)
    return shown.decode(), process.returncode


def what_stays(shown):
    return [line.rpartition("\r")[2].replace("\x1b[K", "") for line in shown.split("\r\n")]


def test_long_work_shows_a_bar_that_leaves_nothing():
    shown, status = on_terminal("-n", "-e", "SQUARE(x) => MUL(x, x)", wait=1)
    assert re.search(r"\rwriting \[[# ]+\] +\d+%|\rrules \[[# ]+\] +\d+%", shown)
    assert (what_stays(shown), status) == ([""], 0)


def test_a_message_does_not_land_on_the_bar():
    shown, status = on_terminal("-n", "-e", "ABS(x) => x where x.name + 1 == 2", wait=1)
    assert "\rrules" in shown
    assert what_stays(shown)[0].startswith("-e:1:19: error: ")
    assert status == 2


def test_a_signal_takes_the_bar_along():
    slow = "$f(*_) where any(sum([i for i in range(1000000)]) < n for n in range(1000))"
    shown, status = on_terminal("-n", "-e", slow.replace(" where", " => 0 where"), wait=1, interrupts=True)
    assert "\rrules" in shown
    assert (what_stays(shown), status) == ([""], -signal.SIGTERM)


def test_short_work_and_pipes_show_no_bar():
    # A busy machine can make one run long.
    assert any(on_terminal("-n", "-e", "SQUARE(x) => MUL(x, x)") == ("", 0) for _ in range(5))
    line = f"(sleep 0.7; cat {shlex.quote(str(EXAMPLE))}) | {shlex.quote(str(BUILD / 'rewrite'))} -n /dev/stdin"
    result = subprocess.run(line, shell=True, capture_output=True, check=True)
    assert result.stderr == b""
    assert b"\r" not in result.stdout
