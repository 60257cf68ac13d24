"""Reading `.cfg` and `.weights` files as people have them, and what is wrong with them."""

import json

import numpy as np
import pytest

from tests.command import ROOT, run
from tests.darknet.opencv import (
    HEADER,
    assert_close,
    assert_same_outputs,
    build,
    conv,
    edit,
    numbers,
    outputs,
    sections,
)

EXAMPLE = ROOT / "examples/model.cfg"
WEIGHTS = EXAMPLE.with_suffix(".weights")
NO_DROPOUT = "darknet.dropout(x, **_) => x"


def saved(folder, text, encoding="utf-8"):
    (folder / "net.weights").write_bytes(WEIGHTS.read_bytes())
    (folder / "net.cfg").write_bytes(text.encode(encoding))
    return folder / "net.cfg"


def info(path, *arguments):
    return json.loads(run("info", "--json", path, *arguments).stdout)


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blanks": lambda text: text.replace("=", " =\t").replace("\n", " \n  "),
    "no last newline": lambda text: text.rstrip(),
    "blank lines first": lambda text: "\n\n" + text,
    "a long comment first": lambda text: "# Licence, naïvely\n; more\n" * 100 + text,
    "comments after values": lambda text: text.replace("\n", "  # why, and how\n"),
    "short names": lambda text: text.replace("[convolutional]", "[conv]").replace("[net]", "[network]"),
    "a repeated key": lambda text: text.replace("from=-3", "from=-3\nfrom=-1"),
    "an empty value": lambda text: text.replace("from=-3", "alpha=\nfrom=-3"),
}


@pytest.mark.parametrize("form", FORMS)
def test_as_people_save_it(form, tmp_path):
    path = saved(tmp_path, FORMS[form](EXAMPLE.read_text()))
    assert run("print", path).stdout == run("print", EXAMPLE).stdout
    same = edit(path, "darknet.avgpool(x) => x", name="same")
    assert (same.read_bytes(), same.with_suffix(".weights").read_bytes()) == (path.read_bytes(), WEIGHTS.read_bytes())
    out = edit(path, NO_DROPOUT)
    assert run("verify", path, out).stdout == "same: 1 output in 3 runs\n"
    if form != "short names":  # which OpenCV does not read
        assert_same_outputs(EXAMPLE, out)
    assert out.read_bytes().count(b"\r\n") == (out.read_bytes().count(b"\n") if form == "crlf" else 0)
    assert out.read_text().count("why, and how") == path.read_text().count("why, and how")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("filters=6", "filters 6", 'line 33 is no `[section]`, `key=value` or comment: "filters 6"'),
        ("filters=6", "filters=six", "layer 5 [convolutional] (line 32): `filters` in line 33 must be a whole number"),
        ("filters=6", "Filters=6", "Darknet does not know `Filters` in line 33; write `filters`"),
        ("[route]", "[Route]", "write `route`"),
        ("=linear", "=Linear", "write `linear`"),
        ("[route]", "[route", "line 29 is no"),
        ("filters=6", "filters=0", "`filters` must be at least 1, not 0"),
        ("filters=6", "filters=2000000000", "larger than Darknet can count"),
        ("stride=2", "stride=0", "`stride` must be at least 1"),
        ("stride=2", "groups=2", "its 3 input channels cannot be divided into 2 groups"),
        ("size=1", "size=11", "its size of 11 does not fit an input of 8"),
        ("from=-3", "from=-4", "layer 3 [shortcut] (line 25): `from` has -4, which is no layer before this one"),
        ("-1, 0", "-1, 4", "`layers` has 4"),
        ("-1, 0", "-1,", "indices of layers"),
        ("from=-3", "", "it needs `from`"),
        ("[shortcut]\nfrom=-3", "[upsample]", "it joins a layer of height 16 and width 16 to one of 8 and 8"),
        ("width=16", "", "it needs a positive `width`"),
        ("[net]", "[metadata]", "its first section is [metadata], not [net]"),
        ("[dropout]", "[net]", "only the first section"),
    ],
)
def test_mistakes(old, new, message, tmp_path):
    assert message in run("info", saved(tmp_path, EXAMPLE.read_text().replace(old, new)), status=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored[:10], "ends in its header"),
        (lambda stored: stored[:30], "layer 0 [convolutional] (line 6): net.weights is cut short"),
        (lambda stored: stored[:600], "layer 1 [convolutional]"),
        (lambda stored: stored[:-1], "layer 5 [convolutional]"),
        (lambda stored: stored + bytes(8), "it has 8 bytes left after layer 5 [convolutional]"),
    ],
)
def test_weights_that_do_not_fit(change, message, tmp_path):
    saved(tmp_path, EXAMPLE.read_text()).with_suffix(".weights").write_bytes(change(WEIGHTS.read_bytes()))
    assert message in run("net.cfg", status=2, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.cfg", "net.weights"]


def test_weights_elsewhere(tmp_path):
    path = saved(tmp_path, EXAMPLE.read_text())
    best = path.with_suffix(".weights").rename(tmp_path / "best.weights")
    assert "same" in run(path, "--weights", best, "--verify", "-o", tmp_path / "out.cfg").stdout
    assert_same_outputs(EXAMPLE, tmp_path / "out.cfg")
    assert "would be overwritten" in run(path, "--weights", best, "-o", tmp_path / "best.cfg", status=2).stderr
    assert best.read_bytes() == WEIGHTS.read_bytes()


def test_in_place(tmp_path):
    path = saved(tmp_path, EXAMPLE.read_text())
    run(path, "-o", path)
    assert "batch_normalize" not in path.read_text()
    assert_same_outputs(EXAMPLE, path)


def test_without_weights(tmp_path):
    path = tmp_path / "net.cfg"
    path.write_text(EXAMPLE.read_text())
    assert info(path)["constants"] == 0
    run(path, "--rules", "std/optimize", "-e", NO_DROPOUT, "-o", tmp_path / "out.cfg")
    assert not (tmp_path / "out.weights").exists()
    image = np.ones((1, 3, 16, 16), "f4")
    assert_close(outputs(tmp_path / "out.cfg", image, WEIGHTS), outputs(EXAMPLE, image))
    assert "there is no net.weights" in run(path, "--verify", status=2).stderr


def test_from_a_pipe():
    assert "darknet.yolo" in run("print", "/dev/stdin", input=EXAMPLE.read_text()).stdout


def test_the_old_header_stays(tmp_path):
    path = saved(tmp_path, EXAMPLE.read_text())
    header = np.array([0, 1, 0, 77], "<i4").tobytes()
    path.with_suffix(".weights").write_bytes(header + WEIGHTS.read_bytes()[20:])
    run(path, "-o", tmp_path / "out.cfg")
    assert (tmp_path / "out.weights").read_bytes().startswith(header)
    assert_same_outputs(EXAMPLE, tmp_path / "out.cfg")


@pytest.mark.parametrize(
    ("layer", "version"),
    [("[connected] output=2 activation=linear", 1001), (conv(2, activation="linear", more="flipped=1"), 0)],
)
def test_transposed_weights(layer, version, tmp_path):
    path = build(tmp_path, f"{layer} [dropout]", weights=None, net="width=1 height=1 channels=3")
    stored = numbers(8)
    path.with_suffix(".weights").write_bytes(np.array([version, 1, 0, 0], "<i4").tobytes() + stored.tobytes())
    image = numbers(3).reshape(1, 3, 1, 1)
    assert_close(outputs(edit(path, NO_DROPOUT), image), [image.ravel() @ stored[2:].reshape(3, 2) + stored[:2]])


@pytest.mark.parametrize(
    ("layers", "count"),
    [
        ("[batchnorm]", 9),
        ("[batchnorm]", 12),
        ("[connected] output=2 batch_normalize=1", 2 * 144 + 8),
        ("[rnn] output=2 hidden=3", 144 * 3 + 3 + 12 + 8),
        ("[gru] output=2 batch_normalize=1", 3 * (288 + 8 + 4 + 8)),
        ("[lstm] output=2", 4 * (290 + 6)),
        ("[local] filters=2 size=3 pad=1", 96 * 28),
        ("[deconvolutional] filters=2 size=2 stride=2", 26),
        ("[shortcut] from=-1 weights_type=per_channel", 6),
        ("[deconvolutional] filters=2 size=2 batch_normalize=1 dontloadscales=1", 26),
        ("[batchnorm] dontloadscales=1", 9),
        ("[connected] output=2 cbn=1", 2 * 144 + 2),
        (conv(2, more="cbn=1"), 14),
        (conv(2, more="batch_normalize=1 dontloadscales=1"), 8),
        (conv(2, more="dontload=1") + conv(1), 3),
        (conv(3) + "[dropout]" + " " + conv(3, more="share_index=-2"), 12),
    ],
)
def test_other_layers_with_weights(layers, count, tmp_path):
    path = build(tmp_path, f"[maxpool] [dropout] {layers}", weights=count)
    out = edit(path, NO_DROPOUT, "rule again [once]: $f(*xs, **attrs) => $f(*xs, note=1, **attrs)")
    assert out.with_suffix(".weights").read_bytes() == path.with_suffix(".weights").read_bytes()
    assert info(out)["outputs"] == info(path)["outputs"]


def test_weights_that_are_not_turned_stay_flipped(tmp_path):
    out = edit(build(tmp_path, "[deconvolutional] filters=2 size=2 flipped=1 [dropout]", weights=26), NO_DROPOUT)
    assert sections(out)[1][1]["flipped"] == "1"
    assert out.with_suffix(".weights").read_bytes() == HEADER + numbers(26).tobytes()


@pytest.mark.parametrize("epsilon", [None, 1e-5, 1e-6])
def test_a_small_variance_shows_the_epsilon(epsilon, tmp_path):
    path = build(tmp_path, conv(1, 1, "linear", "batch_normalize=1"), weights=None, net="width=2 height=1 channels=1")
    path.with_suffix(".weights").write_bytes(HEADER + np.float32([0, 1, 0, 1e-5, 1]).tobytes())
    run(path, *(["--set", f"epsilon={epsilon}"] if epsilon else []), "-o", tmp_path / "out.cfg")
    assert "batch_normalize" not in sections(tmp_path / "out.cfg")[1][1]
    image = np.float32([[[[1, 2]]]])
    assert_close(outputs(tmp_path / "out.cfg", image), [image / np.sqrt(1e-5 + (epsilon or 1e-6))])


def test_a_dense_batch_norm_lies_after_the_weights(tmp_path):
    path = build(tmp_path, "[connected] output=2 batch_normalize=1 activation=linear", weights=296)
    run(path, "--verify", "-o", tmp_path / "out.cfg")
    bias, weights, scale, mean, variance = np.split(numbers(296), [2, 290, 292, 294])
    image = numbers(144).reshape(1, 3, 6, 8)
    expected = (weights.reshape(2, -1) @ image.ravel() - mean) * scale / np.sqrt(variance) + bias
    assert_close(outputs(tmp_path / "out.cfg", image), [expected])


def test_an_unknown_section_passes_through(tmp_path):
    path = build(tmp_path, conv(4) + "[dropout] [mystery] from=-2 mode=odd " + conv(2))
    assert 'custom.mystery(dropout_1, convolutional_0, mode="odd")' in run("print", path).stdout
    out = edit(path, NO_DROPOUT)
    assert sections(out)[2] == ("mystery", {"from": "-1", "mode": "odd"})
    assert out.with_suffix(".weights").read_bytes() == path.with_suffix(".weights").read_bytes()


def test_an_unknown_section_with_weights(tmp_path):
    last = build(tmp_path, conv(4) + "[dropout] [mystery]", weights=16 + 5)
    assert edit(last, NO_DROPOUT).with_suffix(".weights").read_bytes() == HEADER + numbers(21).tobytes()
    inner = build(tmp_path, "[mystery] " + conv(4), weights=16 + 5)
    assert "layer 0 [mystery] (line 6) is of an unknown kind" in run("info", inner, status=2).stderr


def test_what_opencv_lacks_is_not_verified(tmp_path):
    for layer, cause in (conv(2, 3, more="dilation=2"), "`dilation`"), (conv(2, 3, "elu"), "elu"):
        message = run(build(tmp_path, layer), "--verify", status=2).stderr
        assert "cannot verify: OpenCV" in message and cause in message
