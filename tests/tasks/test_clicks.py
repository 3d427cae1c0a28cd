"""Clicks in the box task, answers that were taken back, and ScreenSpot's files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refeval import Reward, compare, score
from refeval.tasks.grounding.listed import read_all
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_READ
from tests.helpers import TRUTH, assert_says, cli, findings, refusal, row, save, value, warnings


def tool_call(*numbers):
    call = {"name": "computer_use", "arguments": {"action": "left_click", "coordinate": numbers}}
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


SYNTAXES = {
    "tool call": tool_call,
    "tool call with a box": lambda x, y: tool_call(x, y, x, y),
    "point_2d": '```json\n[{{"point_2d": [{}, {}], "label": "button 2"}}]\n```'.format,
    "ui-tars": "Thought: It is tab 2.\nAction: click(start_box='({},{})')".format,
    "ui-tars with tags": "click(start_box='<|box_start|>({},{})<|box_end|>')".format,
    "ui-tars with a box": "click(start_box='[{0}, {1}, {0}, {1}]')".format,
    "aguvis": "pyautogui.click(x={}, y={})".format,
    "CLICK": "The menu is at (3, 4), and the icon is below it. CLICK({}, {})".format,
    "prose": "The bar starts near (3, 4). The icon is at ({}, {}).".format,
    "half named": '{{"x":{},{}}}'.format,
    "molmo": '<point x="{}" y="{}" alt="tab 2">tab 2</point>'.format,
    "molmo2": '<points coords="1 1 {} {}">tab 2</points>'.format,
    "robopoint": "[({}, {})]".format,
}
# What each space writes for a point on a screen of 1400 x 700, whose sides Qwen2.5-VL keeps.
SCREEN = {"width": 1400, "height": 700}
EXTENTS = {
    "pixels": (1400, 700),
    "qwen2.5-vl": (1400, 700),
    "0-1": (1, 1),
    "0-100": (100, 100),
    "0-1000": (1000, 1000),
    "rex-omni": (999, 999),
    "0-1-or-1000": (1000, 1000),
    "robopoint": (1, 1),
}


@pytest.mark.parametrize("syntax", SYNTAXES)
@settings(max_examples=5)
@given(st.lists(st.tuples(st.integers(5, 1400), st.integers(5, 700)), min_size=1, max_size=8))
def test_round_trip(syntax, clicks):
    for coords, (across, down) in EXTENTS.items():
        written = [(round(x * across / 1400, 5), round(y * down / 700, 5)) for x, y in clicks]
        rows = [row(SYNTAXES[syntax](*click), **SCREEN) for click in written]
        for outcome, click in zip(score(rows, coords=coords).outcomes, clicks, strict=True):
            assert outcome.reading["point"] == pytest.approx(click, abs=0.01), coords


@pytest.mark.parametrize(
    ("reply", "coords", "point"),
    [
        ('[{"point": [250, 500], "label": "cup"}]', "gemini", [320, 120]),
        ("<|box_start|><333><666><|box_end|>", "auto", [640 / 3, 320]),
        ("<|box_start|><20><30><|box_end|>", "pixels", [20, 30]),
        (tool_call(100, 100, 200, 300), "pixels", [150, 200]),
        ("(0.5, 0.25)", "0-1-or-1000", [320, 120]),
        ("(500, 250)", "0-1-or-1000", [320, 120]),
        ("[(500, 250)]", "robopoint", [500, 250]),
    ],
)
def test_where_a_click_lands(reply, coords, point):
    assert score([row(reply)], coords=coords).outcomes[0].reading["point"] == pytest.approx(point)


@pytest.mark.parametrize(
    ("click", "hit"),
    [
        ((64, 48), 1),
        ((320, 240), 1),
        ((63.9, 100), 0),
        ((320.1, 100), 0),
        ((100, 47.9), 0),
        ((100, 240.1), 0),
    ],
)
def test_the_edges_are_inside(click, hit):
    assert value(score([row(f"click{click}")], coords="pixels"), "Center_ACC") == hit


@pytest.mark.parametrize(
    "reply",
    [
        "Perhaps [500, 400, 600, 450]. Action: click(100, 120)",
        "<think>I could click(500, 400).</think>click(100, 120)",
        "First click(500, 400)? No, that is the menu. click(100, 120)",
        f"The panel is at [500, 400, 600, 450].\n{tool_call(100, 120)}",
        "One icon is at (10, 20) and it is grey. The right one is at (100, 120).",
        "The box is at (5, 5). Move to (100, 120).",
        "Candidates are (500, 400) and (600, 450). The icon is at (100, 120).",
        "The bar spans [0, 0, 640, 20]. The icon lies lower, so click at (100, 120).",
        "CLICK(500, 400)? No. The right place is (100, 120).",
        "pyautogui.click(y=120, x=100)",
    ],
)
def test_the_closing_point_wins_over_a_draft(reply):
    assert score([row(reply)], coords="pixels").outcomes[0].reading["point"] == [100, 120]


@pytest.mark.parametrize(
    "reply",
    [
        "The tap(64,48),(320,240)",
        "The top left corner is (64, 48) and the bottom right corner is (320, 240).",
        "It runs from (64, 48) to (320, 240).",
        "The user would tap (10, 10) first. The button is [64, 48, 320, 240].",
        "[64, 48, 320, 240]. But there is no handle on it.",
        "[64, 48, 320, 240]. However, its tail is not in the image.",
        "[64, 48, 320, 240], but there is no other dog.",
        "There is no cat. The dog is [64, 48, 320, 240].",
        "[64, 48, 320, 240]. There are no people nearby.",
        "[64, 48, 320, 240], so no other dog is visible.",
        "It is (64, 48), (320, 240), with its middle at (192, 144).",
        "[400, 300, 600, 450]. No, that is wrong. It is [64, 48, 320, 240].",
    ],
)
def test_these_are_still_boxes(reply):
    assert score([row(reply)], coords="pixels").outcomes[0].reading["box"] == TRUTH


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Maybe [64, 48, 320, 240].</think>There is no dog in the image.",
        "<think>Maybe [64, 48, 320, 240].</think><answer>None</answer>",
        "<think>Maybe [64, 48, 320, 240].</think><answer>[]</answer>",
        "It could be [64, 48, 320, 240]. No, wait, there is no dog here.",
        "[64, 48, 320, 240]. Actually, I am unable to find it.",
        "[64, 48, 320, 240]. Hmm, that is a cat. There are no dogs in this picture.",
        "[64, 48, 320, 240]. But that is a cat. The image does not contain a dog.",
        "[64, 48, 320, 240]. No, that's a cat. I don't see any dog.",
        "[64, 48, 320, 240]. Actually, there isn't a dog.",
        "[64, 48, 320, 240]. But on closer look no dog is present.",
        "[64, 48, 320, 240]. The answer is: None",
        "[64, 48, 320, 240]. Sorry, I cannot locate the dog.",
        "Perhaps (200, 100). Actually, the button is not visible on this screen.",
        "<think>click(200, 100)</think>I cannot tell.",
    ],
)
def test_an_answer_that_was_taken_back_is_unparsed(reply):
    (outcome,) = score([row(reply)]).outcomes
    assert (outcome.status, outcome.cause) == ("unparsed", "refused-or-empty")


@pytest.mark.parametrize(
    "reply",
    [
        "It may be at (10, 20). Action: click(100, 1",
        "pyautogui.click(x=0.5, y=0.2",
        '<point x="50" y="2',
        "<|box_start|><100><100>",
    ],
)
def test_a_click_that_was_cut_off_is_not_guessed(reply):
    (outcome,) = score([row(reply)]).outcomes
    assert (outcome.status, outcome.cause) == ("unparsed", "cut-off")


@pytest.mark.parametrize(("length", "status"), [(120, "unparsed"), (121, "scored")])
def test_the_length_of_an_unfinished_action(length, status):
    reply = "Perhaps [64, 48, 320, 240]. " + "click(100,".ljust(length)[:-1] + "1"
    assert score([row(reply)]).outcomes[0].status == status


@pytest.mark.parametrize(("clicks", "headline"), [(3, "Center_ACC"), (2, "ACC@0.5")])
@pytest.mark.parametrize("click", ["click(100, 120)", [100, 120, 100, 120]])
def test_the_headline_follows_most_answers(click, clicks, headline):
    rows = [row(click)] * clicks + [row(TRUTH)] * (4 - clicks)
    assert score(rows).headline == headline


def test_tables_of_clicks_leave_out_what_needs_a_box():
    rows = [row(f"click({100 * n}, 120)", id=n, split=f"s{n % 2}") for n in range(1, 5)]
    save("a.jsonl", rows)
    save("b.jsonl", rows)
    for command in (["score", "a.jsonl"], ["report", "a.jsonl", "b.jsonl"]):
        assert_says(cli(*command).stdout, "Center_ACC", "75.00")
        assert "ACC@0.5" not in cli(*command).stdout
    assert "ACC@0.5" not in cli("compare", "a.jsonl", "b.jsonl").stdout
    assert "ACC@0.5" not in cli("score", "a.jsonl", "--format", "html").stdout
    assert compare("a.jsonl", "b.jsonl").headline == "Center_ACC"


def test_tables_of_boxes_show_the_metrics_that_were_asked_for():
    shown = cli("score", save("a.jsonl", [row(TRUTH)]), "--metrics", "mAcc,ACC@0.3").stdout
    assert_says(shown, "mAcc ", "ACC@0.3 ", "ACC@0.5 ")
    assert "Center_ACC" not in shown


def screenspot_pro(number, **more):
    place = {"bbox": [1000, 500, 1040, 520], "instruction": f"open {number}"}
    kinds = {"group": "Dev", "ui_type": ("text", "icon")[number % 2], "platform": "linux"}
    return {"id": f"app_{number}", **place, **kinds, **more}


def test_screenspot_pros_annotations_are_corners_with_a_size():
    annotations = [
        screenspot_pro(n, img_filename=f"{n}.png", img_size=[2000, 1000]) for n in range(4)
    ]
    clicks = ["(510, 510)", "(510, 510)", "(510, 510)", "(530, 510)"]
    replies = [{"id": f"app_{n}", "prediction": click} for n, click in enumerate(clicks)]
    run = score(replies, save("app.json", annotations), coords="0-1000", by="group+ui_type")
    slices = run.slices["group+ui_type"]
    assert {name: value(part, "Center_ACC") for name, part in slices.items()} == {
        "Dev+text": 1,
        "Dev+icon": 0.5,
    }


@pytest.mark.parametrize(("recorded", "differs"), [("wrong", False), ("correct", True)])
def test_screenspot_pros_results_are_scored_by_their_pixels(recorded, differs):
    details = [
        screenspot_pro(0, raw_response=tool_call(3, 4), pred=[1040, 520], correctness="correct"),
        screenspot_pro(1, raw_response=tool_call(3, 4), pred=[1041, 520], correctness=recorded),
        screenspot_pro(2, raw_response="?", pred=None, correctness="wrong_format"),
    ]
    run = score(save("results.json", {"details": details, "metrics": {}}))
    assert value(run, "Center_ACC") == pytest.approx(1 / 3)
    assert ("recorded-score-differs" in findings(run)) == differs


def screenspot(number, **more):
    place = {"img_filename": f"{number}.png", "bbox": [100, 50, 200, 100]}
    return {**place, "instruction": f"open {number}", "data_type": "icon", **more}


def test_screenspots_annotations_are_a_corner_and_a_size():
    annotations = save("screenspot_web.json", [screenspot(n) for n in range(2)])
    replies = [
        {"img_filename": f"{n}.png", "instruction": f"open {n}", "prediction": click}
        for n, click in enumerate(["(300, 150)", "(301, 150)"])
    ]
    run = score(replies, annotations)
    assert [outcome.score for outcome in run.outcomes] == [1, 0]


def test_ugrounds_clicks_are_on_a_scaled_screenshot():
    rows = [
        screenspot(0, output="(150, 75)", scale=0.5),
        screenspot(1, output="(150, 75)", scale=2),
    ]
    run = score(save("answers.jsonl", rows))
    assert [outcome.score for outcome in run.outcomes] == [1, 0]
    assert warnings(run) == []


@pytest.mark.parametrize(
    "piece",
    [
        *("click(", "click(1", "tap (1, ", "start_box", '"coordinate": [', "action", "(1, 2) "),
        *("<point ", '<points coords="1 ', "<|box_start|><1>", "x=1, ", "[[1,2,3,4;", "(1) no, "),
        *("Thought: ", "<think>", "<answer>", '{"thinking": ', "(1, 2) to ", "but there is "),
    ],
)
def test_a_model_that_repeats_itself_is_read_to_the_end(piece):
    # A pattern that is quadratic would take minutes on each of these.
    reply = piece * (60_000 // len(piece))
    assert read_answer(reply + "<answer>[64, 48, 320, 240]</answer>")[0] >= FIRST_READ
    assert read_all(reply, "boxes")
    assert read_all(reply, "points")
    assert Reward()([reply], solution=[[600, 400, 640, 480]]) == [0]


def test_the_task_that_eval_calls_click_is_pointed_to():
    rows = [{"prediction": "click(30, 30)", "truth": [10, 10, 50, 50]}]
    assert "A click is scored by the task box" in refusal(rows, task="click")
