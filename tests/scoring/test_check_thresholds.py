"""Each side of the numbers in the checks that all tasks share, and in the test of advice.

Those that only boxes can show are in `tests/tasks/test_box_mismatch_thresholds.py`.
"""

import pytest

from refeval import score
from refeval.tasks.registry import TASKS, Entry
from tests.helpers import ELSEWHERE, TRUTH, assert_says, findings, row, save, value, warnings
from tests.scoring.reading import box_rows, error_of, numbered
from tests.tasks.counting import RECOGNITION, CountingTask

CHANCE = "no-better-than-chance"
# No image in these tests shows so many things, or one more.
WRONG = 5


@pytest.fixture
def counting(monkeypatch):
    """Offer the toy task, whose scores are plain shares, and let it check a thousand rows."""
    monkeypatch.setitem(TASKS, "counting", Entry(RECOGNITION, "tests.tasks.counting:CountingTask"))
    monkeypatch.setattr(CountingTask, "sample_size", 1000)


def counted(replies, truths):
    pairs = zip(replies, truths, strict=True)
    return numbered({"response": str(reply), "true_count": truth} for reply, truth in pairs)


def different_counts(size):
    return list(range(10, 10 + 10 * size, 10))


def answers(hits, size, corner=5):
    """Give hits, and then misses that are too small to hit in any space."""
    return [TRUTH] * hits + [[corner, 0, corner + 1, 1]] * (size - hits)


# Rival readings.


@pytest.mark.parametrize(
    ("before", "after", "warns"), [(0, 9, False), (0, 10, True), (40, 79, False), (40, 80, True)]
)
def test_a_weak_model_s_rival_must_gain_a_point_and_double_it(counting, before, after, warns):
    replies = [10] * before + [9] * after + [WRONG] * (1000 - before - after)
    assert ("off-by-one" in warnings(score(counted(replies, [10] * 1000)))) == warns


@pytest.mark.parametrize(
    ("column", "hits", "warns"), [("spare", 97, True), ("spare", 98, False), ("pred_2", 100, True)]
)
def test_a_column_with_98_percent_is_a_copy_of_the_truth_unless_named_otherwise(
    column, hits, warns
):
    rows = [row([0, 0, 4, 4], **{column: answer}) for answer in answers(hits, 100)]
    assert ("column-mismatch" in warnings(score(rows))) == warns


def test_a_column_that_the_user_chose_has_no_rivals():
    rows = [row([0, 0, 4, 4], pred_2=TRUTH)] * 20
    assert warnings(score(rows)) == ["column-mismatch"]
    assert warnings(score(rows, field={"prediction": "prediction"})) == []


# Chance.


@pytest.mark.parametrize(("different", "expected"), [(29, []), (30, [CHANCE])])
def test_chance_needs_thirty_different_truths(counting, different, expected):
    rows = counted([WRONG] * 2 * different, different_counts(different) * 2)
    assert warnings(score(rows)) == expected


@pytest.mark.parametrize(("hits", "expected"), [(40, [CHANCE]), (41, [])])
def test_a_score_over_40_percent_is_never_put_down_to_chance(counting, hits, expected):
    # The answer is always the same, so shuffling changes nothing.
    rows = counted([7] * 100, [7] * hits + different_counts(100 - hits))
    assert warnings(score(rows)) == expected


@pytest.mark.parametrize(("hits", "expected"), [(2, ["warning"]), (3, ["note"]), (4, [])])
def test_a_weak_model_must_beat_chance_by_two_standard_deviations(counting, hits, expected):
    # Shuffled, none hits. So it wins by hits / sqrt(hits).
    truths = different_counts(50)
    run = score(counted(truths[:hits] + [WRONG] * (50 - hits), truths))
    assert [each.level for each in run.findings if each.code == CHANCE] == expected


@pytest.mark.parametrize(("stock", "level"), [(2, "warning"), (1, "note")])
def test_for_a_mere_note_it_must_score_over_three_times_chance(counting, stock, level):
    # Its stock answer hits so many rows, shuffled or not. With 3 more, that is 2.5 and 4 times.
    others = different_counts(200 - stock)
    rows = counted(others[:3] + [7] * 197, others + [7] * stock)
    assert findings(score(rows))[CHANCE].level == level


@pytest.mark.parametrize(("known", "expected"), [(15, [CHANCE]), (45, [])])
def test_it_must_also_beat_chance_by_the_task_s_factor(counting, known, expected):
    # Its stock answer hits 20 rows, and shuffled about 20 * (1 - known / 200). So it scores about
    # 1.9 and 4.2 times that, and the factor is 2.5.
    others = different_counts(180)
    rows = counted(others[:known] + [7] * (200 - known), others + [7] * 20)
    assert warnings(score(rows)) == expected


def with_neighbours_alike(shared, size):
    """Give so many counts, of which the first ones come in `shared` equal pairs."""
    return sorted(different_counts(size - shared) + different_counts(shared))


@pytest.mark.parametrize("shared", [12, 19, 45])
def test_late_rows_are_noticed_though_some_have_their_neighbour_s_truth(counting, shared):
    truths = with_neighbours_alike(shared, 101)
    run = score(counted([WRONG, *truths[:-1]], truths))
    assert (value(run, "accuracy"), warnings(run)) == (shared / 101, ["rows-shifted"])


@pytest.mark.parametrize(("shared", "expected"), [(19, []), (20, ["rows-shifted"])])
def test_a_high_score_is_tried_shifted_if_a_fifth_of_neighbours_are_alike(
    counting, shared, expected
):
    # Every third answer is in its own row, which lifts the score over 40%. The pairs are spread
    # out, so that no stretch is weaker than the rest.
    counts = different_counts(101 - shared)
    truths = sorted(counts + counts[::4][:shared])
    replies = [truths[at - 1] if at % 3 else truths[at] for at in range(101)]
    run = score(counted(replies, truths))
    assert value(run, "accuracy") > 0.4
    assert warnings(run) == expected


# Advice.


def unnamed_answers(hits_by_column):
    """Make ten rows in which no column's name says that it is the prediction."""
    columns = {f"try_{at:02}": answers(hits, 10, at) for at, hits in enumerate(hits_by_column, 1)}
    return [
        {"truth": TRUTH} | {name: column[at] for name, column in columns.items()}
        for at in range(10)
    ]


@pytest.mark.parametrize(("before", "best"), [(11, "try_12"), (12, "try_01")])
def test_twelve_pieces_of_advice_are_tried(before, best):
    error = error_of(unnamed_answers([5] * before + [6]))
    assert error.options == {"field": {"prediction": best}}


@pytest.mark.parametrize(
    ("hits", "shown"), [([5, 7, 6], [70, 60, 50]), ([5, 7, 6, 8], [80, 70, 60])]
)
def test_an_error_shows_the_best_three(hits, shown):
    tried = str(error_of(unnamed_answers(hits))).partition("Tried: ")[2]
    assert [float(each.split()[-1]) for each in tried.rstrip(".").split("; ")] == shown


def promise_of_other_truths(size, *, closer, found=0):
    """Give the promise for annotations under which all hit, and some rows' own truths are off."""
    loose = [64, 48, 320, 163.2]  # Its IoU is 0.6.
    own = [loose] * closer + [ELSEWHERE] * found + [TRUTH] * (size - closer - found)
    rows = numbered(row(TRUTH, truth=truth) for truth in own)
    return findings(score(rows, numbered([{"truth": TRUTH}] * size)))["truth-differs"].message


@pytest.mark.parametrize(
    ("closer", "end"), [(19, "would be 100.00."), (20, "and ACC@0.7 100.00, not 98.00.")]
)
def test_a_promise_names_another_metric_that_moves_two_points(closer, end):
    assert promise_of_other_truths(1000, closer=closer).endswith(end)


@pytest.mark.parametrize(
    ("closer", "end"), [(31, "would be 100.00."), (32, "and ACC@0.7 100.00, not 50.00.")]
)
def test_that_metric_must_move_twice_as_far_as_the_headline(closer, end):
    assert promise_of_other_truths(128, closer=closer, found=32).endswith(end)


def thousandths_on_1024(size, *, sharpened, broken=0):
    """Make rows that hit either way but better in 0-1000, only as pixels, and in neither way."""

    def on_image(answer, truth):
        return row(answer, truth=truth, width=1024, height=1024)

    rows = [on_image([500, 500, 750, 750], [512, 512, 768, 768])] * sharpened
    rows += [on_image([900, 900, 910, 910], [900, 900, 910, 910])] * broken
    return rows + [on_image([2, 2, 4, 4], [512, 512, 768, 768])] * (size - len(rows))


@pytest.mark.parametrize(("hits", "expected"), [(49, []), (50, ["coords-mismatch"])])
def test_a_reading_that_does_not_raise_the_headline_needs_half_to_hit(hits, expected):
    assert warnings(score(thousandths_on_1024(100, sharpened=hits), coords="pixels")) == expected


@pytest.mark.parametrize(("broken", "expected"), [(9, ["coords-mismatch"]), (11, [])])
def test_it_may_lower_the_headline_by_two_points(broken, expected):
    rows = thousandths_on_1024(500, sharpened=400, broken=broken)
    assert warnings(score(rows, coords="pixels")) == expected


@pytest.mark.parametrize(("size", "figure"), [(5000, "100.00"), (5001, "about 100.0")])
def test_advice_on_a_large_run_is_tried_on_a_sample_and_says_so(counting, size, figure):
    run = score(counted([9] * size, [10] * size))
    assert findings(run)["off-by-one"].message.endswith(f"it would be {figure}.")


# Repeated rows.


def is_noticed(rows):
    return "repeated-rows" in warnings(score(rows))


def without_queries(rows):
    return [{key: each[key] for key in each if key != "query"} for each in rows]


@pytest.mark.parametrize(("repeated", "warns"), [(7, False), (8, True)])
def test_eight_rows_that_come_again_in_their_order_are_another_run(repeated, warns):
    rows = box_rows([True] * 50)
    assert is_noticed(rows[:repeated] + rows) == warns


@pytest.mark.parametrize(
    ("repeated", "size", "warns"), [(4, 6, False), (5, 5, True), (2, 2, False), (3, 3, True)]
)
def test_a_short_file_must_repeat_half_of_its_rows_and_at_least_three(repeated, size, warns):
    rows = without_queries(box_rows([True] * size))
    assert is_noticed(rows[:repeated] + rows) == warns


@pytest.mark.parametrize(("repeated", "warns"), [(39, False), (40, True)])
def test_in_another_order_40_percent_of_the_rows_must_be_repeats(repeated, warns):
    rows = box_rows([True] * (100 - repeated))
    assert is_noticed(rows[:repeated][::-1] + rows) == warns


def test_without_queries_the_rows_of_one_object_are_no_repeats():
    rows = [each for each in box_rows([True] * 10) for _ in range(20)]
    assert (is_noticed(rows), is_noticed(without_queries(rows))) == (True, False)


def test_of_two_shuffled_runs_the_last_keeps_a_row_that_the_annotations_repeat():
    first, second = ([*run, run[0]] for run in (box_rows([False] * 20), box_rows([True] * 20)))
    run = score(first + second[::-1], repeats="last")
    assert (run.counts["total"], value(run, "ACC@0.5")) == (21, 1)


def test_repeats_that_a_column_tells_apart_are_advised_to_be_sliced():
    rows = [each | {"system": name} for name in "xy" for each in box_rows([True] * 10)]
    assert findings(score(rows))["repeated-rows"].options == {"by": ["system"]}


# The column that a script parsed.


def replies_beside_boxes(other_reply, others, **more):
    """Make ten rows whose parsed box hits. Their replies miss, or are `other_reply`."""
    replies = [f"It is at {ELSEWHERE}."] * (10 - others) + [other_reply] * others
    return [{"truth": TRUTH, "response": reply, "pred_box": TRUTH, **more} for reply in replies]


@pytest.mark.parametrize(("unreadable", "turns"), [(5, False), (6, True)])
def test_the_parsed_column_is_scored_if_over_half_of_the_replies_are_unreadable(unreadable, turns):
    run = score(replies_beside_boxes("Left of the lamp.", unreadable))
    assert ("parsed-column" in findings(run), value(run, "ACC@0.5")) == (turns, int(turns))


def test_a_refusal_is_not_unreadable():
    run = score(replies_beside_boxes("I cannot find it in the image.", 9))
    assert ("parsed-column" in findings(run), value(run, "ACC@0.5")) == (False, 0)


def test_of_two_parsed_columns_neither_is_chosen():
    run = score(replies_beside_boxes("Left of the lamp.", 6, parsed_box=TRUTH))
    assert ("parsed-column" in findings(run), value(run, "ACC@0.5")) == (False, 0)


def test_replies_that_the_user_named_are_scored_though_unreadable():
    run = score(replies_beside_boxes("Left of the lamp.", 6), field={"prediction": "response"})
    assert (run.counts["unparsed"], value(run, "ACC@0.5")) == (6, 0)


# Shards.


def run_of_shards(names):
    for name, each in zip(names.split(), numbered(box_rows([True] * 9)), strict=False):
        save(f"run/{name}.jsonl", [each])
    return score("run")


@pytest.mark.parametrize(
    "names",
    [
        "p-0-of-2 p-1-of-2",
        "p-1-of-2 p-2-of-2",
        "p_rank0 p_rank1",
        "p_part1 p_part2",
        "p_chunk0 p_chunk1",
        "2_0 2_1",
        "p_rank3",
        "val_shard0 val_shard1 test_shard0",
        "counterpart1 counterpart3",
        "p_0 p_2",
        "100_0 100_2",
    ],
)
def test_whole_series_and_other_numbers_lack_no_shard(names):
    assert warnings(run_of_shards(names)) == []


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("p-0-of-3 p-1-of-3", "p-2-of-3"),
        ("p-2-of-3 p-3-of-3", "p-1-of-3"),
        ("p-00000-of-00002", "p-00001-of-00002"),
        ("p_rank1 p_rank2", "p_rank0"),
        ("p_GPU1 p_GPU2", "p_GPU0"),
        ("p_part2 p_part3", "p_part1"),
        ("p_shard00 p_shard02", "p_shard01"),
        ("p_chunk0 p_chunk2", "p_chunk1"),
        ("3_0 3_1", "3_2"),
    ],
)
def test_a_gap_in_a_series_is_named(names, missing):
    message = findings(run_of_shards(names))["shard-missing"].message
    assert_says(message, f"1 shard is missing: {missing}.jsonl.")


@pytest.mark.parametrize(("total", "end"), [(4, "4_3.jsonl."), (5, "5_3.jsonl and 1 more.")])
def test_three_missing_shards_are_named(total, end):
    assert_says(findings(run_of_shards(f"{total}_0"))["shard-missing"].message, end)


def test_a_copy_of_the_truth_is_not_the_same_file():
    rows = numbered([{"bbox": TRUTH}])
    run = score(save("p.jsonl", rows), save("t.jsonl", rows), truth_format="xyxy")
    assert warnings(run) == []


def test_one_file_may_hold_the_predictions_and_the_truth():
    path = save("p.jsonl", numbered([row(TRUTH)]))
    assert warnings(score(path, path)) == []
