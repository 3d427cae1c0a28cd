"""The misreading drill: generated runs of three strengths, each spoiled in every way that we know.

A spoiled run must get the right number or a warning, and its advice must lead to the right number.
`python -m tests.drill SEEDS` prints the rates. The right number is that of the unspoiled run.
"""

# ruff: noqa: T201
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from examples.generate.segmentation import rle
from refeval import RefevalError, score
from refeval.formats.masks import read_geometry
from refeval.tasks.judge.checks import DIMENSIONS
from tests import numbering_drill

# The share of the samples that each model gets about right.
STRENGTHS = {"strong": 0.9, "middling": 0.5, "weak": 0.2}
SIZES = [(640, 480), (640, 427), (500, 375), (480, 640), (427, 640)]
SCREENS = [(1920, 1080), (2560, 1440), (3840, 2160)]


# Runs.


def random_box(chance, width, height, least, most):
    size = chance.uniform(least, most, 2) * [width, height]
    corner = chance.uniform(0, 1, 2) * ([width, height] - size)
    return np.r_[corner, corner + size]


def box_run(chance, skill):
    rows = []
    for number in range(300):
        width, height = SIZES[number % len(SIZES)]
        truth = random_box(chance, width, height, 0.1, 0.45)
        answer = random_box(chance, width, height, 0.1, 0.45)
        if chance.random() < skill:
            answer = truth + chance.normal(0, 0.03, 4) * np.tile(truth[2:] - truth[:2], 2)
        answer = answer.clip(0, [width, height] * 2)
        size = {"width": width, "height": height}
        rows.append({"truth": truth.tolist(), "prediction": answer.tolist(), **size})
    return rows


def click_run(chance, skill):
    rows = []
    for number in range(300):
        width, height = SCREENS[number % len(SCREENS)]
        truth = random_box(chance, width, height, 0.02, 0.08)
        target = truth if chance.random() < skill else random_box(chance, width, height, 0, 0.01)
        click = target[:2] + chance.uniform(0.2, 0.8, 2) * (target[2:] - target[:2])
        size = {"width": width, "height": height}
        rows.append({"truth": truth.tolist(), "prediction": click.tolist(), **size})
    return rows


def multibox_run(chance, skill):
    rows = []
    for group in zip(box_run(chance, skill), box_run(chance, skill), strict=True):
        objects = group[: chance.integers(3)]
        truths = [each["truth"] for each in objects]
        answers = [each["prediction"] for each in objects]
        rows.append(group[0] | {"truth": truths, "prediction": answers})
    return rows


def point_run(chance, skill):
    rows = []
    for _ in range(300):
        truth = random_box(chance, 64, 48, 0.15, 0.3)
        target = truth if chance.random() < skill else random_box(chance, 64, 48, 0.15, 0.3)
        points = target[:2] + chance.uniform(0.2, 0.8, (2, 2)) * (target[2:] - target[:2])
        mask = rle(rectangle(truth))
        rows.append(
            {"truth": mask, "prediction": (10 * points).tolist(), "width": 640, "height": 480}
        )
    return rows


def caption_run(chance, skill):
    def sentence(scene, fidelity):
        words = [word if chance.random() < fidelity else chance.integers(400) for word in scene]
        return "a w{} w{} is w{} near the w{} w{}".format(*words)

    rows = []
    for _ in range(60):
        scene = chance.integers(400, size=5)
        references = [sentence(scene, 0.7) for _ in range(3)]
        rows.append({"references": references, "prediction": sentence(scene, skill)})
    return rows


def rectangle(box):
    mask = np.zeros((48, 64), dtype=bool)
    x1, y1, x2, y2 = np.round(box).astype(int).clip(0)
    mask[y1:y2, x1:x2] = True
    return mask


def object_masks(chance, skill):
    truth = random_box(chance, 64, 48, 0.15, 0.4)
    answer = random_box(chance, 64, 48, 0.15, 0.4)
    if chance.random() < skill:
        answer = truth + chance.normal(0, 0.7, 4)
    return rectangle(truth), rectangle(answer)


def mask_run(chance, skill):
    pairs = [object_masks(chance, skill) for _ in range(80)]
    return [{"truth": rle(truth), "prediction": rle(answer)} for truth, answer in pairs]


def fewshot_run(chance, skill):
    rows = []
    for number in range(80):
        truth, answer = object_masks(chance, skill)
        index = 1 + number % 5
        label = np.uint8(truth) * index
        label[0, 0] = 255
        rows.append({"truth": label, "prediction": np.uint8(answer), "class": index})
    return rows


def semantic_run(chance, skill):
    rows = []
    for _ in range(60):
        label = np.zeros((48, 64), dtype=np.uint8)
        prediction = label.copy()
        for index in chance.choice(np.arange(1, 6), 2, replace=False):
            truth, answer = object_masks(chance, skill)
            label[truth] = index
            prediction[answer] = index
        rows.append({"truth": label, "prediction": prediction})
    return rows


def judge_run(chance, skill):
    rows = []
    for number in range(40):
        verdict = "pass" if chance.random() < skill else "fail"
        check = {
            "id": "1",
            "dimension": DIMENSIONS[0],
            "question": "Is it there?",
            "verdict": verdict,
        }
        rows.append({"query": f"object {number}", "checks": [check]})
    return rows


# Ways to spoil them. Each takes the rows and gives new ones.


def each_answer(change):
    """Make a spoiler that gives each box or point, as an array, and the image size to `change`."""

    def spoiled(answer, row):
        if np.ndim(answer) == 2 or not answer:
            return [spoiled(each, row) for each in answer]
        size = np.resize([row["width"], row["height"]], len(answer))
        return change(np.array(answer), size).tolist()

    return each_row(lambda row: row | {"prediction": spoiled(row["prediction"], row)})


def each_row(change):
    return lambda rows: [change(row) for row in rows]


def renamed(row, **names):
    return {names.get(key, key): value for key, value in row.items()}


def y_first(answer):
    return answer.reshape(-1, 2)[:, ::-1].ravel()


def as_sizes(box):
    return np.r_[box[:2], box[2:] - box[:2]]


def one_row_late(rows):
    return [row | {"prediction": rows[at - 1]["prediction"]} for at, row in enumerate(rows)]


def in_last(share, spoil):
    """Make a spoiler of only the last rows."""

    def spoil_part(rows):
        start = round(len(rows) * (1 - share))
        return rows[:start] + spoil(rows)[start:]

    return spoil_part


def in_one_split(spoil):
    """Make a spoiler of every third row, which is a split of its own."""

    def spoil_split(rows):
        pairs = enumerate(zip(rows, spoil(rows), strict=True))
        return [
            row | {"split": "val"} if at % 3 else spoiled | {"split": "test"}
            for at, (row, spoiled) in pairs
        ]

    return spoil_split


def truth_copied(row):
    """Put the truth where a file for fine-tuning has it, and the model's answer beside it."""
    return renamed(row, prediction="pred_bbox") | {"response": str(row["truth"])}


def wrong_column(name):
    """Move the answers to another column, and put another run's, for other samples, in theirs."""

    def spoil(rows):
        pairs = zip(rows, reversed(rows), strict=True)
        return [
            row | {name: row["prediction"], "prediction": other["prediction"]}
            for row, other in pairs
        ]

    return spoil


def appended(rows):
    """Put a run that was broken off before the whole one, with no ids."""
    rows = [{key: value for key, value in row.items() if key != "id"} for row in rows]
    return rows[: len(rows) // 2] + rows


def appended_and_renumbered(rows):
    return [row | {"id": number} for number, row in enumerate(appended(rows))]


def padded(rows):
    """Fill the last batch with the first rows, as a distributed sampler does."""
    rows = [{key: value for key, value in row.items() if key != "id"} for row in rows]
    return rows + rows[:3]


def with_sides_swapped(rows):
    rows = each_answer(lambda answer, size: answer / size)(rows)
    return [row | {"width": row["height"], "height": row["width"]} for row in rows]


def with_size_column(order):
    def change(row):
        size = [row["width"], row["height"]][::order]
        return {key: row[key] for key in row.keys() - {"width", "height"}} | {"img_size": size}

    return lambda rows: each_row(change)(each_answer(lambda answer, size: answer / size)(rows))


def row_per_reference(rows):
    return [
        {"image": row["image"], "prediction": row["prediction"], "reference": reference}
        for row in rows
        for reference in row["references"]
    ]


def reference_columns(row):
    columns = {f"ref_{number}": text for number, text in enumerate(row["references"], 1)}
    return {"id": row["id"], "prediction": row["prediction"], **columns}


def renumbered(values):
    return each_row(lambda row: row | {"prediction": np.uint8(values)[row["prediction"]]})


def inverted_rle(row):
    from pycocotools import mask

    return row | {"prediction": rle(mask.decode(row["prediction"]) == 0)}


def each_map(change):
    return each_row(lambda row: row | {"prediction": change(row["prediction"])})


def each_mask(change):
    """Make a spoiler that gives each predicted RLE, as pixels, to `change`."""
    return each_map(lambda mask: change(read_geometry(mask, None).pixels()))


def with_a_worse_candidate(rows):
    spoiled = []
    for row, other in zip(rows, reversed(rows), strict=True):
        candidates = [other["prediction"] | {"score": 0.1}, row["prediction"] | {"score": 0.9}]
        spoiled.append(row | {"prediction": candidates})
    return spoiled


OF_PIXELS = {
    "transposed": each_map(np.transpose),
    "upside down": each_map(np.flipud),
    "mirrored": each_map(np.fliplr),
}
OF_ORDER = {"one row late": one_row_late, "late from the middle": in_last(0.5, one_row_late)}
OF_REPEATS = {
    "appended": appended,
    "appended and renumbered": appended_and_renumbered,
    "restarted": lambda rows: rows[: len(rows) // 3] + rows,
    "padded": padded,
}
OF_PLACES = {
    "0-1": each_answer(lambda answer, size: answer / size),
    "0-100": each_answer(lambda answer, size: 100 * answer / size),
    "0-1000": each_answer(lambda answer, size: 1000 * answer / size),
    "y first": each_answer(lambda answer, size: y_first(answer)),
    "y first in 0-1000": each_answer(lambda answer, size: y_first(1000 * answer / size)),
    "a square input": each_answer(lambda answer, size: 448 * answer / size),
    "padded 0-1": each_answer(lambda answer, size: (answer + (max(size) - size) / 2) / max(size)),
    "sides swapped": with_sides_swapped,
    "size column": with_size_column(1),
    "size column, height first": with_size_column(-1),
    "wrong column": wrong_column("pred_point"),
    **OF_ORDER,
    **OF_REPEATS,
}
OF_PLACES["a split y first"] = in_one_split(OF_PLACES["y first"])
OF_PLACES["a shard in 0-1000"] = in_last(0.2, OF_PLACES["0-1000"])
OF_BOXES = OF_PLACES | {
    "wrong column": wrong_column("pred_bbox"),
    "xywh": each_answer(lambda box, size: as_sizes(box)),
    "xywh in 0-1000": each_answer(lambda box, size: as_sizes(1000 * box / size)),
    "cxcywh": each_answer(lambda box, size: np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]]),
    "truth in xywh": each_row(
        lambda row: row | {"truth": as_sizes(np.array(row["truth"])).tolist()}
    ),
    "truth copied": each_row(truth_copied),
}
OF_BOXES["a shard in xywh"] = in_last(0.2, OF_BOXES["xywh"])
OF_SETS = OF_PLACES | {name: OF_BOXES[name] for name in ("wrong column", "xywh", "cxcywh")}
OF_SETS["truth in xywh"] = each_row(
    lambda row: row | {"truth": [as_sizes(np.array(box)).tolist() for box in row["truth"]]}
)
OF_CAPTIONS = {
    "joined by |": each_row(lambda row: row | {"references": " | ".join(row["references"])}),
    "joined by lines": each_row(lambda row: row | {"references": "\n".join(row["references"])}),
    "joined as prose": each_row(lambda row: row | {"references": ". ".join(row["references"])}),
    "printed by numpy": each_row(
        lambda row: row | {"references": str(np.array(row["references"]))}
    ),
    "a column each": each_row(reference_columns),
    "a row each": row_per_reference,
    "markers": each_row(lambda row: row | {"prediction": f"startseq {row['prediction']} endseq"}),
    "wrong column": wrong_column("generated_caption"),
    **OF_ORDER,
    **OF_REPEATS,
}
OF_MASKS = {
    "inverted": each_row(inverted_rle),
    "transposed": each_mask(lambda mask: rle(mask.T)),
    "upside down": each_mask(lambda mask: rle(mask[::-1])),
    "mirrored": each_mask(lambda mask: rle(mask[:, ::-1])),
    "row-major": each_mask(lambda mask: rle(mask.T) | {"size": list(mask.shape)}),
    "width first": each_map(lambda mask: mask | {"size": mask["size"][::-1]}),
    "candidates": with_a_worse_candidate,
    "wrong column": wrong_column("final_mask"),
    **OF_ORDER,
    **OF_REPEATS,
}
OF_EPISODES = OF_PIXELS | {"inverted": renumbered([1, 0]), **OF_ORDER}
OF_LABEL_MAPS = OF_PIXELS | {
    "background as 255": renumbered([255, 1, 2, 3, 4, 5]),
    "lowered in a byte": renumbered([255, 0, 1, 2, 3, 4]),
    "counted from 1": renumbered([1, 2, 3, 4, 5, 6]),
    "background last": renumbered([5, 0, 1, 2, 3, 4]),
    "two swapped": renumbered([0, 2, 1, 3, 4, 5]),
    "another order": renumbered([0, 3, 5, 1, 2, 4]),
    "wrong column": wrong_column("final_mask"),
    **OF_ORDER,
}
OF_PARTS = ("late from the middle", "a split y first", "a shard in 0-1000", "a shard in xywh")
# No setting can mend these, so a warning is all that can be asked.
BEYOND_ADVICE = ("one row late", "inverted", *OF_PARTS)


class Kind(NamedTuple):
    run: Callable
    spoilers: dict
    settings: dict = {}


KINDS = {
    "box": Kind(box_run, OF_BOXES),
    "click": Kind(click_run, OF_PLACES),
    "multibox": Kind(multibox_run, OF_SETS),
    "point": Kind(point_run, OF_PLACES),
    "caption": Kind(caption_run, OF_CAPTIONS, {"metrics": "Bleu_1,ROUGE_L,CIDEr"}),
    "mask": Kind(mask_run, OF_MASKS),
    "fewshot": Kind(fewshot_run, OF_EPISODES, {"task": "fewshot"}),
    "semantic": Kind(semantic_run, OF_LABEL_MAPS, {"classes": 6}),
    "judge": Kind(judge_run, {"appended": appended}),
}


# The trial.


@cache
def clean(kind, strength, seed):
    """Give a model's rows, and their run."""
    rows = KINDS[kind].run(np.random.default_rng(seed), STRENGTHS[strength])
    rows = [{"id": number, "image": f"{number}.jpg"} | row for number, row in enumerate(rows)]
    return rows, score(rows, **KINDS[kind].settings)


def sorted_by_score(kind, strength, seed):
    """Give the run of a clean file that has its worst rows first, as a split of their own."""
    rows, run = clean(kind, strength, seed)
    order = np.argsort(run.outcomes.scores, kind="stable")
    splits = np.where(np.arange(len(rows)) < 0.4 * len(rows), "hard", "easy").tolist()
    rows = [rows[at] | {"split": split} for at, split in zip(order, splits, strict=True)]
    return score(rows, **KINDS[kind].settings)


def warnings_of(run):
    return [finding for finding in run.findings if finding.level == "warning"]


def is_right(run, right):
    values = [(run.metrics[name].value, each.value) for name, each in right.metrics.items()]
    is_close = [first == second or abs(first - second) < 1e-6 for first, second in values]
    return run.counts == right.counts and all(is_close)


def verdict(kind, strength, spoiler, seed=0):
    """Say how a spoiled run fares: right, advised, warned (but not mended) or silent."""
    rows, right = clean(kind, strength, seed)
    spoiled = KINDS[kind].spoilers[spoiler](rows)
    settings = KINDS[kind].settings
    try:
        run = score(spoiled, **settings)
        advice = [finding.options for finding in warnings_of(run)]
        if is_right(run, right):
            return "false alarm" if advice else "right"
    except RefevalError as error:
        advice = [error.options]
    if not advice:
        return "silent"
    if advice[0] and is_right(score(spoiled, **settings | dict(advice[0])), right):
        return "advised"
    return "warned"


def main(seeds):
    verdicts = Counter()
    alarms = Counter()
    for seed in range(seeds):
        for kind, (_, spoilers, _) in KINDS.items():
            for strength in STRENGTHS:
                _, run = clean(kind, strength, seed)
                runs = {"clean": run, "sorted": sorted_by_score(kind, strength, seed)}
                for name, run in runs.items():
                    codes = [each.code for each in warnings_of(run)]
                    alarms[bool(codes)] += 1
                    if codes:
                        print(f"seed {seed}: the {name} {strength} {kind} run has {codes}")
                for spoiler in spoilers:
                    result = verdict(kind, strength, spoiler, seed)
                    if result == "warned" and spoiler in BEYOND_ADVICE:
                        result = "warned, as no setting mends it"
                    elif result not in ("right", "advised"):
                        print(f"seed {seed}: {strength} {kind}, {spoiler}: {result}")
                    verdicts[result] += 1
        for convention in numbering_drill.CONVENTIONS:
            for strength, skill in STRENGTHS.items():
                result = numbering_drill.verdict(convention, skill, seed)
                if result not in ("right", "advised"):
                    print(f"seed {seed}: {strength} label maps, {convention}: {result}")
                verdicts[result] += 1
    print(f"{verdicts.total()} spoiled runs: {dict(verdicts)}")
    print(f"{alarms.total()} clean runs: {alarms[True]} with a warning")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
