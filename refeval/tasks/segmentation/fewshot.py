"""The few-shot task: mIoU and FB-IoU per fold, averaged over folds and seeds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self, cast

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.config import ANY_CASE, Settings, UserPath, unused_setting
from refeval.core.document import Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.datasets.class_names import FOLDS, Benchmark, fold_classes, names_of
from refeval.formats.labels.label import VOC_LEGEND, VOID, Legend
from refeval.formats.masks import Mask
from refeval.formats.pixels import histogram
from refeval.stats.arrays import mean_of_defined, ratio
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Metric, Scores, Truth
from refeval.tasks.segmentation.checks import void_findings
from refeval.tasks.segmentation.episodes import arrange
from refeval.tasks.segmentation.loading import (
    PixelTask,
    Resize,
    load_pixels,
    place_of,
    read_label_truth,
)
from refeval.tasks.segmentation.overlaps import (
    Overlap,
    Overlaps,
    Target,
    inversion_findings,
    measure_overlap,
    same_true_areas,
)
from refeval.tasks.segmentation.reporting import class_chart, class_table, mask_maps, pixel_panels

_BACKGROUND = "0"


class FewShotSettings(Settings):
    """How to read and score episodes. docs/masks.md explains each setting."""

    benchmark: Annotated[Benchmark, ANY_CASE] | None = None
    classes: Annotated[Literal["voc"], ANY_CASE] | None = None
    """Says pascal5i in the words of the semantic task."""
    episodes: UserPath | None = None
    resize: Resize = "none"

    def presets(self) -> Mapping[str, Any]:
        if self.classes:
            return {"benchmark": "pascal5i"}
        return {}


class FewShotTask(PixelTask):
    """One mask for each episode, against one class of a label."""

    name = "fewshot"
    settings_type = FewShotSettings
    settings: FewShotSettings
    batch_size = 48
    samples_per_worker = 100
    batch_tags = ("class",)
    slice_by = ("fold", "seed")
    metrics = (Metric("mIoU"), Metric("FB-IoU"))

    def split_batch(
        self, predictions: Any, truths: Any, columns: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        if not columns:
            remedy = "Give it as update(..., class_id=N)."
            raise RefevalError("an episode needs its class", remedy=remedy)
        return super().split_batch(predictions, truths, columns)

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, None]:
        settings = self.settings
        return arrange(predictions, annotations, settings.benchmark, settings.episodes), None

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        return read_label_truth(rows)

    def prepare(self, samples: Samples) -> Self:
        return type(self)(self.settings.replace(benchmark=samples.origin.benchmark))

    def measure(self, batch: Batch) -> list[Overlap]:
        legend = self._legend
        overlaps, classes = [], batch.tags["class"]
        for name, prediction, truth, index in zip(
            batch.ids, batch.predictions, batch.truths, classes, strict=True
        ):
            where = place_of(truth, "truth", name)
            label = np.asfortranarray(load_pixels(truth, legend, where))
            if strange := [
                value
                for value in histogram(label.T)
                if not 0 <= value <= legend.highest and value != VOID
            ]:
                remedy = "Give labels of class indices, with 255 for void. refeval fix-labels --check audits VOC's."
                raise RefevalError(
                    f"it holds the value {strange[0]}, which is no class",
                    where=where,
                    remedy=remedy,
                )
            target = Target(Mask.of_pixels(label == index), Mask.of_pixels(label == VOID))
            overlaps.append(measure_overlap(prediction, target, None, self.settings.resize, name))
        return overlaps

    def conclude(self, samples: Samples, measured: Sequence[list[Overlap]]) -> Scores:
        overlaps, benchmark = (
            Overlaps.of(samples, measured),
            cast(Benchmark, samples.origin.benchmark),
        )
        tallies = _tallies(samples, overlaps)
        findings = [
            *_coverage_findings(samples, overlaps, benchmark),
            *overlaps.emptiness_findings(),
        ]
        findings += inversion_findings(
            "mIoU", self._miou(samples, overlaps), self._miou(samples, overlaps.inverted())
        )
        if benchmark == "pascal5i":
            findings += void_findings(
                samples, overlaps.void > 0, partial(self._rescore, samples, measured)
            )
        if self.settings.classes and benchmark != "pascal5i":
            findings.append(unused_setting("classes", f"benchmark is {benchmark}"))
        rules = {"benchmark": benchmark, "resize": self.settings.resize}
        return Scores(
            statuses=overlaps.statuses,
            readings=overlaps.readings(),
            item_scores=overlaps.ious,
            tallies=tallies,
            causes=overlaps.causes(),
            ideal=_tallies(samples, overlaps.perfect()),
            headline="mIoU",
            settings=rules,
            rules=rules,
            findings=findings,
            truth_hashes=overlaps.hashes,
            details={"classes": _class_rows(samples, tallies.totals(), benchmark)},
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        by_seed: dict[str, dict[str, list[Floats]]] = {
            "mIoU": defaultdict(list),
            "FB-IoU": defaultdict(list),
        }
        for (seed, _), classes in _areas(sums).items():
            background = classes.pop(_BACKGROUND, np.zeros((2, sums.length)))
            shared, union = np.array([*classes.values()] or [np.zeros((2, sums.length))]).transpose(
                1, 0, 2
            )
            by_seed["mIoU"][seed].append(mean_of_defined(ratio(shared, union)))
            by_seed["FB-IoU"][seed].append(
                (ratio(shared.sum(axis=0), union.sum(axis=0)) + ratio(*background)) / 2
            )
        nothing = [np.full(sums.length, np.nan)]
        return {
            name: mean_of_defined(
                np.array([mean_of_defined(np.array(folds)) for folds in seeds.values()] or nothing)
            )
            for name, seeds in by_seed.items()
        }

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        return same_true_areas(baseline, other)

    def tables(self, run: Run) -> list[Section]:
        return [class_table(run)]

    def charts(self, run: Run) -> list[Chart]:
        return class_chart(run)

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        return pixel_panels(outcome, self._maps)

    def _maps(self, outcome: Outcome) -> Maps:
        label = load_pixels(outcome.truth, self._legend, "")
        return mask_maps(outcome, true=label == outcome.tags["class"], void=label == VOID)

    @property
    def _legend(self) -> Legend:
        class_names = names_of(self.settings.benchmark or "coco20i")
        return Legend(VOC_LEGEND.index_of_colour, len(class_names) - 1)

    def _miou(self, samples: Samples, overlaps: Overlaps) -> float:
        return float(self.compute(_tallies(samples, overlaps).totals())["mIoU"][0])

    def _rescore(
        self, samples: Samples, measured: Sequence[list[Overlap]], rows: Indices, paths: list[str]
    ) -> tuple[float, float, bool]:
        some, mended = samples.take(rows), [overlap for batch in measured for overlap in batch]
        intact = self.measure(Batch(some.ids, some.predictions, paths, some.sizes, some.tags))
        for row, overlap in zip(rows.tolist(), intact, strict=True):
            mended[row] = overlap
        now, then = (
            self._miou(samples, Overlaps.of(samples, each)) for each in (measured, [mended])
        )
        return now, then, any(overlap.void for overlap in intact)


def _tallies(samples: Samples, overlaps: Overlaps) -> Tallies:
    """Named `shared:CLASS:FOLD:SEED` and `union:...`, with class 0 for everything else."""
    seeds = samples.tags.get("seed") or [None] * len(samples)
    # A seed for each episode is a record of how it was drawn, not a repetition of the experiment.
    if len(set(seeds)) > max(10, len(samples) // 2):
        seeds = [None] * len(samples)
    folds = (str(fold).replace(":", "") for fold in samples.tags["fold"])
    groups = (f"{fold}:{seed or ''}" for fold, seed in zip(folds, seeds, strict=True))
    # Everything else is right outside the union, and wrong everywhere if there is no answer.
    rest_shared = (overlaps.counted - overlaps.union) * (overlaps.statuses < Status.missing)
    areas = np.column_stack(
        [overlaps.shared, overlaps.union, rest_shared, overlaps.counted - overlaps.shared]
    )
    return Tallies.sparse(
        {
            f"shared:{index}:{group}": a,
            f"union:{index}:{group}": b,
            f"shared:0:{group}": c,
            f"union:0:{group}": d,
        }
        for index, group, (a, b, c, d) in zip(
            samples.tags["class"], groups, areas.tolist(), strict=True
        )
    )


def _areas(sums: Sums) -> dict[tuple[str, str], dict[str, Floats]]:
    """For each seed and fold, each class's intersection and union."""
    found: dict[tuple[str, str], dict[str, Floats]] = defaultdict(dict)
    for name in sorted(name.removeprefix("union:") for name in sums if name.startswith("union:")):
        index, fold, seed = name.split(":", 2)
        found[seed, fold][index] = np.array([sums[f"shared:{name}"], sums[f"union:{name}"]])
    return found


def _class_rows(samples: Samples, sums: Sums, benchmark: Benchmark) -> list[dict[str, Any]]:
    ious: dict[tuple[int, str], list[Floats]] = defaultdict(list)
    for (_, fold), classes in _areas(sums).items():
        for index in classes.keys() - {_BACKGROUND}:
            ious[int(index), fold].append(ratio(*classes[index]))
    episodes = np.bincount(list(samples.tags["class"])).tolist()
    means = {
        key: float(mean_of_defined(np.array(values))[0]) for key, values in sorted(ious.items())
    }
    return [
        {
            "id": index,
            "name": names_of(benchmark)[index],
            "fold": fold,
            "IoU": None if np.isnan(iou) else iou,
        }
        | {"episodes": episodes[index]}
        for (index, fold), iou in means.items()
    ]


def _coverage_findings(
    samples: Samples, overlaps: Overlaps, benchmark: Benchmark
) -> Iterator[Finding]:
    present = set(samples.tags["class"])
    folds = [set(fold_classes(benchmark, fold)) for fold in FOLDS]
    if lacking := [
        names_of(benchmark)[index] for fold in folds if fold & present for index in fold - present
    ]:
        message = (
            f"{count(len(lacking), 'class has', 'classes have')} no episode: {first_few(lacking)}."
        )
        yield warning(
            "classes-without-episodes",
            f"{message} Their folds are means of the rest, unlike papers'.",
        )
    if (empty := overlaps.true == 0).any():
        message = f"In {count(int(empty.sum()), 'episode')} the class is not in the label: {samples.name_some(empty)}."
        yield warning(
            "class-not-in-label", f"{message} Classes count from 1, as the labels' values do."
        )
