"""The multibox task: any number of boxes for each expression, against none, one or several."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from refeval.core.columns import Categories, Computed, Flags, Floats
from refeval.core.config import ANY_CASE, unused_setting
from refeval.core.messages import Finding, count, note, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.stats.arrays import ratio
from refeval.tasks.grounding.answers import Answers, Lists
from refeval.tasks.grounding.dropped import angles_and_pages
from refeval.tasks.grounding.matching import BoxSets, MatchBy, Matches, match
from refeval.tasks.grounding.mismatch import scale_by_reach
from refeval.tasks.grounding.placed_replies import KEYS_OF_PLACING, PlacedReplies, arranged
from refeval.tasks.grounding.placing import Placed
from refeval.tasks.grounding.prompts import grounding_prompt
from refeval.tasks.grounding.settings import PlaceSettings, TruthFormat
from refeval.tasks.grounding.sizes import with_size_in_order
from refeval.tasks.grounding.spaces import LARGEST_RATIO
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.grounding.truth import SAME_TRUTH, on_image, read_true_sets, sets_in_pixels
from refeval.tasks.overlap import first_that_holds
from refeval.tasks.panels import Numbers, Panel, Picture, Reply, Shape
from refeval.tasks.protocol import Batch, Chance, Metric, Rival, Scores, Task, Truth

# GREC's paper says IoU, and its script computes the generalised one.
_PROTOCOLS = {"grec": {"match_by": "giou", "min_score": 0.7}}
# From this share of the rows without a target, replies that cannot be read get a warning.
_MANY_UNCLEAR = 0.05


class MultiboxSettings(PlaceSettings):
    """How to read and match sets of boxes. docs/multibox.md explains each setting."""

    truth_format: TruthFormat = "auto"
    match_by: Annotated[MatchBy, ANY_CASE] = "iou"
    min_score: float | None = None
    protocol: Annotated[Literal["grec"], ANY_CASE] | None = None

    def presets(self) -> Mapping[str, Any]:
        return _PROTOCOLS[self.protocol] if self.protocol else {}


class MultiboxTask(Task):
    """A set of boxes for each expression, against the set of true ones, which may be empty."""

    name = "multibox"
    settings_type = MultiboxSettings
    settings: MultiboxSettings
    unit = "expressions"
    metrics = (
        Metric("Set_ACC", is_rate=True),
        Metric("F1"),
        *(Metric(name, is_rate=True) for name in ("precision", "recall", "Any_ACC")),
        *(Metric(name, is_rate=True) for name in ("N_acc", "T_acc")),
    )
    brief_readings = ("boxes", "matched")
    batch_size = 4096
    samples_per_worker = 25_000

    keys_of_truth = ("truth_format",)
    keys_after_join = keys_after_measuring = KEYS_OF_PLACING
    # A row without a target is right under any shuffle, so only the boxes' own metrics can tell.
    chance = Chance(("recall", "precision"), factor=2.5)
    explanations = ("no-image-size",)
    recorded_totals = {"N_acc": ("n_acc",), "T_acc": ("t_acc",)}

    def default_prompt(self, question: str, truth: Rows | None) -> str:
        """Ask in the space and the format in which the replies will be read."""
        return grounding_prompt(question, self.settings)

    def arrange_truth(self, rows: Rows, asked: Sequence[Hashable]) -> Rows:
        """Put each size's width first."""
        return with_size_in_order(rows)

    def truth_in_pixels(self, truths: Sequence[Any], sizes: Floats) -> Sequence[Any] | None:
        """Convert one file's true boxes to pixels, if they are in 0-1."""
        return sets_in_pixels(truths, sizes)

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Join a detector's candidates with their scores, and put each size's width first."""
        return arranged(predictions, annotations)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read each row's true boxes as a list of corners."""
        return read_true_sets(rows, sizes, self.settings.truth_format)

    def measure(self, batch: Batch) -> Lists:
        """Read all the boxes in each reply. Their space is decided later, for the whole file."""
        return Lists.read(batch.predictions, "boxes")

    def conclude(self, samples: Samples, measured: Sequence[Lists]) -> Scores:
        """Place the boxes on their images, match them, and look for signs of a misreading."""
        lists = Lists.joined(measured)
        replies, truths = self._place(samples, lists)
        replies.require_sizes()
        boxes = kept_boxes(lists, replies.placed.boxes, self.settings.min_score)
        matches = match(boxes, truths, self.settings.match_by)
        is_unparsed = samples.answered & _has_no_answer(replies, truths)
        counted = samples.answered & ~is_unparsed

        rules: dict[str, Any] = {"match_by": self.settings.match_by}
        if self.settings.min_score is not None:
            rules["min_score"] = self.settings.min_score
        stated = replies.stated() | rules
        if self.settings.protocol:
            stated["protocol"] = self.settings.protocol
        findings = replies.impossible_answers() or scale_by_reach(replies, truths.boxes)
        findings += _unclear_nones(samples, replies, truths)
        perfect = Matches(matches.true, matches.true, matches.true, matches.true > 0)
        return Scores(
            statuses=np.where(is_unparsed, Status.unparsed, samples.statuses),
            readings=_readings(replies, boxes, matches),
            item_scores=matches.f1 * counted,
            tallies=_tallies(matches, counted),
            causes=_causes(replies, matches, counted),
            headline="Set_ACC",
            ideal=_tallies(perfect, np.ones_like(counted)),
            settings=stated,
            rules=rules,
            findings=[*findings, *replies.notes(), *self._notes_on_scores(lists)],
            guesses=replies.guesses(),
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute the metrics from the summed tallies. N_acc and T_acc need a no-target row."""
        with_target = sums["samples"] - sums["no-target"]
        values = {
            "Set_ACC": ratio(sums["Set_ACC"], sums["samples"]),
            "F1": ratio(sums["F1"], sums["samples"]),
            "precision": ratio(sums["matched"], sums["predicted"]),
            "recall": ratio(sums["matched"], sums["true"]),
            "Any_ACC": ratio(sums["Any_ACC"], with_target),
        }
        if "no-target" in sums:
            values["N_acc"] = ratio(sums["N_acc"], sums["no-target"])
            values["T_acc"] = ratio(sums["T_acc"], with_target)
        return values

    def rivals(self, samples: Samples) -> Iterator[Rival]:
        """Match the same numbers in each other space, order and padding."""
        lists = Lists.read(samples.predictions, "boxes")
        replies, truths = self._place(samples, lists)
        counted = ~_has_no_answer(replies, truths)

        def tally(_: Answers, placed: Placed) -> Tallies:
            boxes = kept_boxes(lists, placed.boxes, self.settings.min_score)
            return _tallies(match(boxes, truths, self.settings.match_by), counted)

        return replies.rivals(tally)

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of angles and pages in the replies."""
        return angles_and_pages(samples)

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Tell which rows' own true boxes do not match the annotations' one to one."""
        boxes, in_unit_frame = _truths_on_image(own)
        others, others_in_unit_frame = _truths_on_image(annotated)
        # Without the image's size, a truth in 0-1 cannot be held against one in pixels.
        can_be_compared = in_unit_frame == others_in_unit_frame
        differ: Flags = (match(boxes, others, "iou").f1 < 1) & can_be_compared
        return differ

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' true boxes differ by no more than their order and a rounding."""
        sets = BoxSets.of(list(map(sorted, baseline.samples.truths)))
        others = BoxSets.of(list(map(sorted, other.samples.truths)))
        if not np.array_equal(sets.owners, others.owners):
            return False
        return np.allclose(sets.boxes, others.boxes, atol=SAME_TRUTH)

    def sample_metric(self, headline: str) -> Metric:
        """A sample's own score is its F1."""
        return Metric("F1")

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw all the true boxes and all the answers on the image."""
        shapes = []
        for box in outcome.truth:
            shapes.append(Shape(box, is_truth=True, in_ratios=max(box) <= LARGEST_RATIO))
        boxes = (outcome.reading or {}).get("boxes", [])
        for box in boxes:
            # With a known size, the answer was placed in pixels.
            in_ratios = max(box) <= LARGEST_RATIO and not outcome.size
            shapes.append(Shape(box, is_truth=False, in_ratios=in_ratios))
        picture = Picture(outcome.image, outcome.size, shapes)
        matched = (outcome.reading or {}).get("matched", 0)
        counts = {"true boxes": len(outcome.truth), "predicted": len(boxes), "matched": matched}
        numbers = Numbers({name: f"{number:,}" for name, number in counts.items()})
        return [picture, numbers, Reply(outcome.prediction, folded=bool(boxes))]

    def _place(self, samples: Samples, lists: Lists) -> tuple[PlacedReplies, BoxSets]:
        """Bring the answers and the true boxes into the same units."""
        truths, unit_frame = _truths_on_image(samples)
        answers = lists.answers(samples.sizes, unit_frame)
        return PlacedReplies(samples, answers, self.settings, lists.owners), truths

    def _notes_on_scores(self, lists: Lists) -> list[Finding]:
        """Tell of confidence scores that no setting reads, and of a setting that suits none."""
        scored = int((~np.isnan(lists.confidences)).sum())
        if self.settings.min_score is None and scored:
            message = (
                f"{count(scored, 'box has', 'boxes have')} a confidence score, down to "
                f"{np.nanmin(lists.confidences):.2g}, and all count. To leave out the unsure "
                "ones, use --set min_score=0.7, as --protocol grec does."
            )
            return [note("scores-unused", message)]
        if scored and np.nanmax(lists.confidences) < (self.settings.min_score or 0):
            highest = np.nanmax(lists.confidences)
            message = f"No box reaches min_score: the highest score is {highest:.2g}. Lower it."
            return [warning("scores-too-low", message)]
        if self.settings.min_score is not None and not scored and not self.settings.protocol:
            return [unused_setting("min_score", "no box has a confidence score")]
        return []


def kept_boxes(lists: Lists, boxes: Floats, min_score: float | None) -> BoxSets:
    """Collect the answers that were placed, but for those that are scored below `min_score`."""
    is_kept = ~np.isnan(boxes[:, 0])
    if min_score is not None:
        is_kept &= ~(lists.confidences < min_score)
    return BoxSets(boxes[is_kept], lists.owners[is_kept], len(lists.lengths))


def _truths_on_image(samples: Samples) -> tuple[BoxSets, Flags]:
    """Give the true boxes, in pixels wherever the size is known, and the rows that stay in 0-1."""
    truths = BoxSets.of(samples.truths)
    owners = truths.owners
    boxes, in_ratios = on_image(truths.boxes, samples.sizes[owners], samples.answered[owners])
    unit_frame = np.zeros(len(samples), dtype=bool)
    if in_ratios.any():  # A row without a true box is in the units of the others.
        unit_frame = np.isnan(samples.sizes[:, 0])
    return truths._replace(boxes=boxes), unit_frame


def _are_unclear(replies: PlacedReplies) -> Flags:
    """Tell the finished replies that neither give a box nor say that there is none."""
    reasons = replies.reasons_for_no_answer()
    are_unclear: Flags = reasons["unreadable"] & ~reasons["refused-or-empty"] & ~reasons["cut-off"]
    return are_unclear


def _has_no_answer(replies: PlacedReplies, truths: BoxSets) -> Flags:
    """Tell the replies that give neither boxes nor the answer that there are none.

    Where there is no target, any finished reply without a box says so, however it is worded.
    """
    reasons = replies.reasons_for_no_answer()
    is_unclear = _are_unclear(replies) & (truths.lengths > 0)
    has_none: Flags = is_unclear | reasons["cut-off"] | reasons["no-image-size"]
    return has_none


def _unclear_nones(samples: Samples, replies: PlacedReplies, truths: BoxSets) -> list[Finding]:
    """Warn if many rows without a target are right only because their replies cannot be read."""
    no_target = samples.answered & (truths.lengths == 0)
    is_unclear = no_target & _are_unclear(replies)
    if not is_unclear.any() or is_unclear.sum() < _MANY_UNCLEAR * no_target.sum():
        return []
    message = (
        f"In {is_unclear.sum():,} of the {count(int(no_target.sum()), 'row')} without a target, "
        "the reply counts as right, though it does not say that there is none: "
        f"{samples.name_some(is_unclear)}. Read those replies; if they are errors, run them again."
    )
    return [warning("unclear-no-target", message, about=samples.numbers[is_unclear])]


def _tallies(matches: Matches, counted: Flags) -> Tallies:
    """Make the tallies. A sample that is not `counted` has no answer, and earns nothing."""
    f1 = matches.f1 * counted
    columns: dict[str, Any] = {
        "samples": np.ones(len(counted), dtype=bool),
        "Set_ACC": f1 == 1,
        "F1": f1,
        "matched": matches.matched * counted,
        "predicted": matches.predicted * counted,
        "true": matches.true,
        "Any_ACC": matches.first_hits & counted,
    }
    no_target = matches.true == 0
    if no_target.any():
        columns["no-target"] = no_target
        columns["N_acc"] = no_target & counted & (matches.predicted == 0)
        columns["T_acc"] = ~no_target & counted & (matches.predicted > 0)
    return Tallies.dense(columns)


def _causes(replies: PlacedReplies, matches: Matches, counted: Flags) -> Categories:
    predicted, true, matched, _ = matches
    conditions = {
        None: counted & (matches.f1 == 1),
        **replies.reasons_for_no_answer(),
        "no-target": true == 0,
        "low-scores": predicted == 0,
        "wrong-place": matched == 0,
        "too-few-boxes": matched == predicted,
        "too-many-boxes": matched == true,
        "partly-wrong": np.ones_like(counted),
    }
    return first_that_holds(conditions)


def _readings(replies: PlacedReplies, boxes: BoxSets, matches: Matches) -> Sequence[Any]:
    """Give each sample's boxes as they were placed. A row is made only when it is asked for."""
    starts = boxes.starts
    syntaxes = replies.answers.syntaxes[np.searchsorted(replies.owners, np.arange(boxes.size))]

    def reading(row: int) -> Any:
        if not matches.predicted[row]:
            return None
        return {
            "syntax": Syntax(syntaxes[row]).name,
            "coords": replies.placed.settings.coords,
            "boxes": boxes.boxes[starts[row] : starts[row] + matches.predicted[row]].tolist(),
            "matched": int(matches.matched[row]),
        }

    return Computed(boxes.size, lambda start, stop: list(map(reading, range(start, stop))))
