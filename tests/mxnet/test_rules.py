"""The standard rules, on networks that MXNet builds and runs."""

import json
import re

import numpy as np
import pytest

from tests.command import ROOT, run
from tests.mxnet.judge import SSD, arrays, ask, assert_same, build, info, nodes, params_of, python, rewritten, written

FOUNDING = """dialect mxnet
param image = "data"
## For converters, whose PriorBox needs the image: the op's definition allows this second operand, MXNet itself does not.
rule give_priors_the_image:
  mxnet._contrib_MultiBoxPrior(x, **attrs) => mxnet._contrib_MultiBoxPrior(x, graph.value(image), **attrs)
"""  # noqa: E501
CONV = "S.Convolution(x, kernel=(3, 3), num_filter=4"
DECONV = "S.Deconvolution(x, kernel=(3, 3), stride=(2, 2), num_filter=6"


def test_the_tests_of_the_rules_hold_on_mxnet():
    files = [ROOT / f"rules/mxnet/{name}.rw" for name in ("optimize", "prior_boxes")]
    report = run("test", "--verify", *files, python=python()).stdout
    assert re.fullmatch(r"\d\d rewritten graphs ran on the real runtime\n\d\d passed, 0 failed\n", report)


def test_a_python_without_mxnet_passes_over_it_among_other_formats(tmp_path):
    rules = ROOT / "rules/mxnet/prior_boxes.rw"
    (tmp_path / "other.rw").write_text(
        'dialect onnx\nrule r: Neg(Neg(x)) => x\ntest "t"(x: f32[2]): Relu(Neg(Neg(x))) => Relu(x)'
    )
    result = run("test", "--verify", rules, tmp_path / "other.rw")
    assert result.stdout == "1 rewritten graph ran on the real runtime\n3 passed, 0 failed\n"
    assert "passed over: the runtime is missing" in result.stderr
    assert "pip install mxnet" in run("test", "--verify", rules, status=2).stderr


@pytest.mark.parametrize(
    "code",
    [
        f"S.BatchNorm({CONV}))",
        f"S.BatchNorm({CONV}, no_bias=True), fix_gamma=False, eps=0.1, use_global_stats=True)",
        f"S.BatchNorm({CONV}, num_group=4, dilate=(2, 2), pad=(2, 2)), fix_gamma=False, axis=-3)",
        f"S.BatchNorm({DECONV}), fix_gamma=False)",
        f"S.BatchNorm({DECONV}, num_group=2, no_bias=False), fix_gamma=False)",
        "S.BatchNorm(S.FullyConnected(x, num_hidden=5), fix_gamma=False)",
        "S.BatchNorm(S.FullyConnected(x, num_hidden=5, flatten=False), fix_gamma=False, axis=-1)",
        f"S.BatchNorm(S.Dropout(S.BatchNorm_v1({CONV}), fix_gamma=False)), fix_gamma=False)",
        f"S.contrib.SyncBatchNorm({CONV}), key='a', fix_gamma=False)",
        f"S.BatchNorm({CONV}), output_mean_var=True)[0]",
        f"w = S.var('w')\n[S.BatchNorm({CONV}, weight=w), fix_gamma=False) for _ in 'ab'] + [{CONV}, weight=w)]",
    ],
)
def test_batch_norm_folds(code, tmp_path):
    model = build(tmp_path, code)
    output = rewritten(model)
    assert [op for op in info(output)["ops"] if "Norm" in op or op == "Dropout"] == []
    assert all(key.startswith("arg:") and not key.endswith(("gamma", "beta")) for key in arrays(output))
    assert_same(model, output)


@pytest.mark.parametrize(
    "code",
    [
        f"S.BatchNorm({CONV}), axis=2)",
        "S.BatchNorm(S.FullyConnected(x, num_hidden=4, flatten=False))",
        f"t = {CONV})\nS.BatchNorm(t) + t",
        f"S.BatchNorm(S.relu({CONV})))",
        f"list(S.BatchNorm({CONV}), output_mean_var=True))",
        "S.Dropout(x, mode='always')",
    ],
)
def test_what_must_stay_is_copied(code, tmp_path):
    model = build(tmp_path, code)
    output = rewritten(model)
    assert (output.read_bytes(), params_of(output).read_bytes()) == (model.read_bytes(), params_of(model).read_bytes())


def test_gamma_is_fixed_and_eps_is_a_thousandth_by_default(tmp_path):
    model = build(tmp_path, "S.BatchNorm(S.FullyConnected(x, num_hidden=3, no_bias=True, name='fc'), name='bn')")
    assert "attrs" not in nodes(model)["bn"]
    old, new = arrays(model), arrays(rewritten(model))
    scale = 1 / np.sqrt(old["aux:bn_moving_var"] + 0.001)
    assert list(new) == ["arg:bn_weight", "arg:bn_bias"]
    np.testing.assert_allclose(new["arg:bn_weight"], old["arg:fc_weight"] * scale[:, None], rtol=1e-6)
    np.testing.assert_allclose(new["arg:bn_bias"], old["arg:bn_beta"] - old["aux:bn_moving_mean"] * scale, rtol=1e-5)


def test_a_gluon_network(tmp_path):
    code = """
        net = mx.gluon.model_zoo.vision.mobilenet0_25(classes=3)
        net.initialize(mx.init.Xavier(magnitude=6))
        net.hybridize()
        net(mx.nd.ones((1, 3, 32, 32)))
        net.export(prefix)
    """
    ask(code, prefix=tmp_path / "net")
    model, output = tmp_path / "net-symbol.json", rewritten(tmp_path / "net-symbol.json")
    assert (info(model)["ops"]["BatchNorm"], info(output)["ops"].get("BatchNorm")) == (27, None)
    imported = "mx.gluon.SymbolBlock.imports(model, 'data', params)(seeded('x', (1, 3, 32, 32))).asnumpy()"
    before, after = (ask(imported, model=path, params=params_of(path)) for path in (model, output))
    np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-4 * np.abs(before).max())


def test_the_detector_is_optimized(tmp_path):
    output = rewritten(SSD, folder=tmp_path)
    assert info(SSD)["nodes"] - info(output)["nodes"] == 4
    assert_same(SSD, output, {"data": (1, 3, 16, 16)})
    assert rewritten(output, name="again").read_bytes() == output.read_bytes()


@pytest.mark.parametrize("is_standard", [True, False])
def test_priors_get_the_image(is_standard, tmp_path):
    (tmp_path / "founding.rw").write_text(FOUNDING)
    rules = ["--rules", "std/prior_boxes" if is_standard else tmp_path / "founding.rw"]
    output = rewritten(SSD, *rules, folder=tmp_path)
    expected = json.loads(SSD.read_text())
    priors = [node for node in expected["nodes"] if node["op"] == "_contrib_MultiBoxPrior"]
    for node in priors:
        node["inputs"].append([0, 0, 0])
    assert (len(priors), json.loads(output.read_text())) == (2, expected)
    assert params_of(output).read_bytes() == params_of(SSD).read_bytes()
    children = "S.load(model).get_internals()['priors1_output'].get_children().list_outputs()"
    assert ask(children, model=output) == ["drop1_output", "data"]
    assert rewritten(output, *rules, name="again").read_bytes() == output.read_bytes()


def test_the_image_has_another_name(tmp_path):
    prior = {"sizes": "[.2,.272]", "clip": "False", "steps": "(-1.0, -1.0)"}
    listed = [("null", "data0", [], {}), ("null", "mask", [], {}), ("MultiBoxPrior", "priors", [1], prior)]
    model = written(tmp_path, listed)
    output = rewritten(model, "--rules", "std/prior_boxes", "--set", "image=data0")
    assert nodes(output)["priors"] == {
        "op": "MultiBoxPrior",
        "name": "priors",
        "attrs": prior,
        "inputs": [[1, 0], [0, 0]],
    }
    for path, more in (model, []), (model, ["--set", "image=picture"]), (output, []):
        message = run(path, "--rules", "std/prior_boxes", *more, status=2).stderr
        assert "the model has no value named" in message
        assert "the inputs are data0, mask" in message
    assert not list(tmp_path.glob("*.rewritten*"))


def test_verify_finds_a_difference(tmp_path):
    command = [SSD, "-o", tmp_path / "out-symbol.json", "--verify"]
    assert "same: 1 output in 3 runs" in run(*command, "--rules", "std/prior_boxes", python=python()).stdout
    wrong = 'rule wrong: Activation(x, act_type="relu") => mxnet.tanh(x)'
    report = run(*command, "-e", wrong, status=1, python=python()).stdout
    assert 'the first value that differs is "relu1", made by the rule `wrong`' in report


def test_verify_takes_a_shape_that_only_the_second_model_states(tmp_path):
    model = build(tmp_path, "S.BatchNorm(S.FullyConnected(S.reshape(x, (3, 35)), num_hidden=2))", {"x": (3, 5, 7)})
    assert "same: " in run(model, "--shape", "x=3,5,7", "--verify", python=python()).stdout


def test_verify_takes_the_named_weights_for_the_first_model(tmp_path):
    model = build(tmp_path, f"S.BatchNorm({CONV}))")
    ask(
        "mx.nd.save(to, {k: v * 2 for k, v in mx.nd.load(old).items()})", to=tmp_path / "b.params", old=params_of(model)
    )
    assert "same: " in run(model, "--weights", tmp_path / "b.params", "--verify", python=python()).stdout
    assert (
        "different: " in run("verify", model, tmp_path / "net.rewritten-symbol.json", status=1, python=python()).stdout
    )
