"""A quick slice of the random graphs."""

from collections import Counter

from tests.tflite.random_graphs import case
from tests.trust.random_check import check

SEEDS = 1200


def test_the_standard_rules_keep_results():
    fired, valid = Counter(), 0
    for seed in range(SEEDS):
        if made := case(seed):
            try:
                fired += check(made) + made.judge.fired
            except Exception as failure:
                failure.add_note(f"at seed {seed}")
                raise
            valid += 1
    assert valid > 0.95 * SEEDS
    assert len(fired) > 120
