import numpy as np
import pytest

from refeval.core.tallies import Tallies
from refeval.stats.arrays import random_bits
from refeval.stats.resampling import interval, resampled_sums


def width(hits, groups, seed=0):
    sums = resampled_sums(Tallies.dense({"hits": hits, "rows": np.ones(len(hits))}), groups, seed)
    assert sums[0].tolist() == pytest.approx([hits.sum(), len(hits)])
    low, high = interval(sums[1:, 0] / sums[1:, 1])
    return high - low


@pytest.mark.parametrize("count", [400, 40_000])
def test_the_width_is_that_of_the_normal_approximation(count):
    hits = np.arange(count) % 5 > 0
    assert width(hits, np.arange(count)) == pytest.approx(
        2 * 1.96 * (0.8 * 0.2 / count) ** 0.5, rel=0.12
    )


def test_rows_of_one_image_are_drawn_together():
    images = np.arange(4000) // 10
    assert width(images % 2, images) == pytest.approx(2 * 1.96 * (0.25 / 400) ** 0.5, rel=0.12)


def test_the_seed_decides():
    values = np.sqrt(np.arange(50))
    assert (
        width(values, np.arange(50), 1)
        == width(values, np.arange(50), 1)
        != width(values, np.arange(50), 2)
    )


def test_the_stream_is_splitmix64():
    assert random_bits(1234567, 0, 2).tolist() == [6457827717110365317, 3203168211198807973]


def test_a_derived_tally_moves_no_other_tally_s_resamples():
    ious = np.random.default_rng(0).random(50)
    tallies = [
        {"IoU": ious},
        {"IoU": ious, "~Dice": 1 - ious},
        {"IoU": ious, "other": 9 - 9 * ious},
    ]
    plain, derived, other = (
        resampled_sums(Tallies.dense(each), np.arange(50), 0)[:, 0] for each in tallies
    )
    assert np.allclose(plain, derived)
    assert not np.allclose(plain, other)
