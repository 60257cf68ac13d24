"""Makes model.weights for model.cfg: seeded numbers for each of its convolutions."""

import sys
from pathlib import Path

import numpy as np

# Filters, input channels, size, and whether it has a batch norm.
CONVOLUTIONS = [(4, 3, 3, True), (4, 4, 3, True), (6, 8, 1, False)]


def main() -> None:
    random = np.random.default_rng(0)
    arrays = []
    for filters, channels, size, normalizes in CONVOLUTIONS:
        arrays.append(random.normal(0, 0.5, filters))
        if normalizes:
            arrays.append(random.uniform(0.5, 1.5, 3 * filters))
        arrays.append(random.normal(0, 0.2, filters * channels * size * size))
    header = np.array([0, 2, 0, 0, 0], "<i4")
    path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("model.weights")
    path.write_bytes(header.tobytes() + np.concatenate(arrays).astype("<f4").tobytes())


if __name__ == "__main__":
    main()
