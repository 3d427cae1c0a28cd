"""What a report shows of one judged item: its images, each with its verdicts, and its scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from refeval.core.document import Tone
from refeval.core.samples import Outcome
from refeval.tasks.judge.checks import DIMENSIONS
from refeval.tasks.judge.rubric import ALL_PASS
from refeval.tasks.judge.soft import MEANS
from refeval.tasks.panels import Numbers, Panel, Picture, Shape, Verdict

Judged = Mapping[str, Any]
"""A check with its verdict, as a reading holds it."""

_TONES: dict[str, Tone] = {"pass": "good", "minor": "caution", "fail": "bad"}
_WORST_FIRST = ("fail", "minor", "unverifiable", "pass")
# The corners of a grid's tiles, which count in reading order.
_TILES = {
    "1": (0, 0, 0.5, 0.5),
    "2": (0.5, 0, 1, 0.5),
    "3": (0, 0.5, 0.5, 1),
    "4": (0.5, 0.5, 1, 1),
}


def panels(outcome: Outcome) -> list[Panel]:
    """Give an item's panels."""
    reading = outcome.reading
    found: list[Panel] = [_scores(reading["scores"])]
    for source in reading.get("sources", ()):
        found.append(Picture(str(source), caption="source"))

    images = dict(enumerate(map(str, reading.get("images") or [outcome.image or ""])))
    numbers = sorted({*images, *(check["image"] for check in reading["checks"])})
    crop = _TILES.get(str(outcome.tags.get("tile")))
    for number in numbers:
        caption = "result" if reading.get("sources") else ""
        if len(numbers) > 1:
            caption = f"image {number + 1}"
        checks = [check for check in reading["checks"] if check["image"] == number]
        shapes = []
        for label, check in enumerate(_with_boxes(checks), 1):
            shapes.append(Shape(check["box"], is_truth=False, in_ratios=True, label=str(label)))
        found.append(Picture(images.get(number), shapes=shapes, caption=caption, crop=crop))
        found += _verdicts(checks)
    return found


def _with_boxes(checks: Sequence[Judged]) -> list[Judged]:
    return [check for check in checks if "box" in check]


def _scores(scores: Mapping[str, float | None]) -> Numbers:
    values = {}
    for name, value in scores.items():
        if value is not None and name in DIMENSIONS:
            values[name] = f"{value} / {ALL_PASS}"
        elif value is not None and name in MEANS:
            values[name] = f"{100 * value:.1f} / 100"
    return Numbers(values)


def _verdicts(checks: Sequence[Judged]) -> list[Verdict]:
    """List one image's verdicts: the failures first and, among those, the causes of the others."""

    def rank(check: Judged) -> tuple[int, bool]:
        return _WORST_FIRST.index(check["verdict"]), bool(_failed_parent(check, checks))

    verdicts = []
    for check in sorted(checks, key=rank):
        label = f"{check['verdict']} ({check['dimension']})"
        evidence = evidence_for(check, checks)
        if "box" in check:
            evidence += f" (Box {_with_boxes(checks).index(check) + 1})"
        verdicts.append(Verdict(label, tone_of(check), check["question"], evidence.lstrip()))
    return verdicts


def tone_of(check: Judged) -> Tone:
    """Choose the colour of a check's verdict."""
    return _TONES.get(check["verdict"], "faint")


def evidence_for(check: Judged, checks: Sequence[Judged]) -> str:
    """Give what the judge saw, and any parent whose failure overrules that."""
    parts = [check.get("evidence", "")]
    if "p_yes" in check and not check.get("stood_in"):
        parts.append(f"(P(yes) = {check['p_yes']:.3f})")
    parent = _failed_parent(check, checks)
    if parent:
        parts.append(f"(Failed because its parent did: {parent['question'] or parent['id']})")
    return " ".join(parts).lstrip()


def _failed_parent(check: Judged, checks: Sequence[Judged]) -> Judged | None:
    for other in checks if check["parents"] else ():
        is_parent = other["id"] in check["parents"] and other["image"] == check["image"]
        if is_parent and other["verdict"] == "fail":
            return other
    return None
