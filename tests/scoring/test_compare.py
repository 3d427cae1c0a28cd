import json
from importlib import import_module

import numpy as np
import pytest

import refeval
from refeval.stats.resampling import holm
from tests.helpers import ELSEWHERE, ROOT, TRUTH, assert_says, cli, findings, refusal, row, save


def model(hits, rows_per_image=1):
    return [
        row(TRUTH if hit else ELSEWHERE, id=i, image=f"{i // rows_per_image}.jpg")
        for i, hit in enumerate(hits)
    ]


def accuracy(*runs, **options):
    return [each.metrics["ACC@0.5"] for each in refeval.compare(*runs, **options).comparisons]


def test_samples_are_paired_by_id():
    [versus] = refeval.compare(model([1, 0, 0, 1]), model([0, 1, 1, 1])[::-1]).comparisons
    assert (versus.fixed, versus.broken, versus.metrics["ACC@0.5"].difference) == (
        ["1", "2"],
        ["0"],
        0.25,
    )


@pytest.mark.parametrize("rows_per_image", [1, 10])
def test_p_is_the_sign_test_of_images(rows_per_image):
    """Four images, all fixed: 2 of the 16 ways to trade them are as extreme.

    That holds however many rows each image has.
    """
    [found] = accuracy(*(model([hit] * 4 * rows_per_image, rows_per_image) for hit in (0, 1)))
    assert found.p == pytest.approx(2 / 16, abs=0.03)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    old, new = model([0] * 5), model([1] * 5)
    assert accuracy(old, new, old)[0].p == pytest.approx(2 * accuracy(old, new)[0].p)


def test_different_samples_are_refused_unless_partial():
    old, new = model([1, 0, 0, 0]), model([1, 1])
    assert_says(refusal(old, new, using=refeval.compare), "different samples", "2, 3", "--partial")
    result = refeval.compare(old, new, partial=True)
    assert result.comparisons[0].metrics["ACC@0.5"].difference == 0.5
    assert "samples-in-common" in findings(result)


def test_other_rules_or_another_truth_are_refused():
    rows = model([1, 0])
    by_other_rules = refeval.score(rows, center="truth-in-prediction")
    assert_says(refusal(rows, by_other_rules, using=refeval.compare), "different rules", "center")
    assert "another truth" in refusal(
        rows, [each | {"truth": ELSEWHERE} for each in rows], using=refeval.compare
    )


@pytest.mark.parametrize(
    ("hits", "regressed", "lost_over_5_points"), [(60, 0, 0), (39, 0, 0), (36, 0, 1), (20, 1, 1)]
)
def test_gates(hits, regressed, lost_over_5_points):
    files = [save(f"{n}.jsonl", model([1] * n + [0] * (60 - n))) for n in (40, hits)]
    assert cli("compare", *files, "--fail-on-regression", "ACC@0.5").exit_code == regressed
    assert cli("compare", *files, "--require", "ACC@0.5>=-0.05").exit_code == lost_over_5_points


def test_intervals_cover_and_equal_models_are_rarely_called_different(monkeypatch):
    """Each model has its own chance on each image, so rows of an image go together.

    Both models average a half.
    """
    # The checks of the reading change no interval, and would take five sixths of the time.
    monkeypatch.setattr(import_module("refeval.commands.score"), "doubts", lambda *_: [])
    chance, trials, images, rows = np.random.default_rng(0), 600, 150, 4
    covered = difference_covered = different = 0
    for _ in range(trials):
        hits = chance.random((2, images * rows)) < chance.beta(0.4, 0.4, (2, images)).repeat(
            rows, axis=1
        )
        old, new = (refeval.score(model(each, rows), task="box") for each in hits)
        [found] = accuracy(old, new)
        covered += old.metrics["ACC@0.5"].low <= 0.5 <= old.metrics["ACC@0.5"].high
        difference_covered += found.low <= 0 <= found.high
        different += found.p < 0.05
    # Three standard errors. Taking the rows as independent would cover 77%.
    rates = [covered / trials, difference_covered / trials, different / trials]
    assert rates == pytest.approx([0.95, 0.95, 0.05], abs=0.027)


def example(name):
    return list(map(json.loads, (ROOT / "examples" / name).read_text().splitlines()))


@pytest.mark.parametrize(
    "name", ["captions.jsonl", "masks.jsonl", "episodes.jsonl", "judge/verdicts.jsonl"]
)
def test_a_run_does_not_differ_from_a_part_of_itself(name):
    truth = (
        {"truth": ROOT / "examples/voc/VOC2012/SegmentationClass"}
        if name == "episodes.jsonl"
        else {}
    )
    [versus] = refeval.compare(example(name), example(name)[:4], partial=True, **truth).comparisons
    assert {round(each.difference or 0, 12) for each in versus.metrics.values()} == {0}
    assert versus.fixed == versus.broken == []


@pytest.mark.parametrize("options", [{"task": "mask"}, {"task": "semantic", "classes": 2}])
def test_partial_refuses_other_pixels_as_the_truth(options):
    diagonal, full = np.eye(4, dtype=np.uint8), np.ones((4, 4), dtype=np.uint8)

    def run(count, prediction, truth):
        return [{"id": i, "prediction": prediction, "truth": truth} for i in range(count)]

    options |= {"partial": True}
    assert refeval.compare(run(3, diagonal, full), run(2, full, full), **options).comparisons[
        0
    ].fixed == ["0", "1"]
    assert "another truth" in refusal(
        run(3, full, full), run(2, full, diagonal), using=refeval.compare, **options
    )


def test_partial_does_not_warn_of_the_samples_that_it_leaves_out():
    half = refeval.score([{"id": 0, "prediction": TRUTH}], truth=model([1, 1]))
    assert refeval.compare(half, model([1, 1]), partial=True, strict=True).passed


def test_either_run_may_hold_the_slices():
    with_split = [each | {"split": "val"} for each in model([1, 1])]
    assert refeval.compare(model([1, 0]), with_split, require="val:ACC@0.5>=0.5").passed
