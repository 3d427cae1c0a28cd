"""A Run and a Scorer as a notebook and a training loop use them."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

import refeval
from refeval import RefevalError, Scorer, load_run, score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, findings, refusal, row, save, value
from tests.reports.pages import TASKS, cards_in

ROWS = [row(TRUTH, id="a", kind="<b>$x$"), row(ELSEWHERE, id="b", kind="y"), row("?", id="c")]


def scored_files(task):
    cli("score", *TASKS[task], "--write-config", "c.yaml")
    return score(config="c.yaml", write_config=None)


@pytest.mark.parametrize("task", TASKS)
def test_a_run_of_any_task_pickles_saves_and_makes_a_frame(task):
    run = scored_files(task)
    run.save("run")
    for other in (pickle.loads(pickle.dumps(run)), pickle.loads(pickle.dumps(load_run("run")))):
        assert json.dumps(other.summary()) == json.dumps(run.summary())
        assert refeval.report(other, export="csv") == refeval.report("run", export="csv")
        assert len(cards_in(refeval.report(other, format="html"))) == len(run.outcomes)
    assert len(pandas.DataFrame(run.samples())) == run.counts["total"]


def test_a_run_of_arrays_and_odd_objects_pickles_without_them():
    pixels = np.eye(100, dtype=int)
    run = score([{"prediction": pixels, "truth": pixels, "hook": lambda: None}], task="mask")
    content = pickle.dumps(run)
    assert len(content) < pixels.size
    assert pickle.loads(content).outcomes[0] == copy.deepcopy(run).outcomes[0] == run.outcomes[0]


def test_the_frame_has_a_column_for_each_number_with_its_zeros():
    frame = pandas.DataFrame(score(ROWS).samples())
    assert (frame["ACC@0.5"].tolist(), frame["IoU"].mean()) == ([1, 0, 0], 1 / 3)


def test_a_cell_shows_the_tables_and_users_text_stays_text():
    html = score(ROWS, by="kind")._repr_html_()
    assert_says(html, "<td><b>33.33</b></td>", "&lt;b&gt;$x$", "mathjax_ignore")
    assert "<style" not in html


@pytest.mark.parametrize(
    "output_format", ["table", "json", "markdown", "csv", "latex", "junit", "html"]
)
def test_report_gives_what_the_command_prints(output_format):
    run = score(save("p.jsonl", ROWS))
    printed = cli("report", "p.jsonl", "--format", output_format).stdout
    assert refeval.report(run, format=output_format) == printed


def test_report_logs_the_warnings_that_a_table_has_no_place_for(caplog):
    table = refeval.report(score(ROWS), score(ROWS[:2]), format="latex", names=["A", "B"])
    assert ("signatures-differ" in table, "signatures-differ" in caplog.text) == (False, True)


def test_save_replaces_only_our_own_and_leaves_no_stale_config():
    run = score(ROWS, out="run")
    run.save("run")
    assert Path("run/config.yaml").exists()
    score(ROWS[:1]).save("run")
    assert (len(load_run("run").outcomes), Path("run/config.yaml").exists()) == (1, False)
    save("mine/run.json", "{}")
    assert "will not replace" in refusal("mine", using=run.save)


@pytest.mark.parametrize(
    ("arguments", "file", "line"),
    [
        (
            lambda: [save("a, b.jsonl", f"{json.dumps(ROWS[0])}\n{{oops\n{json.dumps(ROWS[1])}\n")],
            "a, b.jsonl",
            2,
        ),
        (lambda: ["absent.jsonl"], "absent.jsonl", None),
        (lambda: [[row(TRUTH), row(TRUTH, truth="?")]], None, None),
        (
            lambda: [[{"prediction": [[1]], "truth": str(save("x.png", "?").absolute())}]],
            "x.png",
            None,
        ),
    ],
)
def test_an_error_has_its_file_line_and_remedy(arguments, file, line):
    with pytest.raises(RefevalError) as caught:
        score(*arguments())
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file and Path(error.file).name, error.line) == (file, line)
    assert error.remedy
    assert str(error).endswith(error.remedy)


def test_a_limit_keeps_its_remedy_where_the_file_is_added():
    Image.new("L", (9, 9)).save("a.png")
    with pytest.raises(RefevalError) as caught:
        score("a.png", "a.png", max_image_pixels=80)
    assert (Path(caught.value.file).name, "max_image_pixels=N" in caught.value.remedy) == (
        "a.png",
        True,
    )


# A Scorer in a loop.

LABELS = np.array([[[0, 1]], [[1, 1]], [[0, 0]]])
PREDICTED = np.array([[[0, 0]], [[1, 1]], [[0, 0]]])
# The first image's 1 is taken for 0: 3 of 4 pixels of class 0, and 2 of 3 of class 1.
MIOU = (3 / 4 + 2 / 3) / 2


def on_two_ranks(*, with_ids):
    """What all_gather_object gives. The sampler repeats the first image, to fill its batch."""
    scorers = []
    for rows in ([0, 2], [1, 0]):
        scorers.append(Scorer(classes=2))
        scorers[-1].update(PREDICTED[rows], LABELS[rows], **({"id": rows} if with_ids else {}))
    return scorers[0], pickle.loads(pickle.dumps(scorers))


def test_merging_the_gathered_list_adds_nothing_twice():
    own, gathered = on_two_ranks(with_ids=False)
    assert own.merge(gathered).merge(gathered).merge(own).result().counts["total"] == 4
    assert "is no Scorer" in refusal([own, None], using=own.merge)


def test_a_samplers_padding_counts_once():
    own, gathered = on_two_ranks(with_ids=True)
    run = own.merge(gathered).result()
    assert (run.counts["total"], value(run, "mIoU")) == (3, pytest.approx(MIOU))
    assert findings(run)["repeated-rows"].level == "note"
    assert_says(findings(run)["repeated-rows"].message, "1 image", ": 0.", "DistributedSampler")


@pytest.mark.parametrize(("again", "level"), [(2, "note"), (3, "warning")])
def test_a_second_epoch_without_reset_is_warned_of(again, level):
    scorer = Scorer(classes=2)
    scorer.update(PREDICTED, LABELS, id=[0, 1, 2])
    scorer.update(LABELS[:again], LABELS[:again], id=list(range(again)))
    assert (findings(scorer.result())["repeated-rows"].level, value(scorer.result(), "mIoU")) == (
        level,
        1,
    )
    scorer.reset()
    scorer.update(PREDICTED, LABELS, id=[0, 1, 2])
    assert "repeated-rows" not in findings(scorer.result())
    assert value(scorer.result(), "mIoU") == pytest.approx(MIOU)


def test_an_id_with_another_label_or_class_is_no_repeat():
    scorer = Scorer(classes=2)
    scorer.update(PREDICTED, LABELS, id=0)
    assert "the id 0 came with two different labels" in refusal(using=scorer.result)
    episodes = Scorer("fewshot")
    episodes.update(np.ones((2, 1, 2), int), np.array([[[1, 2]]] * 2), id=7, class_id=[1, 2])
    assert "repeated" in refusal(using=episodes.result)


def test_a_scorer_takes_a_config():
    scorer = Scorer(config=save("c.yaml", "task: mask\nname: mine\n"), name="yours")
    scorer.update(PREDICTED, LABELS)
    assert (scorer.result().task, scorer.result().name) == ("mask", "yours")


def test_a_config_that_is_no_path():
    assert "**config" in refusal(using=Scorer, config={"classes": 2})


@pytest.mark.parametrize(("ids", "is_warned"), [([0, 1, 0], True), ([0, 1, 2], False)])
def test_repeats_under_ids_for_id_are_pointed_out(ids, is_warned):
    scorer = Scorer(classes=2)
    scorer.update(np.ones((3, 2, 2), int), np.ones((3, 2, 2), int), ids=ids)
    assert ("repeated-rows" in findings(scorer.result())) == is_warned


def test_a_metrics_column_is_empty_where_a_sample_does_not_count():
    rows = [
        {"prediction": "There is none.", "truth": []},
        {"prediction": str(TRUTH), "truth": [TRUTH]},
        {"prediction": str(ELSEWHERE), "truth": [TRUTH]},
    ]
    samples = score(rows, task="multibox").samples()
    assert [each["N_acc"] for each in samples] == [1, None, None]
    assert [each["Any_ACC"] for each in samples] == [None, 1, 0]


@pytest.mark.parametrize("task", TASKS)
def test_the_mean_of_a_metrics_column_is_the_metric(task):
    run = scored_files(task)
    frame = pandas.DataFrame(run.samples())
    for name in run.metrics.keys() & set(frame):
        assert frame[name].mean() == pytest.approx(value(run, name)), name


def test_a_frames_named_index_is_a_column():
    replies = pandas.DataFrame({"id": ["b", "a"], "prediction": [str(ELSEWHERE), str(TRUTH)]})
    truths = pandas.DataFrame({"id": ["a", "b"], "truth": [TRUTH, ELSEWHERE]})
    assert value(score(replies.set_index("id"), truths.set_index("id")), "IoU") == 1


def test_a_comparison_shows_itself_and_is_reported():
    old = save("old.jsonl", [row(ELSEWHERE, id=n) for n in range(3)])
    new = save("new.jsonl", [row(TRUTH, id=n) for n in range(3)])
    comparison = pickle.loads(pickle.dumps(refeval.compare(old, new)))
    assert_says(comparison._repr_html_(), "<table", "+100.00")
    for form in ("markdown", "json", "html"):
        printed = cli("compare", old, new, "--format", form).stdout
        assert refeval.report(comparison, format=form) == printed
    assert comparison.summary() == json.loads(refeval.report(comparison, format="json"))
