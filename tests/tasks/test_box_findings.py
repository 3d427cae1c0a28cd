import pytest

from examples.generate.boxes import box_rows
from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, findings, row, save, value, warnings

SCENES = box_rows(90, wordy=True)


def answered(write, *, sized=True):
    dropped = () if sized else ("width", "height")
    rows = [
        scene | {"prediction": write(*scene["truth"], scene["width"], scene["height"])}
        for scene in SCENES
    ]
    return [{key: item for key, item in each.items() if key not in dropped} for each in rows]


def thousandths(a, b, c, d, w, h):
    return [1000 * a / w, 1000 * b / h, 1000 * c / w, 1000 * d / h]


def test_each_miss_has_a_cause_and_the_points_add_up():
    replies = {
        None: TRUTH,
        "refused-or-empty": "I cannot find it.",
        "unreadable": "It is the one by the door.",
        "cut-off": "<answer>[64, 48, 320, 24",
        "near-miss": [164, 48, 420, 240],
        "wrong-place": ELSEWHERE,
        "too-large": [0, 0, 640, 480],
        "too-small": [100, 100, 150, 150],
        "point-not-box": "(100, 100)",
    }
    run = score([row(reply) for reply in replies.values()], coords="pixels")
    assert [outcome.cause for outcome in run.outcomes] == list(replies)
    assert [loss.lost for loss in run.causes] == pytest.approx([1 / 9] * 8)
    assert run.counts == {"total": 9, "scored": 6, "unparsed": 3, "missing": 0, "failed": 0}


def test_a_clean_run_has_no_warning():
    assert warnings(score(SCENES)) == []


def test_a_model_that_is_just_bad_raises_no_mismatch():
    shuffled = [
        scene | {"prediction": other["prediction"]}
        for scene, other in zip(SCENES, SCENES[::-1], strict=True)
    ]
    assert warnings(score(shuffled, coords="pixels")) == ["no-better-than-chance"]


@pytest.mark.parametrize(
    ("write", "given", "flags", "remedy"),
    [
        (thousandths, {"coords": "pixels"}, "--coords 0-1000", {"coords": "0-1000"}),
        (
            lambda a, b, c, d, w, h: [b, a, d, c],
            {},
            "--set prediction_format=yxyx",
            {"prediction_format": "yxyx"},
        ),
        (
            lambda a, b, c, d, w, h: [a, b, c - a, d - b],
            {},
            "prediction_format=xywh",
            {"prediction_format": "xywh"},
        ),
        (
            lambda *box: [v / 1000 for v in thousandths(*box)],
            {"pad": True},
            "--set pad=none",
            {"pad": False},
        ),
        (
            lambda *box: [v * 0.84 for v in thousandths(*box)],
            {},
            "--set input_size=840",
            {"input_size": 840},
        ),
    ],
)
def test_mismatch_gives_both_numbers_and_the_flag(write, given, flags, remedy):
    rows = answered(write)
    run = score(rows, **given)
    assert_says(
        findings(run)["coords-mismatch"].message,
        flags,
        f"is {100 * value(run, 'ACC@0.5'):.2f}",
        "be 100.00",
    )
    mended = score(
        rows, **given | remedy | ({"coords": "pixels"} if "prediction_format" in remedy else {})
    )
    assert (value(mended, "ACC@0.5"), warnings(mended)) == (1, [])


def test_mismatch_without_sizes():
    assert (
        "0-1000" in findings(score(answered(thousandths, sized=False)))["coords-mismatch"].message
    )


def test_recorded_verdicts_are_explained():
    rows = [
        row("[64, 48, 320, 240]", id="agreed", correct=1, extracted_answer=TRUTH),
        row("[64, 48, 320, 240]", id="unread", correct=0, extracted_answer=[0, 0, 0, 0]),
        row("[64, 48, 320, 240]", id="scaled", correct=0, extracted_answer=[100, 100, 500, 500]),
        row("[64, 48, 192, 240]", id="edge", correct=0, extracted_answer=[64, 48, 192, 240]),
    ]
    finding = findings(score(rows))["recorded-score-differs"]
    assert finding.level == "warning"
    assert_says(
        finding.message,
        "25.00",
        "100.00",
        "has one: unread",
        "otherwise: scaled",
        "which is a hit: edge",
    )


@pytest.mark.parametrize(
    ("accuracy", "differs"), [(66.67, False), (0.667, False), (67, False), (33.3, True), (0, True)]
)
def test_a_recorded_total(accuracy, differs):
    path = save(
        "p.json", {"accuracy": accuracy, "results": [row(TRUTH), row(TRUTH), row(ELSEWHERE)]}
    )
    assert ("recorded-score-differs" in findings(score(path))) == differs


def test_many_unparsed_names_the_first_ids():
    rows = [row(None if number % 3 == 0 else TRUTH, id=number) for number in range(30)]
    assert_says(
        findings(score(rows))["many-unparsed"].message, "10 of 30", "0, 3, 6, 9, 12 and 5 more"
    )
    assert warnings(score([row(None), *[row(TRUTH)] * 30])) == []


@pytest.mark.parametrize("stand_in", [[0, 0, 0, 0], [-1, -1, -1, -1]])
def test_a_scripts_stand_in_for_no_box_is_unparsed(stand_in):
    run = score([row(TRUTH), row(stand_in), row(stand_in)])
    assert (run.counts["unparsed"], run.settings["coords"], warnings(run)) == (
        2,
        "pixels",
        ["many-unparsed"],
    )


def test_points_are_not_held_against_a_recorded_iou():
    assert warnings(score([row([100, 100], iou=0)])) == []


def rescaled(row, extent):
    sides = [row["width"], row["height"]] * 2
    return [extent * number / side for number, side in zip(row["truth"], sides, strict=True)]


def test_thousandths_without_sizes_are_noticed_though_none_comes_near_1000():
    rows = [
        each for each in box_rows(300) if each["height"] == 480 and max(rescaled(each, 1000)) < 870
    ]
    run = score([{"truth": each["truth"], "prediction": rescaled(each, 1000)} for each in rows])
    assert_says(
        findings(run)["coords-mismatch"].message, "0.64 across and 0.48 down", "100.00", "0-1000"
    )


def test_swapped_image_sides_are_noticed():
    rows = [
        {
            "truth": each["truth"],
            "prediction": rescaled(each, 1),
            "width": each["height"],
            "height": each["width"],
        }
        for each in box_rows(60)
    ]
    assert (
        "with --field height=width --field width=height it would be 100.00"
        in findings(score(rows))["coords-mismatch"].message
    )
