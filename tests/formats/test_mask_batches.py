"""RLEs that are read a batch at a time give what their pixels give, and what one at a time does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples.generate.segmentation import rle
from refeval import score
from refeval.formats.mask_batches import read_strip
from tests.helpers import refusal

SHAPES = st.tuples(st.integers(1, 90), st.integers(1, 90))
SHARES = st.sampled_from([0, 0.002, 0.5, 0.998, 1])


@given(st.lists(st.tuples(SHAPES, SHARES, SHARES), min_size=1, max_size=6))
def test_a_strip_has_the_areas_and_overlaps_of_its_pixels(kinds):
    chance = np.random.default_rng(0)
    pairs = [[chance.random(shape) < share for share in shares] for shape, *shares in kinds]
    first, second = (read_strip(list(map(rle, side))) for side in zip(*pairs, strict=True))
    assert first.by_mask(first.lengths).tolist() == [one.sum() for one, _ in pairs]
    assert first.overlaps(second).tolist() == [(one & other).sum() for one, other in pairs]
    positions = [np.flatnonzero(one.ravel(order="F")) for one, _ in pairs]
    assert first.position_sums().tolist() == [(2 * each + 1).sum() for each in positions]


GOOD = rle(np.eye(40))


@pytest.mark.parametrize(
    "change",
    [
        {"counts": GOOD["counts"][:-1]},
        {"counts": GOOD["counts"] + "P"},
        {"counts": "é"},
        {"counts": ""},
        {"counts": " " + GOOD["counts"]},
        {"counts": "P" * 8 + "0"},
        {"counts": "Ab1O"},  # 1,601 and -1, which add up.
        {"size": [0, 40]},
    ],
)
def test_a_damaged_rle_fails_its_own_sample_only(change):
    rows = [{"id": n, "prediction": GOOD, "truth": GOOD} for n in range(3)]
    rows[1]["prediction"] = GOOD | change
    assert read_strip([each["prediction"] for each in rows]) is None
    assert [outcome.score for outcome in score(rows, task="mask").outcomes] == [1, 0, 1]
    rows[1]["truth"] = GOOD | change
    assert "truth of 1" in refusal(rows, task="mask")


def test_the_signature_and_made_up_ids_do_not_depend_on_the_way_of_reading():
    masks = [rle(np.tri(70, 50, k)) for k in range(-40, 40, 7)]
    assert any("\\" in each["counts"] for each in masks)
    plain = score([{"prediction": each, "truth": each} for each in masks], task="mask")

    class Other(dict):
        """Only a plain dict is read in a batch."""

    odd = score([{"prediction": each, "truth": Other(each)} for each in masks], task="mask")
    assert plain.signature == odd.signature
    assert [each.id for each in plain.outcomes] == [each.id for each in odd.outcomes]
