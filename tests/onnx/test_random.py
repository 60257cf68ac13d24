"""A quick slice of the random graphs."""

import pytest

from tests.onnx.random_check import check


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_optimizing_keeps_results(tmp_path, first):
    valid = sum(check(seed, tmp_path) for seed in range(first, first + 100))
    assert valid > 80
