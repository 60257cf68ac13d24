"""Real models."""

import re

import numpy as np
import pytest

from tests.command import CORPUS, rewrite, run
from tests.onnx.runtime import assert_same_outputs, interface

MODELS = sorted(path.stem for path in CORPUS.glob("onnx/*.onnx"))
# The others are slow, or the judges refuse them as they are.
RUNNABLE = [name for name in MODELS if not name.startswith(("light_", "espcn_", "conv_bn_no_bias", "qdq_conv"))]
GIVEN = {"silero_vad_op15": {"input": np.ones((1, 512)), "sr": 16000}}


@pytest.mark.parametrize("name", MODELS)
def test_no_rule_no_change(tmp_path, corpus, name):
    model = corpus(name, "onnx")
    assert rewrite(tmp_path, model, "rule r: custom.Absent(x) => x").path.read_bytes() == model.read_bytes()
    assert "opset" in run("info", model).stdout


@pytest.mark.parametrize(
    "rules", ["repeat {\n run fold\n run cse\n run prune\n}", "run opset(23)"], ids=["passes", "opset"]
)
@pytest.mark.parametrize("name", RUNNABLE)
def test_passes_keep_the_results(tmp_path, corpus, name, rules):
    model = corpus(name, "onnx")
    out = rewrite(tmp_path, model, rules).path
    first = out.read_bytes()
    assert rewrite(tmp_path, model, rules).path.read_bytes() == first
    assert rewrite(tmp_path, out, rules).path.read_bytes() == first
    assert interface(out) == interface(model)
    assert_same_outputs(model, out, 1e-3, sizes=[1], **GIVEN.get(name, {}))


@pytest.mark.parametrize("name", MODELS)
def test_printed_lines_match_their_nodes(corpus, name):
    model = corpus(name, "onnx")
    calls = re.findall(r"^ *[^=#\n]+ = (([\w.]+)\(.*\)) *(?:#.*)?$", run("print", model).stdout, re.MULTILINE)
    assert calls
    for call in {op: call for call, op in calls}.values():
        run("find", call, model)
