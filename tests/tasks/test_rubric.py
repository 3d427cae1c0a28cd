from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval.tasks.judge.checks import DIMENSIONS, Check
from refeval.tasks.judge.rubric import covered, scores_of

VERDICTS = {"p": "pass", "m": "minor", "f": "fail", "u": "unverifiable"}


def checks(dimension, letters, box=None):
    return [
        Check(f"{dimension}{n}", dimension, "?", verdict=VERDICTS[c], box=box)
        for n, c in enumerate(letters)
    ]


@pytest.mark.parametrize(
    ("letters", "box", "levels"),
    [
        ("pp", None, (4, 4, 4, 4)),
        ("pm", None, (2, 3, 3, 3)),
        ("mm", (0, 0, 1, 1), (2, 3, 3, 3)),
        ("pf", None, (2, 2, 2, 2)),
        ("mf", None, (2, 2, 2, 2)),
        ("pff", None, (2, 1, 1, 1)),
        ("ppf", (0.1, 0.3, 0.6, 0.5), (2, 2, 2, 2)),
        ("ppf", (0.1, 0.3, 0.6, 0.501), (2, 1, 2, 1)),
        ("ff", None, (0, 0, 0, 0)),
        ("fu", None, (0, 0, 0, 0)),
        ("pu", None, (4, 4, 4, 4)),
        ("u", None, (None,) * 4),
    ],
)
def test_each_cell_and_edge(letters, box, levels):
    assert (
        tuple(scores_of(checks(dimension, letters, box))[dimension] for dimension in DIMENSIONS)
        == levels
    )


def test_overall_is_the_lowest_dimension_of_the_lowest_image():
    assert scores_of(checks("subject", "p") + checks("structure", "pm"))["overall"] == 3
    assert (
        scores_of([*checks("subject", "p"), replace(checks("subject", "f")[0], image=1)])["overall"]
        == 0
    )


def test_a_failure_passes_down_to_grandchildren():
    chain = [
        replace(check, id=str(n), parents=(str(n - 1),) * bool(n))
        for n, check in enumerate(checks("attribute", "fup"))
    ]
    assert scores_of(chain[::-1])["attribute"] == 0


def test_overlapping_boxes_count_once():
    assert covered([(0, 0, 0.4, 0.4), (0.2, 0.2, 0.6, 0.6), (0.1, 0.1, 0.2, 0.2)]) == pytest.approx(
        0.28
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from(DIMENSIONS),
            st.sampled_from("pmfu"),
            st.integers(-3, 8),
            st.floats(0, 0.5),
        ),
        min_size=1,
        max_size=8,
    ),
    st.data(),
)
def test_a_worse_verdict_never_raises_a_score(drawn, data):
    before = [
        Check(
            str(n),
            dimension,
            "?",
            (str(parent),) * (0 <= parent < n),
            verdict=VERDICTS[letter],
            box=(0, 0, side, side),
        )
        for n, (dimension, letter, parent, side) in enumerate(drawn)
    ]
    changed = data.draw(st.sampled_from(before))
    worse = {"pass": data.draw(st.sampled_from(["minor", "fail"])), "minor": "fail"}.get(
        changed.verdict, changed.verdict
    )
    after = scores_of(
        [replace(check, verdict=worse) if check is changed else check for check in before]
    )
    assert all(score is None or after[name] <= score for name, score in scores_of(before).items())
