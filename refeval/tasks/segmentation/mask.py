"""The mask task: referring expression segmentation, with gRefCOCO's no-target rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from refeval.core.columns import Floats
from refeval.core.config import Settings
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.labels.label import LabelError
from refeval.formats.masks import Shape, SizeNeededError, is_polygon
from refeval.formats.table import find_column, like
from refeval.formats.values import as_numbers, is_nothing, structure_in
from refeval.stats.arrays import ratio
from refeval.tasks.overlap import accuracy_curve, reaches
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Metric, Scores, Truth
from refeval.tasks.segmentation.loading import PixelTask, Resize, place_of, provisional_hashes
from refeval.tasks.segmentation.overlaps import (
    GIVE_SIZE,
    Overlap,
    Overlaps,
    Target,
    inversion_findings,
    measure_overlap,
    read_mask,
    same_true_areas,
)
from refeval.tasks.segmentation.reporting import mask_maps, pixel_panels

_THRESHOLDS = {f"P@{threshold}": threshold for threshold in (0.5, 0.6, 0.7, 0.8, 0.9)}


class MaskSettings(Settings):
    """How to score masks. docs/masks.md explains it."""

    resize: Resize = "none"


class MaskTask(PixelTask):
    """One mask for each expression, against one true mask or none."""

    name = "mask"
    settings_type = MaskSettings
    settings: MaskSettings
    unit = "expressions"
    batch_size = 64
    samples_per_worker = 1000
    metrics = tuple(map(Metric, ("cIoU", "gIoU", *_THRESHOLDS, "N_acc", "T_acc")))

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        values = rows.roles["truth"]
        if (flags := find_column(rows.tags, "no_target")) is not None:
            flagged = zip(values, as_numbers(flags), strict=True)
            values = like(values, ([] if flag == 1 else value for value, flag in flagged))
        for row, value in enumerate(values):
            if is_nothing(value):
                remedy = "Give one. For a row whose object is not in the image, write [], or no_target: true."
                raise RefevalError("it has no true mask", where=rows.locate(row), remedy=remedy)
        return Truth(values, provisional_hashes(values))

    def measure(self, batch: Batch) -> list[Overlap]:
        overlaps = []
        rows = zip(batch.ids, batch.predictions, batch.truths, batch.sizes, strict=True)
        for name, prediction, truth, (width, height) in rows:
            shape = (int(height), int(width)) if width > 0 else None
            if not shape and self.settings.resize == "none" and _is_polygons(truth):
                shape = _canvas(prediction, truth)
            overlaps.append(
                measure_overlap(
                    prediction, _target(truth, shape, name), shape, self.settings.resize, name
                )
            )
        return overlaps

    def conclude(self, samples: Samples, measured: Sequence[list[Overlap]]) -> Scores:
        overlaps = Overlaps.of(samples, measured)
        # To say that there is nothing is the right answer where there is nothing.
        rightly_empty = (overlaps.statuses == Status.unparsed) & (overlaps.true == 0)
        return Scores(
            statuses=np.where(rightly_empty, Status.scored, overlaps.statuses),
            readings=overlaps.readings(),
            item_scores=overlaps.ious,
            tallies=_tallies(overlaps),
            causes=overlaps.causes(),
            ideal=_tallies(overlaps.perfect()),
            headline="cIoU",
            settings={"resize": self.settings.resize},
            rules={"resize": self.settings.resize},
            findings=[
                *inversion_findings(
                    "gIoU", float(overlaps.ious.mean()), float(overlaps.inverted().ious.mean())
                ),
                *overlaps.emptiness_findings(),
            ],
            truth_hashes=overlaps.hashes,
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        values = {
            "cIoU": ratio(sums["intersection"], sums["union"]),
            "gIoU": ratio(sums["IoU"], sums["samples"]),
        }
        values |= {name: ratio(sums[name], sums["samples"]) for name in _THRESHOLDS}
        if "no-target" in sums:
            values["N_acc"] = ratio(sums["N_acc"], sums["no-target"])
            values["T_acc"] = ratio(sums["T_acc"], sums["samples"] - sums["no-target"])
        return values

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        return same_true_areas(baseline, other)

    def charts(self, run: Run) -> list[Chart]:
        return [accuracy_curve(run.outcomes.scores)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        return pixel_panels(outcome, _maps)


def _maps(outcome: Outcome) -> Maps:
    """Draw a sample's masks at the image's size or, where that is unknown, at the prediction's."""
    shape = None
    if outcome.size:
        width, height = outcome.size
        shape = (int(height), int(width))
    elif outcome.status == "scored":
        answer = read_mask(outcome.prediction, None, "")
        shape = answer.mask.shape if answer else None

    target = read_mask(outcome.truth, shape, "")
    if target is None:  # There is no object, and perhaps no size either.
        nothing = np.zeros(shape or (3, 4), dtype=bool)
        return mask_maps(outcome, true=nothing, void=nothing)
    true = target.mask.pixels()
    void = target.void.pixels() if target.void else np.zeros_like(true)
    return mask_maps(outcome, true, void)


def _tallies(overlaps: Overlaps) -> Tallies:
    ious = overlaps.ious
    columns: dict[str, Any] = {
        "intersection": overlaps.shared,
        "union": overlaps.union,
        "IoU": ious,
    }
    columns["samples"] = np.ones(len(ious), dtype=bool)
    columns |= {name: reaches(ious, threshold) for name, threshold in _THRESHOLDS.items()}
    if (no_target := overlaps.true == 0).any():
        said_empty = (overlaps.predicted == 0) & (overlaps.statuses < Status.missing)
        columns |= {"no-target": no_target, "N_acc": no_target & said_empty}
        columns["T_acc"] = ~no_target & (overlaps.predicted > 0)
    return Tallies.dense(columns)


def _is_polygons(truth: Any) -> bool:
    truth = structure_in(truth)
    return is_polygon(truth) or (isinstance(truth, list) and any(map(is_polygon, truth)))


def _canvas(prediction: Any, polygons: Any) -> Shape | None:
    """Where the image's size is not given, the prediction's is taken for it. Against no mask, any will do."""
    with suppress(ValueError, TypeError, RefevalError):
        if predicted := read_mask(prediction, None, ""):
            return predicted.mask.shape
        side = int(np.concatenate([np.ravel(part) for part in structure_in(polygons)]).max()) + 2
        return side, side
    return None


def _target(truth: Any, shape: Shape | None, sample: str) -> Target | None:
    if isinstance(truth, list | str) and truth in ([], "[]"):
        return None
    where = place_of(truth, "truth", sample)
    try:
        target = read_mask(truth, shape, where)
    except LabelError:
        raise
    except ValueError as error:
        remedy = GIVE_SIZE if isinstance(error, SizeNeededError) else "Write the annotation again."
        raise RefevalError(str(error), where=where, remedy=remedy) from error
    if target is None:
        remedy = "Give RLE, polygons, or the path of a PNG or .npy file."
        raise RefevalError(
            f"{quote(truth)} is no mask", where=f"the truth of {sample}", remedy=remedy
        )
    return target
