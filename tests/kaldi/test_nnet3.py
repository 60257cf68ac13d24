"""Rules and surgery on nnet3, judged by nnet3-compute."""

import re
from itertools import pairwise

import numpy as np
import pytest

from tests.command import run
from tests.kaldi.runtime import (
    LSTM,
    TDNN,
    assert_close,
    assert_same,
    compute,
    config,
    each_encoding,
    edited,
    features,
    info,
    kaldi,
    needs_kaldi,
    nnet3,
    refusal,
    written,
)

pytestmark = needs_kaldi

NO_OP = "NoOpComponent(x) => x"
RNN = config(
    2,
    ("a", "AffineComponent input-dim=4 output-dim=2", "Append(input, IfDefined(Offset(n, -1)))"),
    ("h", "TanhComponent dim=2"),
    ("n", "NoOpComponent dim=2"),
    output="a",
)


@each_encoding
@pytest.mark.parametrize(
    ("text", "rule", "old", "new"),
    [
        (TDNN, "RectifiedLinearComponent(x) => TanhComponent(x)", "RectifiedLinear", "Tanh"),
        (TDNN, "Offset(x, -1) => Offset(x, -3)", "input, -1", "input, -3"),
        (
            TDNN,
            "rule r [once]: Append(a, b) => Append(b, a)",
            "Offset(tdnn1.dropout, -2), tdnn1.dropout",
            "tdnn1.dropout, Offset(tdnn1.dropout, -2)",
        ),
        (
            TDNN,
            "NoOpComponent(x) => Sum(Scale(0.5, x), Const(1, 3))",
            "input=tdnn2.relu",
            "input=Sum(Scale(0.5, tdnn2.relu), Const(1, 3))",
        ),
        (TDNN, "Offset(x, 1) => Round(x, 3)", "Offset(input, 1)", "Round(input, 3)"),
        (LSTM, "Offset(x, -1) => Offset(x, -2)", "-1)", "-2)"),
        (LSTM, "rule r [once]: IfDefined(x) => Scale(0.5, IfDefined(x))", "scale=0.85", "scale=0.425"),
        (RNN, "Offset(NoOpComponent(TanhComponent(x)), t) => Offset(SigmoidComponent(x), t)", "Tanh", "Sigmoid"),
        (RNN, "Offset(NoOpComponent(x), t) => SigmoidComponent(Offset(x, t))", "NoOp", "Sigmoid"),
    ],
    ids=lambda value: value[:40] if "=>" in value else "",
)
def test_a_rule_gives_what_the_edited_config_does(binary, text, rule, old, new, tmp_path):
    after = edited(nnet3(tmp_path, text, binary), rule)
    assert_same(nnet3(tmp_path, text.replace(old, new), binary, "expected"), after)


def test_hints_travel(tmp_path):
    model = nnet3(tmp_path, TDNN)
    after = edited(model, "rule r [once]: AffineComponent(x, w: const, b) => AffineComponent(x, w * 2, b)")
    assert "<ComponentName> tdnn2.affine <AffineComponent> <LearningRate> 0.125 " in after.read_text()
    after = edited(model, "AffineComponent(x, w, b, **attrs) => NaturalGradientAffineComponent(x, w, b, **attrs)")
    assert "tdnn2.affine <NaturalGradientAffineComponent> <LearningRate> 0.125 " in after.read_text()
    assert_same(model, after)
    after = edited(model, "AffineComponent(x, w, b, **attrs) => AffineComponent(x, w, b, learning_rate=0, **attrs)")
    assert "<AffineComponent> <LearningRate> 0 " in after.read_text()
    assert "cannot have `rate`" in refusal("-e", "NoOpComponent(x) => TanhComponent(x, rate=1)", model)
    assert run("find", "--count", "$f(_, _, _, max_change=0.75)", model).stdout == "1\n"


@each_encoding
def test_a_shared_component(binary, tmp_path):
    text = config(
        2,
        ("a", "AffineComponent input-dim=2 output-dim=2"),
        ("t", "TanhComponent dim=2"),
        "component-node name=b component=a input=t",
        "component-node name=u component=t input=b",
        "component-node name=c component=a input=u",
        ("k", "FixedScaleComponent dim=2 scale=3", "c"),
    )
    model = nnet3(tmp_path, text, binary)
    after = written(model, like=model)
    assert_same(model, after)
    nodes = re.findall(r"component-node name=(\S+) component=(\S+)", kaldi("nnet3-info", after))
    assert nodes == [("a", "a"), ("t", "t"), ("b", "a"), ("u", "t"), ("k", "k")]
    after = edited(model, "AffineComponent(x, w, b) => NaturalGradientAffineComponent(x, w, b)")
    assert after.read_bytes().count(b"<NaturalGradientAffineComponent>") == 1
    assert_same(model, after)


@pytest.mark.parametrize(
    ("inner", "outer", "is_held"),
    [
        ("Append(input, t)", "Offset(n, 1)", False),
        ("Sum(input, t)", "Scale(2, n)", False),
        ("IfDefined(Offset(t, -1))", "Append(t, Scale(2, n))", True),
        ("Sum(input, t)", "Switch(n, t)", True),
        ("Scale(2, t)", "Sum(n, Offset(t, 1))", True),
        ("Append(input, t)", "Sum(n, wide)", True),
        ("Const(2, 2)", "Sum(t, Offset(n, 1))", True),
        ("Offset(t, 1)", "range", True),
        ("Sum(input, IfDefined(Offset(n, -1)))", "n", True),
    ],
)
def test_descriptors_that_come_to_be_nested(inner, outer, is_held, tmp_path):
    text = config(
        2,
        ("t", "TanhComponent dim=2"),
        ("wide", "AffineComponent input-dim=2 output-dim=4"),
        ("n", f"NoOpComponent dim={4 if 'Append' in inner else 2}", inner),
        "dim-range-node name=range input-node=n dim-offset=1 dim=1" if outer == "range" else "",
        output=outer,
    )
    model = nnet3(tmp_path, text)
    after = edited(model, NO_OP)
    assert_same(model, after)
    assert ("NoOpComponent" in info(after)["ops"]) == is_held


def test_shared_descriptors_do_not_explode(tmp_path):
    names = ["input", *(f"n{i}" for i in range(60))]
    layers = [(new, "NoOpComponent dim=1", f"Sum({old}, Offset({old}, 1))") for old, new in pairwise(names)]
    (tmp_path / "doubling.config").write_text(config(1, *layers))
    assert edited(tmp_path / "doubling.config", NO_OP).stat().st_size < 200_000


def test_a_cycle_keeps_its_delay(tmp_path):
    model = nnet3(tmp_path, RNN)
    assert "makes a cycle" in run("-e", "Offset(x, -1) => x", model, "-n").stdout


def test_work_is_not_doubled_across_a_back_edge(tmp_path):
    model = nnet3(tmp_path, RNN.replace("output input=a", "output input=Append(a, h)"))
    rule = "Offset(NoOpComponent(TanhComponent(x)), t) => Offset(SigmoidComponent(x), t)"
    assert 'TanhComponent "h" is also read by Append' in run("-e", rule, model, "-n").stdout


@each_encoding
def test_a_cycle_that_nothing_needs_goes(binary, tmp_path):
    model = nnet3(tmp_path, RNN.replace("output input=a", "output input=Sum(input, a)"), binary)
    after = edited(model, "Sum(x := Input(), _) => x")
    assert b"Component>" not in after.read_bytes()
    assert_close(compute(after, features(2)), features(2))


def test_equal_nodes_in_a_cycle_merge(tmp_path):
    text = RNN.replace(
        "Append(input, IfDefined(Offset(n, -1)))",
        "Append(Sum(input, IfDefined(Offset(n, -1))), IfDefined(Offset(m, -1)))",
    )
    model = nnet3(tmp_path, text + "component-node name=m component=n input=h\n", binary=True)
    after = edited(model, "run cse", "run cse")
    assert info(after)["ops"]["NoOpComponent"] == 1
    assert_same(model, after)


def with_output(model, descriptor):
    (model.parent / "output.config").write_text(f"output-node name=output input={descriptor}\n")
    kaldi("nnet3-init", model, model.parent / "output.config", model.parent / "expected.raw")
    return model.parent / "expected.raw"


@each_encoding
@pytest.mark.parametrize(
    ("text", "name", "gone"),
    [(TDNN, "tdnn2.relu", "output.affine"), (TDNN, "input", "tdnn1"), (LSTM, "lstm.m", "final"), (RNN, "h", "nothing")],
    ids=["bottleneck", "input", "range in a cycle", "before the output in a cycle"],
)
def test_cut_gives_features(binary, text, name, gone, tmp_path):
    model = nnet3(tmp_path, text, binary)
    after = written("cut", model, "--to", name, like=model)
    assert gone.encode() not in after.read_bytes()
    assert f"name={name} ".encode() in after.read_bytes()
    assert_same(with_output(model, name), after)


def test_cut_opens_a_cycle(tmp_path):
    model = nnet3(tmp_path, RNN)
    after = written("cut", model, "--from", "a", "--to", "n", like=model)
    assert_close(compute(after, features(2)), np.tanh(features(2)))
    assert 'the cut also needs "input"' in refusal("cut", model, "--from", "n")


@each_encoding
@pytest.mark.parametrize(("text", "name"), [(TDNN, "tdnn2.relu"), (LSTM, "lstm.batchnorm")], ids=["TDNN", "LSTM"])
def test_cut_and_join(binary, text, name, tmp_path):
    model = nnet3(tmp_path, text, binary)
    head = written("cut", model, "--to", name, like=model, name="head")
    tail = written("cut", model, "--from", name, like=model, name="tail")
    assert_close(compute(tail, compute(head, features(4))), compute(model, features(4)))
    assert written("join", head, tail, like=model).read_bytes() == model.read_bytes()


def test_a_recurrent_model_joins_its_copy(tmp_path):
    model = nnet3(tmp_path, RNN)
    twice = written("join", model, model, "--connect", "output=input", like=model)
    assert_close(compute(twice, features(2)), compute(model, compute(model, features(2))))


def test_expose_rename_and_reorder(tmp_path):
    model = nnet3(tmp_path, TDNN)
    exposed = written("expose", model, "tdnn2.relu", like=model, name="exposed")
    assert_same(model, exposed)
    ordered = written("reorder", exposed, "tdnn2.relu", like=model, name="ordered")
    assert [output["name"] for output in info(ordered)["outputs"]] == ["tdnn2.relu", "output"]
    swapped = written("rename", exposed, "output=scores", "tdnn2.relu=output", "tdnn1.relu=a b", like=model)
    assert_same(with_output(model, "tdnn2.relu"), swapped)
    assert "component-node name=a_b " in swapped.read_text()
    last = written("rename", model, "output.log-softmax=last", like=model)
    assert "output-node name=output input=last " in last.read_text()
    assert "same: 2 outputs" in run("verify", exposed, ordered).stdout


def test_what_nnet3_cannot_hold(tmp_path):
    model = nnet3(tmp_path, TDNN)
    assert "nnet3 has no such ops" in refusal("-e", "NoOpComponent(x) => Sigmoid(x)", model)
    assert "no component for custom.Block" in refusal("fuse", model, "--to", "tdnn1.relu", "--op", "custom.Block")
    assert "cannot follow the new shape" in refusal("shape", model, "input=frames,5")
    assert not list(tmp_path.glob("*.rewritten.*"))


def test_verify(tmp_path):
    text = TDNN.replace("Offset(input, 1)", "ReplaceIndex(ivector, t, 0)") + "input-node name=ivector dim=4\n"
    model = nnet3(tmp_path, text + "output-node name=output-xent input=Scale(2e-1, output.affine)\n", binary=True)
    assert "same: 2 outputs" in run(model, "--verify").stdout
    verdict = run("-e", "NoOpComponent(x) => TanhComponent(x)", model, "--verify", status=1).stdout
    assert 'the first value that differs is "tdnn2.noop", made by the rule `e1`' in verdict


def test_verify_says_how_to_get_kaldi(tmp_path, monkeypatch):
    model = nnet3(tmp_path, TDNN)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "conda-forge" in refusal("verify", model, model)


def test_verify_runs_no_command_of_a_config(tmp_path):
    (tmp_path / "a.config").write_text(config(2, ("a", "FixedAffineComponent matrix='touch ran |'")))
    assert "a command to run" in refusal("verify", tmp_path / "a.config", tmp_path / "a.config")
