"""`refeval eval` and `run_task`: ask a model about RefCOCO, and score its replies."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.options import Display, Options, build, gather, keys_of, within_limits
from refeval.core.run import Run
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.expressions import Unit, split_findings
from refeval.endpoint.client import NoReplyError
from refeval.endpoint.eval_options import EvalOptions, choices
from refeval.endpoint.options import under_our_names
from refeval.endpoint.questions import Part, Question, parts_of, questions
from refeval.endpoint.scoring import SHARED_KEYS, Scoring
from refeval.endpoint.session import Session, open_session
from refeval.runtime.files import replacing
from refeval.runtime.limits import Limits
from refeval.tasks.registry import setting_names

_SHOWN_IN_A_DRY_RUN = 5


class TaskConfig:
    """The options of `refeval eval`, under the names that EvalScope's class of this name gives them.

    `TaskConfig(model="m", api_url="http://localhost:8000/v1", datasets=["refcoco"], limit=10)`
    """

    def __init__(self, **options: Any) -> None:
        known = {
            *keys_of(EvalOptions, Display, Limits),
            *SHARED_KEYS,
            *setting_names("box"),
            *setting_names("caption"),
        }
        for key in under_our_names(gather(None, **options)).keys() - known:
            raise RefevalError(f"refeval does not support the option {key}", remedy="Leave it out.")
        vars(self).update(options)

    def __repr__(self) -> str:
        return f"TaskConfig({', '.join(f'{key}={value!r}' for key, value in vars(self).items() if key != 'api_key')})"


@dataclass(frozen=True)
class DryRun:
    requests: int
    splits: dict[str, int]
    folder: Path
    prompt: str

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"folder": str(self.folder)}


def run_task(task_cfg: TaskConfig | Mapping[str, Any] | str | os.PathLike[str]) -> Run | DryRun:
    """Run a model on RefCOCO, as `refeval eval` does, from a TaskConfig, a mapping or a YAML file.

    It returns a Run, unless `dry_run` is set. It uses threads and no event loop, so it works in a notebook.
    """
    if isinstance(task_cfg, str | os.PathLike):
        options = gather(task_cfg)
    else:
        options = gather(None, **(task_cfg if isinstance(task_cfg, Mapping) else vars(task_cfg)))
    with within_limits(options) as given:
        return evaluate(given)


def evaluate(given: Options) -> Run | DryRun:
    given = under_our_names(given)
    options = build(EvalOptions, given)
    catalogue = Catalogue(options)
    chosen, mode = choices(options, catalogue)
    if mode != "bbox_rec" and (
        key := next((key for key in setting_names("box") if key in given), None)
    ):
        cause = f"{key} is for boxes, and the mode {mode} asks for captions"
        raise RefevalError(
            cause,
            where=given[key].where,
            remedy="To have the model find boxes, use --mode bbox_rec.",
        )
    scoring = Scoring("box" if mode == "bbox_rec" else "caption", given, EvalOptions)
    unit: Unit = "expressions" if mode == "bbox_rec" else "objects"
    if mode == "bbox_rec" and options.prompt and "{query}" not in options.prompt:
        raise RefevalError(
            "the prompt never names the expression", remedy="Put {query} where it belongs."
        )
    if not options.dry_run:
        options.require_endpoint()
    parts = [part for choice in chosen for part in parts_of(choice, catalogue, options.limit)]
    sizes = _requests_by_split(parts, unit)
    total = sum(sum(splits.values()) for splits in sizes.values())
    folder, asked = options.folder_for(*sizes, mode), questions(parts, mode, options.prompt)
    if options.dry_run:
        splits = {f"{name}/{split}": size for name in sizes for split, size in sizes[name].items()}
        samples = list(islice(asked, _SHOWN_IN_A_DRY_RUN))
        _write_samples(samples, folder / "dry-run")
        return DryRun(total, splits, folder / "dry-run", samples[0].prompt if samples else "")

    def amend(run: Run) -> Run:
        whole = {} if options.limit else sizes
        odd = [each for name in whole for each in split_findings(name, whole[name], unit)]
        others = [each for each in run.findings if each.code != "nonstandard-split"]
        settings = {**run.settings, "mode": mode} | (
            {"limit": options.limit} if options.limit else {}
        )
        return session.with_usage(
            replace(run, dataset=",".join(sizes), settings=settings, findings=[*odd, *others])
        )

    with open_session(options, folder) as session:
        rows = session.each(
            lambda question: _answered(session, question, options.model), asked, total, "Asking"
        )
        return scoring.run(rows, folder / "predictions.jsonl", amend)


def _requests_by_split(parts: list[Part], unit: Unit) -> dict[str, dict[str, int]]:
    sizes: dict[str, dict[str, int]] = {}
    for part in parts:
        splits = sizes.setdefault(part.dataset, {})
        splits[part.split] = splits.get(part.split, 0) + getattr(part, unit)
    return sizes


def _answered(session: Session, question: Question, model: str) -> dict[str, Any]:
    try:
        reply = session.ask(question.identity, question.content)
    except NoReplyError as error:
        return question.row | {"model": model, "prediction": None, "error": str(error)}
    return question.row | {
        "model": model,
        "prediction": reply.text,
        "finish_reason": reply.finish_reason,
    }


def _write_samples(samples: list[Question], folder: Path) -> None:
    for number, question in enumerate(samples):
        try:
            picture = question.picture()
        except NoReplyError as error:
            where = f"sample {question.row['id']}"
            raise RefevalError(str(error), where=where, remedy="Fetch the data again.") from error
        picture_name = f"{number}.{'png' if picture[1:2] == b'P' else 'jpg'}"
        for name, content in ((f"{number}.txt", question.prompt.encode()), (picture_name, picture)):
            with replacing(folder / name) as file:
                file.write(content)
