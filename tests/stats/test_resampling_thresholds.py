"""Both sides of each number that decides an interval or a p-value."""

import numpy as np
import pytest

from refeval.core.tallies import Tallies
from refeval.stats.resampling import differences, interval, resampled_sums


def p_value(gains):
    before = Tallies.dense({"hits": np.zeros(len(gains))})
    after = Tallies.dense({"hits": np.array(gains, dtype=float)})
    return differences(dict, before, after, np.arange(len(gains)), seed=0)["hits"].p_value


def test_an_interval_is_the_central_95_percent():
    assert interval(np.arange(1001.0)) == pytest.approx((25, 975))


def test_the_least_p_value_is_one_in_1001():
    # Only 2 of the 2**60 permutations differ as much.
    assert p_value([1] * 60) == 1 / 1001


@pytest.mark.parametrize(("gap", "expected"), [(0.9e-12, 1), (1.1e-12, 0.5)])
def test_differences_within_rounding_error_are_ties(gap, expected):
    # Half of the permutations swap one of the two groups, and fall short by the gap.
    assert p_value([1, gap / 2]) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("count", "sizes_vary"), [(2048, False), (2049, True)])
def test_more_than_2048_groups_share_blocks(count, sizes_vary):
    # Resamples differ in size only if one block holds more groups than another.
    sizes = resampled_sums(Tallies.dense({"rows": np.ones(count)}), np.arange(count), seed=0)
    assert (np.ptp(sizes) > 0) == sizes_vary
