"""A quick slice of the random graphs."""

from tests.tflite.random_graphs import case
from tests.trust.random_check import FIRST_LONG, check_seeds

# Seeds whose graphs have what the first ones lack.
RARE = [40219, 43406, 44980, 46156, 46264, 47035, 70942, 221529, 227516, 241897, 243199, 542082, 544015]
RARE += [1013822]


def test_the_standard_rules_keep_results():
    valid, fired = check_seeds(case, [*range(1200), *range(FIRST_LONG, FIRST_LONG + 40), *RARE])
    assert valid > 1180
    assert len(fired) > 120
