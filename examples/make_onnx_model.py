"""Makes model.onnx: a small classifier, with the leftovers of an export at a batch size of 1."""

import sys
from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[1, 3, 8, 8] image) => (float[1, 5] scores) <int64[2] flat_shape = {1, 64}> {
  conv = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, filters)
  normalized = BatchNormalization(conv, gamma, beta, mean, variance)
  features = HardSwish(normalized)
  flat = Reshape(features, flat_shape)
  kept = Dropout(flat)
  product = MatMul(kept, weights)
  logits = Add(product, bias)
  scores = Softmax(logits)
}
"""
WEIGHTS = {"filters": [4, 3, 3, 3], "gamma": [4], "beta": [4], "mean": [4], "weights": [64, 5], "bias": [5]}


def main() -> None:
    random = np.random.default_rng(0)
    arrays = {name: random.normal(0, 0.5, shape) for name, shape in WEIGHTS.items()}
    arrays["variance"] = random.uniform(0.5, 2, 4)
    model = onnx.parser.parse_model(GRAPH)
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("model.onnx"))


if __name__ == "__main__":
    main()
