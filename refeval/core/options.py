"""Options from a config file, `--set` and flags, checked against the fields of a dataclass."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_type_hints

from refeval.core.conversion import convert
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.runtime import limits
from refeval.runtime.limits import Limits

CONFIG_VERSION = 1

T = TypeVar("T")


class Given(NamedTuple):
    value: Any
    where: str
    folder: Path = Path()
    """What a relative path in the value starts from."""


Options = dict[str, Given]


@dataclasses.dataclass(frozen=True)
class Display:
    """Keys that any config may hold, and that only the command line acts on."""

    format: Literal["table", "json", "markdown", "csv", "latex", "junit", "html"] = "table"
    images: Path | None = None
    """Where the HTML report finds its pictures."""
    debug: bool = False


def gather(
    config: str | PathLike[str] | None, assignments: Iterable[str] = (), /, **flags: Any
) -> Options:
    """Merge the sources. A flag beats `--set`, which beats the file; a flag that is None was not given."""
    overrides = [
        *map(_parse_assignment, assignments),
        *((k, Given(v, "")) for k, v in flags.items() if v is not None),
    ]
    with limits.applied(build(Limits, dict(overrides))):
        options = read_config(Path(config)) if config else {}
    for key, given in overrides:
        _override(options, key, given)
    return options


@contextmanager
def within_limits(options: Options) -> Iterator[Options]:
    """Every command starts here. The limits among the options hold in the block, which gets the other options."""
    with limits.applied(build(Limits, options)):
        yield without(options, Limits)


def without(options: Options, kind: type) -> Options:
    """Those that are no field of the dataclass `kind`."""
    own = keys_of(kind)
    return {key: given for key, given in options.items() if key not in own}


def build(kind: type[T], options: Options) -> T:
    """Make the dataclass `kind` from those of the options that are its fields."""
    hints = get_type_hints(kind, include_extras=True)
    values = {}
    for key in keys_of(kind):
        if (given := options.get(key)) is None or given.value is None:
            continue
        try:
            values[key] = convert(given.value, hints[key], given.folder)
        except ValueError as problem:
            raise RefevalError(f"{key} {problem}", where=given.where) from problem
    return kind(**values)


def build_alone(kind: type[T], options: Options) -> T:
    """For a command whose options are all in one dataclass."""
    refuse_unknown(options, keys_of(kind, Display))
    return build(kind, options)


def keys_of(*kinds: type) -> list[str]:
    return [field.name for kind in kinds for field in dataclasses.fields(kind)]


def refuse_unknown(options: Options, valid: Iterable[str]) -> None:
    valid = list(valid)
    for key, given in options.items():
        if key not in valid:
            raise RefevalError(
                f"unknown key {quote(key)}",
                where=given.where,
                remedy=suggest(key, valid + keys_of(Limits)),
            )


def split_assignment(text: str, flag: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise RefevalError(
            f"{quote(text)} is not KEY=VALUE", where=flag, remedy="Join the two with `=`."
        )
    return key.strip(), value.strip()


def read_config(path: Path) -> Options:
    from refeval.formats.yaml_files import read_mapping

    options: Options = {}
    for written, (value, where) in read_mapping(path).items():
        if (key := written.replace("-", "_")) in options:
            cause = f"the key {quote(key)} is repeated"
            raise RefevalError(
                cause, where=where, remedy=f"Keep it here or at {options[key].where}."
            )
        options[key] = Given(value, where, path.parent)
    version = options.pop("version", None)
    if version and version.value not in (str(CONFIG_VERSION), f"{CONFIG_VERSION}.0"):
        cause = f"config version {quote(version.value)} is unknown; this refeval reads version {CONFIG_VERSION}"
        raise RefevalError(
            cause, where=version.where, remedy="Upgrade refeval, or correct the version."
        )
    return options


def _parse_assignment(assignment: str) -> tuple[str, Given]:
    key, text = split_assignment(assignment, "--set")
    where = f"--set {key}"
    value: Any = text
    if text.startswith(("[", "{")):
        from refeval.formats.yaml_files import parse_value

        value = parse_value(text, where)
    key, dot, inner = key.partition(".")
    return key.replace("-", "_"), Given({inner: value} if dot else value, where)


def _override(options: Options, key: str, given: Given) -> None:
    earlier = options.get(key)
    if earlier and isinstance(earlier.value, Mapping) and isinstance(given.value, Mapping):
        given = given._replace(value={**earlier.value, **given.value})
    options[key] = given
