"""The box task: one box or click for each expression, against one true box.

A reply is read into numbers (`replies`, `search`, `answers`), placed on its image (`spaces`,
`placing`, `placed_replies`), and scored against the true box (`truth`, `hits`). `rivals`,
`mismatch`, `recorded` and `dropped` give the reasons to doubt the result.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from refeval.core.columns import Computed, Flags, Floats
from refeval.core.messages import Finding
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.stats.arrays import ratio
from refeval.tasks.expressions import DerivedColumns
from refeval.tasks.grounding.answers import Answers, read_replies
from refeval.tasks.grounding.derived import object_sizes
from refeval.tasks.grounding.dialects import TOOL_RULES
from refeval.tasks.grounding.dropped import angles_and_pages, further_boxes
from refeval.tasks.grounding.geometry import iou, largest
from refeval.tasks.grounding.hits import (
    SAME_BOX_IOU,
    BoxScores,
    causes_of_misses,
    on_another_object,
    score_boxes,
)
from refeval.tasks.grounding.mismatch import Attempt, mismatch_findings
from refeval.tasks.grounding.placed_replies import KEYS_OF_PLACING, PlacedReplies, arranged
from refeval.tasks.grounding.placing import Placed
from refeval.tasks.grounding.prompts import grounding_prompt
from refeval.tasks.grounding.recognition import RECORDED_SCORES, RECORDED_TOTALS
from refeval.tasks.grounding.recorded import recorded_findings
from refeval.tasks.grounding.settings import USUAL_METRICS, BoxSettings
from refeval.tasks.grounding.sizes import with_size_in_order
from refeval.tasks.grounding.spaces import LARGEST_RATIO
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ, Syntax
from refeval.tasks.grounding.truth import SAME_TRUTH, on_image, read_true_boxes, sets_in_pixels
from refeval.tasks.overlap import accuracy_curve, reaches
from refeval.tasks.panels import Chart, Numbers, Panel, Picture, Reply, Shape, as_coordinates
from refeval.tasks.protocol import Batch, Chance, Metric, Rival, Scores, Task, Truth

# Either may be the headline, so a run has both.
_HEADLINES = ("ACC@0.5", "Center_ACC")
# A script may keep its truth in whole pixels, or on a grid of a hundred steps.
_ROUNDED_PIXELS = 2


class BoxTask(Task):
    """One box or click for each expression, against one true box."""

    name = "box"
    settings_type = BoxSettings
    settings: BoxSettings
    unit = "expressions"
    tool_rules = TOOL_RULES
    brief_readings = ("box", "point")
    batch_size = 8192
    # Reading a reply takes about as long as sending it to another process.
    samples_per_worker = 400_000

    sample_size = 512
    trial_size = 12_000  # RefCOCO's largest split fits.
    keys_of_truth = ("truth_format",)
    keys_after_join = keys_after_measuring = KEYS_OF_PLACING
    # Real models score 4 times their shuffled answers or more, and misread files 1.7 times or less.
    chance = Chance(("ACC@0.5", "IoU", "Center_ACC"), factor=2.5)
    explanations = ("no-image-size",)
    recorded_totals = RECORDED_TOTALS
    recorded_scores = RECORDED_SCORES

    def __init__(self, settings: BoxSettings) -> None:
        super().__init__(settings)
        names = dict.fromkeys([*settings.metrics, *_HEADLINES])
        self.metrics = [Metric(name, is_rate="ACC" in name) for name in names]

    def default_prompt(self, question: str, truth: Rows | None) -> str:
        """Ask in the space and the format in which the replies will be read."""
        return grounding_prompt(question, self.settings)

    def arrange_truth(self, rows: Rows, asked: Sequence[Hashable]) -> Rows:
        """Put each size's width first."""
        return with_size_in_order(rows)

    def truth_in_pixels(self, truths: Sequence[Any], sizes: Floats) -> Sequence[Any] | None:
        """Convert one file's true boxes to pixels, if they are in 0-1."""
        sets = sets_in_pixels([[box] for box in truths], sizes)
        return sets and [boxes[0] for boxes in sets]

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Join a detector's candidates with their scores, and put each size's width first."""
        return arranged(predictions, annotations)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read the true boxes as corners."""
        return read_true_boxes(rows, sizes, self.settings.truth_format)

    def measure(self, batch: Batch) -> Floats:
        """Read the numbers in each reply. Their space is decided later, for the whole file."""
        return read_replies(batch.predictions, self.settings.replies)

    def conclude(self, samples: Samples, measured: Sequence[Floats]) -> Scores:
        """Place each answer on its image, score it, and look for signs of a misreading."""
        replies, truths = self._place(samples, measured)
        replies.require_sizes()
        answers = replies.answers
        scores = self._scores(samples, answers, replies.placed, truths)

        tallies = self._tallies(scores)
        # A perfect answer adds 1 to every tally.
        ideal = Tallies.dense(dict.fromkeys(tallies.names, np.broadcast_to(True, len(samples))))
        item_scores = scores.ious
        if scores.headline == "Center_ACC":
            item_scores = scores.centred.astype(float)

        findings = [
            *mismatch_findings(Attempt(replies, truths, scores, self.settings)),
            *recorded_findings(samples, answers, scores),
            *replies.notes(),
        ]
        rules = {"center": self.settings.center, **self.settings.protocol_rules()}
        stated = replies.stated() | rules
        if self.settings.metrics != USUAL_METRICS:
            stated["metrics"] = self.settings.metrics
        is_unparsed = samples.answered & (replies.lacks_size | ~answers.read)
        is_on_another = on_another_object(samples, replies.placed.boxes, truths, scores)
        return Scores(
            statuses=np.where(is_unparsed, Status.unparsed, samples.statuses),
            readings=_readings(answers, replies.placed),
            item_scores=item_scores,
            tallies=tallies,
            causes=causes_of_misses(replies, truths, scores),
            finer_causes={"another-object": is_on_another},
            headline=scores.headline,
            ideal=ideal,
            settings=stated,
            rules=rules,
            findings=findings,
            guesses=replies.guesses(),
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each metric as its mean over all samples."""
        return {metric.name: ratio(sums[metric.name], sums["samples"]) for metric in self.metrics}

    def for_checks(self) -> Self:
        """Check by the usual metrics, whichever the run reports."""
        return type(self)(self.settings.replace(metrics=USUAL_METRICS))

    def rivals(self, samples: Samples) -> Iterator[Rival]:
        """Score the same numbers in each other space, order and padding."""
        replies, truths = self._place(samples, [self.measure(Batch.of(samples, slice(None), ()))])

        def tally(answers: Answers, placed: Placed) -> Tallies:
            return self._tallies(self._scores(samples, answers, placed, truths))

        return replies.rivals(tally)

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of angles, pages and further boxes in the replies."""
        return [*angles_and_pages(samples), *further_boxes(samples)]

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Tell which true boxes differ by more than a script's rounding to whole pixels."""
        boxes, in_unit_frame = _truths_on_image(own)
        others, others_in_unit_frame = _truths_on_image(annotated)
        is_close = (largest(boxes - others) <= _ROUNDED_PIXELS) & ~in_unit_frame
        is_same = is_close | reaches(iou(boxes, others), SAME_BOX_IOU)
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
        return np.allclose(boxes, other_boxes, atol=SAME_TRUTH)

    def shows_metric(self, name: str, headline: str) -> bool:
        """Show the headline and what was asked for. A click has no overlap to show."""
        if name == headline:
            return True
        if headline == "Center_ACC":
            return False
        return name in self.settings.metrics or name not in _HEADLINES

    def sample_metric(self, headline: str) -> Metric:
        """A box's own score is its IoU, and a click's whether it hits."""
        return Metric("Center_ACC" if headline == "Center_ACC" else "IoU")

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
        numbers = {"truth": as_coordinates(outcome.truth)}
        if answer:
            numbers["prediction"] = as_coordinates(answer)
            # With a known size, the answer was placed in pixels.
            in_ratios = truth_in_ratios and not outcome.size
            shapes.append(Shape(answer, is_truth=False, in_ratios=in_ratios))
        picture = Picture(outcome.image, outcome.size, shapes)
        return [picture, Numbers(numbers), Reply(outcome.prediction, folded=bool(answer))]

    def _place(self, samples: Samples, measured: Sequence[Floats]) -> tuple[PlacedReplies, Floats]:
        """Bring the answers and the true boxes into the same units."""
        truths, unit_frame = _truths_on_image(samples)
        answers = Answers.of(measured, samples.sizes, unit_frame)
        # In the other formats, four such numbers are a box with an area.
        if self.settings.prediction_format in ("auto", "xyxy", "yxyx"):
            answers = answers.with_flat_boxes_as_clicks()
        return PlacedReplies(samples, answers, self.settings), truths

    def _scores(
        self, samples: Samples, answers: Answers, placed: Placed, truths: Floats
    ) -> BoxScores:
        boxes = placed.boxes
        if self.settings.unparsed == "zero-box":
            boxes = np.where((samples.answered & ~answers.read)[:, None], 0.0, boxes)
        return score_boxes(boxes, truths, answers, self.settings)

    def _tallies(self, scores: BoxScores) -> Tallies:
        columns: dict[str, Any] = {"samples": np.broadcast_to(True, len(scores.ious))}
        for metric in self.metrics:
            columns[metric.name] = scores.by_metric(metric.name)
        return Tallies.dense(columns)


def _truths_on_image(samples: Samples) -> tuple[Floats, Flags]:
    return on_image(np.asarray(samples.truths), samples.sizes, among=samples.answered)


def _readings(answers: Answers, placed: Placed) -> Sequence[Any]:
    """Describe the steps from each reply to its box. A row is made only when it is asked for."""
    syntax_names = [syntax.name for syntax in Syntax]

    def reading(syntax: int, numbers: list[float], box: list[float], is_stray: bool) -> Any:
        if syntax < FIRST_READ:
            return None
        is_point = syntax >= FIRST_POINT
        if is_point and numbers[:2] == numbers[2:]:
            numbers = numbers[:2]
        coords = placed.stray_coords if is_stray else placed.settings.coords
        steps = {"syntax": syntax_names[syntax], "numbers": numbers, "coords": coords}
        x1, y1, x2, y2 = box
        if math.isnan(x1):
            return steps
        if is_point:
            return steps | {"point": [(x1 + x2) / 2, (y1 + y2) / 2]}
        return steps | {"box": box}

    def readings(start: int, stop: int) -> list[Any]:
        columns = (answers.syntaxes, answers.numbers, placed.boxes, placed.strays)
        values = [column[start:stop].tolist() for column in columns]
        return list(map(reading, *values))

    return Computed(len(placed.boxes), readings)
