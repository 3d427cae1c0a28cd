"""`refeval score`: read, join, measure, check, summarise, gate and save."""

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refeval.commands.options import COMMON_KEYS, Config, Display, gather, within_limits
from refeval.commands.run_config import (
    config_left_alone,
    config_of_run,
    guesses_of,
    require_room_for_config,
    save_config_beside_run,
    without_disputed,
    write_config,
)
from refeval.core.config import (
    STANDARD_INPUT,
    Options,
    Source,
    options_from,
    refuse_unknown,
    resolve,
    unused_settings,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, quote
from refeval.core.run import Run
from refeval.datasets.catalogue import DataSettings
from refeval.scoring.advice import Trial, add_tested_advice, with_tested_advice
from refeval.scoring.checker import sample_rows
from refeval.scoring.checks import nonstandard_splits
from refeval.scoring.doubts import doubts
from refeval.scoring.files import missing_shards, same_file
from refeval.scoring.gates import parse_requirement, validate, with_gates
from refeval.scoring.inputs import (
    KEYS_OF_READING,
    Inputs,
    choose_task,
    find_columns,
    read_inputs,
    with_fields,
)
from refeval.scoring.join import Joined, join_to_truth, only_answered
from refeval.scoring.measure import cluster_if_any, measure
from refeval.scoring.parsed_column import parsed_column
from refeval.scoring.run_files import files_of
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.slices import SampleColumns
from refeval.scoring.store import refuse_to_overwrite, require_room_for_run, save_run
from refeval.scoring.summary import summarise
from refeval.scoring.where import guesses_from_whole, only_where
from refeval.tasks.protocol import Scores, Task
from refeval.tasks.registry import TASKS, entry, make_task, setting_names

if TYPE_CHECKING:
    from refeval.runtime.cluster import Cluster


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
    require_room(settings)
    run, guesses = compute_run(options, predictions, truth)

    not_for_the_config = ["images"]
    if predictions is not None:
        not_for_the_config.append("predictions")
    if truth is not None:
        not_for_the_config.append("truth")
    return gate_and_save(
        run, settings, config_of_run(without(options, not_for_the_config), guesses)
    )


def compute_run(
    options: Options, predictions: Any = None, truth: Any = None
) -> tuple[Run, dict[str, Any]]:
    """Take the steps from the inputs to a Run, and test any advice before it is given.

    Also give what was guessed on the way, as settings.
    """
    settings = score_settings(options)
    if settings.dataset:
        from refeval.scoring.data_sets import with_data_set_options

        options = with_data_set_options(options, settings)
        settings = score_settings(options)
    with cluster_if_any(settings) as cluster:
        job = _Job(options, settings, predictions, truth, cluster)
        try:
            inputs = read_inputs(settings, predictions, truth)
            job = job._replace(inputs=inputs)
            task, joined = _join(job, inputs)
            job = job._replace(joined=(task, joined))
            task, measured = _measure(job, task, joined)
            if len(joined.samples) <= task.trial_size:
                job = job._replace(measured=measured)
            run, scores = _score(job, task, joined, measured)
            del measured  # Of a large run, it would only take up memory from here on.
        except RefevalError as error:
            add_tested_advice(error, partial(_rescore, job))
            raise
        run = with_tested_advice(run, partial(_rescore, job))
    run = replace(run, files=files_of(inputs, settings, resolve(Display, options).images))
    return run, without_disputed(guesses_of(task, inputs, joined, scores), run.findings)


def rehearse(options: Options, rows: list[dict[str, Any]]) -> None:
    """Raise the error that rows would meet once they have replies, before any is paid for."""
    settings = score_settings(options)
    inputs = read_inputs(settings, [row | {"prediction": None} for row in rows])
    task, joined = _join(_Job(options, settings, rows, None, None), inputs)
    if task.reads_files:  # Its truth is not opened until it is measured.
        task.score(joined.samples)


def require_room(settings: ScoreSettings) -> None:
    """Refuse, before any work, a gate that cannot be read and a place that cannot be written."""
    for text in settings.require:
        parse_requirement(text)
    if settings.out:
        refuse_to_overwrite(settings.out, settings.predictions + settings.truth)
        require_room_for_run(settings.out)
    if settings.write_config:
        require_room_for_config(settings.write_config)


def gate_and_save(run: Run, settings: ScoreSettings, config: dict[str, Any]) -> Run:
    """Hold a run to the gates in the settings, and save it and its config if they say where."""
    if settings.out:
        run = with_notes(run, config_left_alone(settings.out))
    requirements = [parse_requirement(text) for text in settings.require]
    run = with_gates(run, requirements, strict=settings.strict)
    if settings.out:
        save_run(run, settings.out)
        save_config_beside_run(config, settings.out)
    if settings.write_config:
        write_config(config, settings.write_config)
    return run


# The steps.


class _Job(NamedTuple):
    """One evaluation, with what its steps have given so far. Advice need not repeat those."""

    options: Options
    settings: ScoreSettings
    predictions: Any
    truth: Any
    cluster: "Cluster | None"
    inputs: Inputs | None = None
    joined: tuple[Task, Joined] | None = None
    measured: list[Any] | None = None


def _join(job: _Job, inputs: Inputs) -> tuple[Task, Joined]:
    """Choose the task, find the columns, and join each prediction to its truth."""
    settings = job.settings
    task = choose_task(inputs, settings.task, job.options)
    refuse_other_tasks_keys(task, job.options)
    check_gates_early(settings, task)

    joined = _join_for(job, task, inputs)
    parsed = parsed_column(task, joined.samples, settings.field)
    if parsed:
        inputs = with_fields(inputs, settings.field | {"prediction": parsed.name})
        joined = _join_for(job, task, inputs)
        joined.findings.append(parsed.finding)
    joined.findings.extend(_unused(settings, job.options, job.predictions, job.truth))

    if settings.where:
        whole = joined.samples
        joined = only_where(task, joined, settings)
        guesses = guesses_from_whole(task, whole, joined.samples)
        if guesses:
            options = [*options_from(guesses, Source.dataset), *job.options]
            task = choose_task(inputs, task.name, options)
    if settings.partial:
        joined = only_answered(joined)
    columns = SampleColumns(task, joined.samples.take(np.arange(1)))
    for field in settings.by:
        columns.require(field)
    return task, joined


def _join_for(job: _Job, task: Task, inputs: Inputs) -> Joined:
    predictions, annotations = find_columns(inputs, entry(task.name).recognition.columns)
    data_set = inputs.annotated.data_set if inputs.annotated else None
    annotations_task = make_task(task.name, job.options) if data_set else None
    joined = join_to_truth(task, predictions, annotations, job.settings, annotations_task)
    findings = [
        *joined.findings,
        *missing_shards([table.source for table in inputs.predictions]),
        *same_file(predictions, annotations),
        *nonstandard_splits(task, joined.samples, inputs.dataset, data_set),
    ]
    return joined._replace(findings=findings, dataset=inputs.dataset)


def _measure(job: _Job, task: Task, joined: Joined) -> tuple[Task, list[Any]]:
    """Prepare the task for the samples, and measure them unless the job has done so."""
    task = task.prepare(joined.samples)
    return task, job.measured or measure(task, joined.samples, job.settings.workers, job.cluster)


def _score(job: _Job, task: Task, joined: Joined, measured: list[Any]) -> tuple[Run, Scores]:
    """Score the measured samples, check the result, and summarise it."""
    samples = joined.samples
    scores = task.conclude(samples, measured)
    findings = [*scores.findings, *doubts(task, samples, scores, list(job.settings.field))]
    return summarise(task, joined, scores._replace(findings=findings), job.settings), scores


def _rescore(job: _Job, advice: Advice) -> Trial:
    """Score the same inputs under some more settings, from the first step that they change."""
    options = [*without(job.options, ["require"]), *options_from(advice, Source.flag)]
    settings = score_settings(options)
    trial = job._replace(options=options, settings=settings)

    if job.inputs and KEYS_OF_READING.isdisjoint(advice):
        inputs = with_fields(job.inputs, settings.field)
    elif STANDARD_INPUT in (*settings.predictions, *settings.truth):
        raise RefevalError("standard input cannot be read twice")
    else:
        inputs = read_inputs(settings, job.predictions, job.truth)

    # With --where, the task also depends on the rows that the join has left out.
    if job.joined and not settings.where and set(advice) <= set(job.joined[0].keys_after_join):
        task = choose_task(inputs, job.joined[0].name, options)
        joined = job.joined[1]
    else:
        task, joined = _join(trial, inputs)

    is_sampled = bool(joined.samples.answered.sum() > task.trial_size)
    if is_sampled:
        rows = sample_rows(joined.samples, task.trial_size)
        joined = joined._replace(samples=joined.samples.take(rows))
    if settings.where or not set(advice) <= set(task.keys_after_measuring):
        trial = trial._replace(measured=None)
    task, measured = _measure(trial, task, joined)
    run, _ = _score(trial, task, joined, measured)
    return Trial(run, is_sampled)


# The settings.


def score_settings(options: Options) -> ScoreSettings:
    """Resolve the settings that all tasks share. A key that no task knows is refused."""
    known_keys = [*ScoreSettings.known_keys(), *COMMON_KEYS]
    given_keys = {option.key for option in options}
    # Import no more tasks than it takes, and first those whose own keys are given.
    likely = [name for name in TASKS if given_keys & {*entry(name).recognition.own_keys}]
    for name in dict.fromkeys([*likely, *TASKS]):
        if without(options, known_keys):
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
