"""The judge's replies, validated here, since not every server keeps to a schema. ValueError says what is wrong."""

import graphlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from refeval.core.messages import quote
from refeval.formats.replies import after_thinking
from refeval.formats.values import as_name, as_number, structure_in

DIMENSIONS = ("subject", "attribute", "structure", "constraint")
VERDICTS = ("pass", "minor", "fail", "unverifiable")


@dataclass(frozen=True)
class Check:
    id: str
    dimension: str
    question: str
    parents: tuple[str, ...] = ()
    needs_source: bool = False
    """It compares the image with the one that was edited."""
    image: int = 0
    verdict: str = ""
    evidence: str = ""
    box: tuple[float, ...] | None = None
    """Where it fails, as corners in 0-1."""

    def as_json(self) -> dict[str, Any]:
        always = ("id", "dimension", "question", "parents", "image")
        return {
            key: list(v) if isinstance(v, tuple) else v
            for key, v in vars(self).items()
            if v or key in always
        }


def read_checks(value: Any, *, judged: bool) -> list[Check]:
    """Raises ValueError, naming the check."""
    if not isinstance(items := structure_in(value), list) or not all(
        isinstance(item, Mapping) for item in items
    ):
        raise ValueError(f"the checks must be a list of objects, not {quote(value)}")
    checks = [_read_check(item, number, judged) for number, item in enumerate(items, 1)]
    for image in {check.image for check in checks}:
        _in_order([check for check in checks if check.image == image])
    return checks


def _read_check(item: Mapping[str, Any], number: int, judged: bool) -> Check:
    name = as_name(item.get("id")) or str(number)
    dimension, verdict = (str(item.get(key)).strip().lower() for key in ("dimension", "verdict"))
    if dimension not in DIMENSIONS:
        raise ValueError(
            f"check {name} has the unknown dimension {quote(item.get('dimension'))}, not one of {', '.join(DIMENSIONS)}"
        )
    if judged and verdict not in VERDICTS:
        raise ValueError(
            f"check {name} has the verdict {quote(item.get('verdict'))}, not one of {', '.join(VERDICTS)}"
        )
    if not judged and not str(item.get("question") or "").strip():
        raise ValueError(f"check {name} has no question")
    parents = item.get("parents") or []
    names = tuple(
        as_name(parent) or "" for parent in (parents if isinstance(parents, list) else [parents])
    )
    check = Check(
        name, dimension, str(item.get("question") or ""), names, item.get("needs_source") is True
    )
    if not judged:
        return check
    image, box = as_name(item.get("image")) or "0", read_box(item.get("box"))
    if not (image.isascii() and image.isdigit() and len(image) < 6) or (
        item.get("box") and box is None
    ):
        raise ValueError(
            f"check {name} needs a whole number as its image, and corners in 0-1 as its box"
        )
    return replace(
        check, image=int(image), verdict=verdict, evidence=str(item.get("evidence") or ""), box=box
    )


def read_box(value: Any) -> tuple[float, ...] | None:
    try:
        x1, y1, x2, y2 = numbers = [as_number(number) for number in value]
    except (TypeError, ValueError):
        return None
    if not all(-0.1 <= number <= 1.1 for number in numbers):
        return None
    return tuple(
        min(max(number, 0.0), 1.0)
        for number in (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
    )


def _in_order(checks: Sequence[Check]) -> list[Check]:
    """Parents first."""
    by_id = {check.id: check for check in checks}
    for check in checks:
        if by_id[check.id] is not check:
            raise ValueError(f"two checks have the id {check.id}")
        for parent in sorted(set(check.parents) - by_id.keys()):
            raise ValueError(f"check {check.id} has the unknown parent {quote(parent)}")
    try:
        return [
            by_id[name]
            for name in graphlib.TopologicalSorter({c.id: c.parents for c in checks}).static_order()
        ]
    except graphlib.CycleError as error:
        raise ValueError(
            f"the parents of checks form a cycle: {' > '.join(error.args[1])}"
        ) from None


def with_inherited_failures(checks: Sequence[Check]) -> list[Check]:
    """A check whose parent failed fails: a car that is not there is not red."""
    failed: set[tuple[int, str]] = set()
    for image in {check.image for check in checks}:
        for check in _in_order([check for check in checks if check.image == image]):
            if check.verdict == "fail" or any(
                (image, parent) in failed for parent in check.parents
            ):
                failed.add((image, check.id))
    return [
        replace(check, verdict="fail") if (check.image, check.id) in failed else check
        for check in checks
    ]


_YES_OR_NO = re.compile(
    r"\W*(?:(?:the )?answer(?: is)?\W+)?(?:(yes\b|是|对|有)|(no\b|不|否|没))", re.IGNORECASE
)


def _spoken(text: str) -> str:
    return after_thinking(text).partition("<think>")[0]


def _list_in(text: str, key: str) -> list[Any]:
    text = _spoken(text)
    for opening, _ in zip(re.finditer(r"[\[{]", text), range(20), strict=False):
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0]
            items = value.get(key) if isinstance(value, Mapping) else value
            if (
                isinstance(items, list)
                and items
                and all(isinstance(item, Mapping) for item in items)
            ):
                return items
    raise ValueError(f"it holds no JSON list of {key}")


def checks_in(text: str) -> list[Check]:
    return read_checks(_list_in(text, "checks"), judged=False)


def verdicts_in(text: str, checks: Sequence[Check]) -> list[Check]:
    given = {as_name(item.get("id")): item for item in _list_in(text, "verdicts")}
    judged = []
    for check in checks:
        item = given.get(check.id, {})
        if (verdict := str(item.get("verdict")).strip().lower()) not in VERDICTS:
            raise ValueError(f"check {check.id} has no verdict among {', '.join(VERDICTS)}")
        # A box in another scale is dropped, and the count alone then decides.
        box = read_box(item.get("box")) if verdict == "fail" else None
        judged.append(
            replace(check, verdict=verdict, evidence=str(item.get("evidence") or ""), box=box)
        )
    return judged


def yes_or_no(text: str, check: Check) -> Check:
    if not (match := _YES_OR_NO.match(spoken := _spoken(text).strip()[:300])):
        raise ValueError("it starts with neither yes nor no")
    return replace(check, verdict="pass" if match[1] else "fail", evidence=spoken)
