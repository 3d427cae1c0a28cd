"""A fault in only a part of a file is named, and a part that is merely hard is not."""

import pytest

from refeval import score
from tests.helpers import assert_says, findings, save, warnings
from tests.scoring.reading import numbered, scattered_boxes

MISS = [1, 1, 3, 3]


def rows_of(answers, truths):
    pairs = zip(answers, truths, strict=True)
    size = {"width": 640, "height": 480}
    return numbered({"prediction": answer, "truth": truth, **size} for answer, truth in pairs)


def late_from(start, truths):
    return rows_of(truths[:start] + truths[start - 1 : -1], truths)


def y_first(box):
    return [box[1], box[0], box[3], box[2]]


def test_a_late_tail_is_named_by_its_lines_with_what_it_would_score():
    run = score(save("p.jsonl", late_from(2700, scattered_boxes(3000))))
    assert warnings(run) == ["rows-shifted"]
    message = findings(run)["rows-shifted"].message
    assert_says(message, "300 rows from about p.jsonl, line 2701 to line 3000")
    assert_says(message, "to the row before it, they would have about 99.67")


def test_rows_that_are_early_between_two_places_are_named():
    truths = scattered_boxes(300)
    run = score(rows_of(truths[:100] + truths[101:151] + truths[150:], truths))
    assert_says(findings(run)["rows-shifted"].message, "The 50 rows", "row after it")


def test_a_split_in_another_order_is_named_and_gets_no_options():
    rows = rows_of(scattered_boxes(200), scattered_boxes(200))
    rows = [each | {"split": "val"} for each in rows]
    for each in rows[::8]:
        each |= {"split": "testA", "prediction": y_first(each["prediction"])}
    finding = findings(score(rows, coords="pixels"))["part-misread"]
    assert_says(finding.message, "25 rows of the split 'testA'", "--set prediction_format=yxyx")
    assert not finding.options


def test_a_shard_that_alone_would_be_read_in_another_space_is_named():
    truths = scattered_boxes(400)
    scales = [1000 / 640, 1000 / 480] * 2
    shard = [[x * scale for x, scale in zip(box, scales, strict=True)] for box in truths[370:]]
    run = score(rows_of(truths[:370] + shard, truths))
    assert_says(findings(run)["part-misread"].message, "--coords 0-1000", "about 100.00")


def test_a_hard_part_gets_no_warning():
    truths = scattered_boxes(300)
    assert warnings(score(rows_of(truths[:200] + truths[:100], truths))) == []


@pytest.mark.parametrize(("size", "expected"), [(19, []), (20, ["rows-shifted"])])
def test_a_part_needs_twenty_rows(size, expected):
    assert warnings(score(late_from(200 - size, scattered_boxes(200)))) == expected


@pytest.mark.parametrize(("mended", "expected"), [(24, []), (25, ["part-misread"])])
def test_a_reading_must_close_half_of_the_gap(mended, expected):
    truths = [[400 + at, 20, 440 + at, 60] for at in range(30)] * 10
    part = [y_first(box) for box in truths[250 : 250 + mended]] + [MISS] * (50 - mended)
    assert warnings(score(rows_of(truths[:250] + part, truths))) == expected


@pytest.mark.parametrize(("spoiled", "expected"), [(19, []), (20, ["part-misread"])])
def test_a_part_is_weak_at_four_fifths_of_the_rest(spoiled, expected):
    truths = [[20, 20, 60, 60]] * 500  # They hit in either order.
    rows = [each | {"split": "val"} for each in rows_of(truths, truths)]
    for each in rows[::5]:
        each["split"] = "test"
    for each in rows[::25][:spoiled]:
        each |= {"truth": [400, 20, 440, 60], "prediction": [20, 400, 60, 440]}
    assert warnings(score(rows)) == expected


@pytest.mark.parametrize(("hits", "expected"), [(7, []), (8, ["part-misread"])])
def test_it_must_lie_three_standard_deviations_below_the_rest(hits, expected):
    # With 20 rows in the part and 21 in the rest, 8 hits are 3.08 deviations and 7 are 2.84.
    truth = [400, 20, 440, 60]
    rest = [truth] * hits + [MISS] * (21 - hits)
    part = [y_first(truth)] * 9 + [MISS] * 11
    rows = rows_of(rest + part, [truth] * 41)
    rows = [each | {"split": "val" if each["id"] < 21 else "test"} for each in rows]
    assert warnings(score(rows[::2] + rows[1::2])) == expected
