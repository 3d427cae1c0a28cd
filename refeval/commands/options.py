"""Gather a command's options from its config, `--set` and flags, and put its limits in force."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from refeval.core.config import (
    ANY_CASE,
    Option,
    Options,
    Settings,
    SettingsType,
    Source,
    UserPath,
    options_from,
    refuse_unknown,
    resolve,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.reports.view import PAGE_MB
from refeval.runtime import limits
from refeval.runtime.limits import Limits

OutputFormat = Literal["table", "json", "markdown", "csv", "latex", "junit", "html"]
Config = str | PathLike[str] | None


class Display(Settings):
    """The settings that any config may hold, and that only the command line acts on."""

    format: Annotated[OutputFormat, ANY_CASE] = "table"
    images: UserPath | None = None
    """Where the HTML report finds its pictures."""
    page_mb: Annotated[float, Field(gt=0)] = PAGE_MB
    debug: bool = False


COMMON_KEYS = [*Display.known_keys(), *Limits.known_keys()]


def gather(config: Config, assignments: Iterable[str] = (), /, **flags: Any) -> Options:
    """List the options of a config, of `--set` and of flags. A flag that is None was not given."""
    options = [_parse_assignment(text) for text in assignments]
    given_flags = {key: value for key, value in flags.items() if value is not None}
    options += options_from(given_flags, Source.flag)
    if not config:
        return options
    if not isinstance(config, str | PathLike):
        remedy = "Give a YAML file, or pass a mapping's keys as arguments: `**config`."
        raise RefevalError(f"config is {quote(config)}, which is no path", remedy=remedy)

    from refeval.formats.yaml_files import read_config

    with limits.applied(resolve(Limits, options)):
        return read_config(Path(config)) + options


@contextmanager
def within_limits(options: Options) -> Iterator[Options]:
    """Put the limits among the options in force for a block, which gets the other options."""
    with limits.applied(resolve(Limits, options)):
        yield without(options, Limits.known_keys())


def resolve_all(settings_type: type[SettingsType], options: Options) -> SettingsType:
    """Resolve the settings of a command that has no others, and refuse any unknown key."""
    refuse_unknown(options, [*settings_type.known_keys(), *COMMON_KEYS])
    return resolve(settings_type, options)


def split_assignment(text: str, flag: str) -> tuple[str, str]:
    """Split the `KEY=VALUE` that follows a flag."""
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        cause = f"{quote(text)} is not KEY=VALUE"
        raise RefevalError(cause, where=flag, remedy="Join the two with `=`.")
    return key.strip(), value.strip()


def _parse_assignment(assignment: str) -> Option:
    """Read one `--set`. Its value may be `[a, b]`, `{a: b}` or `"text"`; its key `outer.inner`."""
    path, text = split_assignment(assignment, "--set")
    where = f"--set {path}"
    value: Any = text
    if text.startswith(("[", "{")):
        from refeval.formats.yaml_files import parse_value

        value = parse_value(text, where)
    elif text.startswith('"'):
        # A text that only starts with a quotation, as a prompt may, stays as it is.
        with suppress(ValueError):
            value = json.loads(text)

    key, dot, inner_key = path.partition(".")
    if dot:
        value = {inner_key: value}
    return Option(key.replace("-", "_"), value, Source.set, where)
