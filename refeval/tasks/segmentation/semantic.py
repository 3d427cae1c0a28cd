"""The semantic task: mIoU, pooled and per image, and its relatives.

Pairs of values are counted in each image (`counting`), turned into pairs of classes (`confusion`)
and scored (`miou`). `checks` and `numbering` then look for reasons to doubt the result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from refeval.core.columns import Floats, Hashes, Indices
from refeval.core.config import Option, Source, options_from, resolve, unused_setting
from refeval.core.document import Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples
from refeval.core.tallies import Sums, Tallies
from refeval.datasets import voc
from refeval.datasets.classes import BUILT_IN, Classes
from refeval.formats.labels.label import UNKNOWN_LEGEND, unpack
from refeval.formats.pixels import Pixels, histogram
from refeval.stats.arrays import ratio
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Chance, Metric, Scores, Truth
from refeval.tasks.segmentation import checks, numbering, reporting
from refeval.tasks.segmentation.confusion import (
    Cells,
    Sources,
    classes_by_names,
    classes_by_values,
    predicted_classes,
    to_cells,
    true_classes,
    with_overrides,
)
from refeval.tasks.segmentation.counting import NO_PREDICTION, Counted, all_pairs, count_batch
from refeval.tasks.segmentation.id_list import only_listed
from refeval.tasks.segmentation.loading import PixelTask, fitted, load_pixels, read_label_truth
from refeval.tasks.segmentation.lookalikes import refuse_unread_forms
from refeval.tasks.segmentation.miou import PerClass, class_ious, compute, pooled_miou
from refeval.tasks.segmentation.orientation import ImageLayout, upright
from refeval.tasks.segmentation.settings import SemanticSettings

_VOC = BUILT_IN["voc"]
# The settings that two runs may differ in and still be compared.
_NO_RULES = ("metrics", "prediction_map", "prediction_offset", "prediction_layout", "label_map")


class SemanticTask(PixelTask):
    """A class for each pixel, against a label map."""

    name = "semantic"
    settings_type = SemanticSettings
    settings: SemanticSettings
    batch_size = 48
    samples_per_worker = 100
    keys_after_measuring = ("prediction_offset", "prediction_map")
    keys_after_join = (*keys_after_measuring, "prediction_layout")
    layouts = get_args(ImageLayout)
    # The background is right in any image, so a weak model is not far above its shuffled score.
    chance = Chance(("mIoU",), factor=1.25)
    explanations = (*PixelTask.explanations, "off-by-one", "numbering-mismatch")
    recorded_totals = {
        "mIoU": ("miou", "mean_iou"),
        "pixel_acc": ("pixel_acc", "pixel_accuracy", "aacc"),
    }

    def __init__(self, settings: SemanticSettings, inferred: Classes | None = None) -> None:
        """Take the classes of the settings, or else the inferred ones, or leave them open."""
        self.settings = settings
        self.metrics = tuple(map(Metric, settings.reported))
        classes = settings.classes or inferred
        self.classes = with_overrides(classes, settings) if classes else None

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Make the task as a run applied it, with the classes that its details describe."""
        options = options_from(run.settings, Source.rows, "the run's settings")
        task = cls(resolve(SemanticSettings, options))
        if not task.classes or "class_file" not in run.details:
            return task
        # Of a file's classes, the run's settings give only the number.
        described = {"names": task.classes.names, **run.details["class_file"]}
        options.append(Option("classes", described, Source.rows, "the run's class_file"))
        return cls(resolve(SemanticSettings, options))

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Keep the predictions and the labels that the id list names, if there is one."""
        refuse_unread_forms(predictions)
        return only_listed(predictions, annotations, self.settings.list)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Name each row's label, without reading it."""
        return read_label_truth(rows)

    def prepare(self, samples: Samples) -> Self:
        """Return the task with the classes that the files' names or their folder suggest."""
        if self.classes:
            return self
        inferred = classes_by_names(samples.ids)
        folder = Path(str(samples.truths[0])).parent
        if not inferred and folder.name in (voc.CLASS_LABELS, voc.AUGMENTED_LABELS):
            inferred = _VOC
        return type(self)(self.settings, inferred)

    def measure(self, batch: Batch) -> Counted:
        """Count the pairs of a true and a predicted value in each image of a batch."""
        legend = UNKNOWN_LEGEND
        label_map: Mapping[int, int] = self.settings.label_map or {}
        if self.classes:
            legend = self.classes.legend
            label_map = self.classes.label_map
        counted = count_batch(batch, legend, label_map, self.settings)
        if self.classes:  # A wrong value should stop the run at once, not at its end.
            self._cells([counted], Sources(batch.ids, batch.truths, batch.predictions), [])
        return counted

    def conclude(self, samples: Samples, measured: Sequence[Counted]) -> Scores:
        """Turn the counts into each image's tally, and look for signs of a misreading."""
        findings: list[Finding] = []
        sources = Sources(samples.ids, samples.truths, samples.predictions)
        cells = self._cells(measured, sources, findings)
        classes = cells.classes
        if self.settings.fold is not None and len(classes.names) != len(_VOC.names):
            remedy = "Use --classes voc, or leave it out."
            raise RefevalError("fold is for PASCAL-5i's 21 classes", remedy=remedy)
        per_class = PerClass.of(cells)
        confusion = cells.confusion()

        statuses = []
        shapes = []
        errors = []
        for batch in measured:
            statuses += batch.statuses
            shapes += batch.shapes
            errors += batch.errors
        hashes = per_class.hashes(shapes)
        findings += self._findings(samples, cells, per_class, confusion, hashes)
        rules = self._rules(classes)
        return Scores(
            statuses=np.where(samples.answered, statuses, samples.statuses),
            readings=[{"error": error} if error else None for error in errors],
            item_scores=per_class.image_scores(self.settings.absent),
            tallies=per_class.tallies(self.settings),
            causes=per_class.causes(),
            ideal=per_class.perfect().tallies(self.settings),
            headline="mIoU",
            settings=rules | self.changed_settings(_NO_RULES),
            rules=rules,
            guesses={"classes": classes.name},
            findings=findings,
            truth_hashes=hashes,
            details={
                "classes": _class_rows(classes, confusion, per_class),
                **self._class_file(),
                "confusion": confusion[:, :-1].tolist(),
            },
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute the reported metrics from the sums of the images' tallies."""
        return compute(sums, self.settings)

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' labels have the same area of each class, whatever their paths."""
        return _true_areas(baseline) == _true_areas(other)

    def tables(self, run: Run) -> list[Section]:
        """List the classes' scores, and the commonest confusions."""
        return [reporting.class_table(run), reporting.confusion_table(run)]

    def charts(self, run: Run) -> list[Chart]:
        """Chart the classes' IoUs and the confusion matrix."""
        return [*reporting.class_chart(run), *reporting.confusion_chart(run)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw a sample's image, its label, its prediction and their differences."""
        names = {row["id"]: row["name"] for row in run.classes}
        return reporting.pixel_panels(outcome, partial(self._maps, names))

    def _cells(
        self, measured: Sequence[Counted], sources: Sources, findings: list[Finding]
    ) -> Cells:
        pairs = all_pairs(measured)
        classes = self.classes or classes_by_values(pairs, self.settings)
        return to_cells(pairs, classes, self.settings, sources, findings)

    def _findings(
        self,
        samples: Samples,
        cells: Cells,
        per_class: PerClass,
        confusion: Indices,
        hashes: Hashes,
    ) -> list[Finding]:
        classes = cells.classes
        settings = self.settings
        findings = []
        if not settings.classes:
            findings.append(checks.inferred_classes_note(classes, by_names=bool(self.classes)))
        if settings.fold is None and "background_is_base" in settings.model_fields_set:
            findings.append(unused_setting("background_is_base", "no fold is given"))
        if _is_voc(classes, samples.ids):
            rescore = partial(self._rescore, samples, cells)
            findings += checks.void_findings(samples, cells.has_void, rescore)
        images = _count_images(per_class, confusion)
        misnumbered = numbering.numbering_findings(cells, images, hashes, settings)
        return [
            *findings,
            *(misnumbered or numbering.swapped_sides_findings(cells)),
            *checks.averaging_findings(samples, per_class, confusion, classes, settings.absent),
            *checks.absent_class_findings(confusion, classes),
        ]

    def _rescore(
        self, samples: Samples, cells: Cells, rows: Indices, paths: list[str]
    ) -> checks.Rescored:
        """Score the run again, with the labels at `paths` in place of those of `rows`."""
        chosen = samples.take(rows)
        counted = self.measure(Batch(chosen.ids, chosen.predictions, paths, chosen.sizes))
        new_cells = self._cells([counted], Sources(chosen.ids, paths, chosen.predictions), [])
        is_replaced = np.isin(cells.samples, rows)
        kept_cells = replace(cells, pixels=np.where(is_replaced, 0, cells.pixels))
        return checks.Rescored(
            miou=pooled_miou(cells.confusion()),
            other_miou=pooled_miou(kept_cells.confusion() + new_cells.confusion()),
            others_have_void=bool(new_cells.has_void.any()),
        )

    def _rules(self, classes: Classes) -> dict[str, Any]:
        """Give the settings that two runs must share to be comparable."""
        settings = self.settings
        rules: dict[str, Any] = {
            "classes": classes.name,
            "ignore": ",".join(map(str, classes.ignore)) or "none",
            "absent": settings.absent,
            "resize": settings.resize,
        }
        if settings.fold is not None:
            rules["fold"] = settings.fold
            rules["background_is_base"] = settings.background_is_base
        return rules

    def _class_file(self) -> dict[str, Any]:
        """Give what a report needs of the user's file of classes, to read the labels again."""
        classes = self.settings.classes
        if classes is None or classes.name in BUILT_IN:
            return {}
        described: dict[str, Any] = {}
        if classes.label_map:
            described["label_map"] = {str(key): item for key, item in classes.label_map.items()}
        if classes.palette:
            colours = classes.palette.items()
            described["palette"] = {str(index): list(unpack(colour)) for colour, index in colours}
        if not described:
            return {}
        return {"class_file": described}

    def _maps(self, names: Mapping[int, str], outcome: Outcome) -> Maps:
        """Draw a sample by the rules that scored it."""
        assert self.classes
        label = load_pixels(outcome.truth, self.classes.legend, "")
        answer = np.array([[NO_PREDICTION]])
        if outcome.status == "scored":
            answer = load_pixels(outcome.prediction, self.classes.legend, "")
            answer = upright(answer, self.settings.prediction_layout)
        if not _is_as_scored(label, self.classes, outcome):
            return Maps()

        label = reporting.reduced(label).astype(np.int64)
        answer = fitted(answer, label.shape, "nearest", "").astype(np.int64)
        true = true_classes(label, self.classes, outcome.truth, [])
        predicted = predicted_classes(answer, self.classes, self.settings, [])
        return reporting.class_maps(true.indices, predicted.indices, true.is_void, names)


def _is_voc(classes: Classes, ids: Sequence[str]) -> bool:
    """Tell whether the classes are VOC's, or 21 numbered ones for files that have VOC's names."""
    if classes.name == _VOC.name:
        return True
    return classes.name == str(len(_VOC.names)) and classes_by_names(ids) is _VOC


def _is_as_scored(label: Pixels, classes: Classes, outcome: Outcome) -> bool:
    """Tell whether a label's classes have the areas in its tally.

    The file may have changed since, and a run may have been saved without its `class_file`.
    """
    values, pixels = np.array(list(histogram(label).items())).T
    true = true_classes(values, classes, outcome.truth, [])
    for index in np.unique(true.indices[~true.is_void]).tolist():
        if pixels[true.indices == index].sum() != outcome.tally.get(f"true:{index}"):
            return False
    return True


def _true_areas(outcomes: Outcomes) -> list[dict[str, float]]:
    entries = outcomes.tallies.entries
    true_entries = {name: entries[name] for name in entries if name.startswith("true:")}
    return Tallies(len(outcomes), true_entries).slice(0, len(outcomes))


def _count_images(per_class: PerClass, confusion: Indices) -> Indices:
    """Count the labels that have each class."""
    return np.bincount(per_class.classes[per_class.true > 0], minlength=len(confusion))


def _class_rows(classes: Classes, confusion: Indices, per_class: PerClass) -> list[dict[str, Any]]:
    """Give the scores of each class that is not ignored, with None for those that are undefined."""
    shared = np.diag(confusion)
    true = confusion.sum(axis=1)
    predicted = confusion[:, :-1].sum(axis=0)
    columns = {
        "IoU": class_ious(confusion),
        "recall": ratio(shared, true),
        "precision": ratio(shared, predicted),
        "Dice": ratio(2 * shared, true + predicted),
        "pixels": true,
        "images": _count_images(per_class, confusion),
    }
    rows = []
    for index, name in enumerate(classes.names):
        if index in classes.ignore:
            continue
        row: dict[str, Any] = {"id": index, "name": name}
        for key, column in columns.items():
            value = column[index].item()
            row[key] = None if np.isnan(value) else value
        rows.append(row)
    return rows
