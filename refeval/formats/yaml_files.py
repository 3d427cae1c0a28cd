"""Strict YAML: scalars stay text, so `2007_000032` is no integer and `no` is no boolean."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import quote
from refeval.runtime import limits

_NULLS = {"", "~", "null", "Null", "NULL"}


class Entry(NamedTuple):
    value: Any
    where: str


class _Loader(yaml.BaseLoader):
    """Counts what aliases stand for: nine lines of them can stand for a billion values."""

    def __init__(self, content: bytes | str, source: str) -> None:
        super().__init__(content)
        self._source, self._depth, self._chars = source, 0, 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event, before = self.peek_event(), self._chars  # type: ignore[no-untyped-call]
        where = f"{self._source}, line {event.start_mark.line + 1}"
        if self._depth > limits.current().max_depth:
            raise limits.too_deep(where)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._chars += 1 + len(getattr(event, "value", ""))
            self._sizes[node] = self._chars - before
        elif node in self._sizes:
            self._chars += self._sizes[node]
        else:
            raise RefevalError(
                "this value contains itself", where=where, remedy="Remove the alias."
            )
        if self._chars > limits.current().max_yaml_chars:
            raise limits.exceeded(
                "max_yaml_chars", "with any aliases written out, it has over {} characters", where
            )
        return node


def read_mapping(path: Path) -> dict[str, Entry]:
    """A YAML file's keys, each with its value and its line. Whoever takes a value converts it."""
    with explaining_os_errors("read", path):
        content = path.read_bytes()
    root = _compose(content, str(path))
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise RefevalError(
            "it holds no `key: value` lines", where=path, remedy="Write one option a line."
        )
    return _entries(root, str(path))


def parse_value(text: str, where: str) -> Any:
    """A list or mapping written on one line."""
    root = _compose(text, where)
    return None if root is None else _value(root, where)


def _compose(content: bytes | str, source: str) -> yaml.Node | None:
    try:
        return _Loader(content, source).get_single_node()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise RefevalError(
            f"not valid YAML ({error.problem})",
            where=f"{source}, line {mark.line + 1}" if mark else source,
            remedy="Indent with spaces, and put quotes around a value that holds `: ` or starts with a sign.",
        ) from error
    except RecursionError as error:
        raise limits.too_deep(source) from error
    except yaml.YAMLError as error:
        raise RefevalError(
            "not readable as YAML", where=source, remedy="Save it as UTF-8 text."
        ) from error


def _entries(node: yaml.MappingNode, source: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for key, value in node.value:
        where = f"{source}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise RefevalError(
                "a key must be a plain name", where=where, remedy="Put quotes around it."
            )
        if key.value in entries:
            cause = f"the key {quote(key.value)} is repeated"
            raise RefevalError(
                cause, where=where, remedy=f"Keep it here or at {entries[key.value].where}."
            )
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
    return None if not node.style and node.value in _NULLS else node.value
