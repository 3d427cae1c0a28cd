"""The options of `score` that every task shares."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from refeval.core.conversion import Positive, convert
from refeval.core.messages import quote, suggest
from refeval.core.options import Display, Options, build, keys_of, refuse_unknown
from refeval.datasets.catalogue import DataOptions
from refeval.formats.roles import FIELDS
from refeval.tasks.registry import TASKS, setting_names

TRUTH_SIDE = "truth."


def _fields(value: Any) -> dict[str, str]:
    fields: dict[str, str] = convert(value, dict[str, str])
    for name in fields:
        if name.removeprefix(TRUTH_SIDE) not in FIELDS:
            raise ValueError(f"cannot name {quote(name)}. {suggest(name, FIELDS)}")
    return fields


def _encoding(value: Any) -> str:
    try:
        "a".encode(name := codecs.lookup(str(value)).name)
    except (LookupError, ValueError):
        raise ValueError(
            f"cannot be {quote(value)}. Use a name such as utf-8, cp1252 or gbk."
        ) from None
    return name


@dataclass(frozen=True)
class ScoreOptions(DataOptions):
    predictions: tuple[Path, ...] = ()
    truth: tuple[Path, ...] = ()
    dataset: str | None = None
    split: tuple[str, ...] = ()
    task: str | None = None
    name: str | None = None
    out: Path | None = None
    by: tuple[str, ...] = ()
    partial: bool = False
    require: tuple[str, ...] = ()
    strict: bool = False
    workers: Positive | None = None
    scheduler: str | None = None
    cluster_timeout: Positive = 15
    seed: int = 0
    rows: str | None = None
    encoding: Annotated[str | None, _encoding] = None
    field: Annotated[dict[str, str], _fields] = field(default_factory=dict)


def score_options(options: Options) -> ScoreOptions:
    """Refuse a key that no task knows, before any file is read."""
    valid = keys_of(ScoreOptions, Display)
    for task in TASKS:
        if options.keys() - set(valid):
            valid += setting_names(task)
    refuse_unknown(options, valid)
    return build(ScoreOptions, options)
