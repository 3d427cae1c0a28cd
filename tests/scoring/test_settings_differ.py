"""`compare` and `report` name the settings by which runs were read differently."""

import pytest

from refeval import compare, run_task, score
from tests.datasets.layouts import write_hub
from tests.endpoint.models import says
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, findings, row
from tests.servers import serving

ROWS = [row(TRUTH, id=n) for n in range(8)]

each_command = pytest.mark.parametrize("command", ["compare", "report"])


def shown(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def save_run(name, rows=ROWS, **options):
    return score(rows, name=name, out=name, **options)


@each_command
def test_the_note_gives_each_runs_value(command):
    save_run("plain")
    save_run("resized", coords="qwen2.5-vl")
    assert_says(
        shown(command, "plain", "resized"),
        "note settings-differ",
        "coords is pixels in plain and qwen2.5-vl in resized",
        "max_pixels is not set in plain and 12845056 in resized",
    )


def test_settings_that_agree_are_not_named():
    result = compare(save_run("a"), save_run("b", prediction_format="xywh"))
    message = findings(result)["settings-differ"].message
    assert "differently: prediction_format is xyxy in a and xywh in b. " in message


@each_command
def test_one_odd_run_among_three_is_noticed(command):
    save_run("a")
    save_run("b")
    save_run("c", coords="qwen2.5-vl")
    expected = "coords is pixels in a, b and qwen2.5-vl in c"
    assert expected in shown(command, "a", "b", "c")


def test_spaces_that_were_guessed_differently_are_named_and_pass_strict():
    ratios = [row([0.1, 0.1, 0.5, 0.5], id=n) for n in range(8)]
    result = compare(save_run("a"), save_run("b", ratios), strict=True)
    assert "coords is pixels in a and 0-1 in b" in findings(result)["settings-differ"].message
    assert result.passed


def test_another_column_of_predictions_is_named():
    rows = [each | {"second_try": TRUTH} for each in ROWS]
    result = compare(save_run("a", rows), save_run("b", rows, field={"prediction": "second_try"}))
    assert "column is prediction in a and second_try in b" in result.findings[0].message


@each_command
@pytest.mark.parametrize(
    "options",
    [{}, {"coords": "pixels"}, {"seed": 7}, {"by": "width"}, {"require": "n>=1"}],
    ids=str,
)
def test_runs_that_were_read_alike_have_no_note(command, options):
    save_run("a")
    save_run("b", [*ROWS[1:], row(ELSEWHERE, id=0)], **options)
    text = shown(command, "a", "b")
    assert "87.50" in text
    assert "settings-differ" not in text


def test_a_saved_run_was_read_like_the_same_run_in_memory():
    run = save_run("a", input_size="640x480")
    assert compare("a", run).findings == []


@each_command
def test_asking_another_model_in_another_way_is_no_other_reading(command):
    asked = {"datasets": "refcoco", "mode": "bbox_rec", "split": "val", "local_path": write_hub()}
    with serving(says("[0.1, 0.1, 0.5, 0.5]")) as server:
        asked |= {"api_url": server.url, "limit": 2}
        run_task(asked | {"model": "small", "out": "a"})
        run_task(asked | {"model": "large", "out": "b", "generation_config": {"top_k": 5}})
    assert "settings-differ" not in shown(command, "a", "b")
    assert "settings-differ" not in shown(command, "a", "b/predictions.jsonl")
