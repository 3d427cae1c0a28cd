"""Read checks and verdicts, from files and from the judge's replies.

A check is one yes/no question about an image. Not every server keeps to a schema, so all of it is
validated here, and a ValueError says what is wrong.
"""

import graphlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from refeval.core.messages import quote
from refeval.formats.replies import after_thinking
from refeval.formats.values import as_name, as_number, structure_in

DIMENSIONS = ("subject", "attribute", "structure", "constraint")
VERDICTS = ("pass", "minor", "fail", "unverifiable")

# A box in 0-1 may pass the image's edge by this much, and is clipped. One that passes it by more
# is taken to be in another scale, such as pixels.
_BOX_OVERSHOOT = 0.1
# A check's `image` counts within its item, so a longer number is a mistake.
_MAX_IMAGE_DIGITS = 5
# JSON is sought at this many of a reply's opening brackets. Each try may read the whole reply, so
# without a limit a reply full of brackets would take quadratic time.
_MAX_BRACKETS_TRIED = 20
# How much of a yes/no reply is read, and kept as evidence: the answer and a sentence or two.
_MAX_ANSWER_CHARS = 300

_KEYS_ALWAYS_WRITTEN = ("id", "dimension", "question", "parents", "image")
_OPENING_BRACKET = re.compile(r"[\[{]")
_YES_OR_NO = re.compile(
    r"\W*(?:(?:the )?answer(?: is)?\W+)?(?:(?P<yes>yes\b|是|对|有)|no\b|不|否|没)", re.IGNORECASE
)


@dataclass(frozen=True)
class Check:
    """A yes/no question about an image and, once it is judged, the verdict."""

    id: str
    dimension: str
    question: str
    parents: tuple[str, ...] = ()
    """The ids of the checks that it presupposes."""
    needs_source: bool = False
    """Whether it compares the image with the one that was edited."""
    image: int = 0
    """Which of the item's images was judged."""
    verdict: str = ""
    evidence: str = ""
    box: tuple[float, ...] | None = None
    """Where it fails, as corners in 0-1."""

    def as_json(self) -> dict[str, Any]:
        """Return the check as a JSON object, without the optional fields that are empty."""
        fields = {}
        for key, value in vars(self).items():
            if value or key in _KEYS_ALWAYS_WRITTEN:
                fields[key] = list(value) if isinstance(value, tuple) else value
        return fields


def group_by_image(checks: Iterable[Check]) -> list[list[Check]]:
    """Split an item's checks into a list for each of its images."""
    groups = defaultdict(list)
    for check in checks:
        groups[check.image].append(check)
    return [groups[image] for image in sorted(groups)]


def with_inherited_failures(checks: Sequence[Check]) -> list[Check]:
    """Return the checks, failing each whose parent failed: a car that is not there is not red."""
    failed_ids: dict[int, set[str]] = defaultdict(set)
    for group in group_by_image(checks):
        for check in _parents_first(group):
            failed = failed_ids[check.image]
            if check.verdict == "fail" or not failed.isdisjoint(check.parents):
                failed.add(check.id)

    result = []
    for check in checks:
        if check.id in failed_ids[check.image]:
            result.append(replace(check, verdict="fail"))
        else:
            result.append(check)
    return result


def _parents_first(checks: Sequence[Check]) -> list[Check]:
    """Sort one image's checks so that each follows its parents, or raise ValueError."""
    by_id = {check.id: check for check in checks}
    for check in checks:
        if by_id[check.id] is not check:
            raise ValueError(f"two checks have the id {check.id}")
        unknown = set(check.parents) - by_id.keys()
        if unknown:
            raise ValueError(f"check {check.id} has the unknown parent {quote(min(unknown))}")

    sorter = graphlib.TopologicalSorter({check.id: check.parents for check in checks})
    try:
        return [by_id[check_id] for check_id in sorter.static_order()]
    except graphlib.CycleError as error:
        cycle = " > ".join(error.args[1])
        raise ValueError(f"the parents of checks form a cycle: {cycle}") from None


# Checks as data.


def read_checks(value: Any, *, judged: bool) -> list[Check]:
    """Read a list of checks, or its JSON text. A ValueError names the check that is wrong.

    With `judged` each check needs a verdict, and otherwise a question.
    """
    entries = structure_in(value)
    if not _is_list_of_objects(entries):
        raise ValueError(f"the checks must be a list of objects, not {quote(value)}")

    checks = []
    for number, entry in enumerate(entries, 1):
        check = _read_check(entry, default_id=str(number))
        if judged:
            check = _add_saved_verdict(check, entry)
        elif not check.question.strip():
            raise ValueError(f"check {check.id} has no question")
        checks.append(check)

    # Sorting raises an error for repeated ids, unknown parents and cycles.
    for group in group_by_image(checks):
        _parents_first(group)
    return checks


def _read_check(entry: Mapping[str, Any], default_id: str) -> Check:
    check_id = as_name(entry.get("id")) or default_id
    dimension = _keyword(entry, "dimension")
    if dimension not in DIMENSIONS:
        raise ValueError(
            f"check {check_id} has the unknown dimension {quote(entry.get('dimension'))}, "
            f"not one of {', '.join(DIMENSIONS)}"
        )

    parents = entry.get("parents") or []
    if not isinstance(parents, list):
        parents = [parents]
    return Check(
        id=check_id,
        dimension=dimension,
        question=_text(entry, "question"),
        parents=tuple(as_name(parent) or "" for parent in parents),
        needs_source=entry.get("needs_source") is True,
    )


def _add_saved_verdict(check: Check, entry: Mapping[str, Any]) -> Check:
    verdict = _keyword(entry, "verdict")
    if verdict not in VERDICTS:
        raise ValueError(
            f"check {check.id} has the verdict {quote(entry.get('verdict'))}, "
            f"not one of {', '.join(VERDICTS)}"
        )

    image = as_name(entry.get("image")) or "0"
    is_whole_number = image.isascii() and image.isdigit() and len(image) <= _MAX_IMAGE_DIGITS
    box = _read_box(entry.get("box"))
    has_bad_box = entry.get("box") and box is None
    if not is_whole_number or has_bad_box:
        raise ValueError(
            f"check {check.id} needs a whole number as its image, and corners in 0-1 as its box"
        )
    evidence = _text(entry, "evidence")
    return replace(check, image=int(image), verdict=verdict, evidence=evidence, box=box)


def _read_box(value: Any) -> tuple[float, ...] | None:
    """Read four corners in 0-1, put in order and clipped to the image. None for anything else."""
    try:
        x1, y1, x2, y2 = map(as_number, value)
    except (TypeError, ValueError):
        return None
    if not all(-_BOX_OVERSHOOT <= number <= 1 + _BOX_OVERSHOOT for number in (x1, y1, x2, y2)):
        return None
    corners = (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
    return tuple(min(max(number, 0.0), 1.0) for number in corners)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, Mapping) for entry in value)


def _keyword(entry: Mapping[str, Any], key: str) -> str:
    return str(entry.get(key)).strip().lower()


def _text(entry: Mapping[str, Any], key: str) -> str:
    return str(entry.get(key) or "")


# The judge's replies.


def checks_in(text: str) -> list[Check]:
    """Read the checks that the judge wrote for a query, or raise ValueError."""
    return read_checks(_find_json_list(text, "checks"), judged=False)


def verdicts_in(text: str, checks: Sequence[Check]) -> list[Check]:
    """Give each check its verdict from the judge's reply, or raise ValueError if one has none."""
    entries = {as_name(entry.get("id")): entry for entry in _find_json_list(text, "verdicts")}
    judged = []
    for check in checks:
        entry = entries.get(check.id, {})
        verdict = _keyword(entry, "verdict")
        if verdict not in VERDICTS:
            raise ValueError(f"check {check.id} has no verdict among {', '.join(VERDICTS)}")
        # A box in another scale is dropped, and the number of failures alone decides the score.
        box = _read_box(entry.get("box")) if verdict == "fail" else None
        judged.append(replace(check, verdict=verdict, evidence=_text(entry, "evidence"), box=box))
    return judged


def yes_or_no(text: str, check: Check) -> Check:
    """Pass or fail a check by a reply that starts with yes or no, or raise ValueError."""
    answer = _without_thinking(text).strip()[:_MAX_ANSWER_CHARS]
    match = _YES_OR_NO.match(answer)
    if not match:
        raise ValueError("it starts with neither yes nor no")
    verdict = "pass" if match["yes"] else "fail"
    return replace(check, verdict=verdict, evidence=answer)


def _find_json_list(text: str, key: str) -> list[Any]:
    """Find a reply's first JSON list of objects, bare or under `key`, among any other text."""
    answer = _without_thinking(text)
    decoder = json.JSONDecoder(strict=False)
    for bracket in islice(_OPENING_BRACKET.finditer(answer), _MAX_BRACKETS_TRIED):
        try:
            value, _ = decoder.raw_decode(answer, bracket.start())
        except (ValueError, RecursionError):
            continue
        if isinstance(value, Mapping):
            value = value.get(key)
        if value and _is_list_of_objects(value):
            return list(value)
    raise ValueError(f"it holds no JSON list of {key}")


def _without_thinking(text: str) -> str:
    """Keep what follows the thinking, up to any think block that never ends."""
    return after_thinking(text).partition("<think>")[0]
