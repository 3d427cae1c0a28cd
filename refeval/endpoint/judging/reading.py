"""The judge's replies, validated here, since not every server keeps to a schema. ValueError says what is wrong."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from refeval.formats.replies.regions import after_thinking
from refeval.formats.values import as_name
from refeval.tasks.judge.checks import VERDICTS, Check, read_box, read_checks

_YES_OR_NO = re.compile(r"\W*(?:(?:the )?answer(?: is)?\W+)?(?:(yes\b|是|对|有)|(no\b|不|否|没))", re.IGNORECASE)


def _spoken(text: str) -> str:
    return after_thinking(text).partition("<think>")[0]


def _list_in(text: str, key: str) -> list[Any]:
    text = _spoken(text)
    for opening, _ in zip(re.finditer(r"[\[{]", text), range(20), strict=False):
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0]
            items = value.get(key) if isinstance(value, Mapping) else value
            if isinstance(items, list) and items and all(isinstance(item, Mapping) for item in items):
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
        judged.append(replace(check, verdict=verdict, evidence=str(item.get("evidence") or ""), box=box))
    return judged


def yes_or_no(text: str, check: Check) -> Check:
    if not (match := _YES_OR_NO.match(spoken := _spoken(text).strip()[:300])):
        raise ValueError("it starts with neither yes nor no")
    return replace(check, verdict="pass" if match[1] else "fail", evidence=spoken)
