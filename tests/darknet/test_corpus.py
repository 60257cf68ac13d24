"""Real networks. Those that come without weights get seeded ones."""

import json
import re

import pytest

from tests.command import run
from tests.darknet.opencv import assert_same_outputs, edit, kinds, sections, seeded_weights

TRAINED = ["yolo_fastest_11", "yoloface_50k"]
SEEDED = ["efficientnet_b0", "yolov2", "yolov3", "yolov3_tiny", "yolov4_tiny"]
# OpenCV has no [rnn], and no shortcut between layers of two sizes.
ALL = [*TRAINED, *SEEDED, "resnet18", "rnn"]
PAD = "rule pad [once]: $f(*xs, **attrs) => darknet.empty($f(*xs, **attrs)) where not $f.head"


@pytest.fixture
def cfg(corpus):
    return lambda name: corpus(name, "darknet").with_suffix(".cfg")


@pytest.mark.parametrize("name", ALL)
def test_no_rule_fires(name, cfg, tmp_path):
    run(cfg(name), "-e", "darknet.empty(x) => x", "-o", tmp_path / "out.cfg")
    for suffix in [".cfg", ".weights"] if name in TRAINED else [".cfg"]:
        assert (tmp_path / "out").with_suffix(suffix).read_bytes() == cfg(name).with_suffix(suffix).read_bytes()
    assert json.loads(run("info", "--json", cfg(name)).stdout)["nodes"] == len(kinds(cfg(name)))


@pytest.mark.parametrize("name", ALL)
def test_every_layer_rebuilt_and_every_index_shifted(name, cfg, tmp_path):
    run(cfg(name), "-e", PAD, "-o", tmp_path / "padded.cfg")
    assert len(kinds(tmp_path / "padded.cfg")) > 1.5 * len(kinds(cfg(name)))
    out = edit(tmp_path / "padded.cfg", "darknet.empty(x) => x")
    assert sections(out) == sections(cfg(name))
    assert re.findall("#.*", out.read_text()) == re.findall("#.*", cfg(name).read_text())


@pytest.mark.parametrize("name", TRAINED + SEEDED)
def test_optimized_and_without_idle_layers(name, cfg, tmp_path):
    path = tmp_path / "net.cfg"
    path.write_text(re.sub(r"(?m)^(width|height) *= *\d{3}", r"\1=64", cfg(name).read_text()))
    trained = cfg(name).with_suffix(".weights")
    path.with_suffix(".weights").write_bytes(trained.read_bytes() if name in TRAINED else seeded_weights(path))
    out, idle = tmp_path / "out.cfg", "darknet.dropout(x) | darknet.route(x) => x"
    run(path, "--rules", "std/optimize", "-e", idle, "-o", out)
    assert not any(keys.get("batch_normalize") == "1" or kind == "dropout" for kind, keys in sections(out))
    assert_same_outputs(path, out)


@pytest.mark.parametrize("name", TRAINED)
def test_verify(name, cfg):
    assert "same: " in run(cfg(name), "--verify", "--dry-run").stdout
