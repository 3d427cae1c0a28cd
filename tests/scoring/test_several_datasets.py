"""RefCOCO, RefCOCO+ and RefCOCOg together give the papers' eight columns, however they come."""

import json

import pytest

from refeval import score
from tests.datasets.layouts import VAL, corners, write_hub
from tests.endpoint.models import says
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, refusal, save, warnings
from tests.servers import serving

ACC = "ACC@0.5"
ALL = "refcoco,refcoco+,refcocog"
SPLITS = [(name, split) for name in ("refcoco", "refcoco+") for split in ("val", "testA", "testB")]
SPLITS += [("refcocog", "val"), ("refcocog", "test")]
NAMES = [f"{name}/{split}" for name, split in SPLITS]
# The split in place n has 1 hit in n samples.
RATES = [1 / size for size in range(1, 9)]


def asked(place):
    """The data sets share their images and ids, and ask for other boxes."""
    box = [TRUTH[0] + place, *TRUTH[1:]]
    common = {"width": 640, "height": 480, "query": "the dog", "truth": box}
    return [common | {"id": n, "image": f"{n}.jpg"} for n in range(place + 1)]


def answered(place, *, with_truth=True, **more):
    rows = []
    for each in asked(place):
        rows.append(each | {"prediction": ELSEWHERE if each["id"] else each["truth"]} | more)
        if not with_truth:
            del rows[-1]["truth"]
    return rows


def eight_files(pattern="{}_{}.jsonl", **options):
    return [save(pattern.format(*names), answered(n, **options)) for n, names in enumerate(SPLITS)]


def in_one_file(**options):
    rows = []
    for place, (name, split) in enumerate(SPLITS):
        rows += answered(place, dataset=name, split=split, **options)
    return rows[::-1]


def assert_is_the_papers_row(run):
    assert [part.metrics[ACC].value for part in run.slices["split"].values()] == RATES
    assert run.average[ACC].value == pytest.approx(sum(RATES) / 8)


def test_one_file_with_a_dataset_column():
    assert_is_the_papers_row(score(in_one_file()))
    table = cli("score", save("p.jsonl", in_one_file()), "--format", "latex").stdout
    assert f"{ACC} & val & testA & testB & val & testA & testB & val & test & Avg" in table


@pytest.mark.parametrize("column", ["dataset", "split"])
def test_one_column_that_names_both(column):
    rows = []
    for place, (name, split) in enumerate(SPLITS):
        written = name.replace("refcoco", "RefCOCO").replace("+", "plus")
        rows += answered(place, **{column: f"{written}_{split}"})
    assert_is_the_papers_row(score(rows))
    chosen = score(rows, split="refcoco+/val,refcocog/test")
    assert chosen.average[ACC].value == (1 / 4 + 1 / 8) / 2


@pytest.mark.parametrize("pattern", ["{}_{}.jsonl", "out/{}/{}.jsonl"])
def test_eight_files(pattern):
    run = score(eight_files(pattern))
    assert list(run.slices["split"]) == NAMES
    assert_is_the_papers_row(run)


def test_eight_files_that_each_have_a_split_column():
    by_name = []
    by_column = []
    for place, (name, split) in enumerate(SPLITS):
        by_name.append(save(f"{name}_{split}.jsonl", answered(place, split=split)))
        by_column.append(save(f"{place}.jsonl", answered(place, split=split, dataset=name)))
    assert_is_the_papers_row(score(by_name))
    assert_is_the_papers_row(score(by_column))


@pytest.mark.parametrize("plus", ["+", "_plus"])
def test_eight_files_against_eight_of_truth(plus):
    for place, (name, split) in enumerate(SPLITS):
        save(f"truth/{name.replace('+', plus)}_{split}.jsonl", asked(place))
    files = eight_files(with_truth=False)
    assert_is_the_papers_row(score(files, "truth"))

    # A sample without an answer is a miss of its own split, however the truth spells that.
    save(files[3], answered(3, with_truth=False)[:-1])
    run = score(files, "truth")
    assert run.counts["missing"] == 1
    assert_is_the_papers_row(run)


def test_seven_files_have_no_average():
    run = score(eight_files()[:-1])
    assert run.average[ACC].value is None
    assert "lacks refcocog/test" in run.average_undefined


def test_a_split_is_asked_only_of_the_data_sets_that_have_it():
    assert_is_the_papers_row(score(eight_files(), split="val,testA,testB,test"))
    three_vals = score(eight_files(), split="val").average[ACC].value
    assert three_vals == pytest.approx((1 + 1 / 4 + 1 / 7) / 3)


@pytest.fixture
def fetched():
    catalogue = {}
    for place, (name, split) in enumerate(SPLITS):
        save(f"data/{name}/{split}.jsonl", asked(place))
        files = catalogue.setdefault(name, {"files": []})["files"]
        files.append({"name": f"{split}.jsonl", "split": split})
    return {"catalogue": catalogue, "data_dir": "data"}


def test_several_fetched_data_sets(fetched):
    for predictions in (eight_files(with_truth=False), in_one_file(with_truth=False)):
        run = score(predictions, dataset=ALL, **fetched)
        assert (run.dataset, warnings(run).count("nonstandard-split")) == (ALL, 8)
        assert "This refcoco+/testA has 5 expressions" in str(run.findings)
        assert_is_the_papers_row(run)
        vals = score(predictions, dataset=ALL, split="val", **fetched)
        assert vals.average[ACC].value == pytest.approx((1 + 1 / 4 + 1 / 7) / 3)


def test_a_named_data_set_without_predictions_leaves_no_average(fetched):
    run = score(eight_files(with_truth=False)[:6], dataset=ALL, **fetched)
    assert_says(run.average_undefined, "refcocog/val", "refcocog/test")


def test_one_data_set_takes_the_splits_of_all_the_files(fetched):
    run = score(eight_files(with_truth=False)[:3], dataset="refcoco", **fetched)
    assert run.average[ACC].value == pytest.approx(sum(RATES[:3]) / 3)


def test_rows_must_say_which_data_set_they_answer(fetched):
    message = refusal(answered(0, split="val"), dataset=ALL, **fetched)
    assert_says(message, "'val'", "refcoco+_testA.jsonl")
    assert "together" in refusal(answered(0), dataset="refcoco,voc", **fetched)


@pytest.mark.parametrize(
    ("flags", "splits", "is_defined"),
    [
        (["--split", "val,testA"], ["refcoco/val", "refcoco/testA", "refcocog/val"], True),
        ([], ["refcoco/val", "refcoco/testA", "refcocog/val", "refcocog/testA"], False),
    ],
)
def test_eval_with_several_data_sets(flags, splits, is_defined):
    own = {"local_path": write_hub()}
    arguments = json.dumps({"refcocog": own, "refcoco": own})
    with serving(says(str(corners(VAL[0])))) as server:
        summary = cli_json(
            *["eval", "--model", "m", "--api-url", server.url, "--mode", "bbox_rec", "--limit", 1],
            *["--datasets", "refcocog", "refcoco", "--dataset-args", arguments, *flags],
        )
    assert list(summary["slices"]["split"]) == splits
    assert (summary["average"][ACC]["value"] is not None) == is_defined
