"""The judge task: score saved verdicts by the rubric, with no model."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Categories, Floats
from refeval.core.document import Grid, Line, Paragraph, Section
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import DERIVED, Sums, Tallies
from refeval.formats.table import Table
from refeval.formats.values import as_names, first_values, is_nothing, structure_in
from refeval.stats.arrays import ratio
from refeval.tasks.judge import cards
from refeval.tasks.judge.checks import DIMENSIONS, Check, read_checks, with_inherited_failures
from refeval.tasks.judge.findings import findings_of
from refeval.tasks.judge.recognition import holds_verdicts
from refeval.tasks.judge.rubric import (
    ALL_FAIL,
    ALL_PASS,
    SCORES,
    result_str,
    scores_of,
    why_unscored,
)
from refeval.tasks.judge.soft import MEANS, SOFT_SCORES, soft_scores
from refeval.tasks.panels import Bar, Bars, Chart, Panel, Step
from refeval.tasks.protocol import Batch, Metric, Part, Scores, Task, Truth

# The columns that say who judged, and how.
RULES = ("judge", "mode", "prompts")
_LEVELS = range(ALL_FAIL, ALL_PASS + 1)
# What DSG and DPG-Bench report. Only a run whose checks have categories gets it.
_MEAN_PASS_RATE = "mean_pass_rate"
_SLICED_CHECKS = "check_category"


class _Item(NamedTuple):
    """One item as it was read and scored."""

    checks: list[Check]
    """With the verdicts that the judge gave."""
    reading: dict[str, Any]
    """Its `scores`, its `checks` with inherited failures, and Coze's `result_str`."""


class JudgeTask(Task):
    """Scores a judge's verdicts on each image by the rubric. It has no settings."""

    name = "judge"
    counts_failures = False
    metrics = (
        *(Metric(name, highest=ALL_PASS, scale=1) for name in SCORES),
        *map(Metric, ("pass_rate", _MEAN_PASS_RATE, *SOFT_SCORES)),
    )
    # The columns in which the public prompt sets sort their prompts.
    slice_by = ("prompt_source", "atom_count", "task_type", "instruction_language")
    slices_of_parts = (_SLICED_CHECKS,)
    group_noun = "prompt"

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read each item's query, which is what its images are judged against."""
        queries = [query or "" for query in as_names(rows.roles["truth"])]
        checksums = [zlib.crc32(query.encode(errors="replace")) for query in queries]
        return Truth(queries, np.array(checksums, dtype=np.uint64))

    def measure(self, batch: Batch) -> list[_Item]:
        """Read and score each item's checks, and raise an error for a malformed one."""
        return list(map(_read_item, batch.ids, batch.truths, batch.predictions))

    def conclude(self, samples: Samples, measured: Sequence[list[_Item]]) -> Scores:
        """Tally the items' scores and verdicts. An item without a score has failed."""
        items = list(chain.from_iterable(measured))
        readings = [item.reading for item in items]
        _add_images(readings, samples)

        overall = np.array([reading["scores"]["overall"] for reading in readings], dtype=float)
        has_failed = np.isnan(overall) & (samples.statuses != Status.missing)
        tallies = _tallies([(reading["scores"], reading["checks"]) for reading in readings])
        rules = _stated_rules(samples)
        return Scores(
            statuses=np.where(has_failed, Status.failed, samples.statuses),
            readings=readings,
            item_scores=overall,
            tallies=tallies,
            causes=Categories.of(_weakest_dimension(reading["scores"]) for reading in readings),
            ideal=_with_top_scores(tallies),
            headline="overall",
            settings=rules,
            rules=rules,
            findings=list(findings_of(samples, [item.checks for item in items])),
            details={"spread": _spread(readings)},
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each score's mean over the items that have it, and the checks' pass rate."""
        values = {name: ratio(sums[name], sums[f"{name}-items"]) for name in SCORES}
        values["pass_rate"] = ratio(sums["passed"], sums["checks"])
        further = [_MEAN_PASS_RATE] if DERIVED + _MEAN_PASS_RATE + "-items" in sums else []
        if "soft_mean-items" in sums:
            further += SOFT_SCORES
        for name in further:
            values[name] = ratio(sums[_tally_of(name)], sums[f"{_tally_of(name)}-items"])
        return values

    def group_names(self, samples: Samples) -> Sequence[str | None]:
        """Resample prompts, since the images of one prompt succeed or fail together."""
        return [query or image for query, image in zip(samples.truths, samples.images, strict=True)]

    def parts(self, outcomes: Outcomes) -> dict[str, dict[str, Part]]:
        """Score each category of checks by itself, on the items that have such a check."""
        by_category: dict[str, dict[int, list[dict[str, Any]]]] = defaultdict(dict)
        for row, reading in enumerate(outcomes.readings):
            if not reading or reading["scores"]["overall"] is None:
                continue
            for check in reading["checks"]:
                if "category" in check:
                    by_category[check["category"]].setdefault(row, []).append(check)

        parts = {}
        for category, checks_by_row in sorted(by_category.items()):
            scored = [(_scores_of_part(checks), checks) for checks in checks_by_row.values()]
            parts[category] = Part(np.array(list(checks_by_row)), _tallies(scored))
        return {_SLICED_CHECKS: parts} if parts else {}

    def shows_metric(self, name: str, headline: str) -> bool:
        """Leave each dimension's soft scores to a table of their own."""
        return name in MEANS or name not in SOFT_SCORES

    def perfect_tallies(self, outcomes: Outcomes, headline: str) -> Tallies:
        """Give each item that has a score a 4."""
        return _with_top_scores(outcomes.tallies)

    def details_of_part(self, run: Run, outcomes: Outcomes) -> dict[str, Any]:
        """Count the items of each score anew."""
        return {"spread": _spread(list(outcomes.readings))}

    def scored_files(self, outcomes: Outcomes) -> Iterator[str]:
        """Name the images that were judged, and their sources."""
        for reading in outcomes.readings:
            yield from map(str, [*reading.get("images", ()), *reading.get("sources", ())])

    def tie_breaks(self, outcomes: Outcomes) -> Floats:
        """Rank the items of one level by their soft mean or, without one, their pass rate."""
        tallies = outcomes.tallies
        pass_rates = ratio(tallies.column("passed"), tallies.column("checks"))
        is_soft = tallies.column("soft_mean-items") > 0
        return np.where(is_soft, tallies.column("soft_mean"), pass_rates)

    def tables(self, run: Run) -> list[Section]:
        """Count the items of each score. For a run of one item, also list its checks."""
        rows = []
        for name, counts in run.details.get("spread", {}).items():
            rows.append([name, *(f"{items:,}" for items in counts)])
        sections: list[Section] = []
        if rows:
            sections.append([Grid(["items with a score of", *map(str, _LEVELS)], rows)])
        if "soft_mean" in run.metrics:
            sections.append([_soft_scores_by_dimension(run)])
        if len(run.outcomes) == 1:
            sections.append(self.remarks(run.outcomes[0]))
        return sections

    def charts(self, run: Run) -> list[Chart]:
        """Chart the items of each score, for each dimension that has any."""
        charts: list[Chart] = []
        for name, counts in run.details.get("spread", {}).items():
            if not sum(counts):
                continue
            bars = []
            for level in reversed(_LEVELS):
                bars.append(Bar(str(level), counts[level] / sum(counts), f"{counts[level]:,}"))
            charts.append(Bars(f"Items by score: {name}", bars))
        return charts

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Show the scores, the source of an edit, and each image with its own verdicts."""
        return cards.panels(outcome)

    def steps(self, outcome: Outcome) -> list[Step]:
        """Give the scores. The checks, which are the reply, follow as remarks."""
        steps = []
        for key, value in outcome.reading.items():
            if key != "checks":
                steps.append(Step(f"read, {key}", value))
        return steps

    def remarks(self, outcome: Outcome) -> Section:
        """Give a line for each check."""
        lines = []
        checks = outcome.reading["checks"]
        for check in checks:
            label = Line(f"{check['verdict']} ({check['dimension']}):", cards.tone_of(check))
            text = Line(f"{check['question']} {cards.evidence_for(check, checks)}")
            lines.append(Paragraph(label, text))
        return lines


def _spread(readings: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """Count the items at each level of each score."""
    spread = {}
    for name in SCORES:
        values = [reading["scores"][name] for reading in readings]
        spread[name] = [values.count(level) for level in _LEVELS]
    return spread


def _soft_scores_by_dimension(run: Run) -> Grid:
    rows = []
    for dimension in DIMENSIONS:
        values = [run.metrics[f"{name}_{dimension}"].value for name in MEANS]
        if None not in values:
            rows.append([dimension, *(f"{100 * (value or 0):.2f}" for value in values)])
    return Grid(["dimension", *MEANS], rows)


def all_scores(checks: Sequence[Check]) -> dict[str, float | None]:
    """Give an item's levels and, if it has a level and probabilities, its soft scores."""
    scores: dict[str, float | None] = {**scores_of(checks)}
    if scores["overall"] is not None:
        scores |= soft_scores(checks)
    return scores


def _read_item(item_id: str, query: str, prediction: Any) -> _Item:
    checks: list[Check] = []
    if not is_nothing(prediction):
        try:
            checks = read_checks(prediction, judged=True)
        except ValueError as error:
            where = f"item {quote(item_id)}"
            raise RefevalError(str(error), where=where, remedy="Correct that check.") from error
    scores = all_scores(checks)
    reading: dict[str, Any] = {
        "scores": scores,
        "checks": [check.as_json() for check in with_inherited_failures(checks)],
        "result_str": result_str(query, checks),
    }
    if checks and scores["overall"] is None:
        reading["error"] = why_unscored(checks)
    return _Item(checks, reading)


def _scores_of_part(checks: list[dict[str, Any]]) -> dict[str, float | None]:
    """Score some of an item's checks. They have inherited their parents' failures already."""
    return all_scores(read_checks([check | {"parents": []} for check in checks], judged=True))


def _add_images(readings: Sequence[dict[str, Any]], samples: Samples) -> None:
    """Add to each reading the images that were judged and their sources, if its row lists them."""
    for key, name in (("images", "reply_imgs"), ("sources", "source_imgs")):
        for reading, cell in zip(readings, samples.tags.get(name, ()), strict=False):
            images = structure_in(cell)
            if isinstance(images, list):
                reading[key] = images
            elif key == "sources" and isinstance(images, str) and images:
                reading[key] = [images]


def _stated_rules(samples: Samples) -> dict[str, str]:
    """Collect what the rows say of who judged and how. Different values are joined by `+`."""
    rules = {}
    for name in RULES:
        values = {str(value) for value in samples.tags.get(name, ()) if not is_nothing(value)}
        if values:
            rules[name] = "+".join(sorted(values))
    return rules


def _weakest_dimension(scores: Mapping[str, int | None]) -> str | None:
    """Name the first dimension that has the overall score. None if that is perfect or undefined."""
    if scores["overall"] in (None, ALL_PASS):
        return None
    return next(name for name in DIMENSIONS if scores[name] == scores["overall"])


# Tallies.


def _tallies(items: Sequence[tuple[Mapping[str, Any], list[dict[str, Any]]]]) -> Tallies:
    """Tally each item's scores and checks. Those of an item without a score do not count."""
    passed = np.zeros(len(items), dtype=int)
    counted = np.zeros(len(items), dtype=int)
    mean_pass_rates = np.full(len(items), np.nan)
    has_categories = any("category" in check for _, checks in items for check in checks)
    for row, (scores, checks) in enumerate(items):
        if scores["overall"] is None:
            continue
        verified = [check for check in checks if check["verdict"] != "unverifiable"]
        passed[row] = sum(check["verdict"] == "pass" for check in verified)
        counted[row] = len(verified)
        mean_pass_rates[row] = passed[row] / counted[row]

    names = list(SCORES)
    if any("soft_mean" in scores for scores, _ in items):
        names += SOFT_SCORES
    values = {}
    for name in names:
        values[name] = np.array([scores.get(name) for scores, _ in items], dtype=float)
    if has_categories:
        values[_MEAN_PASS_RATE] = mean_pass_rates

    columns: dict[str, Any] = {"passed": passed, "checks": counted}
    for name, column in values.items():
        columns[_tally_of(name)] = np.nan_to_num(column)
        columns[f"{_tally_of(name)}-items"] = ~np.isnan(column)
    return Tallies.dense(columns)


def _tally_of(metric: str) -> str:
    return DERIVED + metric if metric == _MEAN_PASS_RATE else metric


def _with_top_scores(tallies: Tallies) -> Tallies:
    """Give the tallies that the headline would have if every item with a score had a 4."""
    has_score = tallies.column("overall-items")
    return Tallies.dense({"overall": ALL_PASS * has_score, "overall-items": has_score})


# For `agree`, which holds the scores against people's.


def default_score(table: Table) -> str:
    """Name the judge's score in a table: `overall` or `soft_mean` for verdicts, or else `score`."""
    column = table.column("checks")
    if column is None:
        return "score"
    cells = [cell for cell in map(structure_in, first_values(column)) if holds_verdicts(cell)]
    checks = [check for cell in cells for check in cell if isinstance(check, dict)]
    if any("p_yes" in check and not check.get("stood_in") for check in checks):
        return "soft_mean"
    if cells or table.column("score") is None:
        return "overall"
    return "score"


def range_of(score: str) -> tuple[float, float]:
    """Give the lowest and the highest value of one of the judge's scores."""
    return (ALL_FAIL, ALL_PASS) if score in SCORES else (0, 1)


def rubric_scores(table: Table, name: str) -> Floats | None:
    """Compute one of the judge's scores for each row. None if the table has a column of it."""
    checks = table.column("checks")
    if name not in (*SCORES, *SOFT_SCORES) or checks is None or table.column(name) is not None:
        return None
    scores = np.full(table.size, np.nan)
    for row, cell in enumerate(checks):
        if is_nothing(cell):
            continue
        try:
            scores[row] = all_scores(read_checks(cell, judged=True)).get(name)
        except ValueError as error:
            remedy = "Correct that check."
            raise RefevalError(str(error), where=table.locate(row), remedy=remedy) from error
    return scores
