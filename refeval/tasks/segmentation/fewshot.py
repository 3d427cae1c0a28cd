"""The few-shot task: mIoU and FB-IoU per fold, averaged over folds and seeds.

Episodes are read (`episodes`), given their labels (`episode_rows`), and measured as masks
(`overlaps`).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.config import ANY_CASE, Settings, UserPath, unused_setting
from refeval.core.document import Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples
from refeval.core.tallies import Sums, Tallies
from refeval.datasets.folds import FOLDS, Benchmark, fold_classes, names_of
from refeval.formats.labels.label import VOC_LEGEND, VOID, Legend
from refeval.stats.arrays import mean_of_defined, ratio
from refeval.tasks.panels import Chart, Maps, Panel
from refeval.tasks.protocol import Batch, Chance, Metric, Scores, Truth
from refeval.tasks.segmentation.checks import Rescored, void_findings
from refeval.tasks.segmentation.drawing import mask_maps, pixel_panels
from refeval.tasks.segmentation.episode_rows import arrange
from refeval.tasks.segmentation.episode_truths import (
    Measured,
    chosen_overlaps,
    query_mask_findings,
    read_targets,
    value_in_query_masks,
)
from refeval.tasks.segmentation.loading import PixelTask, Resize, load_pixels, read_label_truth
from refeval.tasks.segmentation.lookalikes import refuse_unread_forms
from refeval.tasks.segmentation.orientation import Layout
from refeval.tasks.segmentation.overlaps import (
    Overlap,
    Overlaps,
    Reading,
    inversion_findings,
    measure_overlap,
    same_true_areas,
    true_areas,
)
from refeval.tasks.segmentation.reporting import class_chart, class_table
from refeval.tasks.segmentation.soft import Cut, Threshold

# The class under which the tallies keep everything that is not the episode's object.
_BACKGROUND = 0

# A `seed` column may number repetitions of the experiment, whose scores are averaged. Or it may
# record how each episode was drawn, and then the episodes are pooled. So few seeds are always
# repetitions, so that a small trial is scored like a full run.
_FEW_SEEDS = 10
# More are repetitions only with this many episodes for each, on average. A record has about one.
_LEAST_EPISODES_PER_SEED = 2


class FewShotSettings(Settings):
    """How to read and score episodes. docs/masks.md explains each setting."""

    benchmark: Annotated[Benchmark, ANY_CASE] | None = None
    classes: Annotated[Literal["voc"], ANY_CASE] | None = None
    """Says pascal5i in the words of the semantic task."""
    episodes: UserPath | None = None
    resize: Resize = "none"
    prediction_layout: Annotated[Layout, ANY_CASE] = "none"
    threshold: Threshold | None = None

    def presets(self) -> Mapping[str, Any]:
        """Give the benchmark that `classes` stands for, if that is set."""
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
    # Objects tend to lie in the middle, so another episode's mask scores something too.
    chance = Chance(("mIoU",), factor=1.5)
    recorded_totals = {"mIoU": ("miou",), "FB-IoU": ("fb_iou",)}
    slice_by = ("fold", "seed")
    metrics = (Metric("mIoU"), Metric("FB-IoU"))

    def __init__(self, settings: FewShotSettings) -> None:
        self.settings = settings
        self.cut = Cut(settings.threshold) if settings.threshold else None

    def split_batch(
        self, predictions: Any, truths: Any, columns: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        """Split a batch of arrays into episodes, which must come with their classes."""
        if not columns:
            remedy = "Give it as update(..., class_id=N)."
            raise RefevalError("an episode needs its class", remedy=remedy)
        return super().split_batch(predictions, truths, columns)

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, None]:
        """Make a row for each episode that holds its label too, so that no annotations are left."""
        refuse_unread_forms(predictions, has_threshold=bool(self.cut))
        settings = self.settings
        return arrange(predictions, annotations, settings.benchmark, settings.episodes), None

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Name each episode's label, without reading it."""
        return read_label_truth(rows)

    def prepare(self, samples: Samples) -> Self:
        """Return the task for the benchmark that the episodes were arranged by."""
        benchmark = samples.origin.benchmark or self.settings.benchmark
        task = type(self)(self.settings.replace(benchmark=benchmark))
        task.cut = self.cut and self.cut.fitted_to(samples)
        return task

    def measure(self, batch: Batch) -> list[Measured]:
        """Measure each episode's mask against its class in the label, or against a query mask."""
        legend = self._legend
        reading = self._reading
        episodes = []
        rows = zip(batch.ids, batch.predictions, batch.truths, batch.tags["class"], strict=True)
        for name, prediction, truth, index in rows:
            overlaps = {}
            for value, target in read_targets(truth, index, legend, name).items():
                overlaps[value] = measure_overlap(prediction, target, None, reading, name)
            episodes.append(overlaps)
        return episodes

    def conclude(self, samples: Samples, measured: Sequence[list[Measured]]) -> Scores:
        """Turn the overlaps into each episode's tally, and look for signs of a misreading."""
        benchmark = cast(Benchmark, samples.origin.benchmark)
        episodes = [episode for batch in measured for episode in batch]
        object_value = value_in_query_masks(episodes, samples.tags["class"])
        chosen = chosen_overlaps(episodes, samples.tags["class"], object_value)
        overlaps = Overlaps.of(samples, [chosen])
        tallies = _tallies(samples, overlaps)
        sums = tallies.totals()

        miou = float(self.compute(sums)["mIoU"][0])
        findings = [
            *_coverage_findings(samples, overlaps, benchmark),
            *overlaps.emptiness_findings(),
            *inversion_findings("mIoU", miou, self._miou(samples, overlaps.inverted())),
        ]
        details: dict[str, Any] = {"classes": _class_rows(samples, sums, benchmark)}
        if object_value:
            details["object_value"] = object_value
            findings += query_mask_findings(object_value, overlaps, benchmark)
        elif benchmark == "pascal5i":
            rescore = partial(self._rescore, samples, chosen, miou)
            findings += void_findings(samples, overlaps.void > 0, rescore)
        if benchmark != "pascal5i" and self.settings.classes:
            findings.append(unused_setting("classes", f"benchmark is {benchmark}"))

        rules = {"benchmark": benchmark, "resize": self.settings.resize}
        rules |= self.changed_settings(["threshold"])
        return Scores(
            statuses=overlaps.statuses,
            readings=overlaps.readings(),
            item_scores=overlaps.ious,
            tallies=tallies,
            causes=overlaps.causes(),
            ideal=_tallies(samples, overlaps.perfect()),
            headline="mIoU",
            settings=rules | self.changed_settings(["prediction_layout"]),
            rules=rules,
            guesses={"benchmark": benchmark},
            findings=findings,
            truth_hashes=overlaps.hashes,
            details=details,
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute both metrics in each fold, and average them over folds and then over seeds."""
        mious = defaultdict(list)
        fb_ious = defaultdict(list)
        nothing = _Areas(np.zeros(sums.length), np.zeros(sums.length))
        for group, classes in _areas(sums).items():
            background = classes.pop(_BACKGROUND, nothing)
            objects = list(classes.values()) or [nothing]
            shared = np.array([areas.shared for areas in objects])
            union = np.array([areas.union for areas in objects])
            foreground = _Areas(shared.sum(axis=0), union.sum(axis=0))
            mious[group.seed].append(mean_of_defined(ratio(shared, union)))
            fb_ious[group.seed].append((foreground.iou + background.iou) / 2)
        return {
            "mIoU": _mean_over_seeds(mious, sums.length),
            "FB-IoU": _mean_over_seeds(fb_ious, sums.length),
        }

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' true masks have the same areas."""
        return same_true_areas(baseline, other)

    def perfect_tallies(self, outcomes: Outcomes, headline: str) -> Tallies:
        """Take each true mask for its own prediction. The background has no part in mIoU."""
        keys = []
        unions = np.zeros(len(outcomes))
        for row, tally in enumerate(outcomes.tallies.slice(0, len(outcomes))):
            start = f"union:{outcomes.samples.tags['class'][row]}:"
            name = next((name for name in tally if name.startswith(start)), None)
            keys.append(name and name.removeprefix("union:"))
            unions[row] = tally.get(name or "", 0)
        pairs = zip(keys, true_areas(outcomes, unions).tolist(), strict=True)
        return Tallies.sparse(
            {f"shared:{key}": area, f"union:{key}": area} if key else {} for key, area in pairs
        )

    def details_of_part(self, run: Run, outcomes: Outcomes) -> dict[str, Any]:
        """Score the classes anew."""
        benchmark = self.settings.benchmark or "coco20i"
        details = {key: run.details[key] for key in run.details.keys() & {"object_value"}}
        classes = _class_rows(outcomes.samples, outcomes.tallies.totals(), benchmark)
        return {"classes": classes, **details}

    def sample_metric(self, headline: str) -> Metric:
        """An episode's own score is its IoU."""
        return Metric("IoU")

    def tables(self, run: Run) -> list[Section]:
        """List the classes' IoUs."""
        return [class_table(run)]

    def charts(self, run: Run) -> list[Chart]:
        """Chart the classes' IoUs."""
        return class_chart(run)

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw an episode's image, its two masks and their differences."""
        value = run.details.get("object_value") or outcome.tags["class"]
        return pixel_panels(outcome, partial(self._maps, value, outcome))

    def _maps(self, value: int, outcome: Outcome) -> Maps:
        label = load_pixels(outcome.truth, self._legend, "")
        true = label == value
        return mask_maps(outcome, self._reading, true, void=(label == VOID) & ~true)

    @property
    def _reading(self) -> Reading:
        return Reading(self.settings.resize, self.settings.prediction_layout, cut=self.cut)

    @property
    def _legend(self) -> Legend:
        class_names = names_of(self.settings.benchmark or "coco20i")
        return Legend(VOC_LEGEND.index_of_colour, len(class_names) - 1)

    def _miou(self, samples: Samples, overlaps: Overlaps) -> float:
        sums = _tallies(samples, overlaps).totals()
        return float(self.compute(sums)["mIoU"][0])

    def _rescore(
        self,
        samples: Samples,
        as_scored: list[Overlap],
        miou: float,
        rows: Indices,
        paths: list[str],
    ) -> Rescored:
        """Score the run again, with the labels at `paths` in place of those of `rows`."""
        chosen = samples.take(rows)
        batch = Batch(chosen.ids, chosen.predictions, paths, chosen.sizes, chosen.tags)
        new_overlaps = chosen_overlaps(self.measure(batch), chosen.tags["class"], None)
        overlaps = list(as_scored)
        for row, overlap in zip(rows.tolist(), new_overlaps, strict=True):
            overlaps[row] = overlap
        return Rescored(
            miou=miou,
            other_miou=self._miou(samples, Overlaps.of(samples, [overlaps])),
            others_have_void=any(overlap.void for overlap in new_overlaps),
        )


# From episodes to tallies.


def _tallies(samples: Samples, overlaps: Overlaps) -> Tallies:
    """Tally each episode under the names `shared:CLASS:FOLD:SEED` and `union:CLASS:FOLD:SEED`."""
    # The background is right outside the masks' union, and nowhere if there is no answer.
    background_shared = np.where(overlaps.answered, overlaps.counted - overlaps.union, 0).tolist()
    background_union = (overlaps.counted - overlaps.shared).tolist()
    shared = overlaps.shared.tolist()
    union = overlaps.union.tolist()

    def tallies() -> Iterator[dict[str, float]]:
        tags = zip(samples.tags["class"], samples.tags["fold"], _repetitions(samples), strict=True)
        for row, (index, fold, seed) in enumerate(tags):
            group = f"{str(fold).replace(':', '')}:{seed or ''}"
            yield {
                f"shared:{index}:{group}": shared[row],
                f"union:{index}:{group}": union[row],
                f"shared:{_BACKGROUND}:{group}": background_shared[row],
                f"union:{_BACKGROUND}:{group}": background_union[row],
            }

    return Tallies.sparse(tallies())


def _repetitions(samples: Samples) -> Sequence[Any]:
    """Give each episode's seed, or None for all if the seeds are no repetitions."""
    seeds = samples.tags.get("seed")
    most_seeds = max(_FEW_SEEDS, len(samples) // _LEAST_EPISODES_PER_SEED)
    if seeds and len(set(seeds)) <= most_seeds:
        return seeds
    return [None] * len(samples)


# From summed tallies to scores.


class _Group(NamedTuple):
    """Episodes whose areas are pooled by class."""

    seed: str
    fold: str


class _Areas(NamedTuple):
    shared: Floats
    union: Floats

    @property
    def iou(self) -> Floats:
        """The intersection over the union, or NaN where that is empty."""
        return ratio(self.shared, self.union)


def _areas(sums: Sums) -> dict[_Group, dict[int, _Areas]]:
    """Sort the summed areas by seed and fold, and within those by class."""
    groups: dict[_Group, dict[int, _Areas]] = defaultdict(dict)
    for name in sorted(sums):
        if not name.startswith("union:"):
            continue
        key = name.removeprefix("union:")
        index, fold, seed = key.split(":", 2)
        groups[_Group(seed, fold)][int(index)] = _Areas(sums[f"shared:{key}"], sums[name])
    return groups


def _mean_over_seeds(fold_scores: Mapping[str, list[Floats]], length: int) -> Floats:
    """Average the scores of each seed's folds, and then the seeds."""
    if not fold_scores:
        return np.full(length, np.nan)
    seed_scores = [mean_of_defined(np.array(scores)) for scores in fold_scores.values()]
    return mean_of_defined(np.array(seed_scores))


def _class_rows(samples: Samples, sums: Sums, benchmark: Benchmark) -> list[dict[str, Any]]:
    """Give the IoU of each class in its fold, as a mean over seeds."""
    seed_ious = defaultdict(list)
    for group, classes in _areas(sums).items():
        for index, areas in classes.items():
            if index != _BACKGROUND:
                seed_ious[index, group.fold].append(areas.iou)

    episodes = np.bincount(list(samples.tags["class"])).tolist()
    rows = []
    for index, fold in sorted(seed_ious):
        iou = float(mean_of_defined(np.array(seed_ious[index, fold]))[0])
        row = {
            "id": index,
            "name": names_of(benchmark)[index],
            "fold": fold,
            "IoU": None if np.isnan(iou) else iou,
            "episodes": episodes[index],
        }
        rows.append(row)
    return rows


def _coverage_findings(samples: Samples, overlaps: Overlaps, benchmark: Benchmark) -> list[Finding]:
    """Warn of folds that lack some of their classes, and of labels that lack their episode's."""
    present = set(samples.tags["class"])
    lacking = []
    for fold in FOLDS:
        classes = set(fold_classes(benchmark, fold))
        if classes & present:
            lacking += [names_of(benchmark)[index] for index in classes - present]

    findings = []
    if lacking:
        subject = count(len(lacking), "class has", "classes have")
        message = (
            f"{subject} no episode: {first_few(lacking)}. "
            "Their folds are means of the rest, unlike papers'."
        )
        raised = {index + 1 for index in present}
        if any(raised == set(fold_classes(benchmark, fold)) for fold in FOLDS):
            message += " The classes seem to count from 0, as in HSNet's loader. Add 1 to them."
        findings.append(warning("classes-without-episodes", message))
    is_empty = overlaps.true == 0
    if is_empty.any():
        message = (
            f"In {count(int(is_empty.sum()), 'episode')} the class is not in the label: "
            f"{samples.name_some(is_empty)}. Classes count from 1, as the labels' values do."
        )
        findings.append(warning("class-not-in-label", message, about=samples.numbers[is_empty]))
    return findings
