"""`refeval score`: read, join, measure, summarise, gate and save."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.commands.options import COMMON_KEYS, Config, gather, within_limits
from refeval.core.config import Options, refuse_unknown, resolve, unused_settings, without
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote
from refeval.core.run import Run
from refeval.datasets.catalogue import DataSettings
from refeval.runtime.files import require_writable
from refeval.scoring.checks import nonstandard_splits
from refeval.scoring.gates import parse_requirement, validate, with_gates
from refeval.scoring.inputs import choose_task, find_columns, read_inputs
from refeval.scoring.join import Joined, join_to_truth, only_answered
from refeval.scoring.measure import cluster_if_any, measure
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.store import refuse_to_overwrite, save_run
from refeval.scoring.summary import slice_columns, summarise
from refeval.tasks.protocol import Task
from refeval.tasks.registry import TASKS, entry, setting_names


def score(
    predictions: Any = None, truth: Any = None, *, config: Config = None, **options: Any
) -> Run:
    """Score predictions, as `refeval score` does.

    `predictions` and `truth` are each a path, a list of paths, or rows in memory. The other
    arguments are the keys of a config file:

        score("preds.jsonl", coords="qwen2.5-vl", by=["category"], out="runs/qwen")

    A gate that fails shows in `Run.passed`. Bad input raises `RefevalError`.
    """
    if _is_paths(predictions):
        options["predictions"] = predictions
        predictions = None
    if _is_paths(truth):
        options["truth"] = truth
        truth = None
    with within_limits(gather(config, **options)) as gathered:
        return score_with(gathered, predictions, truth)


def score_with(options: Options, predictions: Any = None, truth: Any = None) -> Run:
    """Score the files that the options name, or rows in memory, and gate and save the run."""
    settings = score_settings(options)
    run = compute_run(settings, options, predictions, truth)
    return gate_and_save(run, settings)


def compute_run(
    settings: ScoreSettings, options: Options, predictions: Any = None, truth: Any = None
) -> Run:
    """Take the steps from the inputs to a Run. Whatever can be refused is refused early."""
    requirements = [parse_requirement(text) for text in settings.require]
    if settings.out:
        refuse_to_overwrite(settings.out, settings.predictions + settings.truth)
        require_writable(settings.out)

    with cluster_if_any(settings) as cluster:
        task, joined = _read_and_join(settings, options, predictions, truth)
        validate(requirements, task.metrics)
        slice_columns(joined.samples.take(np.arange(1)), settings.by)

        task = task.prepare(joined.samples)
        measured = measure(task, joined.samples, settings.workers, cluster)

    scores = task.conclude(joined.samples, measured)
    return summarise(task, joined, scores, settings)


def gate_and_save(run: Run, settings: ScoreSettings) -> Run:
    """Hold a run to the gates in the settings, and save it if they say where."""
    requirements = [parse_requirement(text) for text in settings.require]
    run = with_gates(run, requirements, strict=settings.strict)
    if settings.out:
        save_run(run, settings.out)
    return run


def _read_and_join(
    settings: ScoreSettings, options: Options, predictions: Any, truth: Any
) -> tuple[Task, Joined]:
    """Read the files, choose the task, and join each prediction to its truth."""
    inputs = read_inputs(settings, predictions, truth)
    task = choose_task(inputs, settings.task, options)
    refuse_other_tasks_keys(task, options)
    prediction_rows, annotation_rows = find_columns(inputs, entry(task.name).recognition.columns)
    joined = join_to_truth(task, prediction_rows, annotation_rows)

    findings = [
        *joined.findings,
        *nonstandard_splits(task, joined.samples, inputs.dataset),
        *_unused(settings, options, predictions, truth),
    ]
    joined = joined._replace(findings=findings, dataset=inputs.dataset)
    if settings.partial:
        joined = only_answered(joined)
    return task, joined


# The settings.


def score_settings(options: Options) -> ScoreSettings:
    """Resolve the settings that all tasks share. A key that no task knows is refused."""
    known_keys = [*ScoreSettings.known_keys(), *COMMON_KEYS]
    for name in TASKS:
        if without(options, known_keys):  # Import no more tasks than it takes.
            known_keys += setting_names(name)
    refuse_unknown(options, known_keys)
    return resolve(ScoreSettings, options)


def refuse_other_tasks_keys(task: Task, options: Options) -> None:
    """Raise an error if an option is a setting of another task than this one."""
    known_keys = [*ScoreSettings.known_keys(), *COMMON_KEYS, *task.settings_type.known_keys()]
    foreign = without(options, known_keys)
    if foreign:
        raise RefevalError(
            f"{quote(foreign[0].key)} is not a setting of the {task.name} task",
            where=foreign[0].where,
            remedy="Leave it out, or choose the task with --task.",
        )


def check_gates_early(settings: ScoreSettings, task: Task) -> None:
    """Refuse a gate that cannot be read or cannot pass, before any work is done."""
    validate([parse_requirement(text) for text in settings.require], task.metrics)


def _unused(
    settings: ScoreSettings, options: Options, predictions: Any, truth: Any
) -> list[Finding]:
    """Note the settings that were given, and that others leave without effect."""
    notes = []
    if not settings.dataset:
        notes += unused_settings(options, DataSettings.known_keys(), "no dataset is named")
    if settings.scheduler:
        notes += unused_settings(options, ["workers"], "the cluster's workers do the scoring")
    else:
        notes += unused_settings(options, ["cluster_timeout"], "no scheduler is named")
    if predictions is not None:
        notes += unused_settings(options, ["predictions", "rows"], "the predictions are in memory")
    if truth is not None:
        notes += unused_settings(options, ["truth"], "the truth is in memory")
    if predictions is not None and (truth is not None or not settings.truth):
        notes += unused_settings(options, ["encoding"], "the rows are in memory")
    return notes


def with_notes(run: Run, notes: list[Finding]) -> Run:
    """Add notes after a run's own findings."""
    return replace(run, findings=[*run.findings, *notes])


def _is_paths(value: Any) -> bool:
    """Tell a path, or a list of paths, from rows in memory."""
    if isinstance(value, list | tuple) and value:
        return all(isinstance(item, str | os.PathLike) for item in value)
    return isinstance(value, str | os.PathLike)
