"""Rules and surgery on Darknet models, judged by OpenCV."""

import json
import shutil

import numpy as np
import pytest

from tests.command import ROOT, run
from tests.darknet.opencv import (
    assert_close,
    assert_same_outputs,
    build,
    conv,
    edit,
    image_for,
    kinds,
    outputs,
    sections,
)

NO_DROPOUT = "darknet.dropout(x, **_) => x"
TO_RELU = (
    'darknet.convolutional(*xs, activation="leaky", **attrs) => darknet.convolutional(*xs, activation="relu", **attrs)'
)


@pytest.fixture
def example(tmp_path):
    for name in "model.cfg", "model.weights":
        shutil.copy(ROOT / "examples" / name, tmp_path)
    return tmp_path / "model.cfg"


def output_names(path):
    return [output["name"] for output in json.loads(run("info", "--json", path).stdout)["outputs"]]


def test_ops_are_spelled_as_in_a_rule(example):
    assert "= darknet.route(shortcut_3, convolutional_0)\n" in run("print", example).stdout
    assert run("find", "darknet.route(*xs)", example).stdout.startswith('darknet.route "route_4"')
    assert "3 darknet.convolutional\n" in run("info", example).stdout
    assert json.loads(run("info", "--json", example).stdout)["ops"]["route"] == 1
    for slip in "route(x)", "darknet.rout(x)":
        assert "did you mean `darknet.route`?" in run("find", slip, example, status=2).stderr


def test_removing_a_layer_changes_only_what_it_must(example):
    out = edit(example, NO_DROPOUT)
    expected = example.read_text().replace("[dropout]\nprobability=.2\n\n", "").replace("from=-3", "from=-2")
    assert out.read_text() == expected.replace("[yolo]\n", '[yolo]\n# name: "yolo_6"\n')
    assert_same_outputs(example, out)


def test_inserting_layers_shifts_both_kinds_of_index(example):
    out = edit(
        example, "rule r [once]: darknet.convolutional(*xs, **a) => darknet.route(darknet.convolutional(*xs, **a))"
    )
    assert [keys.get("from") or keys["layers"] for kind, keys in sections(out) if kind in ("route", "shortcut")] == [
        *["-1", "-1"],
        *["-4", "-1,1", "-1"],
    ]
    assert "# A residual block\n[convolutional]" in out.read_text()
    assert_same_outputs(example, out)


def test_a_rebuilt_layer_keeps_its_text(example):
    text = example.read_text().replace("stride=2", "stride = 2 # halves\n#stride=1\nstopbackward=1\nmine=a,b\nrate=.50")
    example.write_text(text)
    assert edit(example, TO_RELU).read_text() == text.replace("leaky", "relu")
    dropped = "darknet.convolutional(*xs, stopbackward=1, **a) => darknet.convolutional(*xs, frozen=2, **a)"
    assert edit(example, dropped).read_text() == text.replace("stopbackward=1\n", "").replace(
        "leaky", "leaky\nfrozen=2", 1
    )
    run(example, "-o", example.with_name("folded.cfg"))
    assert example.with_name("folded.cfg").read_text() == text.replace("batch_normalize=1\n", "")


def test_comments_outlive_their_layer(tmp_path):
    path = build(tmp_path, conv(2) + "#stage [dropout] #rate probability=.1 " + conv(2))
    assert "#stage\n\n#rate\n\n[convolutional]" in edit(path, NO_DROPOUT).read_text()


def test_a_pool_follows_its_new_size(tmp_path):
    path = build(tmp_path, conv(2) + "[maxpool] size=5 stride=1 mine=1")
    for rest in ", **attrs", "":
        out = edit(path, f"darknet.maxpool(x, size=5{rest}) => darknet.maxpool(x, size=3{rest})")
        assert sections(out)[2] == ("maxpool", {"size": "3", "stride": "1", "mine": "1"})


def test_new_layers_state_what_readers_disagree_on(tmp_path):
    path = build(tmp_path, conv(2) + "[dropout]")
    new = "darknet.convolutional(darknet.maxpool(darknet.upsample(x), stride=2), ones([2, 2, 1, 1]))"
    assert sections(edit(path, f"darknet.dropout(x) => {new}"))[2:] == [
        ("upsample", {"stride": "2"}),
        ("maxpool", {"size": "2", "stride": "2"}),
        ("convolutional", {"filters": "2", "size": "1", "stride": "1", "activation": "logistic"}),
    ]


def test_routes_come_back_where_they_are_needed(tmp_path):
    path = build(tmp_path, conv(4) + conv(4, 3) + "[route] layers=-2 " + conv(2) + "[route] layers=-1,1")
    out = edit(path, "darknet.route(x) => x")
    assert sections(out) == sections(path)
    assert_same_outputs(path, out)


def test_a_second_reader_of_the_input(tmp_path):
    path = build(tmp_path, conv(3, 3))
    out = edit(path, "rule r [once]: y := darknet.convolutional(x, *_, **_) => darknet.shortcut(x, y)")
    assert kinds(out) == ["maxpool", "convolutional", "shortcut"]
    image = image_for(path).astype("f4")
    assert_close(outputs(out, image), [outputs(path, image)[0] + image])


def test_a_shortcut_of_unequal_layers_keeps_its_order(tmp_path):
    path = build(tmp_path, conv(4) + conv(2) + "[route] layers=0 [shortcut] from=1")
    out = edit(path, "darknet.route(x) => x")
    assert kinds(out) == kinds(path)
    assert_same_outputs(path, out)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ("darknet.shortcut(x, ones(x.shape))", "it reads 1 constant, and such a layer holds none"),
        ("darknet.upsample(x, stride=1, scael=2)", "it has no key `scael`; did you mean `scale`?"),
        ('darknet.route(x, note="a\\n[avgpool]")', "a key holds numbers or one word"),
        ("darknet.route(x, layers=0)", "`layers` follows from its operands"),
        ('custom."a]b"(x)', "Darknet has no such ops"),
        ("onnx.Relu(x)", "Darknet has no such ops:\n  onnx.Relu"),
    ],
)
def test_what_cannot_be_written(replacement, message, example):
    result = run(example, "-e", f"darknet.dropout(x) => {replacement}", "-o", example.with_name("out.cfg"), status=2)
    assert message in result.stderr
    assert not list(example.parent.glob("out*"))


def test_cut_and_join(example):
    head, tail, whole = (example.with_name(f"{name}.cfg") for name in ("head", "tail", "whole"))
    run("cut", example, "--to", "0", "-o", head)
    run("cut", example, "--from", "convolutional_0", "--to", "5", "-o", tail)
    run("cut", example, "--to", "5", "-o", whole)
    assert kinds(head) == ["convolutional"] and "residual" not in head.read_text()
    image = image_for(example).astype("f4")
    assert_close(outputs(tail, outputs(head, image)[0]), outputs(whole, image))
    for first, second in (head, tail), (tail, head):
        run("join", first, second, "-o", example.with_name("joined.cfg"))
        assert_same_outputs(whole, example.with_name("joined.cfg"))
        assert "# A residual block" in example.with_name("joined.cfg").read_text()
    assert "one input, not 2" in run("cut", example, "--from", "0", "--from", "2", status=2).stderr
    tail.with_suffix(".weights").unlink()
    assert "only one of the two models has a weights file" in run("join", head, tail, status=2).stderr


def test_expose_and_reorder(example):
    out, inner = example.with_name("out.cfg"), example.with_name("inner.cfg")
    run("cut", example, "--to", "3", "-o", inner)
    image = image_for(example).astype("f4")
    expected = [*outputs(example, image), *outputs(inner, image)]
    run("expose", example, "3", "-o", out)
    assert output_names(out) == ["yolo_6", "shortcut_3"]
    assert_close(outputs(out, image), expected)
    run("reorder", out, "shortcut_3", "-o", out)
    assert output_names(out) == ["shortcut_3", "yolo_6"]
    assert_close(outputs(out, image), expected[::-1])


def test_names_are_kept_in_comments(example):
    out = example.with_name("out.cfg")
    run("rename", example, "input=image", '6=b"ö\nxes', "3=sum", "-o", out)
    assert output_names(out) == ['b"ö\nxes']
    assert "sum: f32[1, 4, 8, 8] = darknet.shortcut" in run("print", out).stdout
    assert_same_outputs(example, out)
    assert run("verify", example, out).stdout.startswith("same")
    assert "no names" in run("rename", example, "convolutional_0.weights=w", "-o", out).stderr


def test_shape(example):
    out = example.with_name("out.cfg")
    run("shape", example, "input=1,3,32,24", "-o", out)
    assert out.read_text() == example.read_text().replace("width=16\nheight=16", "width=24\nheight=32")
    assert outputs(out, image_for(out).astype("f4"))[0].shape == (16 * 12, 6)
    assert "do not fit the input's channels" in run("shape", example, "input=1,1,16,16", status=2).stderr
    assert "fixed but for the batch" in run("shape", example, "input=1,3,h,w", status=2).stderr


def test_fuse(example):
    out = example.with_name("out.cfg")
    run("fuse", example, "--from", "4", "--to", "5", "--op", "custom.head", "--attr", "depth=2", "-o", out)
    assert sections(out)[6] == ("head", {"depth": "2"})
    assert "custom.head(route_4, " in run("print", out).stdout


def test_verify_finds_a_wrong_rule(example):
    result = run(example, "-e", f"rule wrong: {TO_RELU}", "--verify", status=1)
    assert 'the first value that differs is "convolutional_0", made by the rule `wrong`' in result.stdout


def test_a_long_network(tmp_path):
    count = 20_000
    path = build(tmp_path, conv(3) + "[dropout] [shortcut] from=0 " * count)
    out = edit(path, NO_DROPOUT, validate=False)
    assert kinds(out) == ["convolutional", *["shortcut"] * count]
    assert np.array_equal(*(np.fromfile(file.with_suffix(".weights"), "u1") for file in (path, out)))
