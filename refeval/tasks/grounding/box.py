"""The box task: IoU, accuracy at five thresholds, and centre accuracy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from refeval.core.columns import Computed, Flags, Floats
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note, warning
from refeval.core.samples import Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.stats.arrays import ratio
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.hits import causes_of_misses, judge
from refeval.tasks.grounding.mismatch import mismatch_findings
from refeval.tasks.grounding.placing import GIVE_SIZES, Placed, place
from refeval.tasks.grounding.protocols import first_list, with_protocol
from refeval.tasks.grounding.recorded import recorded_findings
from refeval.tasks.grounding.replies import read_answers
from refeval.tasks.grounding.settings import RULES, BoxSettings
from refeval.tasks.grounding.spaces import LARGEST_RATIO, largest, per_corner
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ, Syntax
from refeval.tasks.grounding.truth import names_sizes, read_true_boxes
from refeval.tasks.overlap import reaches
from refeval.tasks.protocol import Batch, Metric, Scores, Task, Truth

_THRESHOLDS = {f"ACC@{threshold}": threshold for threshold in (0.1, 0.3, 0.5, 0.7, 0.9)}


class BoxTask(Task):
    settings_type = BoxSettings
    batch_size = 8192
    # Reading a reply takes about as long as sending it to another process.
    samples_per_worker = 400_000
    metrics = tuple(map(Metric, ("IoU", *_THRESHOLDS, "Center_ACC")))

    def __init__(self, settings: BoxSettings) -> None:
        self.settings = with_protocol(settings)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        return read_true_boxes(rows, sizes, self.settings.truth_format)

    def measure(self, batch: Batch) -> Floats:
        if self.settings.replies == "any":
            read = read_answers(batch.predictions)
        else:
            read = [
                first_list(each, skip_thinking=self.settings.replies != "first-list")
                for each in batch.predictions
            ]
        answers = np.fromiter(chain.from_iterable(read), dtype=float).reshape(-1, 5)
        # No image is this large, and the areas would overflow.
        answers[largest(answers[:, 1:]) > 1e9] = Syntax.unreadable, np.nan, np.nan, np.nan, np.nan
        # Scripts write 0, 0, 0, 0 or -1, -1, -1, -1 where they found no box.
        _, a, b, c, d = answers.T
        stand_ins = (
            (a == b) & (b == c) & (c == d) & ((a == 0) | (a == -1)) & (answers[:, 0] < FIRST_POINT)
        )
        answers[stand_ins] = Syntax.refused, np.nan, np.nan, np.nan, np.nan
        return answers

    def conclude(self, samples: Samples, measured: Sequence[Floats]) -> Scores:
        truths, unit_frame = _truths_on_image(samples)
        read = np.asfortranarray(np.concatenate(measured))  # All arithmetic is by column.
        answers = Answers(read[:, 0].astype(np.int8), read[:, 1:], samples.sizes, unit_frame)
        given = _with_format_from_name(self.settings, samples.prediction_column)
        placed = place(answers, given)
        if (given.coords, placed.settings.coords) == (
            "auto",
            "pixels",
        ) and "usual_coords" in samples.header:
            placed = place(answers, given := replace(given, coords=samples.header["usual_coords"]))
        unplaced = answers.read & np.isnan(placed.boxes[:, 0])
        self._require_sizes(samples, placed, unplaced & ~placed.strays, unit_frame)
        as_zeros = samples.answered & ~answers.read & (self.settings.unparsed == "zero-box")
        boxes = np.where(as_zeros[:, None], 0.0, placed.boxes) if as_zeros.any() else placed.boxes
        judged = judge(boxes, truths, answers, self.settings.center)
        ones = np.broadcast_to(True, len(samples))
        tallies = Tallies.dense(
            {"samples": ones, "IoU": judged.ious, "Center_ACC": judged.centred}
            | {name: reaches(judged.ious, threshold) for name, threshold in _THRESHOLDS.items()}
        )
        changed = {
            key: value
            for key in RULES
            if (value := getattr(self.settings, key)) != getattr(BoxSettings, key)
        }
        applied = {
            key: value
            for key, value in vars(placed.settings).items()
            if value is not None and key not in RULES
        }
        return Scores(
            statuses=np.where(
                samples.answered & (unplaced | ~answers.read), Status.unparsed, samples.statuses
            ),
            readings=_readings(answers, placed),
            item_scores=judged.ious
            if judged.headline == "ACC@0.5"
            else judged.centred.astype(float),
            tallies=tallies,
            causes=causes_of_misses(placed.boxes, truths, answers, judged),
            ideal=Tallies.dense(dict.fromkeys(tallies.names, ones)),
            headline=judged.headline,
            settings=applied | changed,
            rules={"center": self.settings.center} | changed,
            findings=[
                *mismatch_findings(answers, truths, samples.truth_hashes, given, placed, judged),
                *recorded_findings(samples, answers, judged),
                *_stray_findings(samples, placed, unplaced),
                *_unused_settings(placed.settings),
            ],
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        return {metric.name: ratio(sums[metric.name], sums["samples"]) for metric in self.metrics}

    def same_truths(self, first: Outcomes, second: Outcomes) -> bool:
        ours, theirs = (
            np.fromiter(each.samples.truths, dtype=(float, 4)) for each in (first, second)
        )
        return np.allclose(ours, theirs, atol=0.02)

    def _require_sizes(
        self, samples: Samples, placed: Placed, lacking: Flags, unit_frame: Flags
    ) -> None:
        if not lacking.any():
            return
        first = int(lacking.argmax())
        verb = "look like" if self.settings.coords == "auto" else "are read as"
        padding = "" if placed.settings.pad == "none" else " of a padded image"
        cause = (
            f"the replies {verb} {placed.settings.coords}{padding} and the truth is in "
            f"{'0-1' if unit_frame[first] else 'pixels'}, but the image size is unknown for this row"
        )
        if lacking.sum() > 1:
            cause += f" and {int(lacking.sum()) - 1:,} more"
        named = (
            "0-1000, say so with --coords 0-1000"
            if unit_frame[first]
            else "the truth's units, use --coords pixels"
        )
        remedy = GIVE_SIZES if padding else f"{GIVE_SIZES} If they are in {named}."
        raise RefevalError(cause, where=samples.locate(first), remedy=remedy)


def _with_format_from_name(settings: BoxSettings, column: str) -> BoxSettings:
    if settings.prediction_format == "auto" and (names_sizes(column) or column == "box_2d"):
        return replace(settings, prediction_format="yxyx" if column == "box_2d" else "xywh")
    return settings


def _truths_on_image(samples: Samples) -> tuple[Floats, Flags]:
    """The true boxes, in pixels wherever the size is known, and the rows that stay in ratios."""
    truths = np.asarray(samples.truths)
    in_ratios = largest(truths) <= LARGEST_RATIO
    # In a file of pixels, such a box is just tiny.
    if 2 * (in_ratios & samples.answered).sum() <= samples.answered.sum():
        return truths, np.zeros_like(in_ratios)
    sized = ~np.isnan(samples.sizes[:, 0])
    return np.where(
        (in_ratios & sized)[:, None], truths * per_corner(samples.sizes), truths
    ), in_ratios & ~sized


def _readings(answers: Answers, placed: Placed) -> Sequence[Any]:
    """Each step from reply to box, for reports."""

    def reading(
        code: int, numbers: list[float], box: list[float], stray: bool
    ) -> dict[str, Any] | None:
        if code < FIRST_READ:
            return None
        shape, length = ("box", 4) if code < FIRST_POINT else ("point", 2)
        coords = placed.stray_coords if stray else placed.settings.coords
        found = {"syntax": names[code], "numbers": numbers[:length], "coords": coords}
        return found if math.isnan(box[0]) else found | {shape: box[:length]}

    names = [syntax.name for syntax in Syntax]
    columns = (answers.syntaxes, answers.numbers, placed.boxes, placed.strays)
    return Computed(
        len(placed.boxes),
        lambda start, stop: list(map(reading, *(c[start:stop].tolist() for c in columns))),
    )


def _stray_findings(samples: Samples, placed: Placed, unplaced: Flags) -> list[Finding]:
    def said(rows: Flags) -> str:
        replies = count(int(rows.sum()), "reply is", "replies are")
        return f"{replies} in {placed.stray_coords} among replies in {placed.settings.coords}"

    findings = []
    if (rows := placed.strays & ~unplaced).any():
        findings.append(
            note("mixed-coords", f"{said(rows)}, and read so: {samples.name_some(rows)}.")
        )
    if (rows := placed.strays & unplaced).any():
        message = f"{said(rows)}; without an image size, each is unparsed: {samples.name_some(rows)}. {GIVE_SIZES}"
        findings.append(
            warning("no-image-size", message)
            if rows.mean() >= 0.005
            else note("no-image-size", message)
        )
    return findings


def _unused_settings(settings: BoxSettings) -> list[Finding]:
    needs = {"input_size": "pixels", "max_pixels": "qwen2.5-vl", "min_pixels": "qwen2.5-vl"}
    return [
        note(
            "unused-setting",
            f"{key} has no effect: it is for --coords {coords}, and coords is {settings.coords}.",
        )
        for key, coords in needs.items()
        if getattr(settings, key) and settings.coords != coords
    ]
