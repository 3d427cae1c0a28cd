"""The semantic task: mIoU, pooled and per image, and its relatives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.config import Option, Source, options_from, resolve
from refeval.core.document import Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, note
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples
from refeval.core.tallies import Sums, Tallies
from refeval.datasets import voc
from refeval.datasets.classes import BUILT_IN, Classes
from refeval.formats.labels.folders import label_id
from refeval.formats.labels.label import UNKNOWN_LEGEND, unpack
from refeval.formats.pixels import Pixels, histogram
from refeval.formats.table import find_column
from refeval.formats.text import read_ids
from refeval.formats.values import as_names
from refeval.stats.arrays import ratio
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Metric, Scores, Truth
from refeval.tasks.segmentation import checks as why
from refeval.tasks.segmentation import reporting
from refeval.tasks.segmentation.checks import void_findings
from refeval.tasks.segmentation.confusion import (
    NO_PREDICTION,
    Cells,
    Counted,
    Names,
    SemanticSettings,
    classes_by_names,
    classes_by_values,
    count_batch,
    joined,
    predicted_classes,
    to_classes,
    true_classes,
    with_overrides,
)
from refeval.tasks.segmentation.loading import PixelTask, fitted, load_pixels, read_label_truth
from refeval.tasks.segmentation.miou import PerClass, compute


def only_listed(
    predictions: Rows, annotations: Rows | None, id_list: Path | None
) -> tuple[Rows, Rows | None]:
    """Without a list, a VOC root means its val list."""
    root = annotations.origin.voc_root if annotations else None
    if not (path := id_list or (voc.val_list(root) if root else None)):
        return predictions, annotations
    if not (listed := set(map(label_id, read_ids(path)))):
        raise RefevalError(
            "it lists no ids", where=path, remedy="Give a file with one id a line with --list."
        )
    labelled = set(_ids(annotations or predictions))
    if lacking := listed - labelled:
        cause = f"{len(lacking):,} of its {count(len(listed), 'id')} have no label: {first_few(lacking)}"
        raise RefevalError(
            cause, where=path, remedy="Give the list that belongs to these labels with --list."
        )
    # A prediction that has no label at all stays, and is then reported as unknown.
    kept = np.flatnonzero([name in listed or name not in labelled for name in _ids(predictions)])
    if not len(kept):
        raise RefevalError(
            "none of its ids has a prediction", where=path, remedy="Choose another with --list."
        )
    message = f"{path} does not list {count(predictions.size - len(kept), 'prediction')}, so they are not scored."
    notes = [note("not-listed", message)] if len(kept) < predictions.size else []
    predictions = replace(predictions.take(kept), findings=[*predictions.findings, *notes])
    if annotations:
        annotations = annotations.take(
            np.flatnonzero([name in listed for name in _ids(annotations)])
        )
        annotations = replace(annotations, origin=annotations.origin._replace(id_list=path))
    return predictions, annotations


def _ids(rows: Rows) -> list[str]:
    column = rows.roles.get("id") or find_column(rows.tags, "id") or rows.roles.get("image")
    if column is None:
        remedy = "Use --field id=COLUMN."
        raise RefevalError(
            "a list needs ids, and its rows have none", where=rows.source, remedy=remedy
        )
    return [name or "" for name in as_names(column)]


class SemanticTask(PixelTask):
    """A class for each pixel, against a label map."""

    name = "semantic"
    settings_type = SemanticSettings
    settings: SemanticSettings
    batch_size = 48
    samples_per_worker = 100

    def __init__(self, settings: SemanticSettings, inferred: Classes | None = None) -> None:
        self.settings = settings
        self.metrics = tuple(map(Metric, settings.reported))
        known = settings.classes or inferred
        self.classes = with_overrides(known, settings) if known else None

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        return only_listed(predictions, annotations, self.settings.list)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        return read_label_truth(rows)

    def prepare(self, samples: Samples) -> Self:
        if self.classes:
            return self
        in_voc = Path(str(samples.truths[0])[:1000]).parent.name in (
            voc.CLASS_LABELS,
            voc.AUGMENTED_LABELS,
        )
        return type(self)(
            self.settings, classes_by_names(samples.ids) or (BUILT_IN["voc"] if in_voc else None)
        )

    def measure(self, batch: Batch) -> Counted:
        label_map = (self.classes.label_map if self.classes else self.settings.label_map) or {}
        merged = dict(label_map) if "Boundary_IoU" in self.settings.metrics else None
        legend = self.classes.legend if self.classes else UNKNOWN_LEGEND
        counted = count_batch(batch, legend, self.settings.resize, merged)
        if self.classes:  # A wrong value should stop the run now, not at its end.
            self._cells([counted], Names(batch.ids, batch.truths, batch.predictions), [])
        return counted

    def _cells(self, measured: Sequence[Counted], names: Names, findings: list[Finding]) -> Cells:
        raw = joined(measured)
        classes = self.classes or classes_by_values(raw, self.settings)
        return to_classes(raw, classes, self.settings.prediction_offset, names, findings)

    def conclude(self, samples: Samples, measured: Sequence[Counted]) -> Scores:
        findings: list[Finding] = []
        cells = self._cells(
            measured, Names(samples.ids, samples.truths, samples.predictions), findings
        )
        classes, per_class, confusion = cells.classes, PerClass.of(cells), cells.confusion()
        if self.settings.fold is not None and len(classes.names) != len(BUILT_IN["voc"].names):
            raise RefevalError(
                "fold is for PASCAL-5i's 21 classes", remedy="Use --classes voc, or leave it out."
            )
        if not self.settings.classes:
            findings.append(why.classes_inferred(classes, by_names=bool(self.classes)))
        if classes.name == "voc" or (
            classes.name == "21" and classes_by_names(samples.ids) is BUILT_IN["voc"]
        ):
            findings += void_findings(
                samples, cells.has_void, partial(self._rescore, samples, cells)
            )
        findings += why.wrong_numbering(confusion, self.settings)
        findings += why.averaging(samples, per_class, confusion, classes, self.settings)
        findings += why.absent_classes(confusion, classes)
        statuses = [status for batch in measured for status in batch.statuses]
        rules = self._rules(classes)
        return Scores(
            statuses=np.where(samples.answered, statuses, samples.statuses),
            readings=[
                {"error": error} if error else None for batch in measured for error in batch.errors
            ],
            item_scores=per_class.image_scores(self.settings.absent),
            tallies=per_class.tallies(self.settings),
            causes=per_class.causes(),
            ideal=per_class.perfect().tallies(self.settings),
            headline="mIoU",
            settings=rules | self._other_settings(),
            rules=rules,
            findings=findings,
            truth_hashes=per_class.hashes([shape for batch in measured for shape in batch.shapes]),
            details={
                "classes": _class_rows(classes, confusion, per_class),
                **self._class_file(),
                "confusion": confusion[:, :-1].tolist(),
            },
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        return compute(sums, self.settings)

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """The same pixels may have another path, so a saved label is known by the areas of its classes."""
        return _true_areas(baseline) == _true_areas(other)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Make the task as a run applied it. Its settings give only the number of a file's classes."""
        options = options_from(run.settings, Source.rows, "the run's settings")
        task = cls(resolve(SemanticSettings, options))
        if task.classes and "class_file" in run.details:
            described = {"names": task.classes.names, **run.details["class_file"]}
            options.append(Option("classes", described, Source.rows, "the run's class_file"))
            return cls(resolve(SemanticSettings, options))
        return task

    def tables(self, run: Run) -> list[Section]:
        return [reporting.class_table(run), reporting.confusion_table(run)]

    def charts(self, run: Run) -> list[Chart]:
        return [*reporting.class_chart(run), *reporting.confusion_chart(run)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        names = {row["id"]: row["name"] for row in run.classes}
        return reporting.pixel_panels(outcome, partial(self._maps, names))

    def _maps(self, names: Mapping[int, str], outcome: Outcome) -> Maps:
        """Draw a sample by the rules that scored it."""
        assert self.classes
        label = load_pixels(outcome.truth, self.classes.legend, "")
        answer = np.array([[NO_PREDICTION]])
        if outcome.status == "scored":
            answer = load_pixels(outcome.prediction, self.classes.legend, "")
        if not self._is_as_scored(label, outcome):
            return Maps()

        values = reporting.reduced(label).astype(np.int64)
        true, void = true_classes(values, self.classes, outcome.truth, [])
        values = fitted(answer, values.shape, "nearest", "").astype(np.int64)
        predicted, _ = predicted_classes(values, self.classes, self.settings.prediction_offset, [])
        return reporting.class_maps(true, predicted, void, names)

    def _is_as_scored(self, label: Pixels, outcome: Outcome) -> bool:
        """Tell whether a label's classes have the areas in its tally.

        The file may have changed since, and a run may have been saved without its `class_file`.
        """
        assert self.classes
        values, pixels = np.array(list(histogram(label).items())).T
        classes, ignored = true_classes(values, self.classes, outcome.truth, [])
        for index in np.unique(classes[~ignored]).tolist():
            if pixels[classes == index].sum() != outcome.tally.get(f"true:{index}"):
                return False
        return True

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

    def _rules(self, classes: Classes) -> dict[str, Any]:
        settings = self.settings
        rules: dict[str, Any] = {
            "classes": classes.name,
            "ignore": ",".join(map(str, classes.ignore)) or "none",
        }
        rules |= {"absent": settings.absent, "resize": settings.resize}
        if settings.fold is not None:
            rules |= {"fold": settings.fold, "background_is_base": settings.background_is_base}
        return rules

    def _other_settings(self) -> dict[str, Any]:
        """Those that were given, and are no rule."""
        defaults, names = SemanticSettings(), ("metrics", "prediction_offset", "label_map")
        return {
            name: value
            for name in names
            if (value := getattr(self.settings, name)) != getattr(defaults, name)
        }

    def _rescore(
        self, samples: Samples, cells: Cells, rows: Indices, paths: list[str]
    ) -> tuple[float, float, bool]:
        some = samples.take(rows)
        batch = Batch(some.ids, some.predictions, paths, some.sizes)
        intact = self._cells([self.measure(batch)], Names(some.ids, paths, some.predictions), [])
        others = replace(cells, pixels=cells.pixels * ~np.isin(cells.samples, rows))
        mended = others.confusion() + intact.confusion()
        return why.pooled(cells.confusion()), why.pooled(mended), bool(intact.has_void.any())


def _true_areas(outcomes: Outcomes) -> list[dict[str, float]]:
    entries = {
        name: each for name, each in outcomes.tallies.entries.items() if name.startswith("true:")
    }
    return Tallies(len(outcomes), entries).slice(0, len(outcomes))


def _class_rows(classes: Classes, confusion: Indices, per_class: PerClass) -> list[dict[str, Any]]:
    shared, true, predicted = (
        np.diag(confusion),
        confusion.sum(axis=1),
        confusion[:, :-1].sum(axis=0),
    )
    columns = {
        "IoU": why.class_ious(confusion),
        "recall": ratio(shared, true),
        "precision": ratio(shared, predicted),
        "Dice": ratio(2 * shared, true + predicted),
        "pixels": true,
        "images": np.bincount(per_class.classes[per_class.true > 0], minlength=len(true)),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        {"id": index, "name": name}
        | {key: None if np.isnan(value) else value for key, value in zip(columns, row, strict=True)}
        for index, (name, row) in enumerate(zip(classes.names, rows, strict=True))
        if index not in classes.ignore
    ]
