"""A seeded slice of the random graphs. `tests.trust.random_check` runs more."""

import re
from collections import Counter

from tests.command import ROOT
from tests.tf.random_graphs import case
from tests.trust.random_check import check

SEEDS = range(600)


def test_random_graphs_keep_their_results():
    fired, valid = Counter(), 0
    for seed in SEEDS:
        if made := case(seed):
            valid += 1
            try:
                fired += check(made)
            except Exception as failure:
                failure.add_note(f"seed {seed}")
                raise
    assert valid > 0.9 * len(SEEDS)
    files = [*ROOT.glob("rules/tf/optimize/*.rw"), *ROOT.glob("rules/tf/layout/*.rw")]
    rules = {name for file in files for name in re.findall(r"^rule (\w+)", file.read_text(), re.MULTILINE)}
    assert len(rules - set(fired)) <= 2, rules - set(fired)
    assert {"channels_first", "channels_last", "inline_call", "clear_devices"} <= set(fired)
