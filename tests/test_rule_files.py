"""A rule file means the same however an editor saved it, or else the message names the cause."""

import pytest

from tests.command import EXAMPLE, run

RULES = """dialect tflite

# Naïve, with each place where a line may break.
rule unstack_of_stack {
  match {
    *ys = UNPACK(PACK(*xs, axis=a),  # inside brackets
                 axis=a)
  }
  replace { *ys = xs }
}

test "a square becomes a product"(x: f32[2]):
  SQUARE(x) => MUL(x, x)

rule no_square:
  SQUARE(x)
  => MUL(x, x)
  where x.rank > 0
"""

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t").replace("rule ", "rule\t").replace("\n", "\t\n"),
    "no last newline": lambda text: text.rstrip("\n"),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def saved(folder, text, encoding="utf-8"):
    path = folder / "rules.rw"
    path.write_bytes(text.encode(encoding))
    return path


def result(folder, text):
    rules, output = saved(folder, text), folder / "out.tflite"
    counts = run("--rules", rules, EXAMPLE, "-o", output).stdout.splitlines()[:-1]
    return [line.split() for line in counts], run("test", rules).stdout, output.read_bytes()


@each_form
def test_same_result(form, tmp_path):
    clean = result(tmp_path, RULES)
    assert clean[:2] == ([["unstack_of_stack", "1"], ["no_square", "1"]], "1 passed, 0 failed\n")
    assert result(tmp_path, form(RULES)) == clean


@each_form
def test_same_position_of_an_error(form, tmp_path):
    rules = saved(tmp_path, form(RULES + "rule wrong: SQAURE(x) => x\n"))
    assert run("check", rules, status=2).stderr.startswith(f"{rules}:19:13: error: tflite has no op `SQAURE`\n")


@pytest.mark.parametrize(
    ("encoding", "name", "line"),
    [("utf-16", "UTF-16", 1), ("utf-16-le", "UTF-16", 1), ("utf-16-be", "UTF-16", 1), ("latin-1", "Latin-1", 3)],
)
def test_other_encodings(encoding, name, line, tmp_path):
    rules = saved(tmp_path, RULES, encoding)
    for arguments in (["test", rules], ["--rules", rules, EXAMPLE, "--dry-run"]):
        message = run(*arguments, status=2).stderr
        assert f"{rules} is not UTF-8 text, at line {line}\n" in message
        assert name in message
