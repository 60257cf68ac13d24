"""Reading and writing each form of file, and each type of component."""

import re
import time

import pytest

from tests.command import CORPUS, run
from tests.kaldi.runtime import (
    LSTM,
    TDNN,
    acoustic_model,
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

TO_TANH = "RectifiedLinearComponent(x) => TanhComponent(x)"
IMAGE = "input-x-dim=4 input-y-dim=3 input-z-dim=1"

# Each reads 12 columns.
COMPONENTS = [
    "AffineComponent input-dim=12 output-dim=2 orthonormal-constraint=1 learning-rate-factor=2 l2-regularize=0.1",
    "BackpropTruncationComponent dim=12 scale=0.5",
    "BatchNormComponent dim=12 block-dim=3 epsilon=0.5",
    "BlockAffineComponent input-dim=12 output-dim=6 num-blocks=2",
    "ClipGradientComponent dim=12 norm-based-clipping=true",
    "ConstantComponent output-dim=12",
    "ConstantFunctionComponent input-dim=12 output-dim=2",
    f"ConvolutionComponent {IMAGE} filt-x-dim=2 filt-y-dim=2 filt-x-step=1 filt-y-step=1 num-filters=2 "
    "input-vectorization-order=yzx",
    "DistributeComponent input-dim=12 output-dim=4",
    "DropoutComponent dim=12 dropout-proportion=0.2",
    "DropoutMaskComponent output-dim=12 continuous=true",
    "ElementwiseProductComponent input-dim=12 output-dim=6",
    "FixedAffineComponent input-dim=12 output-dim=2",
    "FixedBiasComponent dim=12",
    "FixedScaleComponent dim=12 scale=2",
    "GeneralDropoutComponent dim=12 block-dim=2 continuous=true",
    "GeneralDropoutComponent dim=12 specaugment-max-proportion=0.2 specaugment-max-regions=2",
    "GruNonlinearityComponent cell-dim=3 recurrent-dim=3",
    "LinearComponent input-dim=12 output-dim=2 orthonormal-constraint=-1",
    "LogSoftmaxComponent dim=12",
    f"MaxpoolingComponent {IMAGE} pool-x-size=2 pool-y-size=1 pool-z-size=1 pool-x-step=2 pool-y-step=1 pool-z-step=1",
    "NaturalGradientAffineComponent input-dim=12 output-dim=2 max-change=1",
    "NaturalGradientPerElementScaleComponent dim=12",
    "NaturalGradientRepeatedAffineComponent input-dim=12 output-dim=6 num-repeats=2",
    "NoOpComponent dim=12 backprop-scale=0.5",
    "NormalizeComponent dim=12 block-dim=4 target-rms=0.5 add-log-stddev=true",
    "OutputGruNonlinearityComponent cell-dim=4",
    "PerElementOffsetComponent dim=12 block-dim=2",
    "PerElementScaleComponent dim=12",
    "PermuteComponent column-map=1,0,3,2,4,5,6,7,8,9,11,10",
    "PnormComponent input-dim=12 output-dim=3",
    "RectifiedLinearComponent dim=12 block-dim=2 self-repair-scale=1e-5 self-repair-lower-threshold=0.1",
    "RepeatedAffineComponent input-dim=12 output-dim=6 num-repeats=2",
    "RestrictedAttentionComponent num-heads=1 key-dim=3 value-dim=3 num-left-inputs=1 num-right-inputs=1",
    "ScaleAndOffsetComponent dim=12 block-dim=2",
    "SigmoidComponent dim=12",
    "SoftmaxComponent dim=12",
    "SpecAugmentTimeMaskComponent dim=12",
    "StatisticsExtractionComponent input-dim=12 output-period=1",
    "SumBlockComponent input-dim=12 output-dim=2 scale=0.5",
    "SumGroupComponent sizes=1,3,8",
    "TanhComponent dim=12",
    "TdnnComponent input-dim=12 output-dim=2 time-offsets=-1,0",
    "TdnnComponent input-dim=12 output-dim=2 time-offsets=0,3 use-bias=false",
    "TimeHeightConvolutionComponent num-filters-in=3 num-filters-out=2 height-in=4 height-out=4 height-offsets=-1,0 "
    "time-offsets=-1,0 required-time-offsets=0",
]
EVERY = config(
    12,
    *((f"c{i}", kind, "input") for i, kind in enumerate(COMPONENTS) if "Gru" not in kind or "Output" in kind),
    ("gru", "GruNonlinearityComponent cell-dim=4 recurrent-dim=2", "Append(input, c8)"),
    ("lstm", "LstmNonlinearityComponent cell-dim=3", "Append(input, c30)"),
    ("pooled", "StatisticsPoolingComponent input-dim=25 left-context=2 right-context=2 output-stddevs=true", "c38"),
    output="input",
)


def as_text(model):
    return kaldi("nnet3-copy", "--binary=false", model, "-")


def words(model):
    return as_text(model).partition("\n\n")[2].split()


def widths_by_kaldi(model):
    lines = re.findall(r"(?m)^component-node name=(\S+) .* output-dim=(\d+)", kaldi("nnet3-info", model))
    return {name: int(width) for name, width in lines}


def widths(model):
    lines = re.findall(r'(?m)^  (\w+): f32\["frames", (\d+)\] = \w+Component', run("print", model).stdout)
    return {name: int(width) for name, width in lines}


@each_encoding
def test_each_component_has_its_width(binary, tmp_path):
    model = nnet3(tmp_path, EVERY, binary)
    assert widths(model) == widths(tmp_path / "model.config") == widths_by_kaldi(model)
    assert len(widths(model)) == len(COMPONENTS) + 2


@each_encoding
def test_each_component_is_written_in_the_other_encoding(binary, tmp_path):
    first = nnet3(tmp_path, config(12), binary, "first")
    second = nnet3(tmp_path, EVERY, not binary)
    joined = written("join", first, second, like=first)
    assert joined.read_bytes().startswith(b"\0B") == binary
    for actual, expected in zip(words(joined), words(second), strict=True):
        assert actual == expected or float(actual) == pytest.approx(float(expected), rel=1e-5)


@each_encoding
def test_each_component_can_be_made(binary, tmp_path):
    """With new weights and no model to take statistics from, all that it lacks has its default."""
    model = nnet3(tmp_path, EVERY, binary)
    rule = (
        "rule anew [once]: $f(x, *ws, **attrs) => NoOpComponent($f(x, *[w.value * 1 for w in ws], **attrs)) "
        "where not $f.descriptor and $f != Identity"
    )
    after = edited(model, rule)
    assert widths_by_kaldi(model).items() <= widths_by_kaldi(after).items()
    assert info(after)["ops"]["NoOpComponent"] == len(widths(model)) + 1
    names = [name for name in widths(model) if name not in ("gru", "c8")]  # Distribute needs other indexes
    (tmp_path / "all.config").write_text(f"output-node name=output input=Append({', '.join(names)})\n")
    for path in model, after:
        kaldi("nnet3-init", path, tmp_path / "all.config", path)
    assert_same(model, after)


def test_each_component_of_a_config_can_be_made_again(tmp_path):
    model = nnet3(tmp_path, EVERY)
    rule = (
        "rule anew [once]: $f(x, *ws, **attrs) => NoOpComponent($f(x, *ws, **attrs)) "
        "where not $f.descriptor and $f != Identity"
    )
    after = nnet3(tmp_path, edited(tmp_path / "model.config", rule).read_text(), name="after")
    assert widths_by_kaldi(model).items() <= widths_by_kaldi(after).items()


@each_encoding
def test_composite(binary, tmp_path):
    parts = "component1='type=AffineComponent input-dim=4 output-dim=6' component2='type=SumGroupComponent sizes=2,4'"
    text = config(4, ("a", "RectifiedLinearComponent dim=4"), ("both", f"CompositeComponent num-components=2 {parts}"))
    model = nnet3(tmp_path, text, binary)
    expected = nnet3(tmp_path, text.replace("RectifiedLinear", "Tanh"), binary, "expected")
    for path in model, tmp_path / "model.config":
        assert info(path)["outputs"][0]["shape"] == [-1, 2]
        assert info(path)["ops"] == {"CompositeComponent": 1, "RectifiedLinearComponent": 1}
    assert_same(expected, edited(model, TO_TANH))
    assert edited(tmp_path / "model.config", TO_TANH).read_text() == text.replace("RectifiedLinear", "Tanh")


@each_encoding
def test_what_is_not_touched_keeps_its_bytes(binary, tmp_path):
    model = nnet3(tmp_path, TDNN, binary)
    before = model.read_bytes().replace(b"Offset(input, -1), input,", b"Offset( input,-1 ),input,")
    model.write_bytes(before)
    assert edited(model, "SoftmaxComponent(x) => x").read_bytes() == before
    start, end = before.index(b"<ComponentName> tdnn2.noop"), before.index(b"<ComponentName> output.affine")
    expected = re.sub(rb"component-node name=tdnn2.noop.*\n", b"", before[:start] + before[end:])
    expected = expected.replace(b"input=tdnn2.noop", b"input=tdnn2.relu")
    expected = expected.replace(*((b"ts> \4\t", b"ts> \4\b") if binary else (b"ts> 9", b"ts> 8")))
    assert edited(model, "NoOpComponent(x) => x").read_bytes() == expected


@each_encoding
@pytest.mark.parametrize("change", [(b"LogSoftmaxComponent>", b"FancyComponent>"), (b"<Alpha>", b"<Omega>")])
def test_unknown_types_and_fields_pass_through(binary, change, tmp_path):
    model = nnet3(tmp_path, TDNN, binary)
    expected = edited(model, TO_TANH, name="expected").read_bytes()
    model.write_bytes(model.read_bytes().replace(*change))
    assert any(op.startswith("custom.") for op in info(model)["ops"])
    assert edited(model, TO_TANH).read_bytes() == expected.replace(*change)


def test_weights_that_look_like_a_closing_tag(tmp_path):
    model = nnet3(tmp_path, TDNN, binary=True)
    content = model.read_bytes().replace(b"NaturalGradientAffineComponent>", b"X>")
    at = content.index(b"FM ") + 20
    model.write_bytes(content[:at] + b"</X> " + content[at + 5 :])
    assert info(model)["ops"]["custom.X"] == 2


def test_new_numbers_in_text_are_exact(tmp_path):
    model = nnet3(tmp_path, config(3, ("a", "NoOpComponent dim=3")))
    after = edited(model, "NoOpComponent(x) => FixedScaleComponent(x, [1 / 3, 1e-30, 16777215])")
    assert "[ 0.33333334 1e-30 16777215 ]" in after.read_text()
    assert compute(after, [[3, 1, 0]]).tolist() == [[1, 1e-30, 0]]


@each_encoding
def test_what_came_unused_stays_until_it_is_pruned(binary, tmp_path):
    text = config(
        2,
        ("spare", "AffineComponent input-dim=2 output-dim=2"),
        ("spare.relu", "RectifiedLinearComponent dim=2"),
        ("loop", "SigmoidComponent dim=2", "Sum(input, IfDefined(Offset(loop, -1)))"),
        "component name=orphan type=SoftmaxComponent dim=7",
        ("used", "RectifiedLinearComponent dim=2", "input"),
    )
    model = nnet3(tmp_path, text, binary)
    assert as_text(edited(model, TO_TANH)) == as_text(model).replace("RectifiedLinear", "Tanh")
    for statement in "run prune", 'run cut(outputs=["used"])':
        assert re.findall(r"<ComponentName> (\S+)", as_text(edited(model, statement))) == ["used"]


def test_a_node_keeps_its_name_when_an_unused_reader_goes(tmp_path):
    text = config(2, ("a", "TanhComponent dim=2"), ("spare", "NoOpComponent dim=2"), ("b", "TanhComponent dim=2", "a"))
    (tmp_path / "a.config").write_text(text)
    assert edited(tmp_path / "a.config", "NoOpComponent(x) => x").read_text() == re.sub(r".*spare.*\n", "", text)


@each_encoding
def test_acoustic_model(binary, tmp_path):
    raw = nnet3(tmp_path, TDNN, binary)
    model = acoustic_model(raw, binary)
    optimized = written(model, like=model)
    assert_same(model, optimized, "--use-priors")
    head = model.read_bytes().partition(b"<Nnet3>")[0]
    assert optimized.read_bytes().startswith(head)
    assert "left-context: 6" in kaldi("nnet3-am-info", edited(model, "Offset(x, -2) => Offset(x, -5)"))

    run("-e", "SoftmaxComponent(x) => x", model, "-o", tmp_path / "stripped.raw")
    assert as_text(tmp_path / "stripped.raw") == as_text(raw)
    assert b"Transition" not in (tmp_path / "stripped.raw").read_bytes()

    assert "priors are left out" in run("cut", model, "--to", "tdnn2.relu", "-o", tmp_path / "cut.mdl").stderr
    assert compute(tmp_path / "cut.mdl", features(4)).shape == (12, 3)
    assert "prior-dimension: 0" in kaldi("nnet3-am-info", tmp_path / "cut.mdl")
    tail = written("cut", model, "--from", "tdnn2.relu", like=model, name="tail")
    assert_same(model, written("join", tmp_path / "cut.mdl", tail, like=model), "--use-priors")
    assert "-o NAME.raw" in refusal("rename", model, "output=scores")


@each_encoding
def test_a_truncated_model_names_the_layer(binary, tmp_path):
    content = nnet3(tmp_path, TDNN, binary).read_bytes()
    start, end = content.index(b"<AffineComponent>"), content.index(b"<ComponentName> tdnn2.relu")
    for size in [*range(start, end, 13), end, end + 5]:
        (tmp_path / "short.raw").write_bytes(content[:size])
        assert re.search(r'component "tdnn2.affine": the file is cut short', refusal("info", tmp_path / "short.raw"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name=input dim=4", "name=input dim=5", '"tdnn1.affine" does not fit: its weights must have a column'),
        ("<Dim> 3 <V", "<Dim> 4 <V", '"tdnn2.relu" does not fit: its `dim` is 4, but its operands give 3'),
        ("<BiasParams>  [", "<BiasParams>  [ 1", '"tdnn1.affine" does not fit: its bias'),
        ("<LinearParams>  [\n", "<LinearParams>  [\n 1", '"tdnn1.affine": row 2 of a matrix has 12 numbers'),
        ("input=tdnn2.relu", "input=tdnn2.rleu", '"tdnn2.noop": no node is named "tdnn2.rleu"; did you mean'),
        ("input=tdnn2.relu", "input=tdnn2.noop", '"tdnn2.noop" depends on its own result, without a delay'),
        ("input=tdnn2.relu", "input=Offset(tdnn2.relu)", "Offset cannot have 1 argument"),
        ("input=tdnn2.relu", "input=Offset(tdnn2.relu, 1", "is no descriptor"),
        ("input=tdnn2.relu", "input=" + "IfDefined(" * 9999 + "input" + ")" * 9999, "only be nested 200 deep"),
        ("component=tdnn2.noop", "component=gone", 'no component is named "gone"'),
        ("<NumComponents> 9", "<NumComponents> 2000000000", 'after the component "output.log-softmax"'),
    ],
    ids=lambda text: text[:24],
)
def test_a_model_that_does_not_fit(old, new, message, tmp_path):
    model = nnet3(tmp_path, TDNN)
    model.write_text(model.read_text().replace(old, new, 1))
    assert message in refusal("info", model)


def test_other_kinds_of_model(tmp_path):
    acoustic_model(nnet3(tmp_path, TDNN))
    assert "it is a GMM" in refusal("info", tmp_path / "gmm.mdl")
    assert "a config has no weights" in refusal(tmp_path / "model.config", "-o", tmp_path / "new.raw")
    assert "cannot hold the model's weights" in refusal(tmp_path / "model.raw", "-o", tmp_path / "new.config")
    assert not list(tmp_path.glob("new*"))


HAND_WRITTEN = """# A small network.
input-node name=input dim=4   # MFCCs

component name=lda type=FixedAffineComponent matrix=lda.mat
component name=a type=AffineComponent input-dim=2 output-dim=3 param-stddev=0.1 max-change=0.75
component name=r type=RectifiedLinearComponent dim=3
component name=n type=NoOpComponent dim=3
output-node name=output input=n objective=quadratic  # it may come early
component-node component=lda name=lda input="Append(Offset(input,-1), input)"
component-node name=a input=lda component=a
component-node name=r component=r input=Sum(a, Scale(0.50, Offset(r2, 1)))
component-node name=r2 component=r input=a
component-node name=n component=n input=r
"""
FORMS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" name=", "\tname=").replace("\n", "\t\n"),
    "indented": lambda text: "\n" + text.replace("\n", "\n  ") + "\n",
    "no last newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_config_as_people_save_it(form, tmp_path):
    path = tmp_path / "hand.config"
    path.write_bytes(FORMS[form](HAND_WRITTEN).encode())
    assert edited(path, TO_TANH.replace("RectifiedLinear", "Sigmoid")).read_bytes() == path.read_bytes()
    after = edited(path, "NoOpComponent(x) => x")
    expected = re.sub(r".* name=n .*\n", "", HAND_WRITTEN).replace("input=n ", "input=r ")
    expected = FORMS[form](expected).lstrip("\ufeff").replace("\n\r\n", "\n\n")  # Kaldi reads neither
    assert after.read_bytes().decode().rstrip("\n") == expected.rstrip("\n")
    (tmp_path / "lda.mat").write_text("[ 1 2 3 4 5 6 7 8 9\n 9 8 7 6 5 4 3 2 1 ]\n")
    kaldi("nnet3-init", after, "hand.raw", cwd=tmp_path)


def test_rules_on_a_config(tmp_path):
    model = nnet3(tmp_path, TDNN)
    after = edited(
        tmp_path / "model.config",
        TO_TANH,
        "AffineComponent(x, w, b, **attrs) => TdnnComponent(x, w, time_offsets=[0], **attrs)",
        'run shape("input", ["frames", 5])',
    ).read_text()
    assert "type=NaturalGradientAffineComponent input-dim=15 output-dim=6 max-change=0.75\n" in after
    assert "type=TdnnComponent input-dim=12 output-dim=3 time-offsets=0 learning-rate=0.125 use-bias=false\n" in after
    assert compute(nnet3(tmp_path, after, name="after"), features(5)).shape == (12, 2)
    weights = "NoOpComponent(x) => FixedBiasComponent(x, [1, 2, 3])"
    assert "a config holds no weights" in refusal("-e", weights, model.with_suffix(".config"))
    assert "same" in run(model.with_suffix(".config"), "--verify", "-n").stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("dim=4", "dim = 4").encode(), "line 2: options are written `key=value`"),
        (lambda text: text.replace("input-node", "Input-Node").encode(), 'not "Input-Node"'),
        (lambda text: text.replace("output-dim=3", "output-dim=5").encode(), '"r2" does not fit'),
    ],
)
def test_a_config_that_kaldi_would_refuse(change, message, tmp_path):
    (tmp_path / "hand.config").write_bytes(change(HAND_WRITTEN))
    assert message in refusal("info", tmp_path / "hand.config")


def test_a_model_from_a_pipe(tmp_path):
    model = nnet3(tmp_path, LSTM)
    run("/dev/stdin", "-o", tmp_path / "out.raw", input=model.read_text())
    assert_same(model, tmp_path / "out.raw")


def test_a_long_chain_takes_linear_time(tmp_path):
    kinds = ["NoOpComponent dim=2", "RectifiedLinearComponent dim=2"]
    layers = [(f"n{i}", kinds[i % 2], f"Offset(n{i - 1}, 1)" if i else "input") for i in range(30000)]
    (tmp_path / "long.config").write_text(config(2, *layers))
    start = time.monotonic()
    run("-e", "NoOpComponent(x) => x", "-e", TO_TANH, tmp_path / "long.config", validate=False)
    assert time.monotonic() - start < 10
    assert info(tmp_path / "long.rewritten.config")["ops"] == {"Offset": 29999, "TanhComponent": 15000}


@pytest.mark.parametrize("model", sorted(CORPUS.glob("kaldi/*")), ids=lambda path: path.name)
def test_corpus(model, tmp_path):
    output = tmp_path / model.name
    run("-e", "SoftmaxComponent(x) => x", model, "-o", output)
    assert output.read_bytes() == model.read_bytes()
    run(model, "-o", output)
    assert_same(model, output)
    nothing = "Rescale(y, ones([y.shape[1]]))" if model.suffix == ".nnet" else "NoOpComponent(y)"
    run("-e", f"rule last [once]: Output(y) => Output({nothing})", model, "-o", output, "--verify")
    assert info(output)["nodes"] == info(model)["nodes"] + 1
    assert_same(model, output)
