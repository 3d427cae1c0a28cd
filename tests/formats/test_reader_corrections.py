"""Inputs that look like something else, and settings that must not be lost without a word."""

import pytest

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, cli, findings, row, save, value

TRUTHS = [{"id": name, "truth": TRUTH} for name in ("a", "b", "total")]
ANSWERS = [{"id": name, "prediction": TRUTH} for name in ("a", "b")]


@pytest.mark.parametrize("place", [0, 2])
def test_an_unanswered_sample_called_total_is_kept(place):
    rows = [*ANSWERS[:place], {"id": "total", "prediction": None}, *ANSWERS[place:]]
    run = score(save("p.jsonl", rows), TRUTHS)
    assert (run.counts["unparsed"], run.counts["missing"]) == (1, 0)
    assert value(run, "ACC@0.5") == 2 / 3
    assert "not-a-sample" not in findings(run)


def test_the_same_row_with_a_figure_is_one_of_totals():
    rows = [*ANSWERS, {"id": "total", "prediction": None, "accuracy": 1.0}]
    run = score(save("p.jsonl", rows), TRUTHS[:2])
    assert (run.counts["total"], value(run, "ACC@0.5")) == (2, 1)
    assert "total" in findings(run)["not-a-sample"].message


@pytest.mark.parametrize("words", [["été"], ["à", "où"], ["Öl", "süß", "né"]], ids=" ".join)
def test_short_accented_words_in_windows_1252_read_as_in_utf_8(words):
    queries = words * 30
    text = "query,prediction,truth\n"
    for number, query in enumerate(queries):
        text += f'{query},"{ELSEWHERE if number % 5 == 0 else TRUTH}","{TRUTH}"\n'
    runs = [score(save(f"{name}.csv", text.encode(name))) for name in ("cp1252", "utf-8")]
    for run in runs:
        assert [each.query for each in run.outcomes] == queries
        assert value(run, "ACC@0.5") == 4 / 5
    assert runs[0].signature == runs[1].signature
    assert ["encoding-guessed" in findings(run) for run in runs] == [True, False]


def test_under_evalscopes_protocol_input_size_scales_pixels_and_leaves_ratios():
    # The truth reaches from a tenth to a half of the image.
    rows = [row("[84, 84, 420, 420]"), row("[0.1, 0.1, 0.5, 0.5]")]
    run = score(rows, protocol="evalscope", input_size=840)
    assert value(run, "IoU") == pytest.approx(1)
    assert "unused-setting" not in findings(run)


def test_under_a_protocol_of_ratios_input_size_is_named_as_unused():
    run = score([row("[0.1, 0.1, 0.5, 0.5]")], protocol="lmms-eval", input_size=840)
    assert value(run, "IoU") == pytest.approx(1)
    assert "input_size has no effect" in findings(run)["unused-setting"].message


@pytest.mark.parametrize("size", [840, [840, 840]], ids=str)
def test_a_column_called_input_size_is_neither_the_setting_nor_the_images_size(size):
    rows = [row(reply, input_size=size) for reply in (str(TRUTH), "[0.1, 0.1, 0.5, 0.5]")]
    run = score(save("p.jsonl", rows), protocol="evalscope")
    assert value(run, "IoU") == pytest.approx(1)
    assert "input_size" not in run.settings


def test_compare_names_images_as_unused_and_goes_on():
    files = save("a.jsonl", [row(TRUTH)] * 2), save("b.jsonl", [row(TRUTH), row(ELSEWHERE)])
    save("pictures/a.jpg", b"")
    result = cli("compare", *files, "--set", "images=pictures")
    assert result.exit_code == 0
    assert "images has no effect" in result.stderr
    assert "-50.00" in result.stdout
