"""`Reward`, called as trainers call it."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval import Reward, score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, refusal, row

HALF = [64, 48, 192, 240]
REPLIES = [
    f"<think>On the left.</think><answer>{TRUTH}</answer>",
    f'```json\n[{{"bbox_2d": {HALF}, "label": "cup"}}]\n```',
    str(ELSEWHERE),
    "click(100, 100)",
    "No idea.",
]


def reward_of(completion, metric="IoU", truth=TRUTH, **settings):
    (reward,) = Reward(metric, **settings)([completion], solution=[truth], width=640, height=480)
    return reward


@pytest.mark.parametrize(
    ("metric", "rewards"),
    [
        ("IoU", [1, 0.5, 0, 0, 0]),
        ("ACC@0.5", [1, 1, 0, 0, 0]),
        ("ACC@0.6", [1, 0, 0, 0, 0]),
        ("Center_ACC", [1, 1, 0, 1, 0]),
        ("F1", [1, 1, 0, 0, 0]),
        ("readable", [1, 1, 1, 1, 0]),
    ],
)
def test_the_metrics(metric, rewards):
    given = Reward(metric)(
        completions=REPLIES, truth=[TRUTH] * 5, prompts=["?"] * 5, state=object()
    )
    assert given == rewards
    assert {type(each) for each in given} == {float}


@pytest.mark.parametrize("coords", ["pixels", "0-1000", "qwen2.5-vl", "gemini", "shikra"])
def test_it_equals_score_on_the_same_rows(coords):
    chance = np.random.default_rng(0)
    boxes = np.sort(chance.uniform(0, 1, (100, 2, 2)), axis=1).reshape(-1, 4)
    replies = [str(box) for box in (boxes * (1 if coords == "shikra" else 600)).round(3).tolist()]
    run = score([row(reply) for reply in replies], coords=coords)
    rewards = Reward(coords=coords)(replies, solution=[TRUTH] * 100, width=[640] * 100, height=480)
    assert rewards == pytest.approx(list(run.outcomes.scores))
    assert max(rewards) > 0.4


def test_sets_of_boxes():
    completions = [str([TRUTH]), str([ELSEWHERE, TRUTH]), "[]", str(TRUTH), "<think>Hm"]
    truths = [[TRUTH, ELSEWHERE], [TRUTH, ELSEWHERE], [], [], []]
    assert Reward("F1")(completions, solution=truths) == pytest.approx([2 / 3, 1, 1, 0, 0])
    assert Reward("Set_ACC")(completions, solution=truths) == [0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    "completion",
    [
        [{"role": "assistant", "content": str(HALF)}],
        [{"role": "user", "content": str(TRUTH)}, {"role": "assistant", "content": str(HALF)}],
        [{"role": "assistant", "content": [{"type": "text", "text": str(HALF)}]}],
        [{"role": "assistant", "reasoning_content": str(TRUTH), "content": str(HALF)}],
        f"<think>{TRUTH}</think>{HALF}",
        f"{TRUTH}</think>{HALF}",
        f"[THINK]{TRUTH}[/THINK]{HALF}",
        f"<think>{TRUTH}<answer>{HALF}</answer>",
        f"Perhaps {TRUTH}. Final answer: {HALF}",
        f"Thought: perhaps {TRUTH}.\nAnswer: {HALF}",
        json.dumps({"thinking": str(TRUTH), "answer": HALF}),
    ],
)
def test_the_answer_is_found(completion):
    assert reward_of(completion) == 0.5


@pytest.mark.parametrize("metric", ["IoU", "F1", "readable"])
@pytest.mark.parametrize(
    "completion",
    [
        f"<think>{TRUTH}</think>",
        f"<think>{TRUTH}</think><answer>the cup</answer>",
        f"<think>{TRUTH}",
        f"<think><answer>{TRUTH}</answer> or perhaps",
        f"<think><answer>{TRUTH}</answer></think>The cup.",
        f"Thought: it is {TRUTH}",
        json.dumps({"reasoning": f"It is {TRUTH}", "answer": "the cup"}),
        f'{{"reasoning": "It is {TRUTH}, so',
        [{"role": "assistant", "reasoning_content": str(TRUTH), "content": None}],
        [{"role": "user", "content": str(TRUTH)}],
    ],
)
def test_thinking_earns_nothing(completion, metric):
    assert reward_of(completion, metric) == 0


def test_no_space_is_guessed_from_the_batch():
    assert reward_of("[0.1, 0.1, 0.5, 0.5]") == 0
    assert reward_of("[0.1, 0.1, 0.5, 0.5]", coords="0-1") == pytest.approx(1)
    assert_says(refusal(using=Reward, coords="auto"), "cannot guess")


@pytest.mark.parametrize(
    "truth", [np.array(TRUTH), str(TRUTH), f"<answer> {TRUTH} </answer>", [0.1, 0.1, 0.5, 0.5]]
)
def test_the_forms_of_a_truth(truth):
    assert reward_of(str(HALF), truth=truth) == pytest.approx(0.5)


PIECES = ["[", "]", "(", ")", ", ", "1e999", "9" * 30, "-5", "0", "nan", "click(", "<think>", "{"]
PIECES += ['"bbox_2d": ', '"thought": ', "<answer>", "</answer>", "\ud800", "²", "}", "<loc0001>"]


@pytest.mark.parametrize("metric", ["IoU", "Center_ACC", "F1"])
@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text() | st.none())
def test_a_models_text_never_raises(metric, text):
    assert 0 <= reward_of(text, metric, coords="0-1000") <= 1


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"solution": [TRUTH, "a cup"], "width": 640, "height": 480}, ["row 1", "a cup"]),
        ({"solution": [TRUTH, [TRUTH, HALF]], "width": 640, "height": 480}, ["row 1", "F1"]),
        ({"solution": [TRUTH] * 2, "width": [640, None], "height": 480}, ["row 1", "size"]),
        ({"solution": [TRUTH] * 2, "width": [640, 0], "height": 480}, ["row 1", "width"]),
        ({"solution": [TRUTH]}, ["solution", "2 completions"]),
        ({"boxes": [TRUTH] * 2}, ["no truth", "boxes"]),
    ],
)
def test_bad_columns_are_refused_whatever_the_model_said(columns, words):
    assert_says(refusal(["?", "?"], using=Reward(coords="0-1000"), **columns), *words)


def test_it_pickles_with_its_name():
    reward = pickle.loads(pickle.dumps(Reward("ACC@0.75", coords="0-1000")))
    assert reward.__name__ == "ACC@0.75_reward"
    assert reward(["[100, 100, 500, 500]"], solution=[TRUTH], width=640, height=480) == [1]
