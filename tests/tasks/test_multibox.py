"""The multibox task: its arithmetic, its replies, gRefCOCO's files and GREC's rule."""

from fractions import Fraction

import numpy as np
import pytest

from examples.generate.segmentation import rle
from refeval import compare, load_run, score
from tests.helpers import assert_says, cli, findings, refusal, row, save, value, warnings

A = [0, 0, 100, 100]
B = [200, 0, 300, 100]
C = [400, 200, 500, 300]


def sets(*pairs):
    return [row(answer, truth=truth, id=n) for n, (answer, truth) in enumerate(pairs)]


ROWS = sets(
    ([B, A], [A, B]),
    ([A], [A, B]),
    ([C, A], [A]),
    ([A, C], [A, B]),
    ([C], [A]),
    ([], []),
    ([A], []),
    ([], [A]),
)


def test_the_metrics():
    run = score(ROWS)
    assert (run.task, run.headline) == ("multibox", "Set_ACC")
    assert {name: value(run, name) for name in run.metrics} == pytest.approx(
        {
            "Set_ACC": 2 / 8,
            "F1": (1 + 2 / 3 + 2 / 3 + 1 / 2 + 1) / 8,
            "precision": 5 / 9,
            "recall": 5 / 9,
            "Any_ACC": 3 / 6,
            "N_acc": 1 / 2,
            "T_acc": 5 / 6,
        }
    )


def test_the_causes():
    assert [outcome.cause for outcome in score(ROWS).outcomes] == [
        None,
        "too-few-boxes",
        "too-many-boxes",
        "partly-wrong",
        "wrong-place",
        None,
        "no-target",
        "refused-or-empty",
    ]


def score_of(answer, truth, **settings):
    return score(sets((answer, truth)), task="multibox", **settings).outcomes[0].score


@pytest.mark.parametrize(("bottom", "f1"), [(50, 1), (49.9, 0)])
def test_a_pair_matches_from_half_an_overlap(bottom, f1):
    assert score_of([[0, 0, 100, bottom]], [A]) == f1


def test_matching_is_greedy_though_another_pairing_would_match_more():
    # The best pair (IoU 0.82) takes the only truth that the second box fits.
    truths = [[100, 0, 200, 100], [130, 0, 230, 100]]
    assert score_of([[110, 0, 210, 100], [80, 0, 180, 100]], truths) == 1 / 2


@pytest.mark.parametrize(("confidence", "f1"), [(0.7, 1), (0.69, 0)])
def test_grec_drops_boxes_scored_under_seven_tenths(confidence, f1):
    assert score_of([{"bbox": A, "score": confidence}], [A], protocol="grec") == f1


def test_grec_matches_by_generalised_iou():
    # IoU is 6724 / 13276 = 0.506. The hull of 13924 takes 0.047 from it.
    shifted = [18, 18, 118, 118]
    assert score_of([shifted], [A]) == 1
    assert score_of([shifted], [A], protocol="grec") == 0


def test_scores_that_nothing_reads_are_noted():
    run = score(sets(([{"bbox": A, "score": 0.2}, {"bbox": B, "score": 0.9}], [A, B])))
    assert_says(findings(run)["scores-unused"].message, "2 boxes", "min_score")


@pytest.mark.parametrize(
    ("template", "coords"),
    [
        (
            '```json\n[{{"bbox_2d": [{}, {}, {}, {}]}}, {{"bbox_2d": [{}, {}, {}, {}]}}]```',
            "0-1000",
        ),
        ("two cups [[{},{},{},{};{},{},{},{}]]", "cogvlm"),
        ("<box>[[{}, {}, {}, {}], [{}, {}, {}, {}]]</box>", "auto"),
        ("<box>({},{}),({},{})</box><box>({},{}),({},{})</box>", "auto"),
        ("<|box_start|><{}><{}><{}><{}>,<{}><{}><{}><{}><|box_end|>", "0-1000"),
        ("One is at [{}, {}, {}, {}] and the other at [{}, {}, {}, {}].", "0-1000"),
        ("<think>[1, 2, 3, 4]</think>[[{}, {}, {}, {}], [{}, {}, {}, {}]]", "0-1000"),
        ("{}, {}, {}, {}\n{}, {}, {}, {}", "0-1000"),
    ],
)
def test_every_box_of_a_reply_is_read(template, coords):
    reply = template.format(100, 100, 500, 500, 500, 250, 750, 750)
    truths = [[64, 48, 320, 240], [320, 120, 480, 360]]
    (outcome,) = score(sets((reply, truths)), coords=coords).outcomes
    assert np.array(outcome.reading["boxes"]) == pytest.approx(np.array(truths))


@pytest.mark.parametrize(("reply", "f1"), [(f"It is {A}. So: {A}", 1), ([A, A], 2 / 3)])
def test_a_box_counts_twice_in_a_list_and_once_in_prose(reply, f1):
    assert score_of(reply, [A]) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("reply", "f1"),
    [("[]", 1), ("There is no dog.", 1), ("It shows a field.", 1), ("<think>Let me", 0), (A, 0)],
)
def test_a_row_without_a_target(reply, f1):
    assert score(sets((reply, []), ([A, B], [A, B]))).outcomes[0].score == f1


@pytest.mark.parametrize(("clear", "codes"), [(19, ["unclear-no-target"]), (20, [])])
def test_unreadable_replies_that_count_as_none_get_a_warning(clear, codes):
    rows = sets(("Error: 429", []), *[("There is none.", [])] * clear, ([A, B], [A, B]))
    assert warnings(score(rows)) == codes


@pytest.mark.parametrize(("min_score", "codes"), [(0.9, []), (70, ["scores-too-low"])])
def test_a_min_score_that_no_box_reaches_gets_a_warning(min_score, codes):
    rows = sets(([{"bbox": A, "score": 0.2}, {"bbox": B, "score": 0.9}], [A, B]))
    assert warnings(score(rows, min_score=min_score)) == codes


def test_a_missing_answer_is_not_the_answer_none():
    truth = [{"id": 0, "truth": [A, B]}, {"id": 1, "truth": []}]
    run = score([{"id": 0, "prediction": [A, B]}], truth)
    assert (value(run, "Set_ACC"), value(run, "N_acc")) == (1 / 2, 0)


def test_a_second_true_box_chooses_the_task_or_is_refused():
    assert score(sets(*[([A], [A])] * 199, ([A], [A, B]))).task == "multibox"
    assert_says(refusal(sets(*[([A], [A])] * 200, ([A], [A, B]))), "row 201", "--task multibox")


def test_a_truth_that_is_no_boxes_is_refused_with_its_line():
    path = save("a.jsonl", sets(([A], [A, B]), ([A], [A, [1, 2, 3]])))
    assert_says(refusal(path, task="multibox"), "a.jsonl", "2")


def overlap(first, second, *, generalised):
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    hull = area(*map(min, first[:2], second[:2]), *map(max, first[2:], second[2:]))
    union = area(*first) + area(*second) - shared
    return Fraction(shared, union) - (Fraction(hull - union, hull) if generalised else 0)


def plain_f1(boxes, truths, *, generalised):
    """GREC's rule, one pair at a time and in exact fractions."""
    if not truths:
        return int(not boxes)
    pairs = {
        (i, j): overlap(box, truth, generalised=generalised)
        for i, box in enumerate(boxes)
        for j, truth in enumerate(truths)
    }
    matched = 0
    while pairs and max(pairs.values()) >= 0.5:
        i, j = max(pairs, key=pairs.get)
        pairs = {pair: each for pair, each in pairs.items() if pair[0] != i and pair[1] != j}
        matched += 1
    return 2 * matched / (len(boxes) + len(truths))


@pytest.mark.parametrize("protocol", ["grec", None])
def test_generated_sets_score_as_by_grecs_rule(protocol):
    chance = np.random.default_rng(0)

    def boxes():  # On a coarse grid, ties and overlaps of exactly a half are common.
        corners = chance.integers(1, 3, (chance.integers(4), 2))
        return (40 * np.c_[corners, corners + chance.integers(2, 5, corners.shape)]).tolist()

    rows, expected, said_none = [], [], {True: [], False: []}
    for _ in range(1500):
        truths, answers = boxes(), boxes()
        scores = chance.permutation([0.3, 0.7, 0.8, 0.9])[: len(answers)].tolist()
        ranked = sorted(zip(scores, answers, strict=True), reverse=True)
        kept = [box for confidence, box in ranked if confidence >= 0.7 or not protocol]
        expected.append(plain_f1(kept, truths, generalised=bool(protocol)))
        said_none[bool(truths)].append(not kept)
        rows.append(row({"boxes": answers, "scores": scores}, truth=truths))

    run = score(rows, protocol=protocol, coords="pixels", truth_format="xyxy")
    assert list(run.outcomes.scores) == pytest.approx(expected)
    assert value(run, "Set_ACC") == pytest.approx(np.mean(np.equal(expected, 1)))
    assert value(run, "N_acc") == pytest.approx(np.mean(said_none[False]))
    assert value(run, "T_acc") == pytest.approx(1 - np.mean(said_none[True]))


# gRefCOCO: the expressions 0, 1 and 2 mean A and B, nothing, and B.
IMAGE = {"file_name": "a.jpg", "width": 640, "height": 480}
OBJECTS = {7: [0, 0, 100, 100], 8: [200, 0, 100, 100]}
TARGETS = [[7, 8], [-1], [8]]


def write_grefs():
    refs = [
        {"ref_id": 10 + n, "image_id": 1, "ann_id": ids, "no_target": ids == [-1], "split": "val"}
        | {"sentences": [{"sent_id": n, "sent": f"thing {n}"}]}
        for n, ids in enumerate(TARGETS)
    ]
    annotations = [
        {"id": key, "bbox": [x, y, w, h], "segmentation": [[x, y, x + w, y, x + w, h, x, h]]}
        for key, (x, y, w, h) in OBJECTS.items()
    ]
    save("grefcoco/instances.json", {"images": [IMAGE | {"id": 1}], "annotations": annotations})
    return save("grefcoco/grefs(unc).json", refs)


def write_mdetr():
    images = [IMAGE | {"id": n, "caption": f"thing {n}"} for n in range(3)]
    annotations = [
        {"image_id": n, "bbox": OBJECTS.get(key, [0, 0, 0, 0]), "category_id": min(key, 1)}
        for n, ids in enumerate(TARGETS)
        for key in ids
    ]
    return save("finetune_grefcoco_val.json", {"images": images, "annotations": annotations})


@pytest.mark.parametrize("write", [write_grefs, lambda: write_grefs().parent, write_mdetr])
def test_grefcocos_layouts(write):
    answers = [[A], "There is none.", [B]]
    replies = [
        {"image": "a.jpg", "query": f"thing {n}", "prediction": answer}
        for n, answer in enumerate(answers)
    ]
    run = score(replies, write())
    assert run.task == "multibox"
    assert list(run.outcomes.scores) == pytest.approx([2 / 3, 1, 1])


def test_grefcocos_true_mask_is_the_union():
    on_b = np.zeros((480, 640), dtype=bool)
    on_b[:100, 200:300] = True
    replies = [
        {"sent_id": n, "prediction": rle(on_b), "pred_nt": n == 1} for n in range(len(TARGETS))
    ]
    run = score(replies, write_grefs())
    assert (run.task, list(run.outcomes.scores)) == ("mask", [1 / 2, 1, 1])


def test_a_run_is_saved_compared_and_shown():
    saved = score(ROWS, out="run")
    assert load_run("run").summary() == saved.summary()
    mended = [ROWS[0], ROWS[1] | {"prediction": [A, B]}, *ROWS[2:]]
    (versus,) = compare("run", mended).comparisons
    assert (versus.fixed, versus.metrics["Set_ACC"].difference) == (["1"], pytest.approx(1 / 8))
    assert_says(cli("report", "run", "--id", "1").stdout, "too", "matched")
    assert "too few boxes" in cli("report", "run", "--format", "html").stdout


def test_workers_change_nothing():
    rows = [each | {"id": n} for n, each in enumerate(ROWS * 600)]
    assert score(rows, workers=2).metrics == score(rows, workers=1).metrics


def test_sets_are_sliced_by_their_expressions():
    queries = ["both cups", "the two cups on the left"]
    run = score([ROWS[n] | {"query": queries[n]} for n in (0, 1)], by="spatial_word")
    slices = run.slices["spatial_word"]
    assert (value(slices["false"], "Set_ACC"), value(slices["true"], "Set_ACC")) == (1, 0)
    assert warnings(run) == []
