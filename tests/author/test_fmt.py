"""`rewrite fmt`: its style, what it must keep, and how it treats files."""

import random
import re
import socket
import subprocess

import pytest

from tests.command import BUILD, ROOT, run

OURS = sorted(path for folder in ("bench", "examples", "rules", "tests") for path in (ROOT / folder).rglob("*.rw"))
TOKEN = re.compile(
    r"""\#.*|[br]?"(?:\\.|[^"\\\n])*"|[br]?'(?:\\.|[^'\\\n])*'|\.?\d[\w.]*(?:(?<=e)[-+]\d+)?|\$?\w+"""
    r"|[=!<>:]=|[=-]>|\*\*|//|\?\?|\n|\S"
)
UNTIDY, TIDY = "rule a :NEG( x )=>x", "rule a: NEG(x) => x\n"


def formatted(text):
    result = subprocess.run([BUILD / "rewrite", "fmt", "-"], input=text.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


STYLE = {
    "nothing": (" \n\n", ""),
    "only comments": ("\n  #a\tb \n\n\n\t## c", "#a b\n\n## c\n"),
    "patterns": (
        "rule a[once,priority = 2]:y:=( A|B )?( x:const[ 1,* _ ],b ?:f32,k = - 1,** r )=>$f( * xs )where(x)",
        "rule a [once, priority=2]: y := (A | B)?(x: const [1, *_], b?: f32, k=-1, **r) => $f(*xs) where (x)\n",
    ),
    "expressions": (
        "def f(a,b = 1,* c)=a [ 1 : -1,: :2 ] . size**-b-- a*b??[ d for d in(c)if d not  in[1,] ]",
        "def f(a, b=1, *c) = a[1:-1, ::2].size ** -b - -a * b ?? [d for d in (c) if d not in [1,]]\n",
    ),
    "tokens that would merge": ("def f() = [1 . rank, x ? ?]", "def f() = [1 .rank, x? ?]\n"),
    "strings": ('param p=[\'a\t#  b\',r"\\""]', 'param p = [\'a\t#  b\', r"\\""]\n'),
    "ops": (
        'op custom . "a b"(x,b?=1,n:int=1,**G,m = 2)[layout]->x=x{ }',
        'op custom."a b"(x, b? = 1, n: int = 1, **G, m=2) [layout] -> x = x {}\n',
    ),
    "tests": ('test"a"[opset=9](x:f32 [2]):x=>unchanged', 'test "a" [opset=9] (x: f32[2]): x => unchanged\n'),
    "blocks": (
        "rule a\n{\n\n match{y=A(x)} where x\n\n\n and y\n\n\n replace { t = x\n*y = t\n\n}}",
        "rule a {\n  match { y = A(x) }\n  where x\n    and y\n\n  replace {\n    t = x\n    *y = t\n  }\n}\n",
    ),
    "a block on a further line": (
        'forbid "a":\nmatch {\nA(x)\n}',
        'forbid "a":\n  match {\n    A(x)\n  }\n',
    ),
    "brackets": (
        'def f() = g("é", [1,\n2], h(\na,\n\nb\n))',
        'def f() = g("é", [1,\n                  2], h(\n                    a,\n                    b\n'
        "                  ))\n",
    ),
    "conditionals": (
        "def f() = (\na\nif b\nelse c if d\nand e\nelse g)",
        "def f() = (\n  a\n    if b\n  else c if d\n    and e\n  else g)\n",
    ),
    "comments": (
        "repeat # a\n{ # b\n\n# c\nrun f( # d\n# e\n1\n# f\n)\n\n# g\n\n} # h\n# i",
        "repeat  # a\n{  # b\n  # c\n  run f(  # d\n    # e\n    1\n    # f\n  )\n\n  # g\n}  # h\n# i\n",
    ),
}


@pytest.mark.parametrize(("text", "expected"), STYLE.values(), ids=STYLE)
def test_style(text, expected):
    assert formatted(text) == expected
    assert formatted(expected) == expected


def respaced(text, rng):
    """Only the white space within lines differs, and how the file is saved."""
    newline = rng.choice(["\n", "\r\n", "\r"])
    pieces = [rng.choice(["", "\ufeff"])]
    for token in TOKEN.findall(text.rstrip("\n")):
        pieces += [newline if token == "\n" else token, rng.choice([" ", "   ", "\t"])]
    return "".join(pieces)


def squeezed(text, _rng):
    pieces = []
    for token in TOKEN.findall(text):
        would_merge = pieces and re.fullmatch(r"""[\w.][\w$"']|[-=:*?<>][=>*?]""", pieces[-1][-1] + token[0])
        pieces += [" ", token] if would_merge else [token]
    return "".join(pieces)


def rebroken(text, rng):
    """Has more line breaks, blank lines and comments, wherever the grammar allows them."""
    pieces, depth = [], 0
    tokens = TOKEN.findall(text)
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        depth += (token in "([") - (token in ")]")
        may_break = (depth > 0 and following not in ("=", ":=")) or token in ("\n", "{", "=>", "and", "or", "|")
        may_break = may_break or following in ("\n", "{", "}", "=>", "and", "or", "|")
        extra = rng.choice(["\n", "\n\n\n", f'# {len(pieces)} "(\n', f"\n# {len(pieces)}\n\n"])
        pieces += [token, extra if may_break and not token.startswith("#") and rng.random() < 0.2 else " "]
    return "".join(pieces)


def copies(folder, change):
    rng = random.Random(1)
    paths = [folder / path.relative_to(ROOT) for path in OURS]
    for original, path in zip(OURS, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(change(original.read_text(), rng).encode())
    return paths


@pytest.mark.parametrize("change", [respaced, squeezed])
def test_spacing_makes_no_difference(change, tmp_path):
    paths = copies(tmp_path, change)
    assert len(run("fmt", "--check", tmp_path, status=1).stdout.splitlines()) > 100
    run("fmt", tmp_path)
    for original, path in zip(OURS, paths, strict=True):
        assert path.read_bytes() == original.read_bytes(), original


def test_any_layout_keeps_its_meaning_and_its_comments(tmp_path):
    def tokens(path):
        return [token.rstrip() for token in TOKEN.findall(path.read_text()) if token != "\n"]

    paths = copies(tmp_path, rebroken)
    before = [tokens(path) for path in paths]
    run("fmt", tmp_path)
    run("fmt", "--check", tmp_path)
    assert [tokens(path) for path in paths] == before
    assert not any(re.search(r"[ \t]\n|\n\n\n", path.read_text()) for path in paths)
    tests = [path.relative_to(ROOT) for path in ROOT.glob("tests/language/*.rw")]
    assert run("test", *tests, cwd=tmp_path).stdout == run("test", *tests, cwd=ROOT).stdout


def test_in_place(tmp_path):
    untidy, tidy, link = tmp_path / "untidy.rw", tmp_path / "tidy.rw", tmp_path / "link.rw"
    untidy.write_text(UNTIDY)
    untidy.chmod(0o640)
    link.symlink_to(untidy)
    tidy.write_text(TIDY)
    before = tidy.stat()
    assert run("fmt", link, tidy).stdout == ""
    assert (untidy.read_text(), untidy.stat().st_mode & 0o777, link.is_symlink()) == (TIDY, 0o640, True)
    assert (tidy.stat().st_ino, tidy.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_check_of_a_folder(tmp_path):
    files = {"b.rw": UNTIDY, "a/c.rw": TIDY[:-1], "tidy.rw": TIDY, ".hidden/d.rw": UNTIDY, "notes.txt": UNTIDY}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert run("fmt", "--check", ".", cwd=tmp_path, status=1).stdout == "./a/c.rw\n./b.rw\n"
    assert {name: (tmp_path / name).read_text() for name in files} == files
    assert run("fmt", "--check", "-", input=UNTIDY, status=1).stdout == "<stdin>\n"
    assert run("fmt", "--check", "-", input=TIDY).stdout == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"rule a :NEG(x => x", "bad.rw:1:15: error: expected `,` or `)`, but found `=>`"),
        (TIDY.encode("utf-16"), "error: bad.rw is not UTF-8 text"),
        (b"param p = " + b"(" * 10000, "brackets may nest at most 200 deep"),
    ],
    ids=["syntax", "encoding", "nesting"],
)
def test_a_bad_file_stays_and_stops_no_other(content, message, tmp_path):
    (tmp_path / "bad.rw").write_bytes(content)
    (tmp_path / "good.rw").write_text(UNTIDY)
    errors = run("fmt", "bad.rw", "absent.rw", "good.rw", cwd=tmp_path, status=2).stderr
    assert message in errors
    assert "cannot read absent.rw" in errors
    assert ((tmp_path / "bad.rw").read_bytes(), (tmp_path / "good.rw").read_text()) == (content, TIDY)


def test_standard_input_may_be_a_socket_as_editors_make_it():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(UNTIDY.encode())
        ours.shutdown(socket.SHUT_WR)
        assert run("fmt", "-", stdin=theirs).stdout == TIDY


def test_the_result_is_linear_in_the_input():
    text = f'param p = f("{"a" * 100_000}", [1' + ",\n1" * 10_000 + "])"
    assert len(formatted(text)) < 20 * len(text)
