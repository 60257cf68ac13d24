"""`rewrite check`: each finding, and beside it the nearest rules that are sound."""

import re
import resource

import pytest

from tests.command import EXAMPLE, run
from tests.forms import FORMS


def warnings(folder, text, dialect="tflite"):
    (folder / "a.rw").write_bytes(text.encode() if "dialect" in text else f"dialect {dialect}\n{text}\n".encode())
    result = run("check", "a.rw", cwd=folder, status=None)
    found = re.findall(r"^\S+: warning: (.*)", result.stdout, re.MULTILINE)
    assert result.returncode == (1 if found else 0), result.stderr
    return found


def two(first, second):
    """A pattern without `=>` gets a replacement that nothing undoes."""

    def rule(name, text):
        options, pattern, condition = re.fullmatch(r"(\[[^:]*?\] )?(.*?)( where .*)?", text).groups("")
        return (
            f"rule {name} {options}: {pattern}{'' if '=>' in pattern else f' => custom.{name.upper()}(x)'}{condition}"
        )

    return f"{rule('a', first)}\n{rule('b', second)}"


SHADOWED = [
    ("NEG(x)", "NEG(x)"),
    ("NEG(x)", "NEG(NEG(x)) => x"),
    ("NEG(x)", "NEG(x: f32)"),
    ("NEG(x)", "NEG(x) where x.uses == 1"),
    ("NEG(x)", "[once] NEG(x)"),
    ("[priority=1] NEG(x)", "NEG(ABS(x))"),
    ("NEG(x: (f32 | f16))", "NEG(x: f32[1, _])"),
    ("NEG(x: [_n, *_])", "NEG(x: [1, 2])"),
    ("NEG(x: [n, n])", "NEG(x: f32[m, m])"),
    ("NEG(x: f32)", "NEG(x) where x.dtype == f32"),
    ("NEG(x) where x.rank > 2", "NEG(x: [_, _, _, _])"),
    ("NEG(x) where x.rank > 2", "NEG(x) where x.rank == 4"),
    ("NEG(x) where x.uses == 1", "NEG(y := ABS(x)) where x.rank > 1 and y.uses == 1"),
    ("NEG(x) where all(d > 1 for d in x.shape)", "NEG(x: f32) where all(e > 1 for e in x.shape)"),
    ("NEG(x) where x.users[0] is ABS(_)", "NEG(x) where x.users[0] is ABS(_)"),
    ("NEG(x) where x is ABS(_)", "NEG(ABS(x))"),
    ("ADD(x, _)", "ADD(x, x)"),
    ("ADD(x, _: const)", "ADD(1, x)"),
    ("ADD(NEG(x), _)", "ADD(ABS(_), NEG(x))"),
    ("MUL(x, approx(0.5))", "MUL(x, 0.5)"),
    ("ADD(x, _)", "ADD(x, _, fused_activation_function=NONE)"),
    ("ADD(x, _, fused_activation_function=NONE)", "ADD(x, 1)"),
    ("ADD(x, _, **_)", "ADD(x, _, fused_activation_function=RELU)"),
    ("LEAKY_RELU(x, alpha=k) where k < 1", "LEAKY_RELU(x, alpha=0.5)"),
    ("CONV_2D(x, _, _?, **_)", "CONV_2D(x, _, _, stride_w=2)"),
    ("(NEG | ABS | SIN)(x)", "NEG(x) | ABS(x)"),
    ("NEG(CAST?(x))", "NEG(CAST(x))"),
    ("$f(x) where $f in [NEG, ABS]", "ABS(x)"),
    ("$f(x) where $f.activation", "RELU(x)"),
    ("CONCATENATION(x, *_)", "CONCATENATION(x, NEG(_))"),
    ("PACK(x, *_)", "PACK(x, *[NEG(v) for v in _vs])"),
    ("Output(x) => Output(custom.A(x)) where x is NEG(_)", 'Output(NEG(x), name="y") => Output(x)'),
    ("x: const => custom.A()", "x: const f16 => custom.B()"),
]
NOT_SHADOWED = [
    ("NEG(NEG(x)) => x", "NEG(x)"),
    ("NEG(x)", "[priority=1] NEG(ABS(x))"),
    ("NEG(x)", "[fallback] NEG(x)"),
    ("[once] NEG(x)", "NEG(x)"),
    ("NEG(ABS(x))", "[shared] NEG(ABS(x))"),
    ("NEG(x: f32)", "NEG(x)"),
    ("NEG(x: f32)", "NEG(x: (f32 | f16))"),
    ("NEG(x: const)", "NEG(x)"),
    ("NEG(x: [n, n])", "NEG(x: [_, _])"),
    ("NEG(x: i8(_, 0))", "NEG(x: i8(_, _))"),
    ("NEG(x) where x.rank > 2", "NEG(x)"),
    ("NEG(x) where x.rank != 2", "NEG(x)"),
    ("NEG(x) where x.rank > 2", "NEG(x) where x.rank > 1"),
    ("NEG(x) where x.uses == 1", "NEG(x)"),
    ("NEG(x) where x.uses == 1", "NEG(ABS(x)) where x.uses == 1"),
    ("NEG(x) where not x.static", "NEG(x)"),
    ("NEG(x) where not x.quantized", "NEG(x)"),
    ("NEG(x) where not known(x.rank)", "NEG(x)"),
    ("NEG(x) where x is not ABS(_)", "NEG(x)"),
    ("NEG(x) where x.shape[0] != 1", "NEG(x: [_, _])"),
    ("NEG(x := Input())", "NEG(x)"),
    ("ADD(x, x)", "ADD(x, _)"),
    ("ADD(x, y) where x != y", "ADD(x, _)"),
    ("ADD(NEG(x), NEG(_))", "ADD(x, y) where x is NEG(_) and y is NEG(_)"),
    ("SUB(x, _: const)", "SUB(1, x)"),
    ("MUL(x, 1)", "MUL(x, _: const)"),
    ("MUL(x, 1)", "MUL(x, [1, 1])"),
    ("MUL(x, _: const [])", "MUL(x, 1)"),
    ("MUL(x, 0.5)", "MUL(x, approx(0.5))"),
    ("MUL(x, c: const) where all(c > 0)", "MUL(x, _: const)"),
    ("ADD(x, _)", "ADD(x, _, **_)"),
    ("ADD(x, _)", "ADD(x, _, fused_activation_function=RELU)"),
    ("ADD(x, _, fused_activation_function=f) where f != RELU", "ADD(x, _, **_)"),
    ("CONV_2D(x, _, _, stride_w=s, stride_h=s)", "CONV_2D(x, _, _, stride_w=_, stride_h=_)"),
    ("CONV_2D(x, _, _, stride_w=s, stride_h=_) where s > 1", "CONV_2D(x, _, _, stride_w=s, stride_h=s)"),
    ("CONV_2D(x, _, _)", "CONV_2D(x, _, _?)"),
    ("CONV_2D(x, _, b?) where b == none", "CONV_2D(x, _, _?)"),
    ("NEG(x)", "NEG(x) | ABS(x)"),
    ("NEG(CAST(x))", "NEG(CAST?(x))"),
    ("NEG(x)", "$f(x) where $f.elementwise"),
    ("$f($f(x))", "$f($g(x))"),
    ("CONCATENATION(x, _)", "CONCATENATION(x, *_)"),
    ("Output(x, index=0) => none", "Output(NEG(x)) => Output(x)"),
    ("ADD(x, y) => ADD(x, y)", "ADD(x, 0) => x"),
    ("NEG(x) => LOGICAL_NOT(x)", "NEG(x: f32)"),
    ("NEG(x) => MUL(x, full([x.shape[3]], -1))", "NEG(x)"),
]


def shadows(found):
    return [warning for warning in found if "shadowed" in warning]


@pytest.mark.parametrize(("first", "second"), SHADOWED)
def test_shadowed(first, second, tmp_path):
    assert shadows(warnings(tmp_path, two(first, second))) == [
        "`b` is shadowed: wherever it matches, `a` matches first"
    ]


@pytest.mark.parametrize(("first", "second"), NOT_SHADOWED)
def test_not_shadowed(first, second, tmp_path):
    assert shadows(warnings(tmp_path, two(first, second))) == []


def test_order_decides_what_is_shadowed(tmp_path):
    assert warnings(tmp_path, two("NEG(x)", "NEG(x)").replace("\n", "\nstage\n")) == []
    assert warnings(tmp_path, two("NEG(ABS(x))", "[priority=1] NEG(x)")) == [
        "`a` is shadowed: wherever it matches, `b` matches first"
    ]
    assert warnings(tmp_path, two("NEG(x)", "ABS(x)") + "\nrule c: (NEG | ABS)(x) => x") == [
        "`c` is shadowed: wherever it matches, `a` or `b` matches first"
    ]


def test_blocks_and_named_patterns(tmp_path):
    chain = "pattern chain(x) = ABS(chain(x)) | x\n"
    assert len(warnings(tmp_path, chain + two("NEG(chain(SIN(x)))", "NEG(ABS(ABS(SIN(x))))"))) == 1
    assert warnings(tmp_path, chain + two("NEG(ABS?(SIN(x)))", "NEG(chain(SIN(x)))")) == []
    block = "rule b {\n match {\n *ys = UNPACK(p, axis=0)\n p = PACK(*xs)\n }\n replace { *ys = xs }\n}"
    assert len(warnings(tmp_path, "rule a: *ys = UNPACK(PACK(*xs, axis=a), axis=a) => *xs\n" + block)) == 1
    assert warnings(tmp_path, "rule a: y, z = UNPACK(PACK(*xs, axis=a), axis=a) => *xs\n" + block) == []


SPLIT, JOIN = "rule a: SQUARE(x) => MUL(x, x)", "rule b: MUL(x, x) => SQUARE(x)"
LOOPS = {
    "one stage": f"{SPLIT}\n{JOIN}",
    "repeat": f"repeat {{\n{SPLIT}\nrun cse\n{JOIN}\n}}",
    "once, since each makes a new root for the other": f"{SPLIT}\n{JOIN}".replace(":", " [once]:"),
    "conditions that overlap": f"{SPLIT} where x.rank > 1\n{JOIN} where x.dtype == f32",
    "commutative": "rule a: ABS(x) => MUL(x, SIGN(x))\nrule b: MUL(SIGN(x), x) => ABS(x)",
    "constants": "rule a: SUB(x, c: const) => ADD(x, -c)\nrule b: ADD(x, c: const) => SUB(x, -c)",
    "attributes": "rule a: RELU(SUB(x, y)) => SUB(x, y, fused_activation_function=RELU)\n"
    "rule b: SUB(x, y, fused_activation_function=RELU) => RELU(SUB(x, y))",
    "an order": "rule a: RELU(SUB(x, y)) => NEG(MINIMUM(SUB(y, x), 0))\n"
    "rule b: NEG(MINIMUM(SUB(y, x), 0)) => RELU(SUB(x, y))",
    "transposes": "rule a: ABS(TRANSPOSE(x, p)) => TRANSPOSE(ABS(x), p)\n"
    "rule b: TRANSPOSE(ABS(x), p) => ABS(TRANSPOSE(x, p))",
}
NO_LOOPS = {
    "stages": f"{SPLIT}\nstage\n{JOIN}",
    "a pass between": f"{SPLIT}\nrun cse\n{JOIN}",
    "two repeats": f"repeat {{\n{SPLIT}\n}}\nrepeat {{\n{JOIN}\n}}",
    "conditions that exclude each other": f"{SPLIT} where x.rank > 2\n{JOIN} where x.rank <= 2",
    "types": f"{SPLIT}\nrule b: MUL(x: i32, x) => SQUARE(x)",
    "attributes": f"{SPLIT}\nrule b: MUL(x, x, fused_activation_function=RELU) => SQUARE(x)",
    "a third rule": f"rule c: MUL(x: f32, x) => POW(x, 2)\n{SPLIT}\n{JOIN}",
    "once": "rule a [once]: ADD(x, y) => ADD(y, x)",
    "once at a root that stays": "rule a [once] {\nmatch { y = ABS(_) }\nreplace { y = NEG(NEG(y)) }\n}\n"
    "rule b: NEG(NEG(x)) => x",
}


@pytest.mark.parametrize("text", LOOPS.values(), ids=LOOPS)
def test_undone(text, tmp_path):
    assert warnings(tmp_path, text) == ["`a` and `b` undo each other, so they loop"]


@pytest.mark.parametrize("text", NO_LOOPS.values(), ids=NO_LOOPS)
def test_not_undone(text, tmp_path):
    assert warnings(tmp_path, text) == []


@pytest.mark.parametrize("name", [*list(LOOPS)[:4], *NO_LOOPS])
def test_a_run_agrees(name, tmp_path):
    (tmp_path / "a.rw").write_text(f"dialect tflite\n{(LOOPS | NO_LOOPS)[name]}\n")
    result = run("-n", "--rules", tmp_path / "a.rw", EXAMPLE, status=None, validate=False)
    assert ("loop" in result.stderr, result.returncode) == ((False, 0) if name in NO_LOOPS else (True, 2))


def test_other_loops(tmp_path):
    assert warnings(tmp_path, "rule a: ADD(x, y) => ADD(y, x)") == ["`a` undoes itself, so it loops"]
    assert warnings(
        tmp_path, "rule a: Sin(x) => Cos(x)\nrule b: Cos(x) => Tan(x)\nrule c: Tan(x) => Sin(x)", "onnx"
    ) == ["`a`, `b` and `c` undo each other, so they loop"]
    assert warnings(tmp_path, 'import "std/simple_activations"\n' + JOIN)[0].endswith(
        "and `b` undo each other, so they loop"
    )


@pytest.mark.parametrize(
    ("text", "unused"),
    [
        ("rule r: ADD(x, y) => x", "y"),
        ("rule r: ADD(x, _, **attrs) => x", "attrs"),
        ("rule r: t := ABS(x: [n, m, m]) => x", "t n"),
        ("rule r: PACK(*[ABS(v) for v in vs], x, axis=a) => x", "vs a"),
        ("rule r: ABS(x) => x where x is NEG(u) let k = 2", "u k"),
        ("rule r {\nmatch { y, z = UNPACK(x) }\nreplace {\nt = NEG(x)\ny = SUM(x, 0)\n}\n}", "z t"),
        ("pattern p(x) = ADD(x, other)", "other"),
        ('forbid "no": ABS(x)', "x"),
        ("rule r: ADD(x, SUB(y, y)) => x", ""),
        ("rule r: ADD(x, SUB(_y, _), **_) => x", ""),
        ("rule r: y = ABS(x) => x", ""),
        ("param k = 2\nrule r [once, priority=1]: MUL(x: f32, k) => custom.A(x, mode=true)", ""),
        ('forbid "no": y := $f(*_) where y.rank > 4', ""),
    ],
)
def test_unused(text, unused, tmp_path):
    assert warnings(tmp_path, text) == [f"`{name}` is bound and never used" for name in unused.split()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pattern p(x) = p(x) | ABS(x)", ["without passing an op"]),
        ("pattern p(x) = ABS?(p(x)) | x", ["without passing an op"]),
        ("pattern p(x) = q(x) | x\npattern q(x) = ABS(x) | p(x)", ["without passing an op"] * 2),
        ("pattern maybe(x) = ABS(x) | x\npattern p(x) = maybe(p(x)) | x", ["without passing an op"]),
        ("pattern p(x) = ABS(p(x))", ["on every path"]),
        ("pattern p(x) = ABS(p(x)) | x", []),
        ("pattern surely(x) = ABS(x)\npattern p(x) = surely(p(x)) | x", []),
        ("pattern p(x) = q(x) | x\npattern q(x) = ABS(p(x))", []),
    ],
)
def test_recursion(text, expected, tmp_path):
    found = warnings(tmp_path, text + "\nrule r: NEG(p(x)) => x")
    assert [re.fullmatch("this pattern recurs (.*), so .*", warning)[1] for warning in found] == expected


def test_an_imported_file_and_a_shared_part_are_reported_once(tmp_path):
    (tmp_path / "b.rw").write_text("def f(v) = [1 for i in v]\n")
    text = 'import "b"\ndef g(v) = [1 for j in v]\ndialect tflite\ndialect onnx\n'
    assert warnings(tmp_path, text) == ["`j` is bound and never used", "`i` is bound and never used"]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_however_the_file_was_saved(form, tmp_path):
    assert warnings(tmp_path, form(f"dialect tflite\n{SPLIT}\n{JOIN}\n")) == [
        "`a` and `b` undo each other, so they loop"
    ]


def test_the_standard_rules_are_clean():
    assert "warning" not in run("check", "std").stdout


@pytest.mark.parametrize(
    "rule",
    ["custom.A{i}(NEG(x)) => custom.B{i}(x)", "MUL(x, {i}) => ADD(x, {i})", "ABS(x) => NEG(x) where x.shape[0] == {i}"],
)
def test_a_thousand_rules(rule, tmp_path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert warnings(tmp_path, "\n".join(f"rule r{i}: {rule.format(i=i)}" for i in range(1000))) == []
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 1
