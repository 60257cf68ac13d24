"""A program's own graph as JSON."""

import json

import numpy as np
import pytest

from tests.command import ROOT, run
from tests.onnx.runtime import outputs

GRAPH = ROOT / "examples/graph.json"


def rewritten(folder, graph, *arguments, **options):
    (folder / "in.json").write_text(json.dumps(graph, sort_keys=True))
    result = run(*arguments, folder / "in.json", "-o", folder / "out.json", **options)
    return json.loads((folder / "out.json").read_text()) if result.returncode == 0 else result.stderr


@pytest.fixture
def graph():
    return json.loads(GRAPH.read_text())


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff\n" + text.replace("\n", "\r\n")])
def test_unchanged(saved, tmp_path):
    (tmp_path / "in.json").write_bytes(saved(GRAPH.read_text()).encode())
    run("-e", "Relu(x) => x", tmp_path / "in.json")
    assert (tmp_path / "in.rewritten.json").read_bytes() == (tmp_path / "in.json").read_bytes()


def test_the_journal_and_the_programs_own_keys(graph, tmp_path):
    graph["nodes"].reverse()
    graph["source"] = "net.py"
    result = rewritten(tmp_path, graph, "-e", "y := Scale(x, _) => x where y.name == 'b'")
    assert result["journal"] == {"origins": [2, 0], "changed_nodes": [0], "removed_nodes": [1]}
    assert result["nodes"] == [graph["nodes"][2], graph["nodes"][0] | {"operands": ["a"]}]
    assert (result["source"], result["values"]) == ("net.py", graph["values"])


def test_attributes_and_constants_survive_a_rebuild(graph, tmp_path):
    attributes = {
        "all": [1, 0.1, "s", True, [2]],
        "limit": {"float": "-inf"},
        "table": {"dtype": "i8", "shape": [2], "data": [-128, 127]},
        "to": {"dtype": "f16"},
    }
    graph["nodes"][2]["attributes"] = attributes
    result = rewritten(tmp_path, graph, "-e", "Tanh(x, **attrs) => Clip(x, array([inf, 1]), [2.6e-7], **attrs)")
    assert result["nodes"][2]["attributes"] == attributes
    assert [value.get("bytes") or value["data"] for value in result["values"][2:]] == ["AACAfwAAgD8=", [2.6e-7]]


def test_surgery(graph, tmp_path):
    result = rewritten(tmp_path, graph, "cut", "--to", "a")
    assert ([node["line"] for node in result["nodes"]], result["outputs"]) == ([11], ["a"])
    result = rewritten(tmp_path, graph, "-e", "run rename('b', 'c')")
    assert [node["results"] + node["operands"] for node in result["nodes"][1:]] == [["c", "a", "k"], ["y", "c"]]


def test_rules_lower_it_to_a_format(tmp_path):
    rules = ["-e", "Scale(x, k) => onnx.Mul(x, k)", "-e", "Tanh(x) => onnx.Tanh(x)"]
    run("--rules", ROOT / "examples/converter/ops.rw", *rules, GRAPH, "-o", tmp_path / "m.onnx")
    x = np.array([[1, 0.125]], np.float32)
    np.testing.assert_allclose(outputs(tmp_path / "m.onnx", {"x": x})[0], np.tanh(x * [0.25, 9]), 1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g: g.update(rewrite_graph=2), "of version 2, and this program reads version 1"),
        (lambda g: g.pop("nodes"), "key 'nodes' not found"),
        (lambda g: g.update(dialect="mine"), "unknown dialect `mine`"),
        (lambda g: g["nodes"][1].update(operands=["z"]), 'nodes[1]: there is no value named "z"'),
        (lambda g: g["nodes"][0].update(operands=["y"]), "lies on a cycle"),
        (lambda g: g["nodes"][0].update(results=["a", "x"]), 'the value "x" comes from two places'),
        (lambda g: g["values"][1].update(data=[1]), "values[1]: `data` must be a flat list of 2 numbers"),
        (lambda g: g["values"][1].update(dtype="u8", data=[1, 256]), "values[1]: "),
        (lambda g: g["values"][1].update(dtype="float32"), '"float32" is no element type'),
        (lambda g: g["values"][0].update(shape=[1.5]), "values[0]: 1.5 is no integer"),
        (lambda g: g["values"][0].update(name="k"), "values[1]: another value has its name"),
    ],
)
def test_mistakes(graph, spoil, message, tmp_path):
    spoil(graph)
    assert message in rewritten(tmp_path, graph, "-e", "Relu(x) => x", status=2)
