"""Makes ssd-symbol.json and ssd-0000.params: the head of a small single-shot detector, as training leaves it."""

import sys
from typing import Any

import mxnet as mx
import numpy as np

CLASSES, BOXES = 3, 3


def detector() -> Any:
    features = mx.sym.var("data", shape=(1, 3, 16, 16))
    scores: list[Any] = []
    offsets: list[Any] = []
    priors = []
    for level, sizes in enumerate([(0.2, 0.3), (0.5, 0.7)], 1):
        window = {"kernel": (3, 3), "pad": (1, 1)}
        features = mx.sym.Convolution(
            features, num_filter=4, stride=(2, 2), no_bias=True, name=f"conv{level}", **window
        )
        features = mx.sym.BatchNorm(features, fix_gamma=False, name=f"bn{level}")
        features = mx.sym.Dropout(
            mx.sym.Activation(features, act_type="relu", name=f"relu{level}"), name=f"drop{level}"
        )
        for parts, name, width in (scores, "score", CLASSES), (offsets, "offset", 4):
            head = mx.sym.Convolution(features, num_filter=BOXES * width, name=f"{name}{level}", **window)
            parts.append(mx.sym.Flatten(mx.sym.transpose(head, axes=(0, 2, 3, 1))))
        priors.append(mx.sym.contrib.MultiBoxPrior(features, sizes=sizes, ratios=(1, 2), name=f"priors{level}"))
    by_class = mx.sym.transpose(mx.sym.Reshape(mx.sym.Concat(*scores), shape=(0, -1, CLASSES)), axes=(0, 2, 1))
    return mx.sym.contrib.MultiBoxDetection(
        mx.sym.softmax(by_class, axis=1, name="scores"),
        mx.sym.Concat(*offsets, name="offsets"),
        mx.sym.Concat(*priors, name="priors"),
        name="boxes",
    )


def main() -> None:
    random = np.random.default_rng(0)
    symbol = detector()
    arguments, _, states = symbol.infer_shape()
    weights = {
        name: mx.nd.array(random.uniform(-0.4, 0.4, shape) + name.endswith("gamma"))
        for name, shape in zip(symbol.list_arguments()[1:], arguments[1:], strict=True)
    }
    statistics = {
        name: mx.nd.array(random.uniform(-0.4, 0.4, shape) + name.endswith("var"))
        for name, shape in zip(symbol.list_auxiliary_states(), states, strict=True)
    }
    mx.model.save_checkpoint(sys.argv[1] if len(sys.argv) > 1 else "examples/ssd", 0, symbol, weights, statistics)


if __name__ == "__main__":
    main()
