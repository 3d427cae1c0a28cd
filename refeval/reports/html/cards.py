"""A card of the gallery, as the page holds it. gallery.js and card.html.jinja draw these types.

Each is written as a list of its fields, after its type's name if it is a block.
"""

import json
from collections.abc import Callable, Hashable
from typing import Any

import msgspec

from refeval.core.document import Tone, printable_lines
from refeval.reports.samples import in_words
from refeval.tasks import panels

# Ids, queries and questions are cut here, whatever the room.
LONGEST_LINE = 2000
# Before texts are cut to less than this, the checks that passed give way.
_SHORTEST_WITH_PASSES = 200


class _Block(msgspec.Struct, array_like=True, tag=str.lower):
    pass


class Figure(_Block):
    """A frame with a photograph, a painting over that, and shapes over both."""

    width: float
    height: float
    shapes: list[list[float]]
    """Each is 1 for a truth or else 0, and then a box's corners or a point, in pixels."""
    photo: int | None
    """Its place among the page's pictures, as that of `painting` is."""
    painting: int | None
    caption: str
    labels: list[str] = []
    """If the shapes have any, one for each."""


class Tiles(_Block):
    """Small figures side by side."""

    figures: list[Figure]


class Legend(_Block):
    """Colours, each with what it stands for."""

    keys: list[tuple[str, str]]


class Numbers(_Block):
    """Names, each with its figure."""

    values: list[tuple[str, str]]


class Note(_Block):
    """A remark of ours, which a search passes over."""

    phrase: int
    """Its place among the page's phrases, which many cards share."""


class Heading(_Block):
    """Stands for a figure that has a caption and no picture."""

    text: str


class Reply(_Block):
    """A model's raw reply."""

    text: str
    folded: bool


class Texts(_Block):
    """One or more of the sample's texts, under a label."""

    label: str
    texts: list[str]


class Verdict(_Block):
    """A line with a coloured label, and its evidence."""

    label: str
    tone: Tone
    text: str
    evidence: str


Block = Figure | Tiles | Legend | Numbers | Note | Heading | Reply | Texts | Verdict


class Side(msgspec.Struct, array_like=True):
    """What one run made of the sample."""

    run: int
    cause: int
    """Its place among the page's phrases."""
    is_miss: bool
    score: str
    blocks: list[Block]


class Card(msgspec.Struct, array_like=True):
    """One sample."""

    name: str
    row: int
    marks: list[int]
    """The places of the filters' choices that it falls under."""
    image: str
    query: str
    shared: list[Block]
    """What all the sides have in common."""
    sides: list[Side]


class Pool:
    """Texts that the page holds once, and that cards name by their places."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._places: dict[Hashable, int] = {}

    def place(self, text: str) -> int:
        """Give a text's place, adding the text if it is new."""
        return self.place_of(text, lambda: text)

    def place_of(self, key: Hashable, make: Callable[[], str]) -> int:
        """Give the place of the text with this key, making the text if it is new."""
        if key not in self._places:
            self.texts.append(make())
            self._places[key] = len(self.texts) - 1
        return self._places[key]

    def has(self, key: Hashable) -> bool:
        """Tell whether the text with this key has been made."""
        return key in self._places

    def cut_back(self, size: int) -> None:
        """Forget all but the first texts."""
        del self.texts[size:]
        self._places = {key: place for key, place in self._places.items() if place < size}


def as_data(value: Any) -> str:
    """Write a value as JSON that can stand inside a script element, whatever its texts hold."""
    text = json.dumps(msgspec.to_builtins(value), separators=(",", ":"), allow_nan=False)
    # Without `<`, nothing can end the element or open a comment. The rest is ASCII already.
    return text.replace("<", "\\u003c")


def as_text(value: Any, limit: int = LONGEST_LINE) -> str:
    """Write one of a sample's values for a card."""
    return printable_lines(in_words(value, limit))


def text_blocks(panel: panels.Panel, longest_reply: int) -> list[Block]:
    """Turn a panel that is no picture into blocks."""
    match panel:
        case panels.Numbers(values) if values:
            return [Numbers(list(values.items()))]
        case panels.Reply(value, folded) if value is not None:
            return [Reply(as_text(value, longest_reply), folded)]
        case panels.Quote(value, references):
            prediction = as_text("" if value is None else value, longest_reply)
            texts = [as_text(reference, longest_reply) for reference in references]
            return [Texts("prediction", [prediction]), Texts("references", texts)]
        case panels.Verdict(label, tone, text, evidence):
            return [Verdict(label, tone, as_text(text), as_text(evidence, longest_reply))]
    return []


def shortened(card: Card, limit: int) -> Card:
    """Take the middle out of a card's long texts. At the shortest, passes are only counted."""

    def short(block: Block) -> Block:
        if isinstance(block, Reply):
            return Reply(in_words(block.text, limit), block.folded)
        if isinstance(block, Texts):
            return Texts(block.label, [in_words(text, limit) for text in block.texts])
        if isinstance(block, Verdict):
            texts = [in_words(text, limit) for text in (block.text, block.evidence)]
            return Verdict(block.label, block.tone, *texts)
        return block

    def all_short(blocks: list[Block]) -> list[Block]:
        passed = [each for each in blocks if isinstance(each, Verdict) and each.tone == "good"]
        if passed and limit < _SHORTEST_WITH_PASSES:
            blocks = [each for each in blocks if each not in passed]
            blocks.append(Numbers([("checks that pass", str(len(passed)))]))
        return list(map(short, blocks))

    sides = [msgspec.structs.replace(side, blocks=all_short(side.blocks)) for side in card.sides]
    query = in_words(card.query, limit)
    return msgspec.structs.replace(card, query=query, shared=all_short(card.shared), sides=sides)


def with_shared_blocks(card: Card) -> Card:
    """Show once what a card's sides have in common: references, or a photograph without shapes."""
    first, *others = card.sides
    shared: list[Block] = []
    for block in first.blocks if others else ():
        is_bare_photo = isinstance(block, Figure) and not block.shapes and block.painting is None
        # One with a caption is one of several, and heads its own verdicts.
        is_bare_photo &= not getattr(block, "caption", "")
        is_references = isinstance(block, Texts) and block.label == "references"
        may_be_shared = is_bare_photo or is_references or isinstance(block, Note | Legend)
        if may_be_shared and all(block in side.blocks for side in others):
            shared.append(block)
    if not shared:
        return card
    sides = []
    for side in card.sides:
        blocks = [block for block in side.blocks if block not in shared]
        sides.append(msgspec.structs.replace(side, blocks=blocks))
    return msgspec.structs.replace(card, shared=shared, sides=sides)


def pictures_on(card: Card) -> list[int]:
    """List the places of a card's pictures, once for each time that they are drawn."""
    figures: list[Figure] = []
    for block in [*card.shared, *(block for side in card.sides for block in side.blocks)]:
        if isinstance(block, Figure):
            figures.append(block)
        elif isinstance(block, Tiles):
            figures += block.figures
    places = [place for figure in figures for place in (figure.photo, figure.painting)]
    return [place for place in places if place is not None]
