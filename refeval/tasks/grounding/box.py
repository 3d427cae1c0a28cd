"""The box task: IoU, accuracy at five thresholds, and centre accuracy.

A reply is read into numbers (`replies`, `syntaxes`, `answers`), placed on its image (`spaces`,
`placing`), and scored against the true box (`truth`, `hits`). `rivals`, `mismatch`, `recorded`
and `dropped` give the reasons to doubt the result.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import ABSENT, Computed, Flags, Floats
from refeval.core.config import unused_setting
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, note, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.table import find_key, like
from refeval.formats.values import first_values, is_nothing, structure_in, unwrapped
from refeval.stats.arrays import ratio
from refeval.tasks.expressions import DerivedColumns
from refeval.tasks.grounding.answers import Answers, read_replies
from refeval.tasks.grounding.derived import object_sizes
from refeval.tasks.grounding.dropped import dropped_from_replies
from refeval.tasks.grounding.geometry import iou, largest, per_corner
from refeval.tasks.grounding.hits import BoxScores, causes_of_misses, score_boxes
from refeval.tasks.grounding.mismatch import Attempt, as_read, mismatch_findings, plain_fault
from refeval.tasks.grounding.placing import GIVE_SIZES, Placed, place
from refeval.tasks.grounding.recognition import (
    RECORDED_SCORES,
    RECORDED_TOTALS,
    SCORE_COLUMNS,
    TOOL_RULES,
    USUAL_COORDS,
)
from refeval.tasks.grounding.recorded import recorded_findings
from refeval.tasks.grounding.rivals import other_readings
from refeval.tasks.grounding.settings import PROTOCOL_KEYS, BoxSettings
from refeval.tasks.grounding.sizes import with_size_in_order
from refeval.tasks.grounding.spaces import GENERIC_SPACES, LARGEST_RATIO, RATIOS_OR_PIXELS
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ, Syntax
from refeval.tasks.grounding.truth import names_sizes, read_true_boxes
from refeval.tasks.overlap import accuracy_curve, reaches
from refeval.tasks.panels import Chart, Panel, Picture, Reply, Shape
from refeval.tasks.protocol import Batch, Chance, Metric, Rival, Scores, Task, Truth

_THRESHOLDS = {"ACC@0.1": 0.1, "ACC@0.3": 0.3, "ACC@0.5": 0.5, "ACC@0.7": 0.7, "ACC@0.9": 0.9}
# Annotations have two decimals, and x + width adds up two roundings.
_SAME_TRUTH = 0.02
# A script may keep its truth in whole pixels, or on a grid of a hundred steps.
_ROUNDED_PIXELS = 2
_SAME_BOX_IOU = 0.8
# Replies that cannot be placed are worth a warning once they could cost half a point.
_MANY_UNPLACED = 0.005


class BoxTask(Task):
    """One box or point for each expression, against one true box."""

    name = "box"
    settings_type = BoxSettings
    settings: BoxSettings
    metrics = (
        Metric("IoU"),
        *(Metric(name, is_rate=True) for name in (*_THRESHOLDS, "Center_ACC")),
    )
    unit = "expressions"
    tool_rules = TOOL_RULES
    brief_readings = ("box", "point")
    batch_size = 8192
    # Reading a reply takes about as long as sending it to another process.
    samples_per_worker = 400_000

    sample_size = 512
    trial_size = 25_000
    keys_after_join = ("coords", "prediction_format", "pad", "input_size", "max_pixels")
    # Real models score 4 times their shuffled answers or more, and misread files 1.7 times or less.
    chance = Chance(("ACC@0.5", "IoU", "Center_ACC"), factor=2.5)
    explanations = ("no-image-size",)
    recorded_totals = RECORDED_TOTALS
    recorded_scores = RECORDED_SCORES

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Join a detector's candidates with their scores, and put each size's width first."""
        predictions = with_size_in_order(_with_score_column(predictions))
        return predictions, annotations and with_size_in_order(annotations)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read the true boxes as corners."""
        return read_true_boxes(rows, sizes, self.settings.truth_format)

    def measure(self, batch: Batch) -> Floats:
        """Read the numbers in each reply. Their space is decided later, for the whole file."""
        return read_replies(batch.predictions, self.settings.replies)

    def conclude(self, samples: Samples, measured: Sequence[Floats]) -> Scores:
        """Place each answer on its image, score it, and look for signs of a misreading."""
        attempt = self._attempt(samples, measured)
        answers = attempt.answers
        placed = attempt.placed
        scores = attempt.scores
        lacks_size = answers.read & np.isnan(placed.boxes[:, 0])
        self._require_sizes(samples, answers, placed, lacks_size & ~placed.strays)

        tallies = _tallies(scores)
        # A perfect answer adds 1 to every tally.
        ideal = Tallies.dense(dict.fromkeys(tallies.names, np.broadcast_to(True, len(samples))))
        item_scores = scores.ious
        if scores.headline == "Center_ACC":
            item_scores = scores.centred.astype(float)

        findings = [
            *mismatch_findings(attempt),
            *recorded_findings(samples, answers, scores),
            *_stray_findings(samples, placed, lacks_size),
            *_unused_settings(placed.settings),
        ]
        is_unparsed = samples.answered & (lacks_size | ~answers.read)
        protocol_rules = self.settings.protocol_rules()
        return Scores(
            statuses=np.where(is_unparsed, Status.unparsed, samples.statuses),
            readings=_readings(answers, placed),
            item_scores=item_scores,
            tallies=tallies,
            causes=causes_of_misses(placed.boxes, attempt.truths, answers, scores),
            headline=scores.headline,
            ideal=ideal,
            settings=_stated(placed.settings) | protocol_rules,
            rules={"center": self.settings.center} | protocol_rules,
            findings=findings,
            guesses=_guesses(placed),
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each metric as its mean over all samples."""
        return {metric.name: ratio(sums[metric.name], sums["samples"]) for metric in self.metrics}

    def rivals(self, samples: Samples) -> Iterator[Rival]:
        """Score the same numbers in each other space, order and padding."""
        attempt = self._attempt(samples, [self.measure(Batch.of(samples, slice(None), ()))])
        answers = attempt.answers
        if not answers.read.any():
            return
        used = attempt.placed.settings
        fault = plain_fault(answers, attempt.placed)
        account = f"{as_read(used)}, {fault or 'the replies seem to be misplaced'}."

        for reading in other_readings(answers, attempt.given, used, samples.fields):
            scores = self._scores(samples, reading.answers, reading.placed, attempt.truths)
            is_evident = bool(fault) and not plain_fault(reading.answers, reading.placed)
            yield Rival("coords-mismatch", reading.options, account, _tallies(scores), is_evident)

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of angles, pages and further boxes in the replies."""
        return dropped_from_replies(samples)

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Tell which true boxes differ by more than a script's rounding to whole pixels."""
        boxes, in_unit_frame = _truths_on_image(own)
        others, others_in_unit_frame = _truths_on_image(annotated)
        is_close = (largest(boxes - others) <= _ROUNDED_PIXELS) & ~in_unit_frame
        is_same = is_close | reaches(iou(boxes, others), _SAME_BOX_IOU)
        # Without the image's size, a truth in 0-1 cannot be held against one in pixels.
        differ: Flags = ~is_same & (in_unit_frame == others_in_unit_frame)
        return differ

    def derived_columns(self) -> DerivedColumns:
        """Offer the size of the true box, besides the columns that describe the expression."""
        return {
            "object_size": lambda samples: object_sizes(samples, *_truths_on_image(samples)),
            **super().derived_columns(),
        }

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' true boxes differ by no more than a rounding."""
        boxes = np.fromiter(baseline.samples.truths, dtype=(float, 4))
        other_boxes = np.fromiter(other.samples.truths, dtype=(float, 4))
        return np.allclose(boxes, other_boxes, atol=_SAME_TRUTH)

    def charts(self, run: Run) -> list[Chart]:
        """Chart accuracy against the threshold of IoU, which says nothing about points."""
        if run.headline == "Center_ACC":
            return []
        return [accuracy_curve(run.outcomes.scores)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw the true box and the answer on the image. The reply is open if it has no answer."""
        truth_in_ratios = max(outcome.truth) <= LARGEST_RATIO
        shapes = [Shape(outcome.truth, is_truth=True, in_ratios=truth_in_ratios)]
        reading = outcome.reading or {}
        answer = reading.get("box") or reading.get("point")
        if answer:
            # With a known size, the answer was placed in pixels.
            in_ratios = truth_in_ratios and not outcome.size
            shapes.append(Shape(answer, is_truth=False, in_ratios=in_ratios))
        picture = Picture(outcome.image, outcome.size, shapes)
        return [picture, Reply(outcome.prediction, folded=bool(answer))]

    def _attempt(self, samples: Samples, measured: Sequence[Floats]) -> Attempt:
        """Place the answers as the settings say, and score them."""
        truths, unit_frame = _truths_on_image(samples)
        answers = Answers.of(measured, samples.sizes, unit_frame)
        given, placed = self._place(samples, answers)
        scores = self._scores(samples, answers, placed, truths)
        return Attempt(answers, truths, given, placed, scores)

    def _scores(
        self, samples: Samples, answers: Answers, placed: Placed, truths: Floats
    ) -> BoxScores:
        boxes = placed.boxes
        if self.settings.unparsed == "zero-box":
            boxes = np.where((samples.answered & ~answers.read)[:, None], 0.0, boxes)
        return score_boxes(boxes, truths, answers, self.settings.center)

    def _place(self, samples: Samples, answers: Answers) -> tuple[BoxSettings, Placed]:
        """Place the answers. Also give the settings, with what the file itself adds to them."""
        given = self.settings
        if given.prediction_format == "auto":
            if samples.prediction_column == "box_2d":
                given = given.replace(prediction_format="yxyx")
            elif names_sizes(samples.prediction_column):
                given = given.replace(prediction_format="xywh")
        placed = place(answers, given)

        # Pixels are what is left when the numbers show nothing. Then the file's tool knows better.
        usual_coords = USUAL_COORDS.get(samples.origin.tool or "")
        if usual_coords and given.coords == "auto" and placed.settings.coords == "pixels":
            given = given.replace(coords=usual_coords)
            placed = place(answers, given)
        return given, placed

    def _require_sizes(
        self, samples: Samples, answers: Answers, placed: Placed, unsized: Flags
    ) -> None:
        """Raise an error if replies in the file's own space cannot be placed for lack of a size."""
        if not unsized.any():
            return
        first = int(unsized.argmax())
        truth_in_ratios = answers.unit_frame[first]
        verb = "look like" if self.settings.coords == "auto" else "are read as"
        space = placed.settings.coords
        remedy = GIVE_SIZES
        advice: list[Advice] = []
        if placed.settings.pad != "none":
            space += " of a padded image"
        elif truth_in_ratios:
            remedy += " If they are in 0-1000, say so with --coords 0-1000."
            advice = [{"coords": "0-1000"}, {"coords": "0-100"}]
        else:
            remedy += " If they are in the truth's units, use --coords pixels."
            advice = [{"coords": "pixels"}]

        true_space = "0-1" if truth_in_ratios else "pixels"
        cause = (
            f"the replies {verb} {space} and the truth is in {true_space}, "
            "but the image size is unknown for this row"
        )
        if unsized.sum() > 1:
            cause += f" and {int(unsized.sum()) - 1:,} more"
        raise RefevalError(cause, where=samples.locate(first), remedy=remedy, worth_trying=advice)


def _with_score_column(predictions: Rows) -> Rows:
    """Put a detector's candidates together with their scores, which its script keeps apart."""
    for name in SCORE_COLUMNS:
        scores = predictions.tags.get(find_key(predictions.tags, name), ())
        if any(map(_is_list, first_values(scores))):
            replies = predictions.roles["prediction"]
            scored = like(replies, map(_with_scores, replies, scores))
            return replace(predictions, roles={**predictions.roles, "prediction": scored})
    return predictions


def _is_list(cell: Any) -> bool:
    return isinstance(structure_in(unwrapped(cell)), list)


def _with_scores(reply: Any, scores: Any) -> Any:
    if is_nothing(reply) or scores is ABSENT:
        return reply
    return {"detections": reply, "scores": scores}


def _truths_on_image(samples: Samples) -> tuple[Floats, Flags]:
    """Give the true boxes, in pixels wherever the size is known, and the rows that stay in 0-1."""
    truths = np.asarray(samples.truths)
    in_ratios = largest(truths) <= LARGEST_RATIO
    is_file_of_ratios = 2 * (in_ratios & samples.answered).sum() > samples.answered.sum()
    if not is_file_of_ratios:  # In a file of pixels, such a box is just tiny.
        return truths, np.zeros_like(in_ratios)
    has_size = ~np.isnan(samples.sizes[:, 0])
    in_pixels = truths * per_corner(samples.sizes)
    return np.where((in_ratios & has_size)[:, None], in_pixels, truths), in_ratios & ~has_size


def _tallies(scores: BoxScores) -> Tallies:
    columns: dict[str, Any] = {
        "samples": np.broadcast_to(True, len(scores.ious)),
        "IoU": scores.ious,
        "Center_ACC": scores.centred,
    }
    for name, threshold in _THRESHOLDS.items():
        columns[name] = reaches(scores.ious, threshold)
    return Tallies.dense(columns)


def _readings(answers: Answers, placed: Placed) -> Sequence[Any]:
    """Describe the steps from each reply to its box. A row is made only when it is asked for."""
    syntax_names = [syntax.name for syntax in Syntax]

    def reading(syntax: int, numbers: list[float], box: list[float], is_stray: bool) -> Any:
        if syntax < FIRST_READ:
            return None
        is_point = syntax >= FIRST_POINT
        length = 2 if is_point else 4
        coords = placed.stray_coords if is_stray else placed.settings.coords
        steps = {"syntax": syntax_names[syntax], "numbers": numbers[:length], "coords": coords}
        if not math.isnan(box[0]):
            steps["point" if is_point else "box"] = box[:length]
        return steps

    def readings(start: int, stop: int) -> list[Any]:
        columns = (answers.syntaxes, answers.numbers, placed.boxes, placed.strays)
        values = [column[start:stop].tolist() for column in columns]
        return list(map(reading, *values))

    return Computed(len(placed.boxes), readings)


def _stated(settings: BoxSettings) -> dict[str, Any]:
    """Give the settings that every run states."""
    return {key: value for key, value in settings if value is not None and key not in PROTOCOL_KEYS}


def _guesses(placed: Placed) -> dict[str, Any]:
    """Give the settings that would place the answers in the same way without guessing."""
    guesses = _stated(placed.settings)
    del guesses["truth_format"]
    # A generic space that is named holds for every row, and some of these have their own.
    if placed.strays.any() and placed.settings.coords in GENERIC_SPACES:
        del guesses["coords"]
    return guesses


def _stray_findings(samples: Samples, placed: Placed, unplaced: Flags) -> list[Finding]:
    """Tell of the replies that are in another space than the rest of their file."""

    def account(rows: Flags) -> str:
        replies = count(int(rows.sum()), "reply is", "replies are")
        return f"{replies} in {placed.stray_coords} among replies in {placed.settings.coords}"

    findings = []
    converted = placed.strays & ~unplaced
    if converted.any():
        message = f"{account(converted)}, and read so: {samples.name_some(converted)}."
        findings.append(note("mixed-coords", message))

    lost = placed.strays & unplaced
    if lost.any():
        message = (
            f"{account(lost)}; without an image size, each is unparsed: "
            f"{samples.name_some(lost)}. {GIVE_SIZES}"
        )
        if lost.mean() >= _MANY_UNPLACED:
            findings.append(warning("no-image-size", message))
        else:
            findings.append(note("no-image-size", message))
    return findings


def _unused_settings(settings: BoxSettings) -> list[Finding]:
    """Note each setting that belongs to another space than the one that was used."""
    spaces = {"input_size": "pixels", "max_pixels": "qwen2.5-vl", "min_pixels": "qwen2.5-vl"}
    findings = []
    for key, coords in spaces.items():
        is_used = settings.coords == coords or (settings.coords, coords) == (
            RATIOS_OR_PIXELS,
            "pixels",
        )
        if getattr(settings, key) and not is_used:
            reason = f"it is for --coords {coords}, and coords is {settings.coords}"
            findings.append(unused_setting(key, reason))
    return findings
