"""The mask task: referring expression segmentation, with gRefCOCO's no-target rows."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from refeval.core.columns import Floats
from refeval.core.config import ANY_CASE, Settings, names_among
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import DERIVED, Sums, Tallies
from refeval.formats.labels.label import LabelError
from refeval.formats.mask_batches import plain_size
from refeval.formats.masks import Shape, SizeNeededError, is_polygon
from refeval.formats.table import find_column, like
from refeval.formats.values import as_numbers, is_nothing, structure_in
from refeval.stats.arrays import ratio
from refeval.tasks.overlap import accuracy_curve, reaches
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Chance, Metric, Scores, Truth
from refeval.tasks.segmentation.drawing import mask_maps, pixel_panels
from refeval.tasks.segmentation.loading import PixelTask, Resize, place_of, provisional_hashes
from refeval.tasks.segmentation.lookalikes import (
    candidate_findings,
    point_findings,
    refuse_unread_forms,
)
from refeval.tasks.segmentation.orientation import Layout
from refeval.tasks.segmentation.overlaps import (
    GIVE_SIZE,
    Candidates,
    Overlap,
    Overlaps,
    Reading,
    Target,
    inversion_findings,
    is_empty_list,
    measure_overlap,
    measure_plain_rles,
    plane_of,
    read_predicted,
    read_true,
    same_true_areas,
    true_areas,
)
from refeval.tasks.segmentation.soft import Cut, Threshold, empty_truth_findings

# The thresholds of IoU at which papers on referring segmentation report precision.
_THRESHOLDS = {"P@0.5": 0.5, "P@0.6": 0.6, "P@0.7": 0.7, "P@0.8": 0.8, "P@0.9": 0.9}
_ALWAYS = ("cIoU", "gIoU")
_ALL = (*_ALWAYS, *_THRESHOLDS, "N_acc", "T_acc", "Dice")
# A made-up image holds the pixel of the polygons' highest coordinate, and one to spare.
_CANVAS_MARGIN = 2
_RECORDED_TOTALS = {"cIoU": ("ciou", "oiou", "overall_iou"), "gIoU": ("giou", "miou", "mean_iou")}
# The shape of a drawing that has no object and no size.
_BLANK_SHAPE = (3, 4)

# Few enough for their runs to stay in the processor's cache.
_RLES_AT_A_TIME = 128
_RLES_IN_A_BATCH = 1024

# The column in which gRefCOCO's models say that there is no target.
_FLAG = "pred_nt"
# The tally of the rows that P@t does not count. A saved run that lacks it has counted them all,
# and keeps its numbers.
_NOT_IN_PRECISION = "not-in-P"
_DICE = f"{DERIVED}Dice"
_WITH_DICE = f"{DERIVED}with-Dice"


class MaskSettings(Settings):
    """How to score masks. docs/masks.md explains each setting."""

    resize: Resize = "none"
    prediction_layout: Annotated[Layout, ANY_CASE] = "none"
    candidates: Annotated[Candidates, ANY_CASE] | None = None
    """Unset, several masks are united, with a warning if they have scores."""
    threshold: Threshold | None = None
    metrics: Annotated[tuple[str, ...], names_among(*_ALL)] = _ALL


class MaskTask(PixelTask):
    """One mask for each expression, against one true mask or none."""

    name = "mask"
    settings_type = MaskSettings
    settings: MaskSettings
    unit = "expressions"
    batch_size = 64
    samples_per_worker = 1000
    keys_after_join = ("prediction_layout", "candidates")
    chance = Chance(("P@0.5", "gIoU"), factor=2.5)
    recorded_totals = _RECORDED_TOTALS
    recorded_scores = {"gIoU": ("iou",)}

    def __init__(self, settings: MaskSettings) -> None:
        self.settings = settings
        self.cut = Cut(settings.threshold) if settings.threshold else None
        self.metrics = []
        for name in _ALL:
            if name in (*_ALWAYS, *settings.metrics):
                self.metrics.append(Metric(name, is_rate=name not in (*_ALWAYS, "Dice")))

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Keep the rows as they are, unless their masks are in a form that is not read."""
        refuse_unread_forms(predictions, has_threshold=bool(self.cut))
        refuse_unread_forms(annotations, has_threshold=bool(self.cut))
        return predictions, annotations

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Take each row's true mask as it is written, and `[]` for a row marked `no_target`."""
        truths = rows.roles["truth"]
        no_target = find_column(rows.tags, "no_target")
        if no_target is not None:
            flagged = zip(truths, as_numbers(no_target), strict=True)
            truths = like(truths, ([] if flag == 1 else truth for truth, flag in flagged))
        for row, truth in enumerate(truths):
            if is_nothing(truth):
                remedy = (
                    "Give one. For a row whose object is not in the image, "
                    "write [], or no_target: true."
                )
                raise RefevalError("it has no true mask", where=rows.locate(row), remedy=remedy)
        return Truth(truths, provisional_hashes(truths))

    def prepare(self, samples: Samples) -> Self:
        """Give the task that knows whether the predictions are soft."""
        prepared = copy(self)
        prepared.cut = self.cut and self.cut.fitted_to(samples)
        if plain_size(samples.predictions[0]) and plain_size(samples.truths[0]):
            prepared.batch_size = _RLES_IN_A_BATCH
        return prepared

    def measure(self, batch: Batch) -> list[Overlap]:
        """Read both masks of each sample, and measure their overlap."""
        reading = self._reading
        overlaps = _of_plain_rles(batch) if reading.layout == "none" else {}
        for row, name in enumerate(batch.ids):
            if row in overlaps:
                continue
            prediction, truth = batch.predictions[row], batch.truths[row]
            width, height = batch.sizes[row]
            shape = None
            if width > 0:
                shape = (int(height), int(width))
            elif reading.resize == "none" and _is_polygons(truth):
                shape = _canvas(prediction, truth, reading)
            target = _read_target(truth, shape, reading, name)
            overlaps[row] = measure_overlap(prediction, target, shape, reading, name)
        return [overlaps[row] for row in range(len(batch.ids))]

    def conclude(self, samples: Samples, measured: Sequence[list[Overlap]]) -> Scores:
        """Turn the overlaps into each sample's tally, and look for signs of a misreading."""
        overlaps = Overlaps.of(samples, measured).flagged(_no_target_flags(samples))
        giou = float(overlaps.ious.mean())
        inverted_giou = float(overlaps.inverted().ious.mean())
        findings = inversion_findings("gIoU", giou, inverted_giou) + overlaps.emptiness_findings()
        findings += empty_truth_findings(self.cut, has_object=bool(overlaps.true.any()))
        changed = self.changed_settings(["prediction_layout", "candidates", "threshold", "metrics"])
        rules = {"resize": self.settings.resize, **self.changed_settings(["threshold"])}
        if (overlaps.true == 0).any():
            rules["no_target"] = "gres"
        return Scores(
            # A reply without a mask is the right answer where there is nothing.
            statuses=np.where(overlaps.rightly_no_target, Status.scored, overlaps.statuses),
            readings=overlaps.readings(),
            item_scores=overlaps.ious,
            tallies=_tallies(overlaps),
            causes=overlaps.causes(),
            ideal=_tallies(overlaps.perfect()),
            headline="cIoU",
            settings={"resize": self.settings.resize} | changed,
            rules=rules,
            findings=findings,
            truth_hashes=overlaps.hashes,
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute the metrics from the summed tallies. N_acc and T_acc need a no-target row."""
        values = {
            "cIoU": ratio(sums["intersection"], sums["union"]),
            "gIoU": ratio(sums["IoU"], sums["samples"]),
        }
        for name in _THRESHOLDS:
            values[name] = ratio(sums[name], sums["samples"] - sums[_NOT_IN_PRECISION])
        if "no-target" in sums:
            values["N_acc"] = ratio(sums["N_acc"], sums["no-target"])
            values["T_acc"] = ratio(sums["T_acc"], sums["samples"] - sums["no-target"])
        if _WITH_DICE in sums:  # A saved run may lack it.
            values["Dice"] = ratio(sums[_DICE], sums[_WITH_DICE])
        reported = [metric.name for metric in self.metrics]
        return {name: values[name] for name in values if name in reported}

    def for_checks(self) -> Self:
        """Give the task with every metric, as any of them may show a misreading."""
        task = type(self)(self.settings.replace(metrics=_ALL))
        task.cut = self.cut
        return task

    def dropped(self, samples: Samples) -> list[Finding]:
        """Warn of points that were taken for polygons, and of candidates that were united."""
        findings = point_findings(samples)
        if self.settings.candidates != "union":
            findings += candidate_findings(samples, picks_best=self.settings.candidates == "best")
        return findings

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' true masks have the same areas."""
        return same_true_areas(baseline, other)

    def perfect_tallies(self, outcomes: Outcomes, headline: str) -> Tallies:
        """Take each true mask for its own prediction."""
        areas = true_areas(outcomes, outcomes.tallies.column("union"))
        return Tallies.dense({"intersection": areas, "union": areas})

    def sample_metric(self, headline: str) -> Metric:
        """A sample's own score is its IoU."""
        return Metric("IoU")

    def charts(self, run: Run) -> list[Chart]:
        """Chart precision against the threshold of IoU, over the rows that P@t counts."""
        ious = run.outcomes.scores[run.outcomes.tallies.column(_NOT_IN_PRECISION) == 0]
        if not len(ious):
            return []
        return [accuracy_curve(ious)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw a sample's image, its two masks and their differences."""
        return pixel_panels(outcome, partial(_maps, self._reading, outcome))

    @property
    def _reading(self) -> Reading:
        settings = self.settings
        return Reading(settings.resize, settings.prediction_layout, settings.candidates, self.cut)


def _of_plain_rles(batch: Batch) -> dict[int, Overlap]:
    """Measure, by their rows, the samples that are two plain RLEs of one size."""
    rows = []
    for row, (prediction, truth) in enumerate(zip(batch.predictions, batch.truths, strict=True)):
        size = plain_size(truth)
        if size and size == plain_size(prediction):
            rows.append(row)

    overlaps: dict[int, Overlap] = {}
    for start in range(0, len(rows), _RLES_AT_A_TIME):
        some = rows[start : start + _RLES_AT_A_TIME]
        predictions = [batch.predictions[row] for row in some]
        measured = measure_plain_rles(predictions, [batch.truths[row] for row in some])
        overlaps.update(zip(some, measured or (), strict=False))
    return overlaps


def _is_polygons(truth: Any) -> bool:
    truth = structure_in(truth)
    if is_polygon(truth):
        return True
    return isinstance(truth, list) and any(map(is_polygon, truth))


def _canvas(prediction: Any, polygons: Any, reading: Reading) -> Shape | None:
    """Choose a shape on which to draw true polygons whose image's size is not given.

    It is the prediction's. Against no mask, any shape that holds the polygons will do.
    """
    try:
        predicted = read_predicted(prediction, None, reading, "")
        if predicted:
            return plane_of(predicted)
        coordinates = np.concatenate([np.ravel(part) for part in structure_in(polygons)])
        side = int(coordinates.max()) + _CANVAS_MARGIN
    except (ValueError, TypeError, RefevalError):
        return None
    return side, side


def _read_target(truth: Any, shape: Shape | None, reading: Reading, sample: str) -> Target | None:
    """Read a true mask, or return None for a row that has no object."""
    if is_empty_list(truth):
        return None
    where = place_of(truth, "truth", sample)
    try:
        target = read_true(truth, shape, reading, where)
    except LabelError:
        raise
    except SizeNeededError as error:
        raise RefevalError(str(error), where=where, remedy=GIVE_SIZE) from error
    except ValueError as error:
        raise RefevalError(str(error), where=where, remedy="Write the annotation again.") from error
    if target is None:
        cause = f"{quote(truth)} is no mask"
        remedy = "Give RLE, polygons, or the path of a PNG or .npy file."
        raise RefevalError(cause, where=f"the truth of {sample}", remedy=remedy)
    return target


def _no_target_flags(samples: Samples) -> Floats:
    """Read the column `pred_nt` as 1 and 0, with NaN for a row that lacks it."""
    column = find_column(samples.tags, _FLAG)
    if column is None:
        return np.full(len(samples), np.nan)
    flags = as_numbers(column)
    is_unclear = ~np.isnan(flags) & ~np.isin(flags, (0, 1))
    if is_unclear.any():
        row = int(is_unclear.argmax())
        cause = f"its {_FLAG} is {quote(column[row])}, which is neither true nor false"
        remedy = "Take the argmax, or apply a threshold, first."
        raise RefevalError(cause, where=samples.locate(row), remedy=remedy)
    return flags


def _tallies(overlaps: Overlaps) -> Tallies:
    ious = overlaps.ious
    dice = overlaps.dice
    no_target = overlaps.true == 0
    columns: dict[str, Any] = {
        "intersection": overlaps.intersection,
        "union": overlaps.union,
        "IoU": ious,
        "samples": np.ones(len(ious), dtype=bool),
        _DICE: np.nan_to_num(dice),
        _WITH_DICE: ~np.isnan(dice),
    }
    for name, threshold in _THRESHOLDS.items():
        columns[name] = reaches(ious, threshold) & ~no_target
    if no_target.any():
        columns["no-target"] = no_target
        columns[_NOT_IN_PRECISION] = no_target
        columns["N_acc"] = overlaps.rightly_no_target
        columns["T_acc"] = ~no_target & overlaps.answered & ~overlaps.says_no_target
    return Tallies.dense(columns)


def _maps(reading: Reading, outcome: Outcome) -> Maps:
    """Draw a sample's masks at the image's size or, where that is unknown, at the prediction's."""
    shape = None
    if outcome.size:
        width, height = outcome.size
        shape = (int(height), int(width))
    elif outcome.status == "scored":
        answer = read_predicted(outcome.prediction, None, reading, "")
        shape = plane_of(answer) if answer else None
    if shape is None and _is_polygons(outcome.truth):
        shape = _canvas(None, outcome.truth, reading)

    target = read_true(outcome.truth, shape, reading, "")
    if target is None:  # There is no object, and perhaps no size either.
        nothing = np.zeros(shape or _BLANK_SHAPE, dtype=bool)
        return mask_maps(outcome, reading, true=nothing, void=nothing)
    true = target.mask.pixels()
    void = target.void.pixels() if target.void else np.zeros_like(true)
    return mask_maps(outcome, reading, true, void)
