"""A TFLite chain beside TensorFlow's flatbuffer_utils."""

import sys
from collections.abc import Iterator
from functools import partial

from bench import tflite_models
from bench.timing import OUTPUTS, ROOT, Row, generated, output_of, require_ops_left, rewriting, seconds, show

OPS = 120_000

# The peer only reads and writes the file, and its import is not timed.
PEER = """
import sys, time
from tensorflow.lite.tools import flatbuffer_utils
start = time.perf_counter()
flatbuffer_utils.write_model(flatbuffer_utils.read_model(sys.argv[1]), sys.argv[2])
print(time.perf_counter() - start)
"""


def rows() -> Iterator[Row]:
    model = generated(f"chain_{OPS}.tflite", partial(tflite_models.chain, ops=OPS))
    ours = seconds(rewriting(model, ROOT / "bench/tflite_chain.rw"), 9)
    require_ops_left(OPS // 2)
    peer = float(output_of([sys.executable, "-c", PEER, model, OUTPUTS / model.name]).split()[-1])
    yield Row(f"TFLite chain of {OPS:,}", ours, "`flatbuffer_utils`", peer, 1 / 50)


if __name__ == "__main__":
    sys.exit(show(rows()))
