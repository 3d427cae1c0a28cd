"""The judge task: saved verdicts, scored with no model."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, quote, warning
from refeval.core.samples import Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.values import as_names, is_nothing, structure_in
from refeval.stats.arrays import ratio
from refeval.tasks.judge.checks import DIMENSIONS, Check, read_checks, with_inherited_failures
from refeval.tasks.judge.rubric import result_str, scores_of
from refeval.tasks.protocol import Batch, Metric, Scores, Task, Truth

SCORES = ("overall", *DIMENSIONS)
# The columns that say who judged, and how.
RULES = ("judge", "mode", "prompts")


@dataclass(frozen=True)
class JudgeSettings:
    """The rubric is fixed."""


class JudgeTask(Task):
    settings_type = JudgeSettings
    batch_size = 1024
    samples_per_worker = 10_000
    counts_failures = False
    metrics = (*(Metric(name, highest=4, scale=1) for name in SCORES), Metric("pass_rate"))

    def __init__(self, settings: JudgeSettings) -> None:
        self.settings = settings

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
            name: [int((values == level).sum()) for level in range(5)]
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
