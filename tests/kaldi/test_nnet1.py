"""nnet1, judged by nnet-forward."""

import pytest

from tests.kaldi.runtime import (
    assert_close,
    assert_same,
    compute,
    each_encoding,
    edited,
    features,
    info,
    kaldi,
    needs_kaldi,
    nnet1,
    refusal,
    written,
)

pytestmark = needs_kaldi

EVERY = [
    ("Splice", 2, 6, "<BuildVector> -1:1 </BuildVector>"),
    ("AddShift", 6, 6, "<InitParam> 0.5"),
    ("Rescale", 6, 6, "<InitParam> 2"),
    ("ConvolutionalComponent", 6, 8, "<PatchDim> 3 <PatchStep> 1 <PatchStride> 6"),
    ("MaxPoolingComponent", 8, 6, "<PoolSize> 2 <PoolStep> 1 <PoolStride> 2"),
    ("AveragePoolingComponent", 6, 4, "<PoolSize> 2 <PoolStep> 1 <PoolStride> 2"),
    ("Copy", 4, 3, "<BuildVector> 4 1 2 </BuildVector>"),
    ("LstmProjected", 3, 2, "<CellDim> 4 <ParamRange> 1"),
    ("BlstmProjected", 2, 4, "<CellDim> 3 <ParamRange> 1"),
    ("RecurrentComponent", 4, 3),
    ("LengthNormComponent", 3, 3),
    ("ParametricRelu", 3, 3, "<Alpha> 1 <Beta> 0.25"),
    ("Rbm", 3, 4, "<VisibleType> gauss <HiddenType> bern"),
    ("LinearTransform", 4, 4),
    ("Dropout", 4, 4, "<DropoutRate> 0.2"),
    ("Tanh", 4, 4),
    ("HiddenSoftmax", 4, 4),
    ("AffineTransform", 4, 4, "<ParamStddev> 1 <LearnRateCoef> 0.5"),
    ("Sigmoid", 4, 4),
    ("BlockSoftmax", 4, 4, "<BlockDims> 1:3"),
    ("SimpleSentenceAveragingComponent", 4, 4),
    ("Softmax", 4, 4),
]


def parallel(folder, binary, kind="Sigmoid", name="model"):
    """Its second branch nests another."""
    nnet1(
        folder, ("AffineTransform", 2, 3, "<ParamStddev> 1"), ("Rescale", 3, 3, "<InitParam> 2"), (kind, 3, 3), name="a"
    )
    nnet1(folder, (kind, 1, 1), name="b")
    nnet1(folder, ("ParallelComponent", 3, 4, "<NestedNnetFilename> b.nnet a.nnet"), name="c")
    return nnet1(
        folder,
        ("AffineTransform", 3, 5, "<ParamStddev> 1"),
        ("ParallelComponent", 5, 7, "<NestedNnetFilename> a.nnet c.nnet"),
        ("Dropout", 7, 7),
        ("AddShift", 7, 7, "<InitParam> 1"),
        ("LinearTransform", 7, 2),
        binary=binary,
        name=name,
    )


def as_text(model):
    return kaldi("nnet-copy", "--binary=false", model, "-")


@each_encoding
def test_each_component_is_written_in_the_other_encoding(binary, tmp_path):
    first = nnet1(tmp_path, ("Tanh", 2, 2), binary=binary, name="first")
    second = nnet1(tmp_path, *EVERY, binary=not binary)
    assert list(info(second)["ops"]) == sorted(kind for kind, *_ in EVERY)
    kaldi("nnet-concat", first, second, tmp_path / "expected.nnet")
    assert as_text(written("join", first, second, like=first)) == as_text(tmp_path / "expected.nnet")


@each_encoding
def test_rules_reach_into_a_parallel_component(binary, tmp_path):
    model = parallel(tmp_path, binary)
    assert info(model)["ops"]["Split"] == info(model)["ops"]["Append"] == 2
    assert edited(model, "Softmax(x) => x").read_bytes() == model.read_bytes()
    after = edited(model, "Sigmoid(x) => Tanh(x)")
    assert after.read_bytes() == model.read_bytes().replace(b"<Sigmoid>", b"<Tanh>")
    assert_same(parallel(tmp_path, binary, "Tanh", "expected"), after)


@each_encoding
def test_a_branch_that_becomes_empty(binary, tmp_path):
    nnet1(tmp_path, ("Dropout", 2, 2), name="a")
    model = nnet1(tmp_path, ("ParallelComponent", 4, 4, "<NestedNnetFilename> a.nnet a.nnet"), binary=binary)
    assert_close(compute(written(model, "--verify", like=model), features(4)), features(4))


@each_encoding
def test_optimize(binary, tmp_path):
    model = parallel(tmp_path, binary)
    after = written(model, "--verify", like=model)
    assert info(after)["ops"] == {"AffineTransform": 4, "Append": 2, "Sigmoid": 3, "Split": 2}
    assert_same(model, after)


@each_encoding
def test_cut_and_join(binary, tmp_path):
    model = parallel(tmp_path, binary)
    head = written("cut", model, "--to", "component2", like=model, name="head")
    kaldi("nnet-copy", "--remove-last-components=3", model, tmp_path / "expected.nnet")
    assert head.read_bytes() != model.read_bytes()
    assert as_text(head) == as_text(tmp_path / "expected.nnet")
    tail = written("cut", model, "--from", "component2", like=model, name="tail")
    assert written("join", head, tail, like=model).read_bytes() == model.read_bytes()
    inner = written("cut", model, "--to", "component2.2.1.2.3", like=model)
    assert_close(compute(inner, features(3)), compute(head, features(3))[:, 4:])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("rule r [once]: Append(a, b) => Append(b, a)", "must come from the results of one Split, in order"),
        ("Dropout(x) => Sum(x, x)", "nnet1 has no such ops"),
        ("Sigmoid(x) => SigmoidComponent(x)", "nnet1 has no such ops"),
        ('run expose("component1")', "one input and one output, not 1 and 2"),
    ],
)
def test_what_nnet1_cannot_hold(statement, message, tmp_path):
    assert message in refusal("-e", statement, parallel(tmp_path, False))
    assert not list(tmp_path.glob("*.rewritten.*"))


@each_encoding
def test_what_rules_cannot_see_passes_through(binary, tmp_path):
    nnet1(tmp_path, ("Sigmoid", 2, 2), name="inner")
    pooling = ("FramePoolingComponent", 4, 2, "<FeatureDim> 2 <CentralOffset> [ 0 ] <PoolSize> [ 1 ]")
    averaging = ("SentenceAveragingComponent", 2, 4, "<NestedNnetFilename> inner.nnet")
    model = nnet1(tmp_path, averaging, ("AffineTransform", 4, 4), pooling, ("Tanh", 2, 2), binary=binary)
    for change in (b"", b""), (b"<AffineTransform>", b"<Fancy>"), (b"<MaxNorm>", b"<MinNorm>"):
        path = tmp_path / "changed.nnet"
        path.write_bytes(model.read_bytes().replace(*change))
        assert edited(path, "Tanh(x) => Softmax(x)").read_bytes() == path.read_bytes().replace(b"<Tanh>", b"<Softmax>")


@each_encoding
@pytest.mark.parametrize(
    "component",
    [
        ("MultiBasisComponent", 4, 2, "<SelectorFilename> selector.nnet <BasisFilename> inner.nnet"),
        ("SentenceAveragingComponent", 4, 6, "<NestedNnetFilename> wide.nnet"),
        ("FramePoolingComponent", 4, 2, "<FeatureDim> 2 <CentralOffset> [ 0 ] <PoolSize> [ 1 ]"),
    ],
    ids=lambda component: component[0],
)
def test_folding_around_a_sealed_component(component, binary, tmp_path):
    nnet1(tmp_path, ("AffineTransform", 2, 2, "<ParamStddev> 1"), ("Softmax", 2, 2), name="selector")
    nnet1(tmp_path, ("AffineTransform", 2, 2, "<ParamStddev> 1"), ("Tanh", 2, 2), name="inner")
    nnet1(tmp_path, ("AffineTransform", 4, 2, "<ParamStddev> 1"), name="wide")
    kind, _, width, _ = component
    before = [("AffineTransform", 3, 4, "<ParamStddev> 1"), ("Rescale", 4, 4, "<InitParam> 2")]
    after = [("AddShift", width, width, "<InitParam> 1"), ("AffineTransform", width, 2, "<ParamStddev> 1")]
    model = nnet1(tmp_path, *before, component, *after, binary=binary)
    output = written(model, like=model)
    assert info(output)["ops"] == {"AffineTransform": 2, kind: 1}
    assert_same(model, output)


@each_encoding
def test_a_kl_hmm_whose_statistics_are_doubles(binary, tmp_path):
    def model(name, rows):
        text = f"<Nnet> <Softmax> 2 2 <!EndOfComponent> <KlHmm> 3 2 [\n{rows} ]\n<!EndOfComponent> </Nnet> "
        kaldi("nnet-copy", f"--binary={str(binary).lower()}", "-", tmp_path / name, input=text.encode())
        return tmp_path / name

    before = model("before.nnet", "1 2\n3 1\n5 5")
    after = edited(before, "rule more [once]: KlHmm(x, w: const) => KlHmm(x, w + 1)")
    assert_same(model("expected.nnet", "2 3\n4 2\n6 6"), after)


def test_an_old_file_without_marks(tmp_path):
    path = tmp_path / "old.nnet"
    path.write_bytes(b"<affinetransform> 2 2\r\n[ 1 2\r\n 3 4 ]\r\n[ 0 1 ]\r\n<rescale> 2 2 [ 2 3 ]\r\n<sigmoid> 2 2")
    after = written(path, like=path)
    assert info(after)["ops"] == {"AffineTransform": 1, "Sigmoid": 1}
    kaldi("nnet-copy", path, path)
    kaldi("nnet-copy", after, after)
    assert_same(path, after)


@each_encoding
def test_a_truncated_model_names_the_layer(binary, tmp_path):
    content = parallel(tmp_path, binary).read_bytes()
    for size in range(content.index(b"<LinearTransform>") + 18, content.rindex(b"</Nnet>") + 3, 9):
        (tmp_path / "short.nnet").write_bytes(content[:size])
        assert 'LinearTransform "component5": the file is cut short' in refusal("info", tmp_path / "short.nnet")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<Dropout> 7 7", "<Dropout> 6 6", 'Dropout "component3" does not fit: it takes 6 columns, but gets 7'),
        ("<LinearTransform> 2 7", "<LinearTransform> 3 7", 'LinearTransform "component5" does not fit'),
        ("<Sigmoid> 1 1", "<Sigmoid> 2 2", 'Split "component2.2.1.1.input" does not fit'),
    ],
)
def test_a_model_that_does_not_fit(old, new, message, tmp_path):
    model = parallel(tmp_path, False)
    model.write_text(model.read_text().replace(old, new))
    assert message in refusal("info", model)
