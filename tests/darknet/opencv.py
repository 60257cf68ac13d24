"""OpenCV, the judge of written models, and ways to build and read them that do not lean on our own code."""

import re

import cv2
import numpy as np

from tests.command import run

HEADER = np.array([0, 2, 5, 1234, 0], "<i4").tobytes()


def outputs(path, image, weights=None):
    """In the order of the layers, and with all of OpenCV's defaults."""
    net = cv2.dnn.readNetFromDarknet(str(path), str(weights or path.with_suffix(".weights")))
    net.setInput(image)
    return [np.array(output) for output in net.forward(net.getUnconnectedOutLayersNames())]


def sections(path):
    """Each as its name and its keys, `[net]` first."""
    found = []
    for line in path.read_text("utf-8-sig").splitlines():
        line = re.sub(r"\s|[#;].*", "", line)
        if line.startswith("["):
            found.append((line[1:-1], {}))
        elif line:
            found[-1][1].setdefault(*line.split("=", 1))
    return found


def kinds(path):
    return [kind for kind, _ in sections(path)[1:]]


def image_for(path):
    net = sections(path)[0][1]
    return np.random.default_rng(1).uniform(-1, 1, [1, *(int(net[key]) for key in ("channels", "height", "width"))])


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert np.isfinite(wanted).all() and np.ptp(wanted) > 0
        np.testing.assert_allclose(got.reshape(wanted.shape), wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())


def assert_same_outputs(before, after):
    image = image_for(before).astype("f4")
    assert_close(outputs(after, image), outputs(before, image))


def conv(filters, size=1, activation="leaky", more=""):
    return f"[convolutional] filters={filters} size={size} pad=1 activation={activation} {more} "


def numbers(count):
    """Positive, so that any may be a variance."""
    return np.random.default_rng(count).uniform(0.05, 0.4, count).astype("<f4")


def seeded_weights(path):
    """For a network whose only layers with weights are convolutions."""
    random = np.random.default_rng(0)
    net, *layers = sections(path)
    channels, counts, arrays = int(net[1]["channels"]), [], []
    for kind, keys in layers:
        groups = int(keys.get("groups", 1))
        if kind == "convolutional":
            fan_in, channels = channels // groups * int(keys["size"]) ** 2, int(keys["filters"])
            arrays.append(random.normal(0, 0.1, channels))
            if keys.get("batch_normalize") == "1":
                arrays += [random.uniform(*limits, channels) for limits in [(0.5, 1.5), (-0.1, 0.1), (0.5, 1.5)]]
            arrays.append(random.standard_normal(channels * fan_in, "f4") * fan_in**-0.5)
        elif kind == "route":
            channels = sum(counts[int(index)] for index in keys["layers"].split(",")) // groups
        elif kind == "reorg":
            channels *= int(keys["stride"]) ** 2
        counts.append(channels)
    return HEADER + b"".join(array.astype("<f4").tobytes() for array in arrays)


def build(folder, layers, name="net", weights="seeded", net="width=8 height=6 channels=3"):
    """Saves a network whose lines are parted by spaces. `weights` may also be a count of numbers, or None."""
    path = folder / f"{name}.cfg"
    path.write_text("\n".join(f"[net] {net} {layers}".split()).replace("\n[", "\n\n[") + "\n")
    if weights is not None:
        stored = seeded_weights(path) if weights == "seeded" else HEADER + numbers(weights).tobytes()
        path.with_suffix(".weights").write_bytes(stored)
    return path


def edit(path, *rules, name="out", **options):
    """Gives the path of what these rules make of the model."""
    output = path.with_name(f"{name}.cfg")
    run(path, *(word for rule in rules for word in ("-e", rule)), "-o", output, **options)
    return output
