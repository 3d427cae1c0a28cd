"""`refeval eval` and `run_task`: choose the samples, ask a model, and score its replies."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, ValidationInfo

from refeval.commands.options import COMMON_KEYS, gather, within_limits
from refeval.commands.replies import SCORE_KEYS, ReplyScorer
from refeval.commands.score import with_notes
from refeval.core.config import (
    ANY_CASE,
    Options,
    Positive,
    Settings,
    Source,
    Text,
    Texts,
    UserPath,
    folder_of,
    only,
    options_from,
    resolve,
    unused_setting,
    without,
)
from refeval.core.document import Document, Grid, Line
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.run import Run
from refeval.datasets.catalogue import Catalogue, DataSettings
from refeval.datasets.refcoco_rules import (
    PAPER_SIZES,
    TASK_OF_MODE,
    Mode,
    Unit,
    split_findings,
    splits_asked_of,
)
from refeval.endpoint.client import NoReplyError
from refeval.endpoint.questions import Choice, Part, Question, parts_of, questions, usual_prompt
from refeval.endpoint.session import Session, open_session
from refeval.endpoint.settings import EndpointSettings, as_mapping
from refeval.runtime.files import replacing, require_free
from refeval.runtime.progress import announce
from refeval.scoring.average import averaged_anew, why_no_average
from refeval.tasks.registry import setting_names

_PREDICTIONS_FILE = "predictions.jsonl"
_SHOWN_IN_A_DRY_RUN = 5

Sizes = dict[str, dict[str, int]]
"""For each data set, the number of requests in each split."""


class _DatasetArguments(Settings):
    """What EvalScope's `dataset_args` says of one data set."""

    subset_list: Texts = ()
    local_path: UserPath | None = None
    eval_mode: Annotated[Mode, ANY_CASE] | None = None


def _read_dataset_args(value: Any, info: ValidationInfo) -> dict[str, _DatasetArguments]:
    arguments = {}
    for name, written in as_mapping(value).items():
        values = as_mapping(written)
        values |= as_mapping(values.pop("extra_params", None) or {})
        options = options_from(values, Source.config, "dataset_args", folder_of(info))
        unknown = without(options, _DatasetArguments.known_keys())
        if unknown:
            raise ValueError(
                f"has {quote(unknown[0].key)}, which refeval does not support. "
                "It takes subset_list, local_path and eval_mode."
            )
        arguments[name] = resolve(_DatasetArguments, options)
    return arguments


class EvalSettings(EndpointSettings, DataSettings):
    """What to ask the model. docs/config.md explains each key."""

    datasets: Texts = ()
    dataset_args: Annotated[dict[str, _DatasetArguments], PlainValidator(_read_dataset_args)] = {}
    mode: Annotated[Mode, ANY_CASE] | None = None
    split: Texts = ()
    local_path: UserPath | None = None
    limit: Positive | None = None
    prompt: Text | None = None
    dry_run: bool = False
    # For EvalScope's commands. We have no other type, and never add a timestamp.
    eval_type: Annotated[Literal["openai_api", "service"], ANY_CASE] = "openai_api"
    no_timestamp: bool = True


class TaskConfig:
    """The options of `refeval eval`, under the names that EvalScope's class of this name has.

    `TaskConfig(model="m", api_url="http://localhost:8000/v1", datasets=["refcoco"], limit=10)`
    """

    def __init__(self, **options: Any) -> None:
        known_keys = [*EvalSettings.known_keys(), *COMMON_KEYS, *SCORE_KEYS]
        for task in set(TASK_OF_MODE.values()):
            known_keys += setting_names(task)
        unknown = without(gather(None, **options), known_keys)
        if unknown:
            cause = f"refeval does not support the option {unknown[0].key}"
            raise RefevalError(cause, remedy="Leave it out.")
        vars(self).update(options)

    def __repr__(self) -> str:
        shown = [f"{key}={value!r}" for key, value in vars(self).items() if key != "api_key"]
        return f"TaskConfig({', '.join(shown)})"


@dataclass(frozen=True)
class DryRun:
    """What a run would ask, and where its first prompts and images were written."""

    requests: int
    splits: dict[str, int]
    folder: Path
    prompt: str

    def summary(self) -> dict[str, Any]:
        """Give the result as `--format json` prints it."""
        return vars(self) | {"folder": str(self.folder)}

    def document(self) -> Document:
        """Give the requests of each split, and the folder."""
        rows = [[split, f"{requests:,}"] for split, requests in self.splits.items()]
        total = f"{self.requests:,} requests would be made. The first prompts and images are in:"
        return [
            [Grid(["split", "requests"], rows)],
            [Line(total, "strong"), Line(str(self.folder), verbatim=True)],
        ]


def run_task(task_cfg: TaskConfig | Mapping[str, Any] | str | os.PathLike[str]) -> Run | DryRun:
    """Run a model on RefCOCO, as `refeval eval` does, from a TaskConfig, a mapping or a YAML file.

    It returns a Run, unless `dry_run` is set. It uses threads and no event loop, so it works in a
    notebook.
    """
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
    settings = resolve(EvalSettings, options)
    catalogue = Catalogue(settings)
    choices, mode = _choose_data(settings, catalogue)
    _check_mode(mode, settings, options)
    scorer = ReplyScorer(TASK_OF_MODE[mode], options, EvalSettings.known_keys())
    if not settings.dry_run:
        settings.require_endpoint()

    parts: list[Part] = []
    for choice in choices:
        parts += parts_of(choice, catalogue, settings.limit)
    unit = scorer.task.unit or "objects"
    sizes = _count_requests(parts, unit)
    folder = settings.folder_for(*sizes, mode)
    to_ask = questions(parts, mode, settings.prompt)
    if settings.dry_run:
        if scorer.settings.write_config:
            announce("A dry run writes no config. Leave out --dry-run to have it.")
        return _dry_run(to_ask, sizes, folder / "dry-run")

    scorer.require_room(folder / _PREDICTIONS_FILE)
    with open_session(settings, folder) as session:
        total = sum(getattr(part, unit) for part in parts)
        rows = session.each(partial(_answer, session, settings.model), to_ask, total, "Asking")
        run = scorer.score(rows, folder / _PREDICTIONS_FILE)
        run = _with_what_was_asked(run, settings, mode, sizes, unit)
        # Splits that were chosen are all there: each data set may have been asked for others.
        undefined = None if "split" in run.settings else why_no_average(run)
        run = averaged_anew(scorer.task, run, undefined)
        return scorer.finish(session.with_usage(run, scorer.task), _as_asked(settings, mode))


def _choose_data(settings: EvalSettings, catalogue: Catalogue) -> tuple[list[Choice], Mode]:
    """List the data sets with their splits, and the mode. Our own keys beat `dataset_args`."""
    names = list(dict.fromkeys(map(catalogue.name_of, settings.datasets)))
    if not names or not set(names) <= PAPER_SIZES.keys():
        remedy = f"Give --datasets with any of: {', '.join(PAPER_SIZES)}."
        raise RefevalError("eval runs on RefCOCO", remedy=remedy)
    all_arguments = {catalogue.name_of(name): own for name, own in settings.dataset_args.items()}
    unnamed = all_arguments.keys() - set(names)
    if unnamed:
        cause = f"dataset_args names {min(unnamed)}, and --datasets does not"
        raise RefevalError(cause, remedy="Name the same in both.")

    choices = []
    modes: set[Mode] = set()
    for name in names:
        arguments = all_arguments.get(name, _DatasetArguments())
        modes.add(settings.mode or arguments.eval_mode or "bbox")
        splits = _splits_for(name, names, settings.split, catalogue) or arguments.subset_list
        choices.append(Choice(name, splits, settings.local_path or arguments.local_path))
    if len(modes) > 1:
        raise RefevalError("the data sets have different modes", remedy="Run each mode by itself.")
    if settings.dataset_hub == "local" and not all(choice.local_path for choice in choices):
        raise RefevalError("--dataset-hub local needs a folder", remedy="Give it as local_path.")
    return choices, modes.pop()


def _splits_for(
    name: str, names: Sequence[str], asked: tuple[str, ...], catalogue: Catalogue
) -> tuple[str, ...]:
    """Give a data set the asked splits or, unless all the data sets have them all, its own."""
    asked_splits = {split.lower() for split in asked}
    for other in names:
        known = {split.lower() for split in catalogue.entries[f"{other}-hub"].splits}
        if not asked_splits <= known:
            return tuple(splits_asked_of(name, asked, names)) or asked
    return asked


def _check_mode(mode: Mode, settings: EvalSettings, options: Options) -> None:
    """Refuse what does not suit the mode. The default one, surprisingly, asks for captions."""
    if mode == "bbox_rec":
        if settings.prompt and "{query}" not in settings.prompt:
            remedy = "Put {query} where it belongs."
            raise RefevalError("the prompt never names the expression", remedy=remedy)
        return
    own_keys = setting_names(TASK_OF_MODE[mode])
    box_keys = [key for key in setting_names(TASK_OF_MODE["bbox_rec"]) if key not in own_keys]
    for_boxes = only(options, box_keys)
    if for_boxes:
        raise RefevalError(
            f"{for_boxes[0].key} is for boxes, and the mode {mode} asks for captions",
            where=for_boxes[0].where,
            remedy="To have the model find boxes, use --mode bbox_rec.",
        )


def _count_requests(parts: list[Part], unit: Unit) -> Sizes:
    sizes: Sizes = {}
    for part in parts:
        splits = sizes.setdefault(part.dataset, {})
        splits[part.split] = splits.get(part.split, 0) + getattr(part, unit)
    return sizes


def _answer(session: Session, model: str, question: Question) -> dict[str, Any]:
    """Ask one question, and give its row with the reply or the error."""
    row = question.row | {"model": model}
    try:
        reply = session.ask(question.identity, question.content)
    except NoReplyError as error:
        return row | {"prediction": None, "error": str(error)}
    return row | {"prediction": reply.text, "finish_reason": reply.finish_reason}


def _with_what_was_asked(
    run: Run, settings: EvalSettings, mode: Mode, sizes: Sizes, unit: Unit
) -> Run:
    """Add what the rows alone do not say: the data sets, the mode, and whether splits are whole."""
    stated = {**run.settings, "mode": mode}
    if settings.split or any(own.subset_list for own in settings.dataset_args.values()):
        stated["split"] = list(dict.fromkeys(chain.from_iterable(sizes.values())))
    findings = []
    if settings.limit:
        stated["limit"] = settings.limit
    else:
        for dataset, splits in sizes.items():
            findings += split_findings(dataset, splits, unit)
    findings += [finding for finding in run.findings if finding.code != "nonstandard-split"]
    run = replace(run, dataset=",".join(sizes), settings=stated, findings=findings)

    if settings.no_timestamp:
        return run
    reason = "a folder never gets a timestamp, so that its run can resume"
    return with_notes(run, [unused_setting("no_timestamp", reason)])


def _as_asked(settings: EvalSettings, mode: Mode) -> dict[str, Any]:
    """Give the settings that made the requests, with the defaults spelled out, for the config."""
    asked = {
        "mode": mode,
        "prompt": settings.prompt or usual_prompt(mode),
        **settings.of_requests(),
    }
    if settings.dataset_args:
        asked["dataset_args"] = {
            name: own.model_dump(exclude_unset=True) for name, own in settings.dataset_args.items()
        }
    return asked


def _dry_run(to_ask: Iterator[Question], sizes: Sizes, folder: Path) -> DryRun:
    """Write the first prompts and images into a folder, and count the requests."""
    _require_room_for_dry_run(folder)
    first_questions = list(islice(to_ask, _SHOWN_IN_A_DRY_RUN))
    for number, question in enumerate(first_questions):
        try:
            picture = question.picture()
        except NoReplyError as error:
            where = f"sample {question.row['id']}"
            raise RefevalError(str(error), where=where, remedy="Fetch the data again.") from error
        suffix = "png" if picture.startswith(b"\x89PNG") else "jpg"
        with replacing(folder / f"{number}.txt") as file:
            file.write(question.prompt.encode())
        with replacing(folder / f"{number}.{suffix}") as file:
            file.write(picture)

    requests = {}
    for dataset, splits in sizes.items():
        for split, size in splits.items():
            requests[f"{dataset}/{split}"] = size
    prompt = first_questions[0].prompt if first_questions else ""
    return DryRun(sum(requests.values()), requests, folder, prompt)


def _require_room_for_dry_run(folder: Path) -> None:
    """Refuse a user's numbered files. Ours have no mark, but come in pairs and with no others."""
    prompts = {f"{number}.txt" for number in range(_SHOWN_IN_A_DRY_RUN)}
    present = sorted(folder.glob("[!.]*"))
    ours = []
    for path in present:
        has_prompt = f"{path.stem}.txt" in prompts and path.with_suffix(".txt").exists()
        has_picture = path.with_suffix(".jpg").exists() or path.with_suffix(".png").exists()
        if has_prompt and has_picture:
            ours.append(path)
    for path in present:
        if f"{path.stem}.txt" in prompts:
            require_free(path, lambda _: ours == present)
