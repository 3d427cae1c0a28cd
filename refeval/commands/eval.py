"""`refeval eval` and `run_task`: choose the samples, ask a model, and score its replies."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, overload

from refeval.commands.dry_run import DryRun, dry_run
from refeval.commands.eval_data import (
    Chosen,
    choose_data,
    image_folders_of,
    name_or_path,
    open_catalogue,
)
from refeval.commands.eval_settings import EvalSettings
from refeval.commands.options import COMMON_KEYS, gather, within_limits
from refeval.commands.replies import SCORE_KEYS, ReplyScorer
from refeval.core.config import (
    Options,
    only,
    refuse_unknown,
    resolve,
    strongest,
    unused_setting,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count
from refeval.core.run import Run
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.images import ImageSource, load_stored
from refeval.datasets.refcoco_rules import FAMILY, split_findings
from refeval.endpoint.chat import NoReplyError
from refeval.endpoint.places import choose_place
from refeval.endpoint.questions import Prepared, Question, Request, Sampling
from refeval.endpoint.session import Session, open_session
from refeval.runtime.progress import announce, caution
from refeval.runtime.threads import meanwhile
from refeval.scoring.average import averaged_anew, why_no_average
from refeval.scoring.data_sets import options_of
from refeval.tasks.protocol import Task
from refeval.tasks.registry import make_task, questions, setting_names

_PREDICTIONS_FILE = "predictions.jsonl"
# EvalScope's, so that `shuffle` chooses the same samples here as there.
_SHUFFLE_SEED = 42
_KEYS_NEVER_SHOWN = ("api_key", "api_url", "extra_headers", "generation_config")


class TaskConfig:
    """The options of `refeval eval`, under the names that EvalScope's class of this name has.

    `TaskConfig(model="m", api_url="http://localhost:8000/v1", datasets=["refcoco"], limit=10)`
    """

    def __init__(self, **options: Any) -> None:
        unknown = without(gather(None, **options), _known_keys())
        if unknown:
            cause = f"refeval does not support the option {unknown[0].key}"
            raise RefevalError(cause, remedy="Leave it out.")
        vars(self).update(options)

    def __repr__(self) -> str:
        shown = []
        for key, value in vars(self).items():
            if key not in _KEYS_NEVER_SHOWN:  # Each may hold a key.
                shown.append(f"{key}={value!r}")
        return f"TaskConfig({', '.join(shown)})"


OneTask: TypeAlias = TaskConfig | Mapping[str, Any] | str | os.PathLike[str]


@overload
def run_task(task_cfg: OneTask) -> Run | DryRun: ...
@overload
def run_task(task_cfg: list[Any]) -> list[Run | DryRun]: ...
def run_task(task_cfg: OneTask | list[Any]) -> Run | DryRun | list[Run | DryRun]:
    """Run a model on a data set, as `refeval eval` does, from a TaskConfig, a mapping or a file.

    It returns a Run, unless `dry_run` is set, and for a list of tasks a list. It uses threads and
    no event loop, so it works in a notebook.
    """
    if isinstance(task_cfg, list):
        return [run_task(each) for each in task_cfg]
    if isinstance(task_cfg, str | os.PathLike):
        options = gather(task_cfg)
    elif isinstance(task_cfg, Mapping):
        options = gather(None, **task_cfg)
    else:
        options = gather(None, **vars(task_cfg))
    with within_limits(options) as gathered:
        return eval_with(gathered)


def eval_with(options: Options) -> Run | DryRun:
    """Ask the model, and score and save its replies. Whatever can be refused is refused first."""
    if without(options, [*EvalSettings.known_keys(), *COMMON_KEYS, *SCORE_KEYS]):
        refuse_unknown(options, _known_keys())
    settings = resolve(EvalSettings, options)
    catalogue = open_catalogue(settings)
    data = choose_data(settings, catalogue)
    if not settings.dry_run:
        settings.require_model()
    scorer = _scorer(data, options)

    prepared = [_prepare(each, settings, scorer, options) for each in data]
    to_ask = _all_questions(data, prepared)
    scorer.rehearse([question.row for question in to_ask])
    way_to_ask = data[0].mode_name or data[0].question
    place = choose_place(settings, options, *(each.name for each in data), way_to_ask)
    findings = [*_findings_of_data(data, prepared, settings, scorer.task), *place.notes]
    _tell_what_will_be_asked(data, prepared, findings)
    if settings.dry_run:
        if scorer.settings.write_config:
            announce("A dry run writes no config. Leave out --dry-run to have it.")
        return dry_run(to_ask, settings, place.folder / "dry-run")

    file = place.folder / _PREDICTIONS_FILE
    scorer.require_room(file, [each.path for each in settings.datasets])
    with open_session(settings, place, scorer.settings.seed) as session:
        jobs = zip(to_ask, load_stored(question.image for question in to_ask), strict=True)
        with meanwhile(scorer.task.load):
            rows = session.each(partial(_answer, session, settings), jobs, len(to_ask), "Asking")
        run = scorer.score(rows, file)
        run = _with_what_was_asked(run, data, prepared, settings, findings)
        # Splits that were chosen are all there: each data set may have been asked for others.
        undefined = None if "split" in run.settings else why_no_average(run)
        run = averaged_anew(scorer.task, run, undefined)
        asked = _as_asked(data, prepared, settings, catalogue) | session.of_requests()
        run = session.with_usage(run, scorer.task)
        return scorer.finish(run, asked, image_folders_of(settings, catalogue))


def _known_keys() -> list[str]:
    keys = [*EvalSettings.known_keys(), *COMMON_KEYS, *SCORE_KEYS]
    for task in dict.fromkeys(questions().values()):
        keys += setting_names(task)
    return keys


# Before the first request.


def _scorer(data: Sequence[Chosen], options: Options) -> ReplyScorer:
    """Choose the one task of the run, with the settings of the user and of the data sets."""
    if len({each.mode_name for each in data} - {None}) > 1:
        raise RefevalError("the data sets have different modes", remedy="Run each mode by itself.")
    tasks = list(dict.fromkeys(questions()[each.question] for each in data))
    if len(tasks) > 1:
        cause = f"the data sets are of different tasks ({', '.join(tasks)})"
        raise RefevalError(cause, remedy="Run each by itself, or choose one with --task.")
    _refuse_other_tasks_keys(data[0], tasks[0], options)

    given_keys = strongest(options).keys()
    own = [without(options_of(each.data_set, tasks[0]), given_keys) for each in data]
    names = [option._replace(key="name") for option in only(options, ["model_id"])]
    scorers = [
        ReplyScorer(tasks[0], [*each, *names, *options], EvalSettings.known_keys()) for each in own
    ]
    for scorer, chosen in zip(scorers, data, strict=True):
        for key, value in scorer.task.settings:
            if value != getattr(scorers[0].task.settings, key):
                cause = f"{data[0].name} and {chosen.name} differ in {key}"
                remedy = f"Run each by itself, or choose one value with --set {key}=VALUE."
                raise RefevalError(cause, remedy=remedy)
    # One data set's slices may name columns that another lacks.
    if len({scorer.settings.by for scorer in scorers}) > 1:
        shared = [*without(own[0], ["by"]), *names, *options]
        return ReplyScorer(tasks[0], shared, EvalSettings.known_keys())
    return scorers[0]


def _refuse_other_tasks_keys(chosen: Chosen, task: str, options: Options) -> None:
    """Refuse what does not suit the task. RefCOCO's default mode asks for captions."""
    own_keys = [*EvalSettings.known_keys(), *COMMON_KEYS, *SCORE_KEYS, *setting_names(task)]
    foreign = without(options, own_keys)
    if not foreign:
        return
    remedy = "Leave it out, or choose the task with --task."
    for name, mode in chosen.data_set.modes.items():
        if mode.task in questions() and foreign[0].key in setting_names(questions()[mode.task]):
            remedy = f"To ask for the task {mode.task}, use --mode {name}."
    cause = f"{foreign[0].key} is not a setting of the {task} task, which is the one asked for"
    raise RefevalError(cause, where=foreign[0].where, remedy=remedy)


def _prepare(
    chosen: Chosen, settings: EvalSettings, scorer: ReplyScorer, options: Options
) -> Prepared:
    """Make a data set's questions, with a task that reads the truth as that data set writes it."""
    task = make_task(scorer.task.name, [*options_of(chosen.data_set, scorer.task.name), *options])
    seed = None
    if chosen.shuffle:
        seed = abs(scorer.settings.seed) if only(options, ["seed"]) else _SHUFFLE_SEED
    return chosen.prepare(task, Sampling(settings, seed), scorer.settings.by)


def _all_questions(data: Sequence[Chosen], prepared: Sequence[Prepared]) -> list[Question]:
    """Put the data sets' questions together. Those of several are told apart by their splits."""
    to_ask: list[Question] = []
    for chosen, each in zip(data, prepared, strict=True):
        for question in each.questions:
            if len(data) > 1:
                split = question.row.get("split") or "all"
                row = question.row | {"dataset": chosen.name, "split": split}
                question = replace(question, row=row)
            to_ask.append(question)
    if not to_ask:
        raise RefevalError("the data set has no samples", remedy="Fetch or write it again.")

    # Scoring decides between 0-1 and pixels once for all rows, so they must not be mixed.
    if any(each.truth_in_pixels is None and each.row.get("truth") for each in to_ask):
        for place, question in enumerate(to_ask):
            if question.truth_in_pixels is not None:
                row = question.row | {"truth": question.truth_in_pixels}
                to_ask[place] = replace(question, row=row)
    return to_ask


def _findings_of_data(
    data: Sequence[Chosen], prepared: Sequence[Prepared], settings: EvalSettings, task: Task
) -> Iterator[Finding]:
    """Tell how the data sets were read, and whether their splits are whole."""
    for chosen, each in zip(data, prepared, strict=True):
        yield from each.findings
        sizes = Counter(question.row.get("split") or "" for question in each.questions)
        if settings.limit:
            continue
        if chosen.name in FAMILY:
            yield from split_findings(chosen.name, sizes, task.unit or "objects")
        else:
            yield from chosen.data_set.size_findings(sizes, task.unit)
        if chosen.shuffle:
            yield unused_setting("shuffle", "without a limit, every sample is asked")
    yield from settings.what_cannot_apply()


def _tell_what_will_be_asked(
    data: Sequence[Chosen], prepared: Sequence[Prepared], findings: Sequence[Finding]
) -> None:
    """Say what was guessed and what is in doubt, while Ctrl-C can still save the cost."""
    for chosen, each in zip(data, prepared, strict=True):
        if each.columns:
            columns = ", ".join(f"{role}={path}" for role, path in each.columns.items())
            samples = count(len(each.questions), "sample")
            announce(f"{chosen.name}: {samples}, task {chosen.question}; columns {columns}")
    for finding in findings:
        if finding.level == "warning" or finding.code == "cache-not-reused":
            caution(f"{finding.level} {finding.code}: {finding.message}")


# Asking, and after.


def _answer(
    session: Session, settings: EvalSettings, job: tuple[Question, ImageSource]
) -> dict[str, Any]:
    """Ask one question, and give its row with the reply or the error."""
    question, image = job
    row = question.row
    try:
        request = Request(question, image, settings)
        row = request.row
        reply = session.ask(request.identity, request.content, system=request.system_prompt)
    except NoReplyError as error:
        return row | {"model": settings.model, "prediction": None, "error": str(error)}
    answer = {"prediction": reply.text, "finish_reason": reply.finish_reason}
    return row | {"model": settings.model} | answer


def _with_what_was_asked(
    run: Run,
    data: Sequence[Chosen],
    prepared: Sequence[Prepared],
    settings: EvalSettings,
    findings: Sequence[Finding],
) -> Run:
    """Add what the rows alone do not say: the data sets, their reading, and what was chosen."""
    stated = {**run.settings, **_shared_truth_settings(prepared)}
    if len(data) == 1 and prepared[0].columns:
        stated["field"] = {**prepared[0].columns, "prediction": "prediction"}
    if data[0].mode_name:
        stated["mode"] = data[0].mode_name
    if any(each.splits for each in data):
        splits = [question.row.get("split") for each in prepared for question in each.questions]
        stated["split"] = list(filter(None, dict.fromkeys(splits)))
    if settings.limit:
        stated["limit"] = settings.limit
        if any(each.shuffle for each in data):
            stated["shuffle"] = True

    # The rows raise some of these again, and know less of where they come from.
    codes = {"nonstandard-split", *(finding.code for finding in findings)}
    others = [finding for finding in run.findings if finding.code not in codes]
    dataset = ",".join(each.name for each in data)
    return replace(run, dataset=dataset, settings=stated, findings=[*findings, *others])


def _shared_truth_settings(prepared: Sequence[Prepared]) -> Mapping[str, Any]:
    first = prepared[0].truth_settings
    return first if all(each.truth_settings == first for each in prepared) else {}


def _as_asked(
    data: Sequence[Chosen],
    prepared: Sequence[Prepared],
    settings: EvalSettings,
    catalogue: Catalogue,
) -> dict[str, Any]:
    """Give the settings that made the questions, with the defaults spelled out, for the config."""
    asked: dict[str, Any] = {
        "datasets": [name_or_path(written, catalogue) for written in settings.datasets],
        **_shared_truth_settings(prepared),
    }
    # A flag holds for all data sets, so only what they agree on can be written as one.
    if len({(each.mode_name, each.question) for each in data}) == 1:
        asked |= {"mode": data[0].mode_name} if data[0].mode_name else {"task": data[0].question}
    if len({each.wording.prompt.text for each in prepared}) == 1:
        asked["prompt"] = prepared[0].wording.prompt.text
    if settings.dataset_args:
        asked["dataset_args"] = {
            name: own.model_dump(exclude_unset=True) for name, own in settings.dataset_args.items()
        }
    return asked
