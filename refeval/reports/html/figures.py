"""Turn a task's Picture into figures: choose the frame, and lay the photograph under the shapes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refeval.core.errors import RefevalError
from refeval.core.messages import count, first_few
from refeval.core.run import Run
from refeval.core.samples import IN_MEMORY, Outcome
from refeval.formats.images import Frame, image_frame, names_pixel_file
from refeval.reports.html.cards import Block, Figure, Heading, Legend, Note, Pool, Tiles, as_text
from refeval.reports.html.photos import Photo, PhotoFinder
from refeval.reports.html.pictures import painting_uri, photo_uri
from refeval.scoring.run_files import PUT_IT_BACK, NotAsScoredError, find_scored
from refeval.tasks.panels import Maps, Picture, Shape
from refeval.tasks.protocol import Task

Size = tuple[float, float]

# Without an image or a size, shapes are drawn on a frame at least as large as this.
_BLANK_SIZE = (640.0, 480.0)
# That frame grows to hold an answer, unless it is so many times further out than the truth.
_FAR_OUT = 3
_MARGIN = 1.04
# No browser draws a coordinate beyond this.
_FURTHEST = 1e7
# Two scripts may round a size differently.
_SAME_SIZE_PIXELS = 1
# Decoding more would take seconds and gigabytes. A JPEG is decoded at an eighth of its size.
_MOST_PIXELS = 50_000_000
_LONGEST_NAME = 200


class Shelf:
    """The phrases and pictures of one page, and whether it still has room for pictures."""

    def __init__(self) -> None:
        self.phrases = Pool()
        self.pictures = Pool()
        self.photo_side = 0
        """The longest side of a photograph that is added. With 0, no picture is added."""

    def note(self, text: str) -> Note:
        """Make a remark on a card."""
        return Note(self.phrases.place(as_text(text)))


class _Layout(NamedTuple):
    size: Size
    upright: bool = True
    remark: str = ""
    is_guessed: bool = False


class Illustrator:
    """Makes the figures of one run's samples, and keeps what went wrong with their pictures."""

    def __init__(self, run: Run, task: Task, shelf: Shelf) -> None:
        self._run = run
        self._shelf = shelf
        self._scored = set(task.scored_files(run.outcomes))
        self._finder = PhotoFinder(run.files, self._scored)
        self._reads_files = task.reads_files
        self._photos: dict[str, Photo] = {}
        self._frame_of = cache(image_frame)
        self._troubles: dict[str, dict[str, str]] = defaultdict(dict)
        """For each kind of trouble, the names that have it, each with its account."""

    def look_for(self, pictures: Iterable[Picture]) -> None:
        """Find the files of all these pictures at once, as two of them may claim one file."""
        names = dict.fromkeys(filter(None, self._run.outcomes.samples.images), False)
        names |= {picture.image: picture.is_exact for picture in pictures if picture.image}
        self._photos = self._finder.find_all(names)

    def file_of(self, picture: Picture) -> Path | None:
        """Give the file that was found for a picture."""
        return self._photos[picture.image].file if picture.image else None

    def with_scored_files(self, outcome: Outcome) -> Outcome:
        """Point an outcome at its files as they were scored, or raise a RefevalError."""
        if IN_MEMORY in (outcome.prediction, outcome.truth):
            raise RefevalError("it was scored from arrays in memory, which a run does not keep")
        if self._reads_files and names_pixel_file(outcome.truth):
            outcome = replace(outcome, truth=str(find_scored(self._run.files, str(outcome.truth))))
        if (
            self._reads_files
            and outcome.status == "scored"
            and names_pixel_file(outcome.prediction)
        ):
            file = find_scored(self._run.files, str(outcome.prediction))
            outcome = replace(outcome, prediction=str(file))
        return outcome

    def not_drawn(self, name: str, error: Exception) -> Note:
        """Note why a sample's pixels cannot be drawn."""
        kind = "changed" if PUT_IT_BACK in str(error) else "undrawn"
        self._troubles[kind][name] = str(error)
        return self._shelf.note(f"Not drawn: {error}")

    def blocks(self, picture: Picture, maps: Maps | None, others: Sequence[Shape]) -> list[Block]:
        """Make a picture's figure or tiles, with its legend and any remarks.

        A frame that is a guess also holds the `others`, which the card's other sides draw.
        """
        file = self.file_of(picture)
        frame = self._frame_of(file) if file else None
        layout = _layout(picture, frame, picture.size or (maps.size if maps else None), others)
        photo, problem = self._photo(picture, frame, upright=layout.upright)
        width, height = map(_short, layout.size)
        shapes = [_in_pixels(shape, layout.size) for shape in picture.shapes]
        figure = Figure(width, height, shapes, photo, None, picture.caption)
        if any(shape.label for shape in picture.shapes):
            figure.labels = [shape.label for shape in picture.shapes]

        blocks: list[Block] = []
        if maps:
            blocks += [self._painted(figure, maps), Legend(list(maps.legend))]
        elif photo is not None or (shapes and not picture.paint):
            blocks.append(figure)
        remarks = [problem]
        if blocks and (shapes or maps):
            remarks.append(layout.remark)
        if blocks and any(_is_outside(shape[1:], layout.size) for shape in shapes):
            whole = "frame" if layout.is_guessed else "image"
            remarks.append(f"The prediction lies outside the {whole}.")
        if picture.caption and not blocks:
            blocks.append(Heading(picture.caption))
        return [*blocks, *map(self._shelf.note, filter(None, remarks))]

    def _painted(self, figure: Figure, maps: Maps) -> Block:
        figures = []
        for name, painting in maps.paintings.items():
            place = self._shelf.pictures.place(painting_uri(painting))
            if len(maps.paintings) == 1:
                return Figure(figure.width, figure.height, figure.shapes, figure.photo, place, "")
            figures.append(Figure(figure.width, figure.height, [], None, place, name))
        if figure.photo is not None:
            figures.insert(0, Figure(figure.width, figure.height, [], figure.photo, None, "image"))
        return Tiles(figures)

    def _photo(
        self, picture: Picture, frame: Frame | None, *, upright: bool
    ) -> tuple[int | None, str]:
        """Give the place of a picture's photograph, or else what the card should say."""
        if not picture.image:
            return None, ""
        name = picture.image
        file, problem, remark = self._photos[name]
        if problem == "absent" and name in self._run.files.checksums:
            return None, self._trouble("moved", name, f"{name} is no longer there")
        if problem == "ambiguous":
            return None, self._trouble(problem, name, remark)
        if problem or not file:
            self._troubles[problem or "absent"][name] = name[-_LONGEST_NAME:]
            return None, ""
        if name in self._troubles["broken"]:
            return None, f"No picture: {self._troubles['broken'][name]}."

        key = (file, upright, picture.crop)
        if not (self._shelf.photo_side or self._shelf.pictures.has(key)):
            return None, ""
        try:
            if name in self._run.files.checksums:
                find_scored(self._run.files, name, [file])
            _require_modest(file, frame)
            side = self._shelf.photo_side
            make = partial(photo_uri, file, side, upright=upright, crop=picture.crop)
            return self._shelf.pictures.place_of(key, make), ""
        except NotAsScoredError as error:
            self._troubles["changed"][name] = str(error)
            return None, f"No picture: {error}"
        except ValueError as error:
            return None, self._trouble("broken", name, f"{file.name}: {error}")

    def _trouble(self, kind: str, name: str, account: str) -> str:
        self._troubles[kind][name] = account.rstrip(".")
        return f"No picture: {account.rstrip('.')}."

    def remarks(self) -> list[str]:
        """Say, for the whole page, which pictures are lacking and what to do about it."""
        remarks = []
        for kind, accounts in self._troubles.items():
            if not accounts:
                continue
            images = count(len(accounts), "image")
            first = next(iter(accounts.values()))
            sentences = {
                "absent": self._absent(accounts.values()),
                "address": f"The page loads nothing, and lacks {images} given as a URL. "
                "Save them as files, and give their folder with --images DIR.",
                "ambiguous": f"It is unclear which file is meant for {images}: {first}. "
                "Give --images the folder that holds the right ones.",
                "broken": f"{images} cannot be drawn. The first is {first}.",
                "moved": f"Of the images that were scored, {len(accounts):,} cannot be found: "
                f"{first}. Give their folder with --images DIR.",
                "changed": f"The files of {count(len(accounts), 'sample')} are not as they were "
                f"scored, and are not drawn. The first is {first}",
                "undrawn": f"The pixels of {count(len(accounts), 'sample')} cannot be drawn. "
                f"For the first: {first.rstrip('.')}.",
            }
            remarks.append(sentences[kind])
        if not self._photos and self._finder.image_folders:
            remarks.append("The samples name no image. Name its column with --field image=COLUMN.")
        if self._scored and self._run.files.opened_in and not self._run.files.saved_in:
            remarks.append(
                f"{self._run.name} was saved without checksums, so its pictures may not be those "
                "that were scored. Scoring its predictions again adds them."
            )
        return remarks

    def _absent(self, names: Iterable[str]) -> str:
        folders = " or ".join(map(str, self._finder.image_folders))
        if not folders and self._run.files.image_folders:
            gone = self._run.files.image_folders[0]
            return f"The folder {gone} is no longer there. Give its new place with --images DIR."
        if not folders and not any(photo.file for photo in self._photos.values()):
            return "The photographs are not at hand; --images DIR adds them."
        if not folders:
            return f"There is no file {first_few(names, 3)}. --images DIR finds one by its name."
        listed = list(names)
        if len(listed) == 1:
            return f"No picture in {folders} has the name {listed[0]}."
        return f"No picture in {folders} has any of {len(listed):,} names: {first_few(listed, 3)}."


def _require_modest(file: Path, frame: Frame | None) -> None:
    is_jpeg = file.suffix.lower() in (".jpg", ".jpeg")
    if frame and frame.width * frame.height > _MOST_PIXELS and not is_jpeg:
        raise ValueError(f"at {frame.width} x {frame.height} it is too large to draw")


# The frame.


def _layout(
    picture: Picture, frame: Frame | None, size: Size | None, others: Sequence[Shape]
) -> _Layout:
    """Choose the frame that the shapes are in, and whether the photograph is turned to fit it."""
    if frame is None:
        if size:
            return _Layout(size)
        remark = "The image's size is not known, so this frame is a guess."
        return _Layout(_blank_size([*picture.shapes, *others]), remark=remark, is_guessed=True)

    stored = (float(frame.width), float(frame.height))
    shown = stored[::-1] if frame.is_on_its_side else stored
    if size is None:
        if picture.crop:
            left, top, right, bottom = picture.crop
            return _Layout((shown[0] * (right - left), shown[1] * (bottom - top)))
        if not (frame.is_on_its_side and any(not shape.in_ratios for shape in picture.shapes)):
            return _Layout(shown)
        if _holds_truth(stored, picture.shapes) and not _holds_truth(shown, picture.shapes):
            return _Layout(stored, upright=False)
        remark = "Turned as its EXIF says. If the boxes are on the stored pixels, give their size."
        return _Layout(shown, remark=remark)

    # A size that was taken from the stored pixels says that the shapes are on those.
    upright = _distortion(size, shown) <= _distortion(size, stored)
    actual = shown if upright else stored
    if np.abs(np.subtract(size, actual)).max() <= _SAME_SIZE_PIXELS:
        return _Layout(size, upright)
    sizes = [f"{width:g} x {height:g}" for width, height in (actual, size)]
    return _Layout(size, upright, "The picture is {}, and was scaled to {}.".format(*sizes))


def _distortion(size: Size, other: Size) -> float:
    return abs(math.log((size[0] * other[1]) / (size[1] * other[0])))


def _holds_truth(size: Size, shapes: Sequence[Shape]) -> bool:
    corners = [shape.numbers[-2:] for shape in shapes if shape.is_truth and not shape.in_ratios]
    return all(x <= size[0] + 1 and y <= size[1] + 1 for x, y in corners)


def _blank_size(shapes: Sequence[Shape]) -> Size:
    """Choose a frame that holds the truth, and each answer that is not far out."""
    true_reach = max((max(shape.numbers) for shape in shapes if shape.is_truth), default=_FURTHEST)
    width, height = _BLANK_SIZE
    for shape in shapes:
        if max(shape.numbers) < _FAR_OUT * true_reach:
            width = max(width, _MARGIN * shape.numbers[-2])
            height = max(height, _MARGIN * shape.numbers[-1])
    return width, height


def _in_pixels(shape: Shape, size: Size) -> list[float]:
    numbers = shape.numbers
    if shape.in_ratios:
        numbers = [number * size[axis % 2] for axis, number in enumerate(numbers)]
    return [int(shape.is_truth), *map(_short, numbers)]


def _short(number: float) -> float:
    """Round a coordinate, so that it takes little room."""
    rounded = round(min(_FURTHEST, max(-_FURTHEST, float(number))), 1)
    return int(rounded) if rounded.is_integer() else rounded


def _is_outside(numbers: Sequence[float], size: Size) -> bool:
    return numbers[0] > size[0] + 1 or numbers[1] > size[1] + 1 or min(numbers[-2:]) < 0
