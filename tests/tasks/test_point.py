"""The point task: its arithmetic, its replies, its masks and the pointing benchmarks' rules."""

import numpy as np
import pytest
from PIL import Image

from examples.generate.segmentation import rle
from refeval import compare, load_run, score
from tests.helpers import assert_says, cli, findings, refusal, save, value

# Columns 20 to 59 and rows 10 to 29 of an image of 100 x 50.
PIXELS = np.zeros((50, 100), dtype=bool)
PIXELS[10:30, 20:60] = True
MASK = rle(PIXELS)


def points(*replies, truth=MASK, **more):
    return [{"id": n, "prediction": each, "truth": truth, **more} for n, each in enumerate(replies)]


def scores_of(rows, **settings):
    return list(score(rows, **{"coords": "pixels"} | settings).outcomes.scores)


ROWS = points(
    "[(30, 20), (40, 20)]",
    "[(30, 20), (70, 20)]",
    "[(70, 20), (30, 20)]",
    "(5, 5)",
    "(130, 20)",
    "?",
)


def test_the_metrics_and_the_causes():
    run = score(ROWS, coords="pixels")
    assert (run.task, run.headline) == ("point", "Point_ACC")
    assert {name: value(run, name) for name in run.metrics} == pytest.approx(
        {"Point_ACC": 2 / 6, "Point_ACC_all": 1 / 6, "Point_ACC_first": 2 / 6}
    )
    assert [outcome.cause for outcome in run.outcomes] == [
        None,
        "partly-wrong",
        "partly-wrong",
        "wrong-place",
        "outside-image",
        "unreadable",
    ]


@pytest.mark.parametrize(("wanted", "all_right"), [(1, 0), (2, 1), (3, 0), (None, 1)])
def test_a_count_must_be_met(wanted, all_right):
    run = score(points("[(30, 20), (40, 20)]", count=wanted))
    assert (value(run, "Point_ACC"), value(run, "Point_ACC_all")) == (1, all_right)


def test_a_point_is_cut_to_its_pixel():
    replies = ["(19.9, 20)", "(20, 10)", "(59.9, 29.9)", "(60, 20)", "(30, 30)"]
    assert scores_of(points(*replies)) == [0, 1, 1, 0, 0]


def test_a_point_beyond_the_last_row_does_not_wrap_into_the_next_column():
    assert scores_of(points("(29, 70)", "(30, 20)")) == [0, 1]


def test_a_point_is_scaled_from_the_image_to_a_smaller_mask():
    rows = points("(300, 200)", "(30, 20)", width=1000, height=500)
    assert scores_of(rows) == [1, 0]


@pytest.mark.parametrize(
    ("reply", "coords"),
    [
        ('<points x1="30" y1="40" x2="70" y2="20" alt="2 cups">2 cups</points>', "auto"),
        ('<points coords="1 1 300 400 2 700 200">cups</points>', "auto"),
        ('[{"point_2d": [300, 400]}, {"point_2d": [700, 200]}]', "qwen3-vl"),
        ('[{"point": [400, 300]}, {"point": [200, 700]}]', "gemini"),
        ("<|box_start|><300><400>,<700><200><|box_end|>", "0-1000"),
        ("[(0.3, 0.4), (0.7, 0.2)]", "auto"),
        ("[(30, 20), (70, 10)]", "robopoint"),
        ("<think>Not (1, 2).</think>One is at (30, 20), one at (70, 10).", "pixels"),
        ([[30, 20], [70, 10]], "pixels"),
    ],
)
def test_every_point_of_a_reply_is_read(reply, coords):
    (outcome,) = score(points(reply), coords=coords).outcomes
    assert np.array(outcome.reading["points"]) == pytest.approx(np.array([[30, 20], [70, 10]]))
    assert outcome.score == 1 / 2


def test_the_kind_of_truth_decides_between_a_box_and_two_points():
    reply = "[(30, 20), (70, 40)]"
    assert score(points(reply)).task == "point"
    assert value(score(points(reply, truth=[30, 20, 70, 40])), "IoU") == 1


@pytest.mark.parametrize("column", ["pred_mask", "prediction"])
@pytest.mark.parametrize("prompt", [{"points": [[30, 20]]}, {"response": "It is at (30, 20)."}])
def test_points_beside_a_predicted_mask_are_only_its_prompt(column, prompt):
    rows = [{column: MASK, "gt_mask": MASK} | prompt]
    assert (score(rows).task, value(score(rows), "gIoU")) == ("mask", 1)


def picture(name, pixels):
    Image.fromarray(np.uint8(pixels)).save(name)
    return name


@pytest.mark.parametrize(
    "write",
    [
        lambda: [[20, 10, 60, 10, 60, 30, 20, 30]],
        lambda: picture("mask.png", PIXELS),
        lambda: picture("mask.png", np.dstack([255 * PIXELS] * 3)),
        lambda: picture("mask.jpg", 255 * PIXELS),
    ],
)
def test_the_forms_of_a_mask(write):
    rows = points("(21, 11)", "(18, 11)", truth=write(), width=100, height=50)
    assert scores_of(save("rows.jsonl", rows)) == [1, 0]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(None, [0, 0, 0, 1, 1]), (1, [0, 1, 1, 1, 1]), (129, [0, 0, 0, 0, 1])],
)
def test_a_soft_mask_is_cut_at_a_brightness(threshold, expected):
    soft = picture("soft.png", np.tile(np.repeat([0, 1, 127, 128, 255], 10), (10, 1)))
    rows = points(*(f"({x}, 5)" for x in range(5, 50, 10)), truth=soft)
    assert scores_of(save("rows.jsonl", rows), threshold=threshold) == expected


def test_refspatials_questions_name_their_masks_from_their_own_folder():
    questions = [{"id": n, "rgb_path": f"image/{n}.png", "mask_path": "0.png"} for n in range(2)]
    folder = save("Location/question.json", questions).parent
    picture(folder / "0.png", 255 * PIXELS)
    replies = [{"id": 0, "text": "[(0.3, 0.4)]"}, {"id": 1, "text": "[(0.1, 0.4)]"}]
    assert list(score(replies, folder / "question.json").outcomes.scores) == [1, 0]


def test_refspatials_results_repeat_the_paths_of_its_questions():
    paths = {"rgb_path": "image/0.png", "mask_path": "0.png"}
    questions = save("Location/question.json", [{"id": 0} | paths])
    picture("Location/0.png", 255 * PIXELS)
    results = [{"question_id": 0, "text": "[(0.3, 0.4), (0.1, 0.4)]"} | paths]
    assert value(score(save("Location/results.jsonl", results)), "Point_ACC") == 1 / 2

    elsewhere = save("results.jsonl", results)
    assert_says(refusal(elsewhere, questions), "no such mask", "--field truth=none")
    assert value(score(elsewhere, questions, field={"truth": "none"}), "Point_ACC") == 1 / 2


def test_generated_points_score_as_by_the_benchmarks_rules():
    chance = np.random.default_rng(0)
    rows, shares, alls, firsts = [], [], [], []
    for _ in range(400):
        mask = chance.random((8, 16)) < 0.7
        # Sixty-fourths are exact, fall on the pixels' edges, and reach beyond the image.
        ratios = chance.integers(0, 68, (chance.integers(4), 2)) / 64
        wanted = int(chance.integers(1, 4)) if chance.random() < 0.5 else None
        cells = [(int(y * 8), int(x * 16)) for x, y in ratios]
        inside = [y < 8 and x < 16 and bool(mask[y, x]) for y, x in cells]
        shares.append(np.mean(inside or [0]))
        alls.append(bool(inside) and all(inside) and wanted in (None, len(inside)))
        firsts.append(any(inside[:1]))
        reply = str(list(map(tuple, ratios.tolist())))
        rows.append({"prediction": reply, "truth": rle(mask), "count": wanted})

    run = score(rows, coords="0-1")
    assert list(run.outcomes.scores) == pytest.approx(shares)
    assert value(run, "Point_ACC_all") == pytest.approx(np.mean(alls))
    assert value(run, "Point_ACC_first") == pytest.approx(np.mean(firsts))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"truth": None}, ["line 2", "no true mask"]),
        ({"truth": "gone.png"}, ["gone.png", "no such mask"]),
        ({"truth": [[20, 10, 60, 10, 60, 30]]}, ["width"]),
        ({"count": 1.5}, ["line 2", "count"]),
    ],
)
def test_a_bad_row_is_refused(change, words):
    path = save("rows.jsonl", [ROWS[0], ROWS[1] | change])
    assert_says(refusal(path, task="point"), *words)


def test_an_empty_mask_gets_a_warning():
    run = score([ROWS[0], ROWS[1] | {"truth": rle(np.zeros_like(PIXELS))}])
    assert "1 true mask is empty" in findings(run)["truth-empty"].message


def test_a_run_is_saved_compared_and_shown():
    saved = score(ROWS, coords="pixels", out="run")
    assert load_run("run").summary() == saved.summary()
    mended = score([*ROWS[:5], ROWS[5] | {"prediction": "(30, 20)"}], coords="pixels")
    (versus,) = compare("run", mended).comparisons
    assert (versus.fixed, versus.metrics["Point_ACC"].difference) == (["5"], pytest.approx(1 / 6))
    assert_says(cli("report", "run", "--id", "1").stdout, "partly", "inside")
    assert "outside image" in cli("report", "run", "--format", "html").stdout


def test_workers_change_nothing():
    rows = [each | {"id": n} for n, each in enumerate(ROWS * 40)]
    assert score(rows, workers=2).metrics == score(rows, workers=1).metrics
