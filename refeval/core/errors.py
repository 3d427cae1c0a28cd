"""The exceptions that refeval raises on purpose."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from refeval.core.messages import Advice

_PLACE = re.compile(r"(?s)(?P<name>.*?)(?:, line (?P<line>\d+)(?:, .*)?|, row \d+)?")
_SUFFIX = re.compile(r"\.[a-zA-Z]\w{0,7}\Z")
_NO_FILES = ("--", "the ", "item ", "http")


class RefevalError(Exception):
    """Bad input or usage. The message gives the place, the cause and the remedy."""

    exit_status = 2

    def __init__(
        self,
        cause: str,
        *,
        where: object = None,
        remedy: str = "",
        worth_trying: Sequence[Advice] = (),
    ) -> None:
        """Put the message together. `score` tries each of `worth_trying`, and adds what works."""
        self.worth_trying = worth_trying
        self.options: Advice = {}
        """The settings that got past this error and scored best, if any did."""
        self.file, self.line = _file_and_line(where)
        """The file that is at fault and its line, from 1. Each is None if there is none."""
        self.remedy = remedy
        """What to do about it. It is empty where the cause says all."""
        self.cause = cause
        message = cause
        if where:
            message = f"{where}: {message}"
        if remedy:
            message = f"{message}. {remedy}"
        super().__init__(message)

    def at(self, where: object, remedy: str | None = None) -> Self:
        """Give the same error with the place that only its caller knows, or another remedy."""
        placed = type(self)(self.cause, where=where, remedy=remedy or self.remedy)
        vars(placed).update(vars(self), file=placed.file, line=placed.line, remedy=placed.remedy)
        return placed


def _file_and_line(where: object) -> tuple[str | None, int | None]:
    """Take apart a place such as `preds.jsonl, line 12`. It may also be a flag or a sample."""
    if isinstance(where, os.PathLike):
        return os.fspath(where), None
    place = _PLACE.fullmatch(str(where or ""))
    assert place  # Any text matches.
    name = place["name"]
    is_file = os.path.isfile(name) or (_SUFFIX.search(name) and not name.startswith(_NO_FILES))  # noqa: PTH113
    return name if is_file else None, int(place["line"]) if place["line"] else None


class IncompleteError(RefevalError):
    """The input was fine, but a download, an endpoint or a cluster gave up."""

    exit_status = 3


@contextmanager
def explaining_os_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's refusal to `action` ("read", "write") a path into a RefevalError."""
    try:
        yield
    except OSError as error:
        cause = f"cannot {action} it ({error.strerror or error})"
        if action == "write":
            remedy = "Check the path and its permissions, and the free space."
        else:
            remedy = "Check the path and its permissions."
        raise RefevalError(cause, where=path, remedy=remedy) from error


def unknown_format(found: object, supported: int, where: object) -> RefevalError:
    """Build the error for a stored file whose format version this refeval cannot read."""
    cause = f"it is in format {found}, and this refeval reads up to format {supported}"
    return RefevalError(cause, where=where, remedy="Upgrade refeval.")
