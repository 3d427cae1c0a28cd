"""The semantic task: mIoU, pooled and per image, and its relatives.

Pairs of values are counted in each image (`counting`), read as classes (`scheme`, `confusion`) and
scored (`miou`, `categories`). `diagnosis` then looks for reasons to doubt the result.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, get_args

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.config import Option, Source, options_from, resolve
from refeval.core.document import Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding
from refeval.core.run import Run, as_json
from refeval.core.samples import Outcome, Outcomes, Rows, Samples
from refeval.core.tallies import Entries, Sums, Tallies
from refeval.datasets.classes import BUILT_IN, Classes, as_ranges, built_in, numbered
from refeval.formats.labels.label import UNKNOWN_LEGEND, VOC_LEGEND
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Chance, Metric, Scores, Truth
from refeval.tasks.segmentation import checks, drawing, reporting
from refeval.tasks.segmentation.categories import category_tallies
from refeval.tasks.segmentation.confusion import Cells, NoClassError, Sources, to_cells
from refeval.tasks.segmentation.conventions import Reread
from refeval.tasks.segmentation.counting import NO_PREDICTION, Counted, PairCounter, all_counted
from refeval.tasks.segmentation.diagnosis import Diagnosis
from refeval.tasks.segmentation.id_list import only_listed
from refeval.tasks.segmentation.loading import PixelTask, fitted, middle_slice, read_label_truth
from refeval.tasks.segmentation.lookalikes import refuse_unread_forms
from refeval.tasks.segmentation.miou import PerClass, compute, pooled_miou
from refeval.tasks.segmentation.orientation import ImageLayout
from refeval.tasks.segmentation.scheme import (
    Scheme,
    averaged_classes,
    choose_scheme,
    classes_by_names,
    classes_by_values,
    is_camvid,
    with_black_tiles_settled,
    with_overrides,
)
from refeval.tasks.segmentation.settings import OF_CATEGORIES, OF_INSTANCES, SemanticSettings
from refeval.tasks.segmentation.soft import Cut
from refeval.tasks.segmentation.values import greys_as_classes, greys_note, refuse_soft_maps

# The settings that two runs may differ in and still be compared.
_NO_RULES = (
    "metrics",
    "reduce_zero_label",
    "label_map",
    "prediction_map",
    "prediction_offset",
    "prediction_layout",
)
# How the tallies of a class's areas start.
_AREAS = ("shared:", "true:", "predicted:")


class SemanticTask(PixelTask):
    """A class for each pixel, against a label map."""

    name = "semantic"
    settings_type = SemanticSettings
    settings: SemanticSettings
    batch_size = 48
    samples_per_worker = 100
    keys_after_measuring = (
        "ignore",
        "label_numbering",
        "reduce_zero_label",
        "label_map",
        "prediction_numbering",
        "prediction_map",
        "prediction_offset",
        "mean_over",
    )
    keys_after_join = (*keys_after_measuring, "prediction_layout")
    layouts = get_args(ImageLayout)
    # The background is right in any image, so a weak model is not far above its shuffled score.
    chance = Chance(("mIoU",), factor=1.25)
    explanations = (*PixelTask.explanations, "off-by-one", "numbering-mismatch", "all-void")
    recorded_totals = {
        "mIoU": ("miou", "mean_iou"),
        "pixel_acc": ("pixel_acc", "pixel_accuracy", "aacc"),
    }

    def __init__(self, settings: SemanticSettings, inferred: Classes | None = None) -> None:
        """Take the classes of the settings, or else the inferred ones, or leave them open."""
        self.settings = settings
        self.metrics = tuple(map(Metric, settings.reported))
        self.cut = Cut(settings.threshold, white_is_void=True) if settings.threshold else None
        self.inferred = inferred
        if not inferred and settings.threshold:
            self.inferred = numbered(2)
        elif not inferred and settings.fold is not None:
            self.inferred = built_in("voc")
        classes = settings.classes or self.inferred
        self.classes = with_overrides(classes, settings) if classes else None
        self.is_trial = False
        """Whether it only scores a sample for the checks, whose values say too little."""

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
        refuse_unread_forms(predictions, has_threshold=bool(self.cut))
        refuse_unread_forms(annotations, has_threshold=bool(self.cut))
        return only_listed(predictions, annotations, self.settings.list)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Name each row's label, without reading it."""
        return read_label_truth(rows)

    def prepare(self, samples: Samples) -> Self:
        """Return the task with the classes that the files' names suggest."""
        task = copy(self)
        if not self.classes:
            task = self._with(self.settings, classes_by_names(samples.ids))
        task.cut = self.cut and self.cut.fitted_to(samples)
        return task

    def measure(self, batch: Batch) -> Counted:
        """Count the pairs of a true and a predicted value in each image of a batch.

        A wrong value stops the run at once, and not at its end.
        """
        counted = self._counter.count(batch)
        if not self.classes:
            if not self.is_trial:
                refuse_soft_maps(counted.pairs, batch)
            return counted
        try:
            self._read(counted, Sources(batch.ids, batch.truths, batch.predictions))
        except NoClassError as error:
            if not error.fits_another_numbering:  # Which one applies is for all files to say.
                raise
        return counted

    def conclude(self, samples: Samples, measured: Sequence[Counted]) -> Scores:
        """Turn the counts into each image's tally, and look for signs of a misreading."""
        counted = all_counted(measured)
        sources = Sources(samples.ids, samples.truths, samples.predictions)
        task, implied, findings = self._settled_by_values(samples, counted)
        scheme, cells = task._read(counted, sources)
        classes = scheme.classes
        settings = task.settings
        task._require_fit(classes)
        per_class = PerClass.of(cells)
        hashes = per_class.hashes(counted.shapes)

        diagnosis = Diagnosis(samples, counted, scheme, cells, per_class, hashes)
        reread = partial(task._reread, scheme, counted, sources)
        findings += diagnosis.findings(reread, partial(task._rescore, samples, scheme, cells))
        rules = _rules(scheme)
        guesses = {"classes": classes.name, **scheme.numberings, **implied}
        return Scores(
            statuses=np.where(samples.answered, counted.statuses, samples.statuses),
            readings=[{"error": error} if error else None for error in counted.errors],
            item_scores=per_class.image_scores(settings.absent),
            tallies=_tallies(per_class, cells, counted, scheme, sources),
            causes=per_class.causes(),
            ideal=per_class.perfect().tallies(settings),
            headline="mIoU",
            settings=rules | scheme.numberings | task.changed_settings(_NO_RULES),
            rules=rules,
            guesses=guesses,
            findings=findings,
            truth_hashes=hashes,
            details={
                "classes": _class_rows(classes, diagnosis.confusion, diagnosis.images),
                **_class_file(classes),
                "confusion": diagnosis.confusion[:, :-1].tolist(),
            },
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute the reported metrics from the sums of the images' tallies."""
        return compute(sums, self.settings, averaged_classes(self.settings, self.classes))

    def with_guesses(self, guesses: Mapping[str, Any]) -> Self:
        """Give the task that numbers a sample as the run was. A count of classes stays open."""
        kept = {key: value for key, value in guesses.items() if key != "classes"}
        inferred = self.inferred
        if not self.classes and guesses["classes"] in BUILT_IN:
            inferred = built_in(guesses["classes"])
        return self._with(self.settings.following(kept), inferred)

    def for_checks(self) -> Self:
        """Give the task without the metrics that take long, or other files."""
        slow = ("Boundary_IoU", *OF_CATEGORIES, *OF_INSTANCES)
        metrics = tuple(name for name in self.settings.metrics if name not in slow)
        task = self._with(self.settings.replace(metrics=metrics), self.inferred)
        task.is_trial = True
        return task

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' labels have the same area of each class, whatever their paths."""
        return _true_areas(baseline) == _true_areas(other)

    def perfect_tallies(self, outcomes: Outcomes, headline: str) -> Tallies:
        """Take each label for its own prediction."""
        entries: dict[str, Entries] = {}
        for name, areas in outcomes.tallies.entries.items():
            if name.startswith("true:"):
                entries |= {kind + name.removeprefix("true:"): areas for kind in _AREAS}
        return Tallies(len(outcomes), dict(sorted(entries.items())))

    def details_of_part(self, run: Run, outcomes: Outcomes) -> dict[str, Any]:
        """Score the classes anew. A run keeps no confusions of single images."""
        assert self.classes
        indices = range(len(self.classes.names))
        sums = outcomes.tallies.totals()
        areas = [[sums[f"{kind}{index}"][0] for index in indices] for kind in _AREAS]
        images = [np.count_nonzero(outcomes.tallies.column(f"true:{index}")) for index in indices]
        rows = reporting.class_rows(
            _names_in(run), np.array(areas, dtype=np.int64), np.array(images)
        )
        return {
            "classes": rows,
            **{key: run.details[key] for key in run.details.keys() & {"class_file"}},
        }

    def tables(self, run: Run) -> list[Section]:
        """List the classes' scores, and the commonest confusions."""
        return [reporting.class_table(run), reporting.confusion_table(run)]

    def charts(self, run: Run) -> list[Chart]:
        """Chart the classes' IoUs and the confusion matrix."""
        return [*reporting.class_chart(run), *reporting.confusion_chart(run)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw a sample's image, its label, its prediction and their differences."""
        return drawing.pixel_panels(outcome, partial(self._maps, run, outcome))

    def _with(self, settings: SemanticSettings, inferred: Classes | None) -> Self:
        task = type(self)(settings, inferred)
        task.cut = self.cut
        task.is_trial = self.is_trial
        return task

    @property
    def _counter(self) -> PairCounter:
        settings = self.settings
        if not self.classes:
            return PairCounter(settings, UNKNOWN_LEGEND, settings.label_map or {}, self.cut)
        counts_instances = settings.wants_instances and bool(self.classes.instance_sizes)
        classes = self.classes
        return PairCounter(settings, classes.legend, classes.label_map, self.cut, counts_instances)

    def _settled_by_values(
        self, samples: Samples, counted: Counted
    ) -> tuple[Self, Advice, list[Finding]]:
        """Give the task that the values call for, the settings that it implies, and any finding."""
        if self.classes or self.is_trial:
            return self, {}, []
        if self.settings.ignore is None and is_camvid(samples.ids, counted.pairs):
            return self._with(self.settings, built_in("camvid")), {}, []
        maps = greys_as_classes(counted.pairs, self.settings)
        if not maps:
            return self, {}, []
        return self._with(self.settings.following(maps), None), maps, [greys_note()]

    def _read(self, counted: Counted, sources: Sources) -> Reread:
        """Decide what the counted values stand for, and turn them into cells."""
        settings = self.settings
        classes = self.classes or with_overrides(
            classes_by_values(counted.pairs, settings), settings
        )
        counted = with_black_tiles_settled(counted, classes.legend)
        scheme = choose_scheme(classes, settings, counted, sources.truths[0])
        return Reread(scheme, to_cells(counted.pairs, scheme, sources))

    def _reread(self, scheme: Scheme, counted: Counted, sources: Sources, advice: Advice) -> Reread:
        settings = self.settings.following({**scheme.numberings, **advice})
        return self._with(settings, self.inferred)._read(counted, sources)

    def _require_fit(self, classes: Classes) -> None:
        """Refuse a fold, or a metric that was asked for by name, that these classes do not have."""
        settings = self.settings
        if settings.fold is not None and len(classes.names) != VOC_LEGEND.highest + 1:
            remedy = "Use --classes voc, or leave it out."
            raise RefevalError("fold is for PASCAL-5i's 21 classes", remedy=remedy)
        for name in settings.metrics if settings.names_metrics else ():
            lacks_categories = name in OF_CATEGORIES and not classes.categories
            if lacks_categories or (name in OF_INSTANCES and not classes.instance_sizes):
                key = "categories" if lacks_categories else "instance_sizes"
                remedy = "Use --classes cityscapes, or a file of classes that has them."
                raise RefevalError(f"{name} needs classes with {key}", remedy=remedy)

    def _rescore(
        self, samples: Samples, scheme: Scheme, cells: Cells, rows: Indices, paths: list[str]
    ) -> checks.Rescored:
        """Score the run again, with the labels at `paths` in place of those of `rows`."""
        chosen = samples.take(rows)
        counted = self.measure(Batch(chosen.ids, chosen.predictions, paths, chosen.sizes))
        new_cells = to_cells(counted.pairs, scheme, Sources(chosen.ids, paths, chosen.predictions))
        is_replaced = np.isin(cells.samples, rows)
        kept_cells = replace(cells, pixels=np.where(is_replaced, 0, cells.pixels))
        mean_over = scheme.classes.mean_over
        return checks.Rescored(
            miou=pooled_miou(cells.confusion(), mean_over),
            other_miou=pooled_miou(kept_cells.confusion() + new_cells.confusion(), mean_over),
            others_have_void=bool(new_cells.has_void.any()),
        )

    def _maps(self, run: Run, outcome: Outcome) -> Maps:
        """Draw a sample by the rules that scored it."""
        assert self.classes
        counter = self.for_checks()._counter
        prediction = outcome.prediction if outcome.status == "scored" else None
        counted = counter.count(Batch([""], [prediction], [outcome.truth], np.zeros((1, 2))))
        scheme = Scheme(self.classes, self.settings)
        if self.classes.numberings:  # Where the run's settings name none, this sample decides.
            scheme = choose_scheme(self.classes, self.settings, counted, outcome.truth)
        _require_as_scored(counted, scheme, outcome)

        label = counter.read_label(outcome.truth, "").indices
        answer = np.array([[NO_PREDICTION]])
        if prediction is not None:
            answer = counter.read_prediction(prediction, "").indices
        small_label = drawing.reduced(label)
        answer = fitted(middle_slice(answer), small_label.shape, "nearest", "")
        return drawing.class_maps(
            outcome,
            true=drawing.classes_in(small_label, scheme.true_classes),
            predicted=drawing.classes_in(answer, scheme.predicted_classes),
            names=_names_in(run),
            shape=label.shape,
        )


def _tallies(
    per_class: PerClass, cells: Cells, counted: Counted, scheme: Scheme, sources: Sources
) -> Tallies:
    tallies = per_class.tallies(scheme.settings)
    if {*OF_CATEGORIES, *OF_INSTANCES}.isdisjoint(scheme.settings.metrics):
        return tallies
    instances = counted.instances and to_cells(counted.instances, scheme, sources)
    entries = {**tallies.entries, **category_tallies(cells, instances, scheme)}
    return Tallies(tallies.size, dict(sorted(entries.items())))


def _rules(scheme: Scheme) -> dict[str, Any]:
    """Give the settings that two runs must share to be comparable."""
    classes = scheme.classes
    settings = scheme.settings
    rules: dict[str, Any] = {
        "classes": classes.name,
        "ignore": ",".join(map(str, classes.ignore)) or "none",
        "absent": settings.absent,
        "resize": settings.resize,
    }
    if classes.mean_over:
        rules["mean_over"] = as_ranges(classes.mean_over)
    if settings.threshold:
        rules["threshold"] = settings.threshold
    if settings.fold is not None:
        rules["fold"] = settings.fold
        rules["background_is_base"] = settings.background_is_base
    return rules


def _class_file(classes: Classes) -> dict[str, Any]:
    """Give what a report needs of the user's file of classes, to read the labels again."""
    if classes.name in BUILT_IN or not classes.as_written:
        return {}
    return {"class_file": as_json(classes.as_written)}


def _require_as_scored(counted: Counted, scheme: Scheme, outcome: Outcome) -> None:
    """Raise an error unless one sample's pixels give the areas in its tally.

    Its files may have changed since, and a run may have been saved without its `class_file`.
    """
    try:
        cells = to_cells(
            counted.pairs, scheme, Sources([""], [outcome.truth], [outcome.prediction])
        )
    except NoClassError:
        raise drawing.not_as_scored() from None
    [tally] = PerClass.of(cells).tallies(scheme.settings).slice(0, 1)
    for name in {*tally, *outcome.tally}:
        if name.startswith(_AREAS) and tally.get(name) != outcome.tally.get(name):
            raise drawing.not_as_scored()


def _true_areas(outcomes: Outcomes) -> list[dict[str, float]]:
    entries = outcomes.tallies.entries
    true_entries = {name: entries[name] for name in entries if name.startswith("true:")}
    return Tallies(len(outcomes), true_entries).slice(0, len(outcomes))


def _names_in(run: Run) -> dict[int, str]:
    return {row["id"]: row["name"] for row in run.classes}


def _class_rows(classes: Classes, confusion: Indices, images: Indices) -> list[dict[str, Any]]:
    """Give the scores of each class that is not ignored."""
    names = {index: name for index, name in enumerate(classes.names) if index not in classes.ignore}
    areas = np.array([np.diag(confusion), confusion.sum(axis=1), confusion[:, :-1].sum(axis=0)])
    return reporting.class_rows(names, areas, images)
