"""gRefCOCO's masks: rows without a target, and the flag `pred_nt`."""

import json
from pathlib import Path

import numpy as np
import pytest

from examples.generate.segmentation import rle
from refeval import compare, load_run, score
from tests.helpers import assert_says, cli, cli_json, refusal, save, value

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)


def first(count):
    return np.arange(10).reshape(2, 5) < count


def pair(true, predicted, **more):
    return {"truth": rle(first(true)), "prediction": rle(first(predicted)), **more}


def by_the_official_rule(cases):
    """Score triples of a true mask, a predicted one and a flag as ReLA's evaluator does."""
    intersections, unions, ious, with_target, found, denied = 0, 0, [], [], [], []
    for true, predicted, flag in cases:
        says_none = not predicted.any() if flag is None else flag
        union = (true | predicted).sum()
        if true.any():
            intersection = 0 if says_none else (true & predicted).sum()
            intersections += intersection
            unions += union
            ious.append(intersection / union)
            with_target.append(intersection / union)
            found.append(not says_none)
        else:
            unions += 0 if says_none else union
            ious.append(float(says_none))
            denied.append(says_none)
    return {
        "cIoU": intersections / unions,
        "gIoU": np.mean(ious),
        **{f"P@{each}": np.mean(np.array(with_target) >= each) for each in THRESHOLDS},
        "N_acc": np.mean(denied),
        "T_acc": np.mean(found),
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("flags", [[True, False], [True, False, None], [None]])
def test_the_official_rule(seed, flags):
    chance = np.random.default_rng(seed)
    cases = []
    for _ in range(60):
        # Tenths of a full mask tie with the thresholds.
        true = first(chance.choice([0, 10, chance.integers(11)]))
        predicted = first(chance.choice([0, chance.integers(11), chance.integers(11)]))
        cases.append((true, np.roll(predicted, chance.integers(2)), chance.choice(flags)))
    rows = []
    for number, (true, predicted, flag) in enumerate(cases):
        truth = rle(true) if true.any() or number % 2 else []
        row = {"id": number, "truth": truth, "prediction": rle(predicted)}
        rows.append(row if flag is None else row | {"pred_nt": bool(flag)})

    official = by_the_official_rule(cases)
    metrics = score(rows, metrics=list(official)).metrics
    assert {name: each.value for name, each in metrics.items()} == pytest.approx(official)


def test_the_flag_is_an_answer_without_a_mask_and_beside_another_file_s_truth():
    truth = [{"id": 0, "mask": []}, {"id": 1, "mask": []}, {"id": 2, "mask": rle(first(5))}]
    predictions = [
        {"id": 0, "pred_nt": "True"},
        {"id": 1, "pred_nt": 0, "prediction": []},
        {"id": 2, "pred_nt": 1, "prediction": rle(first(5))},
    ]
    run = score(predictions, truth)
    assert [each.cause for each in run.outcomes] == [None, "no-target", "refused-or-empty"]
    assert run.counts["scored"] == 3


def test_a_flag_that_is_a_probability_is_refused():
    assert_says(refusal(save("p.jsonl", [pair(5, 5, pred_nt=0.7)])), "row 1", "pred_nt is 0.7")


def test_a_file_without_no_target_rows_has_no_trace_of_the_rule():
    run = score([pair(10, 5, pred_nt=False), pair(10, 0)])
    assert run.signature.startswith("mask|resize:none|n:2|")
    assert run.outcomes[0].tally == {
        "intersection": 5, "union": 10, "IoU": 0.5, "samples": 1, "P@0.5": 1,
        "~Dice": 2 / 3, "~with-Dice": 1,
    }  # fmt: skip
    assert value(score([pair(10, 10, pred_nt=True)]), "gIoU") == 0


def test_precision_is_undefined_without_a_target_even_after_saving():
    score([pair(0, 0)], out="run")
    assert value(load_run("run"), "P@0.5") is None
    assert cli("report", "run", "--format", "html").exit_code == 0


def save_by_the_first_rule(rows, folder):
    """Save a run as it was when a right "no target" counted as a hit in P@t."""
    score(rows, out=folder)
    outcomes = list(map(json.loads, Path(folder, "outcomes.jsonl").read_text().splitlines()))
    for outcome in outcomes:
        if outcome["tally"].pop("not-in-P", 0) and outcome["score"]:
            outcome["tally"] |= {f"P@{each}": 1 for each in THRESHOLDS}
    save(f"{folder}/outcomes.jsonl", outcomes)
    summary = json.loads(Path(folder, "run.json").read_text())
    summary["signature"] = summary["signature"].replace("|no_target:gres", "")
    for each in THRESHOLDS:
        hits = [outcome["tally"].get(f"P@{each}", 0) for outcome in outcomes]
        summary["metrics"][f"P@{each}"]["value"] = np.mean(hits)
    save(f"{folder}/run.json", summary)


def test_a_run_that_was_saved_by_the_first_rule_keeps_its_numbers():
    rows = [pair(0, 0, id=0, kind="a"), pair(10, 1, id=1, kind="a")]
    save_by_the_first_rule(rows, "old")
    save_by_the_first_rule(rows, "older")
    assert "50.00" in cli("report", "old", "--by", "kind").stdout
    compared = cli_json("compare", "old", "older", "--by", "kind")["comparisons"][0]
    assert compared["slices"]["kind"]["a"]["P@0.5"]["value"] == 0.5

    assert value(score(rows, out="new"), "P@0.5") == 0
    assert "different rules: no_target" in refusal("old", "new", using=compare)
