"""Open the runs that `report` and `compare` are given: saved, in memory, or still to be scored."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from refeval.commands.options import COMMON_KEYS, Display
from refeval.commands.score import score_settings, score_with
from refeval.core.config import Option, Options, resolve, unused_settings, without
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote
from refeval.core.run import Run
from refeval.formats.layouts import split_named_in
from refeval.scoring.inputs import NoSuchSplitError, is_in_splits
from refeval.scoring.narrowing import narrowed
from refeval.scoring.run_files import with_image_folders
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.slices import SampleColumns, with_more_slices
from refeval.scoring.store import is_saved_run, load_run
from refeval.tasks.registry import task_of_run

SCORE_AGAIN = "Leave it out, or give the predictions instead of the saved run."

# These are about the report or the comparison as a whole, and not about each run.
_KEYS_OF_THE_WHOLE = ("require", "strict", "name", "out", "write_config", "predictions")
_KEYS_OF_THE_WORK = ("workers", "scheduler", "cluster_timeout")
_KEYS_FOR_SCORED_RUNS = (
    "by",
    "split",
    "where",
    "partial",
    "seed",
    *_KEYS_OF_THE_WORK,
    *COMMON_KEYS,
)


class Opened(NamedTuple):
    """The runs, the path of each that has one, and notes on the settings that had no effect."""

    runs: list[Run]
    paths: list[Path | None]
    notes: list[Finding]


def open_runs(sources: Sequence[Any], options: Options, *, may_be_splits: bool = False) -> Opened:
    """Open each source. `options` are those of `score`, for the sources that are predictions.

    If the sources `may_be_splits`, `--split` chooses among them too.
    """
    notes = [
        *unused_settings(options, ["out"], "this command saves nothing; end it with `> FILE`"),
        *unused_settings(options, ["write_config"], "only a command that scores one run writes it"),
        *unused_settings(options, ["predictions"], "this command takes its files as `runs`"),
    ]
    options = without(options, _KEYS_OF_THE_WHOLE)
    settings = score_settings(options)
    if all(map(_is_scored, sources)):
        notes += unused_settings(options, _KEYS_OF_THE_WORK, "there is nothing left to score")
        _refuse_changes(without(options, _KEYS_FOR_SCORED_RUNS))

    opened = Opened([], [], notes)
    refusals = []
    for source in sources:
        path = Path(source) if _is_path(source) else None
        try:
            run = _open(source, options, settings)
        except NoSuchSplitError as error:
            if not (may_be_splits and path and split_named_in(str(path))):
                raise
            if not _names_one_of(path, settings.split):
                refusals.append(error)
                continue
            run = _open(source, without(options, ["split"]), settings.replace(split=()))
        opened.runs.append(run)
        opened.paths.append(path)
    if not opened.runs:
        raise refusals[0]
    return opened


def _names_one_of(path: Path, splits: Sequence[str]) -> bool:
    with suppress(NoSuchSplitError):
        return bool(is_in_splits([split_named_in(str(path))], splits, str(path)).all())
    return False


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_scored(source: Any) -> bool:
    if _is_path(source):
        return is_saved_run(Path(source))
    return isinstance(source, Run)


def _refuse_changes(options: Options) -> None:
    if options:
        option = min(options, key=lambda option: option.key)
        cause = f"{quote(option.key)} cannot change a saved run"
        raise RefevalError(cause, where=option.where, remedy=SCORE_AGAIN)


def _open(source: Any, options: Options, settings: ScoreSettings) -> Run:
    if not _is_scored(source):
        if _is_path(source):
            return score_with([*options, Option("predictions", source)])
        return score_with(options, source)

    run = source if isinstance(source, Run) else load_run(source)
    _require_columns(run, settings)
    run = narrowed(run, settings)
    images = resolve(Display, options).images
    if images:
        run = with_image_folders(run, [images])
    return with_more_slices(task_of_run(run), run, settings.by)


def _require_columns(run: Run, settings: ScoreSettings) -> None:
    """Refuse a path into a column, such as `meta.kind`, that a saved run has not kept."""
    columns = SampleColumns(task_of_run(run), run.outcomes.samples)
    for field in [*settings.by, *settings.wanted_values]:
        is_known = field in run.slices or field in run.settings.get("field", {}).values()
        is_applied = any(each.startswith(f"{field}=") for each in run.settings.get("where", ()))
        if "." in field and not (is_known or is_applied or columns.has(field)):
            cause = f"a saved run keeps only columns of numbers and short texts, and not {field}"
            raise RefevalError(cause, where=run.name, remedy=SCORE_AGAIN)
