import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval import score
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import Syntax
from tests.helpers import row

RIGHT, WRONG = [64, 48, 320, 240], [1, 2, 3, 4]


@pytest.mark.parametrize(
    "prediction",
    [
        f"<think>{WRONG}</think><answer>{RIGHT}</answer> {WRONG}",
        f"<answer>{WRONG}</answer> On second thought: <answer>{RIGHT}",
        f"<think>Maybe {WRONG}. Final Answer: {RIGHT}",
        f"<think>{WRONG}</think>\n```json\n{RIGHT}\n```json",
        f"<think>It is {RIGHT}</think><answer>the cup</answer>",
        f"Final answer: {RIGHT}. That is my final answer.",
        f'[{{"bbox_2d": {RIGHT}, "label": "<think>a</think> <answer>cup</answer>"}}]',
        f"{RIGHT} or {WRONG}",
        f"Of the 3 cups, the 2nd: {RIGHT}",
        "[64 , 48 ,320,240]",
        "(64, 48, 320, 240)",
        "【64，48，320，240】",
        "坐标是64，48，320，240。",
        "64, 48, 320, 240",
        "bbox_2d: 64 48 320 240.",
        "[6.4e1, 48., 320.0, +240]",
        "[64px, 48px, 320px, 240px]",
        '["64", "48", "320", "240"]',
        "tensor([ 64.,  48., 320., 240.])",
        "[np.float64(64.0), np.float64(48.0), np.float64(320.0), np.float64(240.0)]",
        "[[64, 48], [320, 240]]",
        "from (x1, y1) = (64, 48) to (x2, y2) = (320, 240)",
        "- **x1**: 64\n- **y1**: 48\n- **x2**: 320\n- **y2**: 240",
        '{"ymin": 48, "xmin": 64, "ymax": 240, "xmax": 320}',
        "x=64, y=48, width=256, height=192",
        f'{{"points_1": [7, 8], "bbox": {RIGHT}}}',
        f'```json\n[{{"box": {WRONG}, "score": 0.1}}, {{"box": {RIGHT}, "score": 0.8}}]\n```',
        str([{"box": WRONG, "score": 0.1}, {"box": RIGHT, "score": 0.8}]),
        json.dumps({"think": f"not {WRONG}", "answer": str(RIGHT)}),
        {"detections": [{"box": WRONG, "score": 0.1}, {"box": RIGHT, "score": "0.8"}]},
        {"boxes": [WRONG, RIGHT], "scores": [0.1, 0.8], "labels": ["a", "b"]},
        {"choices": [{"message": {"content": [{"type": "text", "text": str(RIGHT)}]}}]},
        [[*WRONG, 0.1], [*RIGHT, 0.8]],
        [RIGHT, WRONG],
        [["a", 0.1, WRONG], ["b", 0.8, RIGHT]],
        {"pred_boxes": [WRONG, RIGHT], "logits": "[0.1, 0.8]"},
        {"bbox": [64, 48, 256, 192], "format": "xywh"},
        {"top_left": {"x": 64, "y": 48}, "bottom_right": [320, 240]},
        [[64, 48], [320, 48], [320, 240], [64, 240]],
        [
            {"role": "user", "content": f"Such as {WRONG}"},
            {"role": "assistant", "content": str(RIGHT)},
        ],
        f"<think>I must give the final answer in JSON. Not {WRONG}.</think>{RIGHT}",
        f"<think>It goes in <answer> tags. Not {WRONG}.</think>{RIGHT}",
        f"◁think▷Not {WRONG}◁/think▷{RIGHT}",
        f"USER: Give a box such as {WRONG}. ASSISTANT: {RIGHT}",
        (
            "Top-left: (64, 48)\nTop-right: (320, 48)\n"
            "Bottom-left: (64, 240)\nBottom-right: (320, 240)"
        ),
        "Image size (640, 480); top-left corner (64, 48), bottom-right corner (320, 240).",
        "Top-left x: 64\nTop-left y: 48\nBottom-right x: 320\nBottom-right y: 240",
        "(x, y, w, h) = [64, 48, 256, 192]",
        "[ymin, xmin, ymax, xmax]: [48, 64, 240, 320]",
        "The box: [64, 48, 320, 240, 0.9]",
        [str(RIGHT)],
        np.array(RIGHT),
    ],
)
def test_finds_the_box(prediction):
    assert list(read_answer(prediction)[1:]) == RIGHT


def test_ratios_without_a_leading_zero():
    assert read_answer("[.35, .1, .5, 1]")[1:] == (0.35, 0.1, 0.5, 1)


@pytest.mark.parametrize(
    "prediction",
    [
        '<point x="10" y="20" alt="a">a</point>',
        '<points x1="10" y1="20" x2="30" y2="40">a</points>',
        '[{"point_2d": [10, 20]}, {"point_2d": [30, 40]}]',
        '```{"points": [[10, 20], [30, 40]]}```',
        "click(10, 20)",
        '<point alt="a" x="10" y="20">',
        "x=10, y=20",
        [10, 20],
        {"x": 10, "y": 20},
    ],
)
def test_finds_the_point(prediction):
    assert read_answer(prediction)[1:] == (10, 20, 10, 20)


@pytest.mark.parametrize(
    ("reason", "predictions"),
    [
        (
            Syntax.refused,
            [
                None,
                False,
                float("nan"),
                "",
                " ",
                "[]",
                "null",
                [],
                {},
                {"detections": []},
                [None] * 4,
            ],
        ),
        (
            Syntax.refused,
            [
                "There are none.",
                "<think>a</think><answer></answer>",
                '```json\n{"bbox_2d": []}\n```',
            ],
        ),
        (
            Syntax.cut_off,
            ["<think>Let me see", "[64, 48, 320, 24", '{"bbox_2d": [64, 48,', "<loc0012><loc00"],
        ),
        (
            Syntax.unreadable,
            [
                "A cup.",
                "[1, 2, 3]",
                "[1, 2, 3, 4, 5]",
                7,
                True,
                [1, 2, float("inf"), 4],
                [10**400] * 4,
            ],
        ),
    ],
)
def test_why_there_is_no_answer(reason, predictions):
    assert [Syntax(read_answer(each)[0]) for each in predictions] == [reason] * len(predictions)


@pytest.mark.parametrize(
    "piece",
    [
        "[",
        "[1,",
        "1 ",
        "9",
        " ",
        "(1,2)x",
        "<answer>",
        "final answer ",
        "x1=1 ",
        "{",
        '{"score":',
        "<loc_1>a",
        ".",
    ],
)
def test_a_huge_repetitive_reply_ends(piece):
    """A quadratic pattern would take hours on these."""
    assert read_answer("[7 " + piece * (300_000 // len(piece)))[0] in list(Syntax)


FRAGMENTS = st.sampled_from(
    [*"[](){},. -e\"'\n019", "1e999", "<answer>", "</think>", "x1=", "<loc0001>", "score", "\ud800"]
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.lists(FRAGMENTS).map("".join),
    lambda inner: (
        st.lists(inner, max_size=6)
        | st.dictionaries(st.sampled_from(["box", "score", "x", "y", "a"]), inner)
    ),
)


@given(st.lists(ANYTHING, min_size=1, max_size=8))
def test_nonsense_is_never_an_error(predictions):
    run = score([row(each) for each in predictions], task="box", out="run")
    assert run.counts["scored"] + run.counts["unparsed"] == len(predictions)
