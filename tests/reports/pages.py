"""Runs of every task, and what their pages hold."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers import ROOT, cli, page_data

EXAMPLES = ROOT / "examples"
LABELS = EXAMPLES / "voc/VOC2012/SegmentationClass"
TASKS = {
    "box": [EXAMPLES / "boxes.jsonl"],
    "click": [EXAMPLES / "clicks.jsonl", "--coords", "0-1000"],
    "multibox": [EXAMPLES / "sets.jsonl"],
    "point": [EXAMPLES / "points.jsonl"],
    "mask": [EXAMPLES / "masks.jsonl"],
    "caption": [EXAMPLES / "captions.jsonl", "--metrics", "Bleu_1,CIDEr"],
    "semantic": ["-c", ROOT / "configs/semantic.yaml"],
    "fewshot": [EXAMPLES / "episodes.jsonl", "--truth", LABELS],
    "judge": [EXAMPLES / "judge/verdicts.jsonl"],
}


def html_of(*arguments):
    result = cli(*arguments, "--format", "html")
    assert result.exit_code in (0, 3), result.stderr
    return result.stdout


def photo(path, colour="teal", size=(640, 480), **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, **options)
    return path


def turned_photo(path, box, orientation=6):
    """A photograph that is 300 x 400 as a viewer shows it, white but for this red box."""
    upright = Image.new("RGB", (300, 400), "white")
    upright.paste("red", tuple(box))
    exif = Image.Exif()
    exif[0x0112] = orientation
    turns = {
        3: Image.Transpose.ROTATE_180,
        6: Image.Transpose.ROTATE_90,
        8: Image.Transpose.ROTATE_270,
    }
    upright.transpose(turns[orientation]).save(path, exif=exif, quality=95)


def decoded(uri):
    picture = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    return np.array(picture.convert("RGBA")).astype(int)


def colour_name(pixel):
    names = {"red": (255, 0, 0), "lime": (0, 255, 0), "blue": (0, 0, 255), "white": (255,) * 3}
    return next(
        (name for name, rgb in names.items() if np.abs(pixel[:3] - rgb).max() < 40), "other"
    )


class Card:
    """One card of a page's data, with the blocks of all its sides."""

    def __init__(self, data, fields):
        self.data = data
        self.name, _, self.marks, _, self.query, shared, self.sides = fields
        self.blocks = [block for side in self.sides for block in side[-1]] + shared

    def all(self, kind):
        return [block[1:] for block in self.blocks if block[0] == kind]

    @property
    def figures(self):
        return self.all("figure") + [each[1:] for (tiles,) in self.all("tiles") for each in tiles]

    @property
    def photos(self):
        places = [figure[3] for figure in self.figures]
        return [decoded(self.data["pictures"][place]) for place in places if place is not None]

    @property
    def paintings(self):
        drawn = [figure for figure in self.figures if figure[4] is not None]
        return {figure[5]: decoded(self.data["pictures"][figure[4]]) for figure in drawn}

    @property
    def colours(self):
        return [colour_name(pixels[0, 0]) for pixels in self.photos]

    @property
    def notes(self):
        return " ".join(self.data["phrases"][place] for (place,) in self.all("note"))

    @property
    def legend(self):
        return {name: colour for (keys,) in self.all("legend") for colour, name in keys}


def cards_in(html):
    data = page_data(html)
    return {fields[0]: Card(data, fields) for fields in data["cards"]}
