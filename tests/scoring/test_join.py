import pytest

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, findings, refusal, save, value

EXPRESSIONS = [
    (1, "man", TRUTH),
    (1, "man on the left", ELSEWHERE),
    (2, "gray t-shirt", TRUTH),
    (2, "2nd cup", ELSEWHERE),
]
ANNOTATIONS = [
    {
        "sent_id": 10 + number,
        "image_id": image,
        "sent": query,
        "truth": box,
        "width": 640,
        "height": 480,
    }
    for number, (image, query, box) in enumerate(EXPRESSIONS)
]


def predictions(**columns):
    """Right answers in reverse order, with the given columns made from each annotation."""
    return [
        {"prediction": each["truth"]} | {key: make(each) for key, make in columns.items()}
        for each in ANNOTATIONS[::-1]
    ]


def coco_name(each):
    return f"train2014/COCO_train2014_{each['image_id']:012}.jpg"


@pytest.mark.parametrize(
    "columns",
    [
        {"sent_id": lambda each: float(each["sent_id"])},
        {"id": lambda each: str(each["sent_id"])},
        {
            "image": coco_name,
            "query": lambda each: (
                each["sent"].replace("gray t-", "Grey T").replace("2nd", "second")
            ),
        },
        {
            "image": coco_name,
            "question": lambda each: f"Give the box of the man or thing: {each['sent']}.",
        },
        {"image": coco_name, "prompt": lambda each: f"Where is <ref>{each['sent']}</ref>?"},
        {"image": coco_name, "query": lambda each: "reworded", "truth": lambda each: each["truth"]},
    ],
)
def test_rows_find_their_truth(columns):
    run = score(predictions(**columns), ANNOTATIONS)
    assert (value(run, "IoU"), [each.id for each in run.outcomes]) == (1, ["13", "12", "11", "10"])


def test_bare_replies_under_their_ids():
    path = save("p.json", {str(each["sent_id"]): str(each["truth"]) for each in ANNOTATIONS})
    assert value(score(path, save("t.json", ANNOTATIONS)), "IoU") == 1


def test_never_by_position():
    assert_says(refusal(predictions(), ANNOTATIONS), "order of rows", "--field id=")
    counted = [each | {"sent_id": number} for number, each in enumerate(ANNOTATIONS)]
    assert "cannot be joined" in refusal(
        predictions(idx=lambda each: 13 - each["sent_id"]), counted
    )


def test_a_counter_is_checked_against_image_and_query():
    counted = [
        {"id": number} | {k: v for k, v in each.items() if k != "sent_id"}
        for number, each in enumerate(ANNOTATIONS)
    ]
    columns = {"id": lambda each: 13 - each["sent_id"], "image": coco_name}
    assert_says(
        refusal(predictions(**columns), counted), "count their rows differently", "--field id=id"
    )
    run = score(predictions(**columns, query=lambda each: each["sent"]), counted)
    assert (value(run, "IoU"), list(findings(run))) == (1, ["ids-ignored"])


def test_unknown_ids_are_counted_and_shown():
    rows = [
        *predictions(sent_id=lambda each: each["sent_id"]),
        *({"sent_id": n, "prediction": ""} for n in (98, 99)),
    ]
    assert_says(refusal(rows, ANNOTATIONS), "row 5", "2 rows", "98, 99")


def test_missing_rows_are_misses_unless_partial():
    rows = predictions(sent_id=lambda each: each["sent_id"])[:3]
    whole, part = score(rows, ANNOTATIONS), score(rows, ANNOTATIONS, partial=True)
    assert (value(whole, "IoU"), whole.counts["missing"], whole.complete) == (0.75, 1, False)
    assert_says(findings(whole)["missing-predictions"].message, "1 of 4", ": 10.", "--partial")
    assert (value(part, "IoU"), part.counts["total"], "partial" in part.signature) == (1, 3, True)


def test_repeats_go_in_order_and_what_stays_ambiguous_is_an_error():
    truth = [{"image": "a", "query": "cup", "truth": box} for box in (TRUTH, ELSEWHERE)]
    rows = [{"image": "a", "query": "cup", "prediction": box} for box in (TRUTH, ELSEWHERE)]
    assert value(score(rows, truth), "IoU") == 1
    assert "could answer 2 samples" in refusal(rows[:1], truth)
    assert "more often than the truth" in refusal(rows * 2, truth)


def test_an_object_id_covers_its_expressions():
    truth = [{"ref_id": 5, "sent": query, "truth": TRUTH} for query in ("a", "b", "c")]
    run = score([{"ref_id": 5, "prediction": box} for box in (TRUTH, ELSEWHERE, TRUTH)], truth)
    assert (value(run, "ACC@0.5"), run.counts["total"]) == (pytest.approx(2 / 3), 3)


def test_rows_keep_their_own_truth_and_get_sizes():
    rows = [{"sent_id": 11, "prediction": [0.1, 0.1, 0.5, 0.5], "truth": TRUTH}]
    assert value(score(rows, ANNOTATIONS, partial=True), "IoU") == pytest.approx(1)


def test_ids_are_unique_within_split_and_seed():
    truth = [
        {"id": 0, "split": "val", "truth": TRUTH},
        {"id": 0, "split": "testA", "truth": ELSEWHERE},
    ]
    rows = [
        {"id": 0, "split": t["split"], "seed": seed, "prediction": t["truth"]}
        for seed in (1, 2)
        for t in truth
    ]
    run = score(rows[1:], truth, by="seed")
    assert {seed: part.metrics["IoU"].value for seed, part in run.slices["seed"].items()} == {
        "1": 0.5,
        "2": 1,
    }


def test_made_up_ids_pair_two_runs():
    rows = [
        {"image": "a", "query": query, "truth": TRUTH, "prediction": TRUTH}
        for query in ("x", "x", "y")
    ]
    first, second = ([each.id for each in score(order).outcomes] for order in (rows, rows[::-1]))
    assert len(set(first)) == 3
    assert first == [second[1], second[2], second[0]]


def test_the_closest_spelling_wins():
    boxes = {
        "gray shirt": TRUTH,
        "grey shirt": ELSEWHERE,
        "yellow pot": ELSEWHERE,
        "yellowpot": TRUTH,
    }
    truth = [{"image": "a", "query": query, "truth": box} for query, box in boxes.items()]
    assert (
        value(
            score(
                [
                    {"image": "a", "query": t["query"], "prediction": t["truth"]}
                    for t in truth[::-1]
                ],
                truth,
            ),
            "IoU",
        )
        == 1
    )


def test_the_words_of_the_prompt_are_not_the_expression():
    truth = [
        {"image": "a", "query": query, "truth": box}
        for query, box in {"man": TRUTH, "left": ELSEWHERE}.items()
    ]
    rows = [
        {
            "image": "a",
            "prompt": f"Find {t['query']}. Format: top left first.",
            "prediction": t["truth"],
        }
        for t in truth
    ]
    assert value(score(rows, truth), "IoU") == 1


def test_ids_that_fit_two_columns():
    truth = [{"sent_id": a, "ref_id": b, "truth": TRUTH} for a, b in [(5, 7), (7, 5)]]
    rows = [{"id": number, "prediction": TRUTH} for number in (5, 7)]
    assert "--field truth.id=" in refusal(rows, truth)
    assert score(rows, truth, field={"truth.id": "ref_id"}).counts["scored"] == 2


def test_another_split_is_not_joined():
    assert "testb" in refusal(
        [{"id": 0, "split": "testB", "prediction": TRUTH}],
        [{"id": 0, "split": "testA", "truth": TRUTH}],
    )


def test_a_seed_per_row_is_a_tag():
    run = score(
        predictions(sent_id=lambda each: each["sent_id"], seed=lambda each: each["sent_id"]),
        ANNOTATIONS,
    )
    assert run.counts["total"] == 4


def test_the_annotations_sizes_win_and_the_difference_is_said():
    rows = [{"sent_id": 10, "prediction": [0.1, 0.1, 0.5, 0.5], "width": 448, "height": 448}]
    run = score(rows, ANNOTATIONS, partial=True)
    assert (value(run, "IoU"), list(findings(run))) == (pytest.approx(1), ["sizes-differ"])
