"""Which samples the gallery shows, and what each card holds."""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.report.html.pictures import Photos, maps_of
from refeval.report.samples import in_words, worst_first
from refeval.runtime.progress import announce
from refeval.scoring.summary import slice_columns
from refeval.tasks.grounding.spaces import LARGEST_RATIO

MOST_CARDS = 240
_MOST_BYTES = 7_000_000
_LONGEST_TEXT = 1500

Card = dict[str, Any]


def cards(run: Run, image_folders: Sequence[Path]) -> list[Card]:
    """The causes take turns, so that each is there; within each, the worst come first."""
    ranked = worst_first(run)
    places = sorted(
        run.outcomes.causes.take(ranked).rows_by_name().items(), key=lambda each: each[1][0]
    )
    # Of the samples that did not miss, a selection from worst to best says more than the worst alone.
    queues = [
        ranked[at if cause else at[:: len(at) * len(places) // MOST_CARDS + 1]]
        for cause, at in places
    ]
    chosen = (row for row in chain.from_iterable(zip_longest(*queues)) if row is not None)
    columns, photos = (
        slice_columns(run.outcomes.samples, (), list(run.slices)),
        Photos(image_folders),
    )
    made, size = [], 0
    for row in islice(chosen, MOST_CARDS):
        card = _card(run, run.outcomes[int(row)], photos)
        card["slices"] = [
            f"{field}: {in_words(column.names[int(column.codes[row])], 80)}"
            for field, column in columns.items()
        ]
        if (size := size + len(str(card))) > _MOST_BYTES:
            break
        made.append(card)
    if len(image_folders) > 1 and not any(card["photo"] for card in made):
        announce(
            f"No picture in {image_folders[0]} has the name of a sample's image, so the gallery has none."
        )
    return made


def _card(run: Run, outcome: Outcome, photos: Photos) -> Card:
    reading = outcome.reading or {}
    scale = 1 if run.task == "judge" else 100
    card: Card = {
        "id": in_words(outcome.id, 200),
        "cause": (outcome.cause or "scored").replace("-", " "),
        "is_miss": bool(outcome.cause),
        "score": ""
        if outcome.score is None
        else f"{outcome.score * scale:.{0 if scale == 1 else 1}f}",
        "query": in_words(outcome.query or "", 500),
        "error": in_words(reading.get("error") or outcome.tags.get("error") or "", 500),
    }
    photo = photos.find(str(next(iter(reading.get("images") or ()), outcome.image or "")))
    card["photo"] = photo and photo[0]
    if run.task == "box":
        return card | {
            "reply": in_words(outcome.prediction, _LONGEST_TEXT),
            "frame": _frame(outcome, photo),
        }
    if run.task == "caption":
        references = [in_words(text, 500) for text in outcome.truth[:8]]
        return card | {
            "caption": in_words(outcome.prediction, _LONGEST_TEXT),
            "references": references,
        }
    if run.task == "judge":
        checks = [
            {key: in_words(value, 400) for key, value in check.items()}
            for check in reading["checks"][:40]
        ]
        return card | {"checks": checks}
    return card | {"maps": maps_of(run, outcome)}


def _frame(outcome: Outcome, photo: tuple[str, tuple[int, int]] | None) -> dict[str, Any]:
    reading = outcome.reading or {}
    shapes = {"truth": outcome.truth, "box": reading.get("box"), "point": reading.get("point")}
    in_ratios = max(outcome.truth) <= LARGEST_RATIO
    size = (
        outcome.size
        or (photo and photo[1])
        or _blank_frame(outcome.truth, None if in_ratios else shapes["box"])
    )
    for name, numbers in shapes.items():
        # With a known size, the reading is in pixels already.
        if numbers and in_ratios and (name == "truth" or not outcome.size):
            shapes[name] = [number * size[axis % 2] for axis, number in enumerate(numbers)]
    return shapes | {"size": size}


def _blank_frame(truth: Sequence[float], answer: Sequence[float] | None) -> tuple[float, float]:
    """It holds the true box, and the answer unless that is far out."""
    boxes = [truth, answer] if answer and max(answer) < 3 * max(truth) else [truth]
    return max(640, *(box[2] for box in boxes)), max(480, *(box[3] for box in boxes))
