"""Darknet models, on OpenCV's importer."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .model import Call, Entry, Port, Runtime, Value, Values, companion
from .protocol import Options, UnsupportedError
from .runtimes import format_of

LONG_NAMES = {"network": "net", "conv": "convolutional", "conn": "connected", "max": "maxpool", "avg": "avgpool"}
LONG_NAMES |= {"soft": "softmax"}
# OpenCV passes over these keys, which is right only for these values.
IGNORED = {"dilation": 1, "temperature": 1, "scale": 1, "antialiasing": 0, "binary": 0, "xnor": 0, "coordconv": 0}
IGNORED |= {"maxpool_depth": 0, "reverse": 0, "cbn": 0, "dontload": 0, "dontloadscales": 0, "scale_wh": 0}
ALWAYS_IGNORED = {"stride_x", "stride_y", "share_index", "weights_type"}
ACTIVATIONS = {"relu", "leaky", "logistic", "tanh", "swish", "mish"}
HEADS = {"yolo", "region"}


@dataclass
class Section:
    kind: str
    keys: dict[str, str] = field(default_factory=dict)
    name: str = ""

    def for_opencv(self) -> str:
        keys = dict(self.keys)
        if self.kind == "net" and "width" not in keys:
            keys |= {"width": "1", "height": "1", "channels": keys.get("inputs", "0")}
        if self.kind in HEADS:
            keys |= {"thresh": "0", "nms_threshold": "0"}  # or a rounding could zero a score in one model only
        for key, value in keys.items() if self.kind not in ("net", "cost") else ():
            if key in ALWAYS_IGNORED or (key in IGNORED and float(value) != IGNORED[key]):
                raise UnsupportedError(f"OpenCV does not know `{key}` in [{self.kind}]")
        return f"[{self.kind}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def sections_of(path: str) -> list[Section]:
    """As Darknet reads them: OpenCV knows no short names, and takes the last of two keys."""
    sections: list[Section] = []
    for line in Path(path).read_bytes().splitlines():
        content = re.sub(r"\s|^\ufeff|[#;].*", "", line.decode(errors="replace"))
        key, _, value = content.partition("=")
        if content.startswith("["):
            sections.append(Section(LONG_NAMES.get(content[1:-1], content[1:-1])))
        elif sections and value:
            sections[-1].keys.setdefault(key, value)
        elif sections and (name := re.fullmatch(rb'# name: "(.+)"', line)):
            sections[-1].name = codecs.decode(name[1], "unicode_escape").encode("latin-1").decode(errors="replace")
    return sections


def weights_of(path: str, options: Options) -> bytes:
    beside = companion(Path(path), Path(path).stem, ".weights")
    if options.weights and (options.is_first or not beside.exists()):
        return Path(options.weights).read_bytes()
    if not beside.exists():
        raise RuntimeError(f"there is no {beside.name}; --weights can name the file")
    return beside.read_bytes()


def imported(sections: list[Section], weights: bytes) -> Any:
    text = "".join(section.for_opencv() for section in sections)
    try:
        return cv2.dnn.readNetFromDarknet(np.frombuffer(text.encode(), np.uint8), np.frombuffer(weights, np.uint8))
    except cv2.error as error:
        if lacked := re.search(r"(Unknown layer type|Unsupported activation): \S+", str(error)):
            raise UnsupportedError(f"OpenCV says: {lacked[0]}") from error
        raise


def load(sections: list[Section], weights: bytes) -> Any:
    """OpenCV reads a dense layer's scales, mean and variance before its weights, and Darknet stores them after."""
    net, end = imported(sections, weights), 0
    for index, section in enumerate(sections[1:]):
        if section.kind == "connected" and section.keys.get("batch_normalize") == "1":
            statistics = b"".join(net.getParam(f"bn_{index}", place).tobytes() for place in (2, 0, 1))
            stored = statistics + net.getParam(f"fullyConnected_{index}", 0).tobytes()
            start = weights.index(stored, end)
            end = start + len(stored)
            weights = weights[:start] + stored[-len(statistics) :] + stored[: -len(statistics)] + weights[end:]
    net = imported(sections, weights) if end else net
    net.enableFusion(False)
    net.enableWinograd(False)
    return net


def last_parts(net: Any) -> dict[int, str]:
    """OpenCV makes several layers of one, and numbers them after it; but an activation after the next."""
    parts, index = {}, 0
    for name in net.getLayerNames():
        stem, _, number = name.rpartition("_")
        index = int(number) - (stem in ACTIVATIONS) if number.isdigit() else index
        parts[index] = name
    return parts


class Model(Runtime):
    def __init__(self, path: str, other: str, options: Options) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        head, *layers = sections = sections_of(path)
        self.net = load(sections, weights_of(path, options))
        parts, unread = last_parts(self.net), self.net.getUnconnectedOutLayersNames()
        is_alone = format_of(other) != format_of(path)
        # Where the other model has more layers or fewer, one index means two layers.
        is_shifted = not is_alone and len(sections_of(other)) != len(sections)
        self.layers: dict[str, str] = {}
        self.outputs: dict[str, str] = {}
        for index, layer in enumerate(layers):
            name = layer.name or f"{layer.kind}_{index}"
            if parts[index] in unread or layer.kind in HEADS:
                self.outputs[name] = parts[index]
            elif is_shifted and not layer.name:
                name += f"/of_{len(layers)}"
            self.layers[name] = parts[index]
        sizes = [int(head.keys.get(key, 1)) for key in ("channels", "height", "width")]
        self.shape = sizes if "width" in head.keys else [int(head.keys["inputs"]), 1, 1]
        dtype = np.dtype(np.float32)
        # OpenCV scales the channels of only one image at a time.
        takes_batches = is_alone and all(layer.kind != "scale_channels" for layer in layers)
        source = Port(head.name or "input", dtype, ["" if takes_batches else 1, *self.shape])
        self.entries = [Entry("", [source], [Port(name, dtype, []) for name in self.outputs])]

    def call(self, layers: dict[str, str], inputs: Values) -> Values:
        (image,) = (value.data for value in inputs.values())
        self.net.setInput(image.reshape(-1, *self.shape) if image.ndim == 2 else image)
        results = self.net.forward(list(layers.values()))
        return {name: Value(np.array(data), is_padded=True) for name, data in zip(layers, results, strict=True)}

    def run(self, calls: list[Call]) -> list[Values]:
        return [self.call(self.outputs, inputs) for _, inputs in calls]

    def trace(self, calls: list[Call]) -> Values:
        return self.call(self.layers, calls[-1][1])
