"""The judge task: saved verdicts, scored with no model."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import filterfalse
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
from refeval.tasks.judge.rubric import result_str, scores_of
from refeval.tasks.panels import Bar, Bars, Chart, Panel, Picture, Step, Verdict
from refeval.tasks.protocol import Batch, Metric, Scores, Task, Truth

SCORES = ("overall", *DIMENSIONS)
# The columns that say who judged, and how.
RULES = ("judge", "mode", "prompts")
_TONES: dict[str, Tone] = {"pass": "good", "minor": "caution", "fail": "bad"}
RUBRIC_RANGE = (0, 4)
_LEVELS = range(5)
_MOST_CHECKS_ON_A_CARD = 40


class JudgeTask(Task):
    """A judge's verdicts on each image, scored by the rubric. It has no settings."""

    name = "judge"
    counts_failures = False
    metrics = (*(Metric(name, highest=4, scale=1) for name in SCORES), Metric("pass_rate"))

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """An image is held to its query."""
        queries = [query or "" for query in as_names(rows.roles["truth"])]
        checksums = [zlib.crc32(query.encode(errors="replace")) for query in queries]
        return Truth(queries, np.array(checksums, dtype=np.uint64))

    def measure(self, batch: Batch) -> list[dict[str, Any]]:
        return list(map(_reading, batch.ids, batch.truths, batch.predictions))

    def conclude(self, samples: Samples, measured: Sequence[list[dict[str, Any]]]) -> Scores:
        readings = [reading for batch in measured for reading in batch]
        for reading, images in zip(readings, samples.tags.get("reply_imgs", ()), strict=False):
            if isinstance(images := structure_in(images), list):
                reading["images"] = images
        scores = {
            name: np.array([reading["scores"][name] for reading in readings], dtype=float)
            for name in SCORES
        }
        verdicts = [[check["verdict"] for check in reading["checks"]] for reading in readings]
        passed = np.array([each.count("pass") for each in verdicts])
        left_out = np.array([each.count("unverifiable") for each in verdicts])
        counted = np.array(list(map(len, verdicts))) - left_out
        has_score = ~np.isnan(scores["overall"])
        stated = {
            name: set(map(str, filterfalse(is_nothing, samples.tags.get(name, ()))))
            for name in RULES
        }
        rules = {name: "+".join(sorted(values)) for name, values in stated.items() if values}
        spread = {
            name: [int((values == level).sum()) for level in _LEVELS]
            for name, values in scores.items()
        }
        return Scores(
            statuses=np.where(
                has_score | (samples.statuses == Status.missing), samples.statuses, Status.failed
            ),
            readings=readings,
            item_scores=scores["overall"],
            tallies=_tallies(scores, passed, counted),
            causes=Categories.of(_weakest_dimension(reading["scores"]) for reading in readings),
            ideal=_tallies(
                {name: values * 0 + 4 for name, values in scores.items()}, counted, counted
            ),
            headline="overall",
            settings=rules,
            rules=rules,
            findings=[_unverifiable(samples, left_out)] if left_out.any() else [],
            details={"spread": spread},
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        values = {name: ratio(sums[name], sums[f"{name}-items"]) for name in SCORES}
        return values | {"pass_rate": ratio(sums["passed"], sums["checks"])}

    def tables(self, run: Run) -> list[Section]:
        """Count the items of each score. Whoever judges a single image also gets its checks."""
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


def _reading(name: str, query: str, value: Any) -> dict[str, Any]:
    try:
        checks: list[Check] = [] if is_nothing(value) else read_checks(value, judged=True)
    except ValueError as error:
        raise RefevalError(
            str(error), where=f"item {quote(name)}", remedy="Correct that check."
        ) from error
    effective = [check.as_json() for check in with_inherited_failures(checks)]
    return {
        "scores": scores_of(checks),
        "checks": effective,
        "result_str": result_str(query, checks),
    }


def _weakest_dimension(scores: Mapping[str, int | None]) -> str | None:
    return next(
        (name for name in DIMENSIONS if scores[name] == scores["overall"] not in (None, 4)), None
    )


def _unverifiable(samples: Samples, left_out: Indices) -> Finding:
    checks = f"{count(int(left_out.sum()), 'check')} of {samples.name_some(left_out > 0)}"
    message = f"Unverifiable, and so left out: {checks}. For an edit, give its source_imgs."
    return warning("unverifiable-checks", message)


def _tallies(scores: Mapping[str, Floats], passed: Indices, counted: Indices) -> Tallies:
    columns: dict[str, Any] = {name: np.nan_to_num(values) for name, values in scores.items()}
    columns |= {f"{name}-items": ~np.isnan(values) for name, values in scores.items()}
    return Tallies.dense(columns | {"passed": passed, "checks": counted})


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
