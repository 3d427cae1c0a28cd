"""The settings of `score` that every task shares."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator

from refeval.core.config import ANY_CASE, Integer, Positive, Text, Texts, UserPath, UserPaths
from refeval.core.messages import quote, suggest
from refeval.datasets.catalogue import DataSettings
from refeval.formats.roles import FIELDS
from refeval.scoring.gates import Conditions

# Starts the name of a field that is meant for the truth's file alone.
TRUTH_SIDE = "truth."


def _check_fields(fields: dict[str, str]) -> dict[str, str]:
    for name in fields:
        if name.removeprefix(TRUTH_SIDE) not in FIELDS:
            raise ValueError(f"cannot name {quote(name)}. {suggest(name, FIELDS)}")
    return fields


def _check_encoding(written: str) -> str:
    try:
        name = codecs.lookup(written).name
        "a".encode(name)  # Python also has codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        remedy = "Use a name such as utf-8, cp1252 or gbk."
        raise ValueError(f"cannot be {quote(written)}. {remedy}") from None
    return name


class ScoreSettings(DataSettings):
    """What to score, and what to do with the result. docs/config.md explains each key."""

    predictions: UserPaths = ()
    truth: UserPaths = ()
    dataset: Text | None = None
    split: Texts = ()
    task: Text | None = None
    field: Annotated[dict[Text, Text], AfterValidator(_check_fields)] = {}
    rows: Text | None = None
    encoding: Annotated[Text, AfterValidator(_check_encoding)] | None = None
    columns: Texts = ()
    truth_columns: Texts = ()
    join: Annotated[Literal["auto", "position"], ANY_CASE] = "auto"
    repeats: Annotated[Literal["keep", "last"], ANY_CASE] = "keep"
    partial: bool = False

    workers: Positive | None = None
    scheduler: Text | None = None
    cluster_timeout: Positive = 15

    name: Text | None = None
    by: Texts = ()
    seed: Integer = 0
    require: Conditions = ()
    strict: bool = False
    out: UserPath | None = None
    write_config: UserPath | None = None
