"""A quick slice of the random graphs."""

from tests.onnx.random_graphs import case
from tests.trust.random_check import FIRST_LONG, check_seeds

# Seeds whose graphs have what the first ones lack.
RARE = [100075, 106839, 109244, 131096, 149950, 216174]
RARE += [148023, 153254, 205070, 212469, 221272, 232689, 323519, 535704, 717926, 717980, 821612, 824354]
RARE += [1000104546, 1000110541]


def test_the_standard_rules_keep_results():
    valid, fired = check_seeds(case, [*range(1000), *range(FIRST_LONG, FIRST_LONG + 40), *RARE])
    assert valid > 920
    assert len(fired) > 100
