"""The gallery: choose the samples, and turn the task's panels for each into a card.

Pictures become data URIs. One that cannot be had is left out; a report never fails for it.
"""

import base64
import io
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.formats.images import image_if_any, image_key, is_image_name
from refeval.reports.samples import in_words, worst_first
from refeval.runtime.progress import announce
from refeval.scoring.slices import slice_columns
from refeval.tasks.panels import LONGEST_SIDE, Maps, Picture, Quote, Region, Reply, Shape, Verdict
from refeval.tasks.protocol import Task
from refeval.tasks.registry import task_of_run

MOST_CARDS = 240
# A page of this size still opens at once, and passes as a mail's attachment.
_MOST_BYTES = 7_000_000
_LONGEST_REPLY = 1500
_LONGEST_LINE = 500
_MOST_REFERENCES = 8
_BACKGROUND = "#eef1f4"
# Without an image or a size, shapes are drawn on a frame at least as large as this.
_BLANK_WIDTH = 640
_BLANK_HEIGHT = 480
# That frame grows to hold an answer, unless it is so many times further out than the truth.
_FAR_OUT = 3


class Photo(NamedTuple):
    """An image for the page, with its size before it was reduced."""

    uri: str
    size: tuple[int, int]


class Frame(NamedTuple):
    """Shapes in pixels, on a photo or on a blank frame."""

    size: tuple[float, float]
    shapes: Sequence[Shape]
    photo: Photo | None
    tint: str | None
    """The data URI of a region that lies over the photo."""


class PaintedMaps(NamedTuple):
    """A `Maps` panel, with each map as a data URI."""

    uris: dict[str, str]
    legend: dict[str, str]


class Card(NamedTuple):
    """One sample, ready for the template. Its figures go above the query, its texts below."""

    id: str
    cause: str
    is_miss: bool
    score: str
    slices: list[str]
    figures: list[Photo | Frame | PaintedMaps]
    query: str
    error: str
    texts: list[Reply | Quote | Verdict]

    @property
    def has_photo(self) -> bool:
        """Whether the sample's image was found."""
        for figure in self.figures:
            if isinstance(figure, Photo) or (isinstance(figure, Frame) and figure.photo):
                return True
        return False

    def has(self, figure_type: type) -> bool:
        """Tell whether one of its figures is of this type."""
        return any(isinstance(figure, figure_type) for figure in self.figures)


class Gallery(NamedTuple):
    """The cards, and what the page says above them."""

    cards: list[Card]
    total: int
    lacks_pictures: bool
    has_shapes: bool


def make_gallery(run: Run, image_folders: Sequence[Path]) -> Gallery:
    """Make as many cards as fit. The last folder is beside the rows; any other is the user's."""
    task = task_of_run(run)
    photos = _Photos(image_folders)
    columns = slice_columns(task, run.outcomes.samples, (), list(run.slices))

    cards = []
    size = 0
    for row in _chosen_rows(run):
        slices = []
        for field, column in columns.items():
            slices.append(f"{field}: {in_words(column.names[int(column.codes[row])], 80)}")
        card = _card(task, run, run.outcomes[row], slices, photos)
        size += len(str(card))
        if size > _MOST_BYTES:
            break
        cards.append(card)

    has_photos = any(card.has_photo for card in cards)
    if len(image_folders) > 1 and not has_photos:
        announce(
            f"No picture in {image_folders[0]} has the name of a sample's image, "
            "so the gallery has none."
        )
    has_maps = any(card.has(PaintedMaps) for card in cards)
    has_shapes = any(card.has(Frame) for card in cards)
    return Gallery(cards, len(run.outcomes), not (has_photos or has_maps), has_shapes)


def _chosen_rows(run: Run) -> list[int]:
    """Let the causes take turns, so that each is there. Within each, the worst come first."""
    ranked = worst_first(run)
    ranks_by_cause = run.outcomes.causes.take(ranked).rows_by_name()
    queues = []
    for cause in sorted(ranks_by_cause, key=lambda cause: ranks_by_cause[cause][0]):
        ranks = ranks_by_cause[cause]
        if cause is None:  # Of the hits, a range from worst to best says more than the worst alone.
            step = len(ranks) * len(ranks_by_cause) // MOST_CARDS + 1
            ranks = ranks[::step]
        queues.append(ranked[ranks[:MOST_CARDS]].tolist())

    rows: list[int] = []
    for turn in zip_longest(*queues):
        rows += [row for row in turn if row is not None]
    return rows[:MOST_CARDS]


class _Photos:
    """Finds a sample's image: by its path from each folder, or by its name in the user's folder."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def find(self, name: str | None) -> Photo | None:
        if not name:
            return None
        paths = [folder / name for folder in self._folders]
        if image_key(name) in self._by_key:
            paths.append(self._by_key[image_key(name)])
        for path in paths:
            picture = image_if_any(path)
            if picture:
                size = picture.size
                picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                return Photo(_data_uri(picture, "jpeg"), size)
        return None

    @cached_property
    def _by_key(self) -> dict[str, Path]:
        files = []
        for users_folder in self._folders[:-1]:
            for place, _, names in os.walk(users_folder):
                files += [Path(place, name) for name in names if is_image_name(name)]
        # A photograph is a JPEG, and its label a PNG of the same name. So JPEGs go last, and win.
        files.sort(key=lambda file: ".jp" in file.name.lower())
        return {image_key(file.name): file for file in files}


def _card(task: Task, run: Run, outcome: Outcome, slices: list[str], photos: _Photos) -> Card:
    figures: list[Photo | Frame | PaintedMaps] = []
    texts = []
    for panel in task.panels(run, outcome):
        if isinstance(panel, Picture):
            photo = photos.find(panel.image)
            if panel.shapes or panel.region:
                figures.append(_frame(panel, photo))
            elif photo:
                figures.append(photo)
        elif isinstance(panel, Maps):
            uris = {name: _painted(regions) for name, regions in panel.maps.items()}
            figures.append(PaintedMaps(uris, dict(panel.legend)))
        else:
            texts.append(_shortened(panel))

    error = (outcome.reading or {}).get("error") or outcome.tags.get("error") or ""
    return Card(
        id=in_words(outcome.id, 200),
        cause=(outcome.cause or "scored").replace("-", " "),
        is_miss=bool(outcome.cause),
        score=_score(task, run, outcome),
        slices=slices,
        figures=figures,
        query=in_words(outcome.query or "", _LONGEST_LINE),
        error=in_words(error, _LONGEST_LINE),
        texts=texts,
    )


def _score(task: Task, run: Run, outcome: Outcome) -> str:
    """Write a sample's own score on the headline's scale."""
    if outcome.score is None:
        return ""
    scale = next(metric.scale for metric in task.metrics if metric.name == run.headline)
    if scale == 1:
        return f"{outcome.score:.3g}"
    return f"{outcome.score * scale:.1f}"


def _shortened(panel: Reply | Quote | Verdict) -> Reply | Quote | Verdict:
    """Turn the values of a panel into texts of a length that suits a card."""
    if isinstance(panel, Reply):
        return panel._replace(value=in_words(panel.value, _LONGEST_REPLY))
    if isinstance(panel, Quote):
        references = [in_words(text, _LONGEST_LINE) for text in panel.references[:_MOST_REFERENCES]]
        return Quote(in_words(panel.value, _LONGEST_REPLY), references)
    text = in_words(panel.text, _LONGEST_LINE)
    return panel._replace(text=text, evidence=in_words(panel.evidence, _LONGEST_LINE))


def _frame(picture: Picture, photo: Photo | None) -> Frame:
    size = picture.size
    if size is None:
        size = photo.size if photo else _blank_size(picture.shapes)
    shapes = []
    for shape in picture.shapes:
        if shape.in_ratios:
            pixels = [number * size[axis % 2] for axis, number in enumerate(shape.numbers)]
            shape = Shape(pixels, shape.is_truth)
        shapes.append(shape)
    tint = _painted([picture.region], transparency=0) if picture.region else None
    return Frame(size, shapes, photo, tint)


def _blank_size(shapes: Sequence[Shape]) -> tuple[float, float]:
    """Choose a frame that holds the truth, and each answer that is not far out."""
    true_reach = max((max(shape.numbers) for shape in shapes if shape.is_truth), default=np.inf)
    width: float = _BLANK_WIDTH
    height: float = _BLANK_HEIGHT
    for shape in shapes:
        if max(shape.numbers) < _FAR_OUT * true_reach:
            width = max(width, shape.numbers[-2])
            height = max(height, shape.numbers[-1])
    return width, height


def _painted(regions: Sequence[Region], **options: int) -> str:
    indices = np.zeros(regions[0].pixels.shape, dtype=np.uint8)
    palette = list(ImageColor.getrgb(_BACKGROUND))
    colours = list(dict.fromkeys(region.colour for region in regions))
    for colour in colours:
        palette += ImageColor.getrgb(colour)
    for region in regions:
        indices[region.pixels] = colours.index(region.colour) + 1
    picture = Image.fromarray(indices)
    picture.putpalette(palette)
    return _data_uri(picture, "png", **options)


def _data_uri(picture: Image.Image, kind: str, **options: int) -> str:
    file = io.BytesIO()
    picture.save(file, kind, quality=72, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
