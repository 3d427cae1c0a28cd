"""The judge task: score saved verdicts by the rubric, with no model."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.document import Grid, Line, Paragraph, Section, Tone
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, quote, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.table import Table
from refeval.formats.values import as_names, first_values, is_nothing, structure_in
from refeval.stats.arrays import ratio
from refeval.tasks.judge.checks import DIMENSIONS, Check, read_checks, with_inherited_failures
from refeval.tasks.judge.recognition import holds_verdicts
from refeval.tasks.judge.rubric import ALL_FAIL, ALL_PASS, result_str, scores_of
from refeval.tasks.panels import Bar, Bars, Chart, Panel, Picture, Step, Verdict
from refeval.tasks.protocol import Batch, Metric, Scores, Task, Truth

SCORES = ("overall", *DIMENSIONS)
# The columns that say who judged, and how.
RULES = ("judge", "mode", "prompts")
RUBRIC_RANGE = (ALL_FAIL, ALL_PASS)
_LEVELS = range(ALL_FAIL, ALL_PASS + 1)

_TONES: dict[str, Tone] = {"pass": "good", "minor": "caution", "fail": "bad"}
# This keeps a card of the gallery readable. Every check counts in the scores.
_MOST_CHECKS_ON_A_CARD = 40

Reading = dict[str, Any]
"""An item's `scores`, its `checks` with inherited failures, and Coze's `result_str`."""


class JudgeTask(Task):
    """Scores a judge's verdicts on each image by the rubric. It has no settings."""

    name = "judge"
    counts_failures = False
    metrics = (*(Metric(name, highest=ALL_PASS, scale=1) for name in SCORES), Metric("pass_rate"))

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read each item's query, which is what its images are judged against."""
        queries = [query or "" for query in as_names(rows.roles["truth"])]
        checksums = [zlib.crc32(query.encode(errors="replace")) for query in queries]
        return Truth(queries, np.array(checksums, dtype=np.uint64))

    def measure(self, batch: Batch) -> list[Reading]:
        """Read and score each item's checks, and raise an error for a malformed one."""
        return list(map(_read_item, batch.ids, batch.truths, batch.predictions))

    def conclude(self, samples: Samples, measured: Sequence[list[Reading]]) -> Scores:
        """Tally the items' scores and verdicts. An item without a score has failed."""
        readings = list(chain.from_iterable(measured))
        _add_images(readings, samples)

        scores = {}
        ideal_scores = {}
        spread = {}
        for name in SCORES:
            values = np.array([reading["scores"][name] for reading in readings], dtype=float)
            scores[name] = values
            ideal_scores[name] = np.where(np.isnan(values), np.nan, ALL_PASS)
            spread[name] = [int((values == level).sum()) for level in _LEVELS]

        passed = _count_verdicts(readings, "pass")
        counted = _count_verdicts(readings, "pass", "minor", "fail")
        unverifiable = _count_verdicts(readings, "unverifiable")
        findings = []
        if unverifiable.any():
            findings.append(_unverifiable_checks(samples, unverifiable))

        has_failed = np.isnan(scores["overall"]) & (samples.statuses != Status.missing)
        rules = _stated_rules(samples)
        return Scores(
            statuses=np.where(has_failed, Status.failed, samples.statuses),
            readings=readings,
            item_scores=scores["overall"],
            tallies=_tallies(scores, passed=passed, counted=counted),
            causes=Categories.of(_weakest_dimension(reading["scores"]) for reading in readings),
            ideal=_tallies(ideal_scores, passed=counted, counted=counted),
            headline="overall",
            settings=rules,
            rules=rules,
            findings=findings,
            details={"spread": spread},
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each score's mean over the items that have it, and the checks' pass rate."""
        values = {name: ratio(sums[name], sums[f"{name}-items"]) for name in SCORES}
        values["pass_rate"] = ratio(sums["passed"], sums["checks"])
        return values

    def tables(self, run: Run) -> list[Section]:
        """Count the items of each score. For a run of one item, also list its checks."""
        rows = []
        for name, counts in run.details.get("spread", {}).items():
            rows.append([name, *(f"{items:,}" for items in counts)])
        sections: list[Section] = []
        if rows:
            sections.append([Grid(["items with a score of", *map(str, _LEVELS)], rows)])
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
        """Show the first image that was judged, and each check's verdict."""
        images = outcome.reading.get("images") or [outcome.image or ""]
        panels: list[Panel] = [Picture(str(images[0]))]
        for check in outcome.reading["checks"][:_MOST_CHECKS_ON_A_CARD]:
            evidence = check.get("evidence", "")
            panels.append(Verdict(check["verdict"], _tone(check), check["question"], evidence))
        return panels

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
        for check in outcome.reading["checks"]:
            label = Line(f"{check['verdict']} ({check['dimension']}):", _tone(check))
            text = Line(f"{check['question']} {check.get('evidence', '')}")
            lines.append(Paragraph(label, text))
        return lines


def _tone(check: Mapping[str, Any]) -> Tone:
    return _TONES.get(check["verdict"], "faint")


def _read_item(item_id: str, query: str, prediction: Any) -> Reading:
    checks: list[Check] = []
    if not is_nothing(prediction):
        try:
            checks = read_checks(prediction, judged=True)
        except ValueError as error:
            where = f"item {quote(item_id)}"
            raise RefevalError(str(error), where=where, remedy="Correct that check.") from error
    return {
        "scores": scores_of(checks),
        "checks": [check.as_json() for check in with_inherited_failures(checks)],
        "result_str": result_str(query, checks),
    }


def _add_images(readings: Sequence[Reading], samples: Samples) -> None:
    """Add to each reading the images that were judged, where its row lists them."""
    for reading, cell in zip(readings, samples.tags.get("reply_imgs", ()), strict=False):
        images = structure_in(cell)
        if isinstance(images, list):
            reading["images"] = images


def _count_verdicts(readings: Sequence[Reading], *verdicts: str) -> Indices:
    """Count each item's checks that have one of these verdicts."""
    counts = []
    for reading in readings:
        counts.append(sum(check["verdict"] in verdicts for check in reading["checks"]))
    return np.array(counts)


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


def _unverifiable_checks(samples: Samples, unverifiable: Indices) -> Finding:
    checks = count(int(unverifiable.sum()), "check")
    items = samples.name_some(unverifiable > 0)
    message = (
        f"Unverifiable, and so left out: {checks} of {items}. For an edit, give its source_imgs."
    )
    return warning("unverifiable-checks", message)


def _tallies(scores: Mapping[str, Floats], *, passed: Indices, counted: Indices) -> Tallies:
    columns: dict[str, Any] = {"passed": passed, "checks": counted}
    for name, values in scores.items():
        columns[name] = np.nan_to_num(values)
        columns[f"{name}-items"] = ~np.isnan(values)
    return Tallies.dense(columns)


# For `agree`, which holds the scores against people's.


def default_score(table: Table) -> str:
    """Name the judge's score in a table: the rubric's `overall` for verdicts, or else `score`."""
    checks = table.column("checks")
    if checks is None:
        return "score"
    has_verdicts = any(holds_verdicts(structure_in(cell)) for cell in first_values(checks))
    if has_verdicts or table.column("score") is None:
        return "overall"
    return "score"


def rubric_scores(table: Table, name: str) -> Floats | None:
    """Compute one of the rubric's scores for each row. None if the table has a column of it."""
    checks = table.column("checks")
    if name not in SCORES or checks is None or table.column(name) is not None:
        return None
    scores = np.full(table.size, np.nan)
    for row, cell in enumerate(checks):
        if is_nothing(cell):
            continue
        try:
            scores[row] = scores_of(read_checks(cell, judged=True))[name]
        except ValueError as error:
            remedy = "Correct that check."
            raise RefevalError(str(error), where=table.locate(row), remedy=remedy) from error
    return scores
