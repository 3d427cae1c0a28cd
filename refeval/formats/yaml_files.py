"""Strict YAML, and configs in it. Scalars stay text, so `2007_000032` is no integer."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from refeval.core.config import Option, Options, Source
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import quote
from refeval.runtime import limits

CONFIG_VERSION = 1
_MOST_BYTES_PER_CHARACTER = 4

_NULLS = {"", "~", "null", "Null", "NULL"}


class Entry(NamedTuple):
    """The value of one key, and its file and line."""

    value: Any
    where: str


def read_config(path: Path) -> Options:
    """Read a config file, and check its version. `max-pixels` is the key `max_pixels`."""
    options: dict[str, Option] = {}
    for written, (value, where) in read_mapping(path).items():
        key = written.replace("-", "_")
        if key in options:
            raise _repeated_key(key, where, options[key].where)
        options[key] = Option(key, value, Source.config, where, path.parent)

    options.pop("written_by", None)  # It tells a reader which release wrote the config.
    version = options.pop("version", None)
    if version and version.value not in (str(CONFIG_VERSION), f"{CONFIG_VERSION}.0"):
        raise RefevalError(
            f"config version {quote(version.value)} is unknown; "
            f"this refeval reads version {CONFIG_VERSION}",
            where=version.where,
            remedy="Upgrade refeval, or correct the version.",
        )
    return list(options.values())


def read_mapping(path: Path) -> dict[str, Entry]:
    """Read a YAML file's keys, each with its value and its line."""
    most_bytes = _MOST_BYTES_PER_CHARACTER * limits.current().max_yaml_chars
    with explaining_os_errors("read", path), path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise limits.exceeded("max_yaml_chars", "it has over {} characters", path)
    root = _compose(content, str(path))
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        remedy = "Write it as YAML, with a key on each line. A list of classes is `names: [a, b]`."
        raise RefevalError("it holds no `key: value` lines", where=path, remedy=remedy)
    return _entries(root, str(path))


def parse_value(text: str, where: str) -> Any:
    """Read a list or a mapping that is written on one line."""
    root = _compose(text, where)
    if root is None:
        return None
    return _value(root, where)


class _Loader(yaml.BaseLoader):
    """Counts what aliases stand for, since nine lines of them can stand for a billion values."""

    def __init__(self, content: bytes | str, source: str) -> None:
        super().__init__(content)
        self._source = source
        self._depth = 0
        self._chars = 0
        self._chars_in: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        where = f"{self._source}, line {event.start_mark.line + 1}"
        if self._depth > limits.current().max_depth:
            raise limits.too_deep(where)

        chars_before = self._chars
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._chars += 1 + len(getattr(event, "value", ""))
            self._chars_in[node] = self._chars - chars_before
        elif node in self._chars_in:
            self._chars += self._chars_in[node]
        else:
            remedy = "Remove the alias."
            raise RefevalError("this value contains itself", where=where, remedy=remedy)

        if self._chars > limits.current().max_yaml_chars:
            cause = "with any aliases written out, it has over {} characters"
            raise limits.exceeded("max_yaml_chars", cause, where)
        return node


def _compose(content: bytes | str, source: str) -> yaml.Node | None:
    try:
        return _Loader(content, source).get_single_node()
    except yaml.MarkedYAMLError as error:
        where = source
        if error.problem_mark:
            where = f"{source}, line {error.problem_mark.line + 1}"
        remedy = (
            "Indent with spaces, and put quotes around a value that holds `: ` "
            "or starts with a sign."
        )
        cause = f"not valid YAML ({error.problem})"
        # The parser's own error quotes the line, which may hold a key.
        raise RefevalError(cause, where=where, remedy=remedy) from None
    except RecursionError as error:
        raise limits.too_deep(source) from error
    except yaml.YAMLError as error:
        remedy = "Save it as UTF-8 text."
        raise RefevalError("not readable as YAML", where=source, remedy=remedy) from error


def _entries(node: yaml.MappingNode, source: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for key, value in node.value:
        where = f"{source}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            remedy = "Put quotes around it."
            raise RefevalError("a key must be a plain name", where=where, remedy=remedy)
        if key.value in entries:
            raise _repeated_key(key.value, where, entries[key.value].where)
        try:
            entries[key.value] = Entry(_value(value, source), where)
        except RecursionError as error:
            raise limits.too_deep(where) from error
    return entries


def _value(node: yaml.Node, source: str) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {key: entry.value for key, entry in _entries(node, source).items()}
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, source) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    is_quoted = bool(node.style)
    if node.value in _NULLS and not is_quoted:
        return None
    return node.value


def _repeated_key(key: str, where: str, other_place: str) -> RefevalError:
    remedy = f"Keep it here or at {other_place}."
    return RefevalError(f"the key {quote(key)} is repeated", where=where, remedy=remedy)
