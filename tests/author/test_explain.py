"""`--explain`; tests/messages/explain.md has its wording."""

import re
import shutil
import time

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.command import EXAMPLE, ROOT, run


def saved(folder, nodes, **constants):
    def value(name):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2])

    stored = [numpy_helper.from_array(np.array(array, np.float32), name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "g", [value("v0")], [value(nodes[-1].output[0])], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return folder / "model.onnx"


def chain(folder, ops):
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], **attributes) for i, (op, attributes) in enumerate(ops)]
    return saved(folder, nodes)


def explained(model, *rules, name="e1", **options):
    statements = [word for rule in rules for word in ("-e", rule)]
    return run("-qn", "--explain", name, *statements, model, **options).stdout


def groups(text):
    return [(title, int(count)) for title, count in re.findall(r"^\S+: (.*) \((\d+) nodes?\)$", text, re.MULTILINE)]


def test_groups_come_nearest_first_and_far_misses_are_counted(tmp_path):
    def pair(op, **attributes):
        return [(op, attributes), ("Neg", {})]

    ops = pair("Elu", alpha=2.0) + pair("Elu", alpha=3.0) * 4 + pair("Elu") + pair("Sin") * 7 + pair("Elu")
    text = explained(chain(tmp_path, ops), 'Neg(Elu(x, alpha=1)) => Abs(x) where not matches(x.name, "v10")')
    assert text.startswith("\ne1 (-e:1:1) fired once, and missed 13 nodes\n")
    assert groups(text) == [("a condition fails", 1), ("an attribute differs", 5)]
    assert 'at Neg "v2": alpha=2.0\n' in text
    assert "and 2 more\n  edit      write `_` or a name, which match any\n" in text
    assert text.endswith("only the root op fits at 7 other nodes\n")


def test_what_the_rule_itself_took_is_no_miss(tmp_path):
    model = chain(tmp_path, [("Abs", {}), ("Neg", {}), ("Neg", {}), ("Sin", {})])
    assert explained(model, "Neg(Neg(x)) => x") == "\ne1 (-e:1:1) fired once\n"
    assert explained(model, "Sin(Neg(x)) => Sin(Cos(x))") == "\ne1 (-e:1:1) fired once\n"
    model = chain(tmp_path, [("Neg", {})] * 4 + [("Sin", {})])
    assert groups(explained(model, "Neg(Neg(x)) => x")) == [("two matches overlap", 1)]


@pytest.mark.parametrize(
    ("constant", "rule", "edit", "edited"),
    [
        (0.70711, "Mul(x, 0.7071) => x", "write `approx(0.7071)`", "Mul(x, approx(0.7071)) => x"),
        (2.5, "Mul(x, 2) => x", "write `2.5`", "Mul(x, 2.5) => x"),
        ([[1, 1]], "Mul(x, 1) => Abs(x)", "write `c: const` here", "Mul(x, c: const) => Add(x, c) where c == 1"),
    ],
)
def test_the_edit_for_a_constant_makes_it_match(constant, rule, edit, edited, tmp_path):
    nodes = [helper.make_node("Mul", ["v0", "k"], ["v1"]), helper.make_node("Squeeze", ["v1"], ["v2"])]
    model = saved(tmp_path, nodes, k=constant)
    assert f"  edit      {edit}" in explained(model, rule)
    assert "fired once" in explained(model, edited)


def test_two_values_that_merging_would_make_one(tmp_path):
    nodes = [helper.make_node("Neg", ["v0"], [name]) for name in "ab"] + [helper.make_node("Mul", ["a", "b"], ["y"])]
    model = saved(tmp_path, nodes)
    assert "put `run cse` before the rule" in explained(model, "Mul(x, x) => Pow(x, 2)")
    assert "fired once" in explained(model, "run cse", "rule r: Mul(x, x) => Pow(x, 2)", name="r")


def test_weights_that_are_missing(tmp_path):
    symbol = shutil.copy(ROOT / "examples/ssd-symbol.json", tmp_path)
    assert "name them with --weights" in run("-qn", "--explain", "fold_batch_norm", symbol).stdout


def test_a_value_that_folding_would_make_a_constant(tmp_path):
    nodes = [helper.make_node("Neg", ["k"], ["minus"]), helper.make_node("Mul", ["v0", "minus"], ["v1"])]
    model, rule = saved(tmp_path, nodes, k=2), "Mul(x := Input(), c: const) => Div(x, 1 / c)"
    assert "put `run fold` before the rule" in explained(model, rule)
    assert "fired once" in explained(model, "run fold", rule)


@pytest.mark.parametrize("model", ["model.tflite", "model.onnx", "model.pb"])
def test_explaining_every_standard_rule_changes_nothing(model, tmp_path):
    source, dialect = ROOT / "examples" / model, {"pb": "tf"}.get(model[6:], model[6:])
    names = set(re.findall(r"^  (\w+)  ", run("rules", "std/optimize", dialect).stdout, re.MULTILINE)) - {"forbid"}
    assert len(names) > 15
    run(source, "-o", tmp_path / model)
    text = run(source, "-o", tmp_path / f"explained.{model}", *(f"--explain={name}" for name in names)).stdout
    assert (tmp_path / f"explained.{model}").read_bytes() == (tmp_path / model).read_bytes()
    assert set(re.findall(r"^(\w+) \(std/", text, re.MULTILINE)) == names
    assert text.count("\n  expected  ") == text.count("\n  found     ") == text.count("\n  edit      ") > 15


def test_each_piece_of_advice_is_for_a_refusal_that_exists():
    phrases = re.findall(r'^    \{"([^"]+)", k', (ROOT / "engine/match/refusal.cpp").read_text(), re.MULTILINE)
    sources = "".join(path.read_text() for path in ROOT.glob("engine/**/*.cpp") if path.name != "refusal.cpp")
    assert len(phrases) > 25
    assert [phrase for phrase in phrases if phrase not in sources] == []


def test_a_hostile_name_stays_text(tmp_path):
    model = saved(tmp_path, [helper.make_node("Neg", ["v0"], ["\x1b[2J; would be done twice"])])
    text = explained(model, "Neg(x) => Cast(x, to=i32)")
    assert "\x1b" not in text
    assert groups(text) == [("refused, since types must hold", 1)]


def test_a_long_chain(tmp_path):
    model = chain(tmp_path, [("Abs", {}), ("Neg", {})] * 20_000)
    start = time.monotonic()
    rules = ["Neg(Abs(x)) => x where x.rank > 1", "Neg(Abs(x)) => Sin(x)", "Abs(x) => Cos(x)"]
    assert groups(explained(model, *rules, validate=False)) == [("a condition fails", 20_000)]
    assert groups(explained(model, *rules, name="e3", validate=False)) == [("another rule came first", 20_000)]
    assert time.monotonic() - start < 10


def test_nothing_is_written_for_an_unknown_name(tmp_path):
    result = run("--explain", "e2", "-e", "ABS(x) => x", EXAMPLE, "-o", tmp_path / "out.tflite", status=2)
    assert "did you mean `e1`?" in result.stderr
    assert not list(tmp_path.iterdir())
