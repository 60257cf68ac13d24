"""The command's options, and what it does with bad files."""

import json
import random

import numpy as np
import pytest

from tests.command import EXAMPLE, rewrite, run
from tests.tflite import litert, models, test_survival

RULES = """
param factor = 2.0
rule double_neg: NEG(NEG(x)) => x
rule scale: SQUARE(x) => MUL(x, factor)
"""
EDIT = ("-e", "SQUARE(x) => MUL(x, x)")


@pytest.fixture
def model(tmp_path):
    builder = models.Builder()
    inner = builder.op("NEG", [builder.op("NEG", [builder.input([3])], name="once")], name="twice")
    return builder.output(builder.op("SQUARE", [inner], name="y")).save(tmp_path)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "ops", "factor"),
    [
        ([], ["MUL"], 2),
        (["--set", "factor=-3"], ["MUL"], -3),
        (["--skip", "double_neg"], ["NEG", "NEG", "MUL"], 2),
        (["--keep", "once"], ["NEG", "MUL"], 2),
    ],
)
def test_options_steer_the_rules(arguments, ops, factor, model, tmp_path):
    after = rewrite(tmp_path, model, RULES, *arguments).path
    assert models.ops(after) == ops
    assert litert.outputs(after, [[1, 2, 3]])[0].tolist() == [factor, 2 * factor, 3 * factor]


def test_a_kept_value_survives_under_its_name(model, tmp_path):
    after = rewrite(tmp_path, model, RULES, "--keep", "twice").path
    assert b"twice" in [tensor.name for tensor in models.read(after).subgraphs[0].tensors]
    assert models.interface(after) == models.interface(model)
    assert litert.outputs(after, [[1, 2, 3]])[0].tolist() == [2, 4, 6]


def test_a_dry_run_writes_only_its_report(model, tmp_path):
    result = rewrite(tmp_path, model, RULES, "--dry-run")
    assert not result.path.exists()
    report = json.loads((tmp_path / "report.json").read_text())
    assert report.pop("seconds").keys() == {"compile", "load", "rewrite", "save"}
    assert report == {"rules": {"double_neg": 1, "scale": 1}, "nodes_before": 3, "nodes_after": 1}


def test_each_run_and_each_destination_get_the_same_bytes(tmp_path):
    model = test_survival.everything(tmp_path)
    (tmp_path / "folder").mkdir()
    for destination in ([], ["-o", tmp_path / "folder"], ["-o", model]):
        run("-e", "NEG(x) => MUL(x, -1)", model, *destination)
    [inside] = (tmp_path / "folder").iterdir()
    assert model.read_bytes() == inside.read_bytes() == (tmp_path / "model.rewritten.tflite").read_bytes()
    assert "MUL" in models.ops(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-e", "SQUARE(x) =>"], "expected"),
        (["-e", "SQUARE(x) => SQUARE(NEG(x))"], "e1"),
        (["-e", 'SQUARE(x) => MUL(x, load("absent.npy"))'], "absent.npy"),
        (["-e", 'SQUARE(x) => custom.A(x, options="a", n=1)'], "not both"),
        ([*EDIT, "--keep", "absent"], "absent"),
        ([*EDIT, "--skip", "absent"], "absent"),
        ([*EDIT, "--set", "absent=1"], "absent"),
        ([*EDIT, "--report", "absent/report.json"], "absent"),
    ],
)
@pytest.mark.parametrize("output", ["new.tflite", "model.tflite"])
def test_an_error_leaves_the_folder_as_it_was(arguments, message, output, model, tmp_path):
    before = files(tmp_path)
    assert message in run(*arguments, model, "-o", output, status=2, validate=False, cwd=tmp_path).stderr
    assert files(tmp_path) == before


@pytest.mark.parametrize("dtype", ["<f4", "<f8", "<f2", "<i8", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_load_reads_an_array_beside_the_rules(dtype, order, model, tmp_path):
    array = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    result = rewrite(tmp_path, model, 'rule add: Output(SQUARE(x)) => Output(ADD(x, cast(load("x.npy"), f32)))')
    np.testing.assert_array_equal(litert.outputs(result.path, [[1, 2, 3]])[0], np.add(array, [1, 2, 3]))


def assert_ends_cleanly(folder, data):
    damaged, output = folder / "damaged.tflite", folder / "out.tflite"
    damaged.write_bytes(data)
    output.unlink(missing_ok=True)
    rules = ["-e", "NEG(x) => MUL(x, -1)", "-e", "DENSIFY(w: const) => w * 2", "-e", "SQUARE(x) => MUL(x, x)"]
    for command in ([*rules, "-o", output], ["print"], ["info", "--json"]):
        result = run(*command, damaged, status=None, errors="replace")
        assert result.returncode in (0, 2), result.stderr
        assert result.returncode == 0 or (".tflite" in result.stderr and "internal" not in result.stderr), result.stderr
        if "-o" in command:
            assert output.exists() == (result.returncode == 0)
    if output.exists():
        run("info", output, errors="replace")


@pytest.fixture(params=["example", "everything"])
def intact(request, tmp_path):
    return (EXAMPLE if request.param == "example" else test_survival.everything(tmp_path)).read_bytes()


def test_truncated_files(intact, tmp_path):
    for size in [*range(10), *range(10, len(intact), len(intact) // 40)]:
        assert_ends_cleanly(tmp_path, intact[:size])


def test_corrupted_files(intact, tmp_path):
    dice = random.Random(0)
    for _ in range(150):
        data = bytearray(intact)
        for _ in range(dice.randint(1, 3)):
            data[dice.randrange(len(data))] = dice.choice([0, 1, 2, 4, 127, 128, 255, dice.randrange(256)])
        assert_ends_cleanly(tmp_path, data)
