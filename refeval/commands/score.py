"""Scoring from end to end: files, rows, samples, outcomes, run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import Categories
from refeval.core.conversion import STANDARD_INPUT
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote, warnings_first
from refeval.core.options import Display, Options, gather, keys_of, within_limits
from refeval.core.run import Run
from refeval.core.samples import Outcomes, Samples, Status
from refeval.datasets.expressions import Unit, split_findings
from refeval.formats.table import find_column, find_key
from refeval.formats.values import as_names, first_values
from refeval.runtime.files import require_writable
from refeval.scoring import summary
from refeval.scoring.gates import Requirement, check_gates, parse_requirement, validate
from refeval.scoring.inputs import read_inputs
from refeval.scoring.join import Joined, join
from refeval.scoring.measuring import measuring
from refeval.scoring.options import ScoreOptions, score_options
from refeval.scoring.recorded import with_harness_scores
from refeval.scoring.signature import sign
from refeval.scoring.status_findings import status_findings
from refeval.scoring.store import refuse_to_overwrite, save_run
from refeval.tasks.protocol import Scores, Task
from refeval.tasks.registry import entry, make_task, setting_names

_SUFFIXES = re.compile(r"(?i)(\.(jsonl?|ndjson|[ct]sv|txt|gz|png|npy|parquet|xlsx))+$")


def score(
    predictions: Any = None,
    truth: Any = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Score predictions, as `refeval score` does.

    `predictions` and `truth` are each a path, a list of paths, or rows in memory. The other arguments are the
    keys of a config file: `score("preds.jsonl", coords="qwen2.5-vl", by=["category"], out="runs/qwen")`.
    A gate that fails shows in `Run.passed`. Bad input raises `RefevalError`.
    """
    sides = {"predictions": predictions, "truth": truth}
    paths = {key: value for key, value in sides.items() if _is_paths(value)}
    in_memory = {key: value for key, value in sides.items() if key not in paths}
    with within_limits(gather(config, **paths, **options)) as given:
        return score_with(given, **in_memory)


def _is_paths(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, str | os.PathLike) for item in items)


def score_with(
    given: Options,
    predictions: Any = None,
    truth: Any = None,
    amend: Callable[[Run], Run] = replace,
) -> Run:
    """`amend` may add to the run before its gates are checked."""
    options = score_options(given)
    for text in options.require:
        parse_requirement(text)
    if options.out:
        refuse_to_overwrite(options.out, options.predictions + options.truth)
        require_writable(options.out)
    with measuring(options) as measure:
        name, task, joined = _samples_to_score(given, options, predictions, truth)
        requirements = requirements_of(options, task)
        summary.slice_columns(
            joined.samples.take(np.arange(1)), options.by
        )  # A wrong --by need not wait for the work.
        task = task.prepare(joined.samples)
        measured = measure(task, joined.samples)
    return finish(amend(summarise(name, task, joined, measured, options)), options, requirements)


def _samples_to_score(
    given: Options, options: ScoreOptions, predictions: Any, truth: Any
) -> tuple[str, Task, Joined]:
    """With their task, and its name."""
    inputs = read_inputs(options, predictions, truth)
    stamped = inputs.stamped_options()
    name = options.task or (
        str(stamped["task"].value) if "task" in stamped else inputs.infer_task(given)
    )
    task = task_for(
        name, {key: value for key, value in stamped.items() if key in setting_names(name)} | given
    )
    joined = join(task, *task.arrange(*inputs.rows(entry(name).columns)))
    findings = [
        *joined.findings,
        *_split_findings(inputs.dataset, joined.samples, entry(name).refcoco_unit),
    ]
    samples = _with_predictions(joined.samples) if options.partial else joined.samples
    return name, task, replace(joined, samples=samples, dataset=inputs.dataset, findings=findings)


def _split_findings(dataset: str | None, samples: Samples, unit: Unit | None) -> Iterable[Finding]:
    if unit is None:
        return ()
    return split_findings(dataset, Counter(map(str, as_names(samples.tags.get("split", ())))), unit)


def task_for(name: str, given: Options) -> Task:
    for key in given.keys() - {*keys_of(ScoreOptions, Display), *setting_names(name)}:
        cause = f"{quote(key)} is not a setting of the {name} task"
        raise RefevalError(
            cause, where=given[key].where, remedy="Leave it out, or choose the task with --task."
        )
    return make_task(name, given)


def requirements_of(options: ScoreOptions, task: Task) -> list[Requirement]:
    requirements = [parse_requirement(text) for text in options.require]
    validate(requirements, task.metrics)
    return requirements


def finish(run: Run, options: ScoreOptions, requirements: list[Requirement]) -> Run:
    run = replace(run, gates=check_gates(run, requirements, strict=options.strict))
    if options.out:
        save_run(run, options.out)
    return run


def summarise(
    name: str, task: Task, joined: Joined, measured: list[Any], options: ScoreOptions
) -> Run:
    scores = task.conclude(joined.samples, measured)
    samples = replace(joined.samples, statuses=scores.statuses)
    outcomes = Outcomes(
        samples, scores.readings, scores.item_scores, scores.tallies, _causes(scores, samples)
    )
    slice_columns = summary.slice_columns(samples, options.by, task.slice_by)
    groups = summary.groups_of(samples)
    findings = [
        *scores.findings,
        *status_findings(outcomes, as_misses=task.counts_failures),
        *joined.findings,
        *summary.similar_slices(slice_columns),
    ]
    metrics = summary.estimate(task, scores.tallies, groups, options.seed)
    findings = with_harness_scores(findings, name, samples, metrics)
    return Run(
        name=options.name or _default_name(samples, options.predictions),
        task=name,
        dataset=joined.dataset,
        signature=sign(name, samples, scores, partial=options.partial),
        settings={**scores.settings, **joined.settings, "seed": options.seed},
        counts=summary.count_statuses(samples.statuses),
        headline=scores.headline,
        metrics=metrics,
        slices=summary.slices(
            task, slice_columns, scores.tallies, samples.statuses, groups, options.seed
        ),
        causes=summary.losses(task, scores, outcomes.causes),
        findings=warnings_first(findings),
        gates=[],
        outcomes=outcomes,
        details=scores.details,
    )


def _with_predictions(samples: Samples) -> Samples:
    rows = np.flatnonzero(samples.statuses != Status.missing)
    if not len(rows):
        raise RefevalError(
            "no sample has a prediction", remedy="Name their column with --field prediction=COLUMN."
        )
    return samples if len(rows) == len(samples) else samples.take(rows)


def _causes(scores: Scores, samples: Samples) -> Categories:
    """A sample without an answer has its status as its cause. One that a server cut off has that."""
    codes, names = scores.causes.codes, list(scores.causes.names)
    if (reasons := samples.tags.get("finish_reason")) is not None:
        names += ["cut-off"] * ("cut-off" not in names)
        at_limit = np.array([reason == "length" for reason in reasons]) & (
            scores.statuses == Status.unparsed
        )
        codes = np.where(at_limit, names.index("cut-off"), codes)
    for status in (Status.missing, Status.failed):
        codes = np.where(scores.statuses == status, len(names), codes)
        names.append(status.name)
    return Categories(codes, names)


def _default_name(samples: Samples, paths: tuple[Path, ...]) -> str:
    for key in ("model", "model_name"):
        named = [
            samples.header.get(find_key(samples.header, key)),
            *first_values(find_column(samples.tags, key) or ()),
        ]
        if len(models := {model.strip() for model in named if isinstance(model, str)} - {""}) == 1:
            return models.pop()
    if not paths or paths[0] == STANDARD_INPUT:
        return "predictions"
    names = [_SUFFIXES.sub("", path.absolute().name) for path in paths]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (these are names, not paths)
    # In a C locale, Python hands over a name in UTF-8 as undecoded bytes.
    return os.fsencode(shared.rstrip("_-. ") or paths[0].absolute().parent.name).decode(
        errors="replace"
    )
