"""Findings, and the wording that errors and findings share."""

import heapq
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# Only this much of a wrong name is compared: matching is slow on long text, and no name is longer.
_MAX_COMPARED_CHARS = 100
# The keys that advice may name and that have a flag of their own. Any other goes through `--set`.
_KEYS_WITH_A_FLAG = ("coords", "task", "classes", "by")
# Inside `{a: b}`, YAML may give any other key or value a meaning of its own.
_PLAIN_IN_YAML = re.compile(r"(?!(?i:null)\Z)-?\w[\w.-]*+")

Advice = Mapping[str, Any]
"""Keys of a config with their values, which together mend a fault."""


@dataclass(frozen=True)
class Finding:
    """A stable code, a level, and a sentence with the cause, its size and its remedy."""

    code: str
    level: Literal["note", "warning"]
    message: str
    options: Advice = field(default_factory=dict, hash=False)
    """The settings that mend it, if any do. They were tried before they were offered."""
    about: Any = field(default=(), repr=False, compare=False)
    """The `numbers` of the samples that it names or counts, for a report to show them."""


def note(code: str, message: str, options: Advice | None = None, *, about: Any = ()) -> Finding:
    """Make a finding that `--strict` lets pass."""
    return Finding(code, "note", message, options or {}, about)


def warning(code: str, message: str, options: Advice | None = None, *, about: Any = ()) -> Finding:
    """Make a finding that fails `--strict`.

    The message leaves out the options. `scoring.advice` tries them, and adds them with their score.
    """
    return Finding(code, "warning", message, options or {}, about)


def as_flags(options: Advice) -> str:
    """Write options as a user would type them in a shell."""
    words = []
    for key, value in options.items():
        if key == "field":
            for role, column in value.items():
                words += ["--field", f"{role}={column}"]
        elif key in _KEYS_WITH_A_FLAG:
            words += [f"--{key}", _as_typed(value)]
        elif value is True and key == "partial":
            words.append("--partial")
        else:
            words += ["--set", f"{key}={_as_set(value)}"]
    return " ".join(map(_for_shell, words))


def _for_shell(word: str) -> str:
    quoted = shlex.quote(word)
    # Bare, such an end would pass for the punctuation of the message around it.
    if quoted.endswith((".", ",", ":")):
        return f"'{word}'"
    return quoted


def _as_set(value: Any) -> str:
    """Write a value for `--set`, in double quotes if it would otherwise be read as another."""
    text = _as_typed(value)
    if isinstance(value, Mapping):
        return text
    if text.startswith(("[", "{", '"')) or text != text.strip() or not text.isprintable():
        return json.dumps(text, ensure_ascii=False)
    return text


def _in_yaml(value: Any) -> str:
    if _PLAIN_IN_YAML.fullmatch(str(value)):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def _as_typed(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = [f"{_in_yaml(key)}: {_in_yaml(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def merged_advice(first: Advice, second: Advice) -> dict[str, Any]:
    """Put two pieces of advice together. The second wins, and their fields add up."""
    merged = {**first, **second}
    if "field" in first and "field" in second:
        merged["field"] = {**first["field"], **second["field"]}
    return merged


def warnings_first(findings: Iterable[Finding]) -> list[Finding]:
    """Return the warnings and then the notes, each in their given order."""
    return sorted(findings, key=lambda finding: finding.level != "warning")


def count(number: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun: `1 row`, `2,000 rows`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def percent(share: float) -> str:
    """Write a share as tables show a score: 0.5 is `50.00`."""
    return f"{100 * share:.2f}"


def quote(value: object, limit: int = 60) -> str:
    """Write a user's value in at most `limit` characters, with control characters spelled out."""
    text = repr(value)
    if len(text) <= limit:
        return text
    return text[: limit - len("...")] + "..."


def natural_order(name: str) -> tuple[int, str]:
    """Return a sort key that puts `val-2` before `val-10`."""
    return len(name), name


def first_few(names: Iterable[str], limit: int = 5) -> str:
    """List the first `limit` distinct names, and count the rest.

    They are in natural order, so that a message does not depend on the order of rows.
    """
    distinct = set(names)
    shown = ", ".join(heapq.nsmallest(limit, distinct, key=natural_order))
    if len(distinct) <= limit:
        return shown
    return f"{shown} and {len(distinct) - limit:,} more"


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Write a sentence that offers the valid name nearest to `wrong`, or all if none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in valid}
    compared = wrong.lower()[:_MAX_COMPARED_CHARS]
    matches = difflib.get_close_matches(compared, by_lower_case, n=1)
    if matches:
        return f"Did you mean {by_lower_case[matches[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def size_in_bytes(size: int) -> str:
    """Write a number of bytes in decimal units: `0.3 MB`, `25 MB`, `1.2 GB`."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e7:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e6:.1f} MB"
