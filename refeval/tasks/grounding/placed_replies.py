"""A run's answers on their images, with what there is to say about how they were placed.

The box, multibox and point tasks share this. A sample may have several answers.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import ABSENT, Flags, Indices
from refeval.core.config import unused_setting
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, note, warning
from refeval.core.samples import Rows, Samples
from refeval.core.tallies import Tallies
from refeval.formats.table import find_key, like
from refeval.formats.values import first_values, is_nothing, structure_in, unwrapped
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.dialects import USUAL_COORDS
from refeval.tasks.grounding.placing import GIVE_SIZES, Placed, is_beyond_edge, place
from refeval.tasks.grounding.recognition import SCORE_COLUMNS
from refeval.tasks.grounding.rivals import other_readings
from refeval.tasks.grounding.settings import PlaceSettings
from refeval.tasks.grounding.sizes import with_size_in_order
from refeval.tasks.grounding.spaces import GENERIC_SPACES, MIXED_SPACES
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.grounding.truth import names_sizes
from refeval.tasks.overlap import Conditions
from refeval.tasks.protocol import Rival

KEYS_OF_PLACING = ("coords", "prediction_format", "pad", "input_size", "max_pixels")

# Models flip a box or leave the image now and then. Past this share it is our reading that does.
_MOST_FAULTY = 0.2
_FEWEST_FAULTY = 3
# Replies that cannot be placed are worth a warning once they could cost half a point.
_MANY_UNPLACED = 0.005


class PlacedReplies:
    """Places the answers as the settings say. `owners` gives each one's sample."""

    def __init__(
        self,
        samples: Samples,
        answers: Answers,
        settings: PlaceSettings,
        owners: Indices | None = None,
    ) -> None:
        self.samples = samples
        self.answers = answers
        self.owners = np.arange(len(samples)) if owners is None else owners
        self._asked_coords = settings.coords
        # The user's settings and what the file itself adds to them, with any `auto` still open.
        self.given = _with_format_of_column(settings, samples.prediction_column)
        self.placed = place(answers, self.given)

        # Pixels are what is left when the numbers show nothing. Then the file's tool knows better.
        usual_coords = USUAL_COORDS.get(samples.origin.tool or "")
        if usual_coords and settings.coords == "auto" and self.placed.settings.coords == "pixels":
            self.given = self.given.replace(coords=usual_coords)
            self.placed = place(answers, self.given)
        self.lacks_size = answers.read & np.isnan(self.placed.boxes[:, 0])

    def samples_with(self, chosen: Flags) -> Flags:
        """Tell which samples have one of the chosen answers."""
        has_one = np.zeros(len(self.samples), dtype=bool)
        has_one[self.owners[chosen]] = True
        return has_one

    def reasons_for_no_answer(self) -> Conditions:
        """Give the causes of the samples that have nothing to score."""
        has_none = ~self.samples_with(self.answers.read)
        return {
            "refused-or-empty": has_none & self._written_in(Syntax.refused),
            "cut-off": has_none & self._written_in(Syntax.cut_off),
            "unreadable": has_none,
            "no-image-size": self.samples_with(self.lacks_size),
        }

    def _written_in(self, syntax: Syntax) -> Flags:
        return self.samples_with(self.answers.written_in(syntax))

    # The settings.

    def stated(self) -> dict[str, Any]:
        """Give the settings of placing as they applied, with every `auto` decided."""
        stated = {}
        for key in (*KEYS_OF_PLACING, "min_pixels"):
            value = getattr(self.placed.settings, key)
            if value is not None:
                stated[key] = value
        return stated

    def guesses(self) -> dict[str, Any]:
        """Give the settings that would place the answers in the same way without guessing."""
        guesses = self.stated()
        # A generic space that is named holds for every row, and some of these have their own.
        if self.placed.strays.any() and self.placed.settings.coords in GENERIC_SPACES:
            del guesses["coords"]
        return guesses

    # Doubts.

    def as_read(self) -> str:
        """Start a sentence with how the replies were read."""
        used = self.placed.settings
        padding = "" if used.pad == "none" else ", padded"
        return f"Read as {used.coords} ({used.prediction_format}{padding})"

    def rivals(self, tally: Callable[[Answers, Placed], Tallies]) -> Iterator[Rival]:
        """Have the same numbers scored in each other space, order and padding."""
        answers = self.answers
        if not answers.read.any():
            return
        fault = _plain_fault(answers, self.placed)
        account = f"{self.as_read()}, {fault or 'the replies seem to be misplaced'}."
        used = self.placed.settings
        for reading in other_readings(answers, self.given, used, self.samples.fields):
            tallies = tally(reading.answers, reading.placed)
            is_evident = bool(fault) and not _plain_fault(reading.answers, reading.placed)
            yield Rival("coords-mismatch", reading.options, account, tallies, is_evident)

    def impossible_answers(self) -> list[Finding]:
        """Warn if many answers are flipped or outside their image."""
        fault = _plain_fault(self.answers, self.placed)
        if not fault:
            return []
        remedy = "Check --coords, the setting prediction_format, and the image sizes."
        return [warning("coords-mismatch", f"{self.as_read()}, {fault}. {remedy}")]

    def require_sizes(self) -> None:
        """Raise an error if replies in the file's own space cannot be placed for lack of a size."""
        unsized = self.lacks_size & ~self.placed.strays
        if not unsized.any():
            return
        first = int(unsized.argmax())
        truth_in_ratios = self.answers.unit_frame[first]
        verb = "look like" if self._asked_coords == "auto" else "are read as"
        space = self.placed.settings.coords
        remedy = GIVE_SIZES
        advice: list[Advice] = []
        if self.placed.settings.pad != "none":
            space += " of a padded image"
        elif truth_in_ratios:
            remedy += " If they are in 0-1000, say so with --coords 0-1000."
            advice = [{"coords": "0-1000"}, {"coords": "0-100"}]
        else:
            remedy += " If they are in the truth's units, use --coords pixels."
            advice = [{"coords": "pixels"}]

        true_space = "0-1" if truth_in_ratios else "pixels"
        cause = (
            f"the replies {verb} {space} and the truth is in {true_space}, "
            "but the image size is unknown for this row"
        )
        more = int(self.samples_with(unsized).sum()) - 1
        if more:
            cause += f" and {more:,} more"
        where = self.samples.locate(int(self.owners[first]))
        raise RefevalError(cause, where=where, remedy=remedy, worth_trying=advice)

    def notes(self) -> list[Finding]:
        """Tell of replies in another space than their file, and of settings without effect."""
        return [*self._stray_findings(), *_unused_settings(self.placed.settings)]

    def _stray_findings(self) -> list[Finding]:
        placed = self.placed
        samples = self.samples

        def account(rows: Flags) -> str:
            replies = count(int(rows.sum()), "reply is", "replies are")
            return f"{replies} in {placed.stray_coords} among replies in {placed.settings.coords}"

        findings = []
        converted = self.samples_with(placed.strays & ~self.lacks_size)
        if converted.any():
            message = f"{account(converted)}, and read so: {samples.name_some(converted)}."
            findings.append(note("mixed-coords", message, about=samples.numbers[converted]))

        lost = self.samples_with(placed.strays & self.lacks_size)
        if lost.any():
            message = (
                f"{account(lost)}; without an image size, each is unparsed: "
                f"{samples.name_some(lost)}. {GIVE_SIZES}"
            )
            if lost.mean() >= _MANY_UNPLACED:
                findings.append(warning("no-image-size", message, about=samples.numbers[lost]))
            else:
                findings.append(note("no-image-size", message, about=samples.numbers[lost]))
        return findings


def arranged(predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
    """Join a detector's candidates with their scores, and put each size's width first."""
    predictions = with_size_in_order(_with_score_column(predictions))
    return predictions, annotations and with_size_in_order(annotations)


def _with_score_column(predictions: Rows) -> Rows:
    for name in SCORE_COLUMNS:
        scores = predictions.tags.get(find_key(predictions.tags, name), ())
        if any(map(_is_list, first_values(scores))):
            replies = predictions.roles["prediction"]
            scored = like(replies, map(_with_scores, replies, scores))
            return replace(predictions, roles={**predictions.roles, "prediction": scored})
    return predictions


def _is_list(cell: Any) -> bool:
    return isinstance(structure_in(unwrapped(cell)), list)


def _with_scores(reply: Any, scores: Any) -> Any:
    if is_nothing(reply) or scores is ABSENT:
        return reply
    return {"detections": reply, "scores": scores}


def _with_format_of_column(settings: PlaceSettings, column: str) -> PlaceSettings:
    if settings.prediction_format != "auto":
        return settings
    if column == "box_2d":
        return settings.replace(prediction_format="yxyx")
    if names_sizes(column):
        return settings.replace(prediction_format="xywh")
    return settings


def _plain_fault(answers: Answers, placed: Placed) -> str | None:
    """Say what is wrong with many of the placed answers, whatever the truth is."""
    read = int(answers.read.sum())
    faults = {
        "have their corners flipped": placed.flipped,
        "lie outside their image": is_beyond_edge(placed.boxes, answers.sizes),
    }
    for fault, rows in faults.items():
        faulty = int(rows.sum())
        if faulty >= _FEWEST_FAULTY and faulty > _MOST_FAULTY * read:
            return f"{faulty:,} of {count(read, 'answer')} {fault}"
    return None


def _unused_settings(settings: PlaceSettings) -> list[Finding]:
    """Note each setting that belongs to another space than the one that was used."""
    spaces = {"input_size": "pixels", "max_pixels": "qwen2.5-vl", "min_pixels": "qwen2.5-vl"}
    findings = []
    for key, coords in spaces.items():
        is_used = coords in (settings.coords, MIXED_SPACES.get(settings.coords))
        if getattr(settings, key) and not is_used:
            reason = f"it is for --coords {coords}, and coords is {settings.coords}"
            findings.append(unused_setting(key, reason))
    return findings
