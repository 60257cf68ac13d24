"""`std/optimize` on the layers of real recipes."""

import pytest

from tests.command import ROOT, run
from tests.kaldi.runtime import LSTM, TDNN, assert_same, config, each_encoding, info, needs_kaldi, nnet3, written

pytestmark = needs_kaldi


def factored(name, source):
    return [
        (f"{name}.linear", "TdnnComponent input-dim=6 output-dim=2 use-bias=false time-offsets=-1,0", source),
        (f"{name}.affine", "TdnnComponent input-dim=2 output-dim=6 time-offsets=0,1"),
        (f"{name}.relu", "RectifiedLinearComponent dim=6"),
        (f"{name}.batchnorm", "BatchNormComponent dim=6"),
        (f"{name}.dropout", "GeneralDropoutComponent dim=6"),
        (f"{name}.noop", "NoOpComponent dim=6", f"Sum(Scale(0.66, {source}), {name}.dropout)"),
    ]


TDNNF = config(
    4,
    ("idct", "FixedAffineComponent input-dim=4 output-dim=4"),
    ("batchnorm0", "BatchNormComponent dim=4"),
    ("spec-augment", "SpecAugmentTimeMaskComponent dim=4"),
    ("tdnn1", "NaturalGradientAffineComponent input-dim=4 output-dim=6"),
    *factored("tdnnf2", "tdnn1"),
    *factored("tdnnf3", "tdnnf2.noop"),
    ("prefinal.affine", "NaturalGradientAffineComponent input-dim=6 output-dim=5"),
    ("prefinal.relu", "RectifiedLinearComponent dim=5"),
    ("prefinal.batchnorm1", "BatchNormComponent dim=5"),
    ("prefinal.linear", "LinearComponent input-dim=5 output-dim=3 orthonormal-constraint=-1"),
    ("prefinal.batchnorm2", "BatchNormComponent dim=3"),
    ("output.affine", "NaturalGradientAffineComponent input-dim=3 output-dim=2"),
)
CNN = config(
    4,
    (
        "conv",
        "TimeHeightConvolutionComponent num-filters-in=1 num-filters-out=3 height-in=4 height-out=4 "
        "height-offsets=-1,0,1 time-offsets=-1,0,1",
    ),
    ("relu", "RectifiedLinearComponent dim=12 block-dim=3"),
    ("batchnorm", "BatchNormComponent dim=12 block-dim=3 epsilon=0.25"),
    ("scale", "ScaleAndOffsetComponent dim=12 block-dim=3"),
    ("dropout", "DropoutComponent dim=12 dropout-proportion=0.3"),
    ("affine", "TdnnComponent input-dim=12 output-dim=2 time-offsets=-3,0,3 use-bias=false"),
)
XVECTOR = config(
    4,
    ("relu", "RectifiedLinearComponent dim=4"),
    ("batchnorm", "BatchNormComponent dim=4"),
    ("extraction", "StatisticsExtractionComponent input-dim=4"),
    ("pooling", "StatisticsPoolingComponent input-dim=9 left-context=0 right-context=100 output-stddevs=true"),
    ("affine", "NaturalGradientAffineComponent input-dim=8 output-dim=3", "Round(pooling, 1)"),
    ("scale", "PerElementScaleComponent dim=3"),
    ("offset", "PerElementOffsetComponent dim=3"),
    ("bias", "FixedBiasComponent dim=3"),
)
RECURRENT = config(
    2,
    ("a", "AffineComponent input-dim=4 output-dim=2", "Append(input, IfDefined(Offset(norm, -1)))"),
    ("h", "TanhComponent dim=2"),
    ("norm", "BatchNormComponent dim=2"),
    ("b", "AffineComponent input-dim=2 output-dim=2"),
)
DELAYED = config(
    2,
    ("a", "AffineComponent input-dim=2 output-dim=2", "Offset(norm, -1)"),
    ("h", "TanhComponent dim=2", "Sum(input, IfDefined(a))"),
    ("norm", "BatchNormComponent dim=2"),
    output="h",
)
FOLDED = ("BatchNorm", "Dropout", "NoOp", "Scale", "Bias", "PerElement", "Mask")


@each_encoding
@pytest.mark.parametrize(
    ("text", "left"),
    [
        (TDNN, {}),
        (TDNNF, {"BatchNormComponent": 2, "NoOpComponent": 1, "Scale": 2}),
        (LSTM, {}),
        (CNN, {}),
        (XVECTOR, {"BatchNormComponent": 1}),
        (RECURRENT, {"BatchNormComponent": 1}),
        (DELAYED, {}),
    ],
    ids=["TDNN", "TDNN-F", "LSTM", "CNN", "x-vector", "zeros in a cycle", "across a back edge"],
)
def test_recipe(binary, text, left, tmp_path):
    model = nnet3(tmp_path, text, binary)
    after = written(model, like=model)
    assert_same(model, after)
    assert {op: count for op, count in info(after)["ops"].items() if any(word in op for word in FOLDED)} == left
    assert written(after, like=model, name="again").read_bytes() == after.read_bytes()


def test_a_batch_norm_that_has_seen_no_data_stays(tmp_path):
    model = nnet3(tmp_path, TDNN)
    model.write_text(model.read_text().replace("<Count> 100", "<Count> 0"))
    assert info(written(model, like=model))["ops"]["BatchNormComponent"] == 1


def test_the_rules_on_kaldi():
    files = [ROOT / "rules/kaldi/optimize.rw", *ROOT.glob("rules/kaldi/optimize/*.rw")]
    assert " 0 failed" in run("test", "--verify", *files).stdout
