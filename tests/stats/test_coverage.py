"""Intervals hold the true rate as often as they claim, and a test says when it has no power."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from refeval import compare, score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, findings, row, save, warnings

Z_SQUARED = stats.norm.ppf(0.975) ** 2


def rows(hits, size, **more):
    return [row(TRUTH if n < hits else ELSEWHERE, id=n, **more) for n in range(size)]


def interval(samples):
    estimate = score(samples).metrics["ACC@0.5"]
    return estimate.low, estimate.high


def wilson(hits, size):
    return tuple(stats.binomtest(hits, size).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("hits", "size"), [(5, 5), (0, 5), (1, 1), (200, 200)])
def test_all_hits_or_all_misses_have_wilsons_interval(hits, size):
    assert interval(rows(hits, size)) == pytest.approx(wilson(hits, size))


def test_five_hits_of_five_do_not_prove_nine_in_ten():
    assert not score(rows(5, 5), require="ACC@0.5.low>=0.9").passed
    assert score(rows(50, 50), require="ACC@0.5.low>=0.9").passed


def test_a_slice_has_the_width_of_its_own_size():
    samples = [row(TRUTH, kind="rare" if n < 5 else "usual") for n in range(100)]
    rare = score(samples, by="kind").slices["kind"]["rare"].metrics["ACC@0.5"]
    assert (rare.low, rare.high) == pytest.approx(wilson(5, 5))


@pytest.mark.parametrize(("rate", "size"), [(0.9, 50), (0.95, 40), (0.98, 100), (0.99, 200)])
def test_intervals_hold_a_rate_near_one_at_least_93_times_in_100(rate, size):
    draws = 4000
    # Runs with the same number of hits have the same interval, so each is scored once.
    runs_by_hits = Counter(np.random.default_rng(0).binomial(size, rate, draws).tolist())
    covered = 0
    for hits, runs in runs_by_hits.items():
        low, high = interval(rows(hits, size))
        if low <= rate <= high:
            covered += runs
        # An interval from 0 to 1 would hold it too.
        wilson_low, wilson_high = wilson(hits, size)
        assert high - low < 1.25 * (wilson_high - wilson_low)
    assert covered / draws >= 0.93


def of_ten_images(hits_in_each):
    """Ten images of 100 samples, whose rates are 1 point above and below the mean in turn."""
    return [
        row(TRUTH if n < hits_in_each + (-1) ** image else ELSEWHERE, image=f"{image}.jpg")
        for image in range(10)
        for n in range(100)
    ]


def test_from_a_rate_of_nine_tenths_the_low_end_allows_for_images_not_seen():
    low, high = interval(of_ten_images(90))
    assert low == pytest.approx(0.9 * 10 / (10 + Z_SQUARED))
    assert 0.90 < high <= 0.91


def test_below_nine_tenths_the_interval_stays_within_the_rates_of_the_images():
    low, high = interval(of_ten_images(89))
    assert 0.88 <= low < 0.89 < high <= 0.90


@pytest.mark.parametrize("name", ["N/A", "n/a", "", " ", "null", None])
def test_samples_whose_image_has_no_name_each_count_as_an_image(name):
    assert interval(rows(40, 40, image=name)) == pytest.approx(wilson(40, 40))


def test_samples_of_one_named_image_count_once():
    assert interval(rows(40, 40, image="NA.jpg")) == pytest.approx(wilson(1, 1))
    mixed = [row(TRUTH, image=name) for name in ["a.jpg"] * 10 + ["N/A", "N/A", ""]]
    assert interval(mixed) == pytest.approx(wilson(4, 4))


# If all of n images get worse, p is 2 / 2**n: 0.0625 on five, and 0.031 on six.


def test_five_images_are_too_few_to_show_a_regression():
    result = compare(rows(5, 5), rows(0, 5), fail_on_regression="ACC@0.5")
    finding = findings(result)["too-few-images"]
    assert (finding.level, result.passed) == ("warning", True)
    assert_says(finding.message, "5 images", "0.062", "--require 'ACC@0.5>=-0.01'")
    assert not compare(rows(5, 5), rows(0, 5), require="ACC@0.5>=-0.01").passed


def test_six_images_are_enough():
    result = compare(rows(6, 6), rows(0, 6), fail_on_regression="ACC@0.5")
    assert "too-few-images" not in warnings(result)
    assert not result.passed


@pytest.mark.parametrize(("size", "is_warned"), [(6, True), (7, False)])
def test_two_comparisons_double_p_and_so_take_one_more_image(size, is_warned):
    result = compare(*[rows(size, size)] * 3, fail_on_regression="IoU")
    assert ("too-few-images" in warnings(result)) == is_warned


@pytest.mark.parametrize(("images", "is_warned"), [(5, True), (6, False)])
def test_images_are_counted_and_not_samples(images, is_warned):
    samples = [row(TRUTH, id=n, image=f"{n % images}.jpg") for n in range(60)]
    result = compare(samples, samples, fail_on_regression="IoU")
    assert ("too-few-images" in warnings(result)) == is_warned


def test_a_gate_on_a_slice_counts_the_images_of_that_slice():
    samples = [row(TRUTH, id=n, split="small" if n < 5 else "large") for n in range(11)]
    result = compare(samples, samples, fail_on_regression="*:IoU")
    assert warnings(result) == ["too-few-images"]
    assert_says(findings(result)["too-few-images"].message, "split=small", "5 images")


def test_few_images_matter_only_to_a_gate_against_regression_and_then_fail_strict():
    command = ["compare", save("a.jsonl", rows(5, 5)), save("b.jsonl", rows(5, 5)), "--strict"]
    assert cli(*command).exit_code == 0
    assert cli(*command, "--fail-on-regression", "IoU").exit_code == 1


def test_two_exact_captions_do_not_prove_a_perfect_bleu():
    texts = ["a dog runs on grass", "two cats sleep on a sofa"]
    run = score([{"prediction": text, "references": [text]} for text in texts], metrics="Bleu_1")
    assert run.metrics["Bleu_1"].low == pytest.approx(wilson(2, 2)[0])
