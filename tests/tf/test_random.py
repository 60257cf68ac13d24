"""A quick slice of the random graphs."""

import re

from tests.command import ROOT
from tests.tf.random_graphs import case
from tests.trust.random_check import FIRST_LONG, check_seeds

# Seeds whose graphs have what the first ones lack.
RARE = [1012, 2629, 13135, 17951, 26288, 200762, 200918, 203543, 206126, 206602, 208148, 209315, 215947, 312045]
RARE += [516361, 521814, 1000000228, 1000104623]


def test_random_graphs_keep_their_results():
    valid, fired = check_seeds(case, [*range(600), *range(FIRST_LONG, FIRST_LONG + 40), *RARE])
    assert valid > 580
    files = [*ROOT.glob("rules/tf/optimize/*.rw"), *ROOT.glob("rules/tf/layout/*.rw")]
    rules = {name for file in files for name in re.findall(r"^rule (\w+)", file.read_text(), re.MULTILINE)}
    assert len(rules - set(fired)) <= 2, rules - set(fired)
    assert {"channels_first", "channels_last", "inline_call", "clear_devices"} <= set(fired)
