"""A quick slice of the random graphs."""

from collections import Counter

from tests.onnx.random_graphs import case
from tests.trust.random_check import check


def test_the_standard_rules_keep_results():
    fired, valid = Counter(), 0
    for seed in range(1000):
        if made := case(seed):
            try:
                fired += check(made)
            except Exception as failure:
                failure.add_note(f"at seed {seed}")
                raise
            valid += 1
    assert valid > 880
    assert len(fired) > 100
