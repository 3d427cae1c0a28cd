"""The gallery: make a card of each sample, and fit the cards into the page.

Where something must give, pictures go first, then hits, and then the middle of long replies.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED
from refeval.core.messages import count
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.reports.html import cards
from refeval.reports.html.cards import Block, Card, Reply, Side, Texts, as_data, as_text
from refeval.reports.html.figures import Illustrator, Shelf
from refeval.reports.selection import Selection, cause_in_words
from refeval.reports.view import PAGE_MB
from refeval.runtime.progress import announce, progress
from refeval.tasks.panels import Panel, Picture, Shape
from refeval.tasks.registry import task_of_run

# So many of the worst cards are written out as HTML too, for a reader without JavaScript.
_STATIC_CARDS = 12
_LONGEST_STATIC_TEXT = 400
# HTML takes about this many times the room of the same card as data.
_HTML_FACTOR = 4
# The cards that the page opens with get their pictures before any other.
_FIRST_SCREENS = 48
# Texts are cut to the longest length between these at which all misses fit.
_LONGEST_REPLY = 20_000
_SHORTEST_REPLY = 24
# That length is searched for on so many cards, and then shortened by this factor until all fit.
_CARDS_TO_ESTIMATE = 500
_SHORTENING = 0.93
_LEAST_CARD_BYTES = 100
# Of more samples than this, only so many times the number that seems to fit are made into cards.
_CARDS_WITHOUT_ESTIMATE = 30_000
_MARGIN = 1.1
# Photographs are as large as the room allows, so that they can be enlarged.
_PHOTO_SIDES = (400, 1280)
# What a photograph takes in the page, for each pixel of the square of its longest side.
_BYTES_PER_PIXEL = 0.14


class Gallery(NamedTuple):
    """What the template needs to write the gallery."""

    data: str
    """All that gallery.js reads, as JSON."""
    worst: list[Card]
    phrases: Sequence[str]
    pictures: Sequence[str]
    runs: list[str]
    score: tuple[str, str]
    """The name of a sample's score, and its highest value."""
    total: int
    remarks: list[str]
    has_shapes: bool


class _Painter:
    """Makes one run's side of each card."""

    def __init__(self, number: int, run: Run, shelf: Shelf) -> None:
        self.number = number
        self.run = run
        self.task = task_of_run(run).for_pictures(run.outcomes.samples)
        self.metric = self.task.sample_metric(run.headline)
        self.illustrator = Illustrator(run, self.task, shelf)
        self._shelf = shelf

    def outcomes(self, rows: Indices) -> list[Outcome | None]:
        """Give the outcomes in these rows, and None where the run lacks the sample."""
        present = iter(self.run.outcomes.take(rows[rows != UNPAIRED]))
        return [None if row == UNPAIRED else next(present) for row in rows.tolist()]

    def pictures(self, outcome: Outcome | None) -> list[Picture]:
        """List the pictures that a sample's card could have."""
        panels = self.task.panels(self.run, outcome) if outcome else []
        return [panel for panel in panels if isinstance(panel, Picture)]

    def side(self, outcome: Outcome, others: Sequence[Shape]) -> Side:
        """Make the side of one sample, with new pictures if the shelf has room for them."""
        blocks: list[Block] = []
        for panel in self.task.panels(self.run, outcome):
            blocks += self._blocks(panel, outcome, others)
        error = (outcome.reading or {}).get("error") or outcome.tags.get("error")
        if error:
            blocks.append(Texts("error", [as_text(error)]))
        cause = self._shelf.phrases.place(cause_in_words(self.task, outcome.cause))
        return Side(self.number, cause, bool(outcome.cause), self._score(outcome), blocks)

    def _blocks(self, panel: Panel, outcome: Outcome, others: Sequence[Shape]) -> list[Block]:
        if not isinstance(panel, Picture):
            return cards.text_blocks(panel, _LONGEST_REPLY)
        if not (panel.paint and self._shelf.photo_side):
            return self.illustrator.blocks(panel, None, others)
        try:
            [found] = self.pictures(self.illustrator.with_scored_files(outcome))
            maps = found.paint() if found.paint else None
        except (RefevalError, ValueError) as error:  # A report never fails for a picture.
            return [
                *self.illustrator.blocks(panel, None, others),
                self.illustrator.not_drawn(outcome.id, error),
            ]
        return self.illustrator.blocks(panel, maps, others)

    def _score(self, outcome: Outcome) -> str:
        if outcome.score is None:
            return ""
        if self.metric.scale == 1:
            return f"{outcome.score:.3g}"
        return f"{outcome.score * self.metric.scale:.1f}"


class _Deck:
    """The cards of a selection, by their places in it, and the room that the page has left."""

    def __init__(self, selection: Selection, room: int) -> None:
        self.selection = selection
        self.room = room
        self.shelf = Shelf()
        self.painters = [_Painter(*each, self.shelf) for each in enumerate(selection.runs)]
        self.marks = _marks(selection)
        self.cards: dict[int, Card] = {}
        self.longest_reply = _LONGEST_REPLY
        self.lack_pictures = 0

        # A run of millions is not turned into cards to find out how few of them fit.
        order = _by_priority(selection, max(room // _LEAST_CARD_BYTES, 1))
        if len(order) > _CARDS_WITHOUT_ESTIMATE:
            self._load(order[:: len(order) // _CARDS_TO_ESTIMATE])
            shortest = [cards.shortened(self.card(place), _SHORTEST_REPLY) for place in self.order]
            order = order[: int(_MARGIN * room * len(shortest) / _size(shortest))]
        self._load(order)

    def _load(self, order: list[int]) -> None:
        """Take the samples at these places, and find their pictures."""
        self.order = order
        of_each_run = []
        self._could_show = dict.fromkeys(self.order, 0)
        self._photo_files: set[Path] = set()
        for painter, rows in zip(self.painters, self.selection.rows, strict=True):
            outcomes = painter.outcomes(rows[self.order])
            of_each_run.append(outcomes)
            self._look_for_pictures(painter, outcomes)
        self._outcomes = dict(zip(self.order, zip(*of_each_run, strict=True), strict=True))

    def _look_for_pictures(self, painter: _Painter, outcomes: Sequence[Outcome | None]) -> None:
        of_each_card = list(map(painter.pictures, outcomes))
        painter.illustrator.look_for(picture for each in of_each_card for picture in each)
        for place, pictures in zip(self.order, of_each_card, strict=True):
            files = set(filter(None, map(painter.illustrator.file_of, pictures)))
            self._photo_files |= files
            self._could_show[place] |= bool(files) or any(each.paint for each in pictures)

    def card(self, place: int) -> Card:
        """Make the card of the sample at this place in the selection."""
        pairs = zip(self.painters, self._outcomes[place], strict=True)
        present = [(painter, outcome) for painter, outcome in pairs if outcome]
        outcomes = [outcome for _, outcome in present]
        shapes: list[Shape] = []
        for painter, outcome in present if len(present) > 1 else ():
            shapes += [shape for picture in painter.pictures(outcome) for shape in picture.shapes]
        card = Card(
            name=as_text(self.selection.names[place]),
            row=int(self.selection.rows[0][place]),
            marks=list(self.marks[place]),
            image=as_text(next((each.image for each in outcomes if each.image), "")),
            query=as_text(next((each.query for each in outcomes if each.query), "")),
            shared=[],
            sides=[painter.side(outcome, shapes) for painter, outcome in present],
        )
        return cards.with_shared_blocks(card)

    def add_texts(self) -> None:
        """Add the cards without pictures: all misses, cut if need be, and the hits that fit."""
        misses = [place for place in self.order if self.selection.is_miss[place]]
        whole = {place: self.card(place) for place in misses}
        worst = [
            cards.shortened(card, _LONGEST_STATIC_TEXT)
            for card in map(self.card, self.order[:_STATIC_CARDS])
        ]
        self.room -= _HTML_FACTOR * _size(worst) + _size(self.shelf.phrases.texts)

        fitted = whole
        size = _size(list(whole.values()))
        few = list(whole.values())[:: len(whole) // _CARDS_TO_ESTIMATE + 1]
        while size > self.room and self.longest_reply > _SHORTEST_REPLY:
            limit = self.longest_reply = max(int(self.longest_reply * _SHORTENING), _SHORTEST_REPLY)
            size = (
                _size([cards.shortened(card, limit) for card in few])
                * len(whole)
                // max(len(few), 1)
            )
            if size <= self.room or limit == _SHORTEST_REPLY:
                fitted = {place: cards.shortened(card, limit) for place, card in whole.items()}
                size = _size(list(fitted.values()))
        for place in misses:
            if not self._add(place, fitted[place]):
                return
        if self.longest_reply < _LONGEST_REPLY:
            return
        for place in self.order:
            phrases = len(self.shelf.phrases.texts)
            if place not in whole and not self._add(place, self.card(place), phrases):
                return

    def add_pictures(self) -> None:
        """Make the cards again with their pictures, for as long as there is room."""
        wanting = [place for place in self.order if place in self.cards and self._could_show[place]]
        if len(self.cards) < len(self.marks) or self.longest_reply < _LONGEST_REPLY:
            self.lack_pictures = len(wanting)
            return
        photos = len(self._photo_files) + _STATIC_CARDS * len(self.painters)
        side = math.sqrt(max(self.room, 0) / photos / _BYTES_PER_PIXEL)
        self.shelf.photo_side = int(np.clip(side, *_PHOTO_SIDES))

        with progress("Drawing", len(wanting), "sample") as advance:
            for place in wanting:
                had_room = bool(self.shelf.photo_side)
                if not self._illustrate(place):
                    self.shelf.photo_side = 0
                    had_room = False
                self.lack_pictures += not (had_room or cards.pictures_on(self.cards[place]))
                advance(1)

    def _illustrate(self, place: int) -> bool:
        """Put a card with its pictures in place of the one without, if that fits."""
        pictures = self.shelf.pictures
        known = len(pictures.texts)
        phrases = len(self.shelf.phrases.texts)
        card = self.card(place)
        added = pictures.texts[known:]
        if place < _STATIC_CARDS:
            added += [pictures.texts[each] for each in cards.pictures_on(card)]
        if self._add(place, card, phrases, _size(added) - _size(self.cards[place])):
            return True
        pictures.cut_back(known)
        return False

    def _add(self, place: int, card: Card, phrases: int | None = None, more: int = 0) -> bool:
        """Add a card if it fits, with the phrases that are new since there were so many."""
        size = _size(card) + more
        if phrases is not None and phrases < len(self.shelf.phrases.texts):
            size += _size(self.shelf.phrases.texts[phrases:])
        if size > self.room:
            return False
        self.room -= size
        self.cards[place] = card
        return True


def make_gallery(selection: Selection, room: int, page_mb: float) -> Gallery:
    """Make the gallery of a selection, in at most `room` bytes of a page of `page_mb`."""
    filters = []
    for facet in selection.facets:
        filters.append([facet.key, as_text(facet.label), list(map(as_text, facet.choices))])
    deck = _Deck(selection, room - _size(filters))
    deck.room -= _size(_tally_of_marks(deck, range(len(deck.marks))))
    deck.add_texts()
    deck.add_pictures()

    kept = [deck.cards[place] for place in sorted(deck.cards)]
    metric = deck.painters[0].metric
    runs = [as_text(run.name) for run in selection.runs]
    score = (metric.name, f"{metric.highest * metric.scale:g}")
    left_out = [place for place in range(len(deck.marks)) if place not in deck.cards]
    data = {
        "runs": runs,
        "score": score,
        "filters": filters,
        "cards": kept,
        "leftOut": _tally_of_marks(deck, left_out),
        "phrases": deck.shelf.phrases.texts,
        "pictures": deck.shelf.pictures.texts,
    }
    remarks = list(dict.fromkeys(_remarks(deck, page_mb)))
    for remark in remarks:
        announce(remark)
    figures = [
        block for card in kept[:_FIRST_SCREENS] for side in card.sides for block in side.blocks
    ]
    shapes = [shape for block in figures for shape in getattr(block, "shapes", ())]
    return Gallery(
        data=as_data(data),
        worst=[cards.shortened(card, _LONGEST_STATIC_TEXT) for card in kept[:_STATIC_CARDS]],
        phrases=deck.shelf.phrases.texts,
        pictures=deck.shelf.pictures.texts,
        runs=runs,
        score=score,
        total=len(deck.marks),
        remarks=remarks,
        has_shapes=any(shape[0] for shape in shapes),
    )


def _size(value: Any) -> int:
    return len(as_data(value)) + len(",")


def _marks(selection: Selection) -> list[tuple[int, ...]]:
    """List for each sample the filters' choices that it falls under, counted across the filters."""
    marks: list[tuple[int, ...]] = [()] * len(selection.names)
    choices = [places for facet in selection.facets for places in facet.choices.values()]
    for number, places in enumerate(choices):
        # Samples with the same marks share one tuple, which matters among a million.
        extended: dict[tuple[int, ...], tuple[int, ...]] = {}
        for place in places.tolist():
            marks[place] = extended.setdefault(marks[place], (*marks[place], number))
    return marks


def _tally_of_marks(deck: _Deck, places: Sequence[int]) -> list[tuple[tuple[int, ...], int]]:
    """Count samples by their marks. The filters count those that the page has no room for too."""
    return list(Counter(deck.marks[place] for place in places).items())


def _by_priority(selection: Selection, most: int) -> list[int]:
    """List the first `most` places: the first screens, the misses' kinds in turn, then hits."""
    queues = []
    for places in selection.kinds.rows_by_name().values():
        queues.append(places[selection.is_miss[places]][:most].tolist())
    in_turn = [place for turn in zip_longest(*queues) for place in turn if place is not None]
    first = range(min(len(selection.names), most))
    return list(dict.fromkeys([*first[:_FIRST_SCREENS], *in_turn, *first]))[:most]


def _remarks(deck: _Deck, page_mb: float) -> Iterator[str]:
    """Say what the page lacks, and how to get it."""
    is_left_out = np.ones(len(deck.marks), dtype=bool)
    is_left_out[list(deck.cards)] = False
    misses = int((is_left_out & deck.selection.is_miss).sum())
    hits = int(is_left_out.sum()) - misses

    lacking = []
    if deck.lack_pictures:
        lacking.append(f"the pictures of {count(deck.lack_pictures, 'sample')}")
    if hits:
        noun = "hit" if deck.painters[0].task.has_hits else "best-scored sample"
        lacking.append(count(hits, noun))
    if deck.longest_reply < _LONGEST_REPLY:
        lacking.append(f"the middle of texts over {deck.longest_reply:,} characters")
    if misses:
        is_comparison = len(deck.painters) > 1
        lacking.append(
            count(misses, "changed sample") if is_comparison else count(misses, "miss", "misses")
        )
    if lacking:
        yield (
            f"To stay under {page_mb:g} MB, this page leaves out {', and '.join(lacking)}. "
            "The filters still count all samples. For the rest, choose fewer with --only or "
            f"--where, allow more with --set page_mb={max(5 * page_mb, PAGE_MB):g}, "
            "or use --export csv."
        )
    elif any(map(_has_cut_text, deck.cards.values())):
        yield f"Texts over {_LONGEST_REPLY:,} characters lack their middle. --id shows it."

    for painter in deck.painters:
        yield from painter.illustrator.remarks()


def _has_cut_text(card: Card) -> bool:
    texts: list[str] = []
    for block in (block for side in card.sides for block in side.blocks):
        texts += [block.text] if isinstance(block, Reply) else getattr(block, "texts", [])
    return any(len(text) > _LONGEST_REPLY for text in texts)
