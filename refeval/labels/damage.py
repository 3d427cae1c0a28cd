"""Name the damage in one label, and the damage that only a sample of a folder's labels shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np

from refeval.core.messages import first_few
from refeval.datasets import voc
from refeval.formats.labels.label import (
    VOC_LEGEND,
    VOC_PALETTE,
    VOID,
    Form,
    InstancesError,
    Label,
    LabelError,
    UnknownColoursError,
)
from refeval.formats.labels.reader import read_label
from refeval.formats.pixels import Pixels, histogram

# The most labels that are read to judge a folder. They are read twice, so more would delay every
# repair, and damage that a whole folder shares shows in far fewer.
_SAMPLE_SIZE = 100
# With fewer labels, classes could be 1, then 1 and 2, and so on by chance.
_MIN_INSTANCE_LABELS = 4
# A set of one or two classes is numbered like instances, so some label must count this high.
_MIN_HIGHEST_INSTANCE = 3
# Fewer labels with unknown colours are stray files, and no reason to doubt the rest.
_MIN_UNKNOWN_COLOUR_LABELS = 3
# The shares of red, green and blue in grey, by ITU-R BT.601.
_LUMINANCE_WEIGHTS = (0.299, 0.587, 0.114)

_VOC_VALUES = {*range(VOC_LEGEND.highest + 1), VOID}


class Damage(StrEnum):
    """The kinds of damage, under the names that a repair reports."""

    void_lost = "void-lost"
    sbd_over_voc = "sbd-over-voc"
    differs_from_original = "differs-from-original"
    colours = "colours"
    reordered_palette = "reordered-palette"
    not_8_bit = "not-8-bit"
    luminance = "luminance"
    unknown_colours = "unknown-colours"
    unknown_values = "unknown-values"
    unreadable = "unreadable"
    wrong_size = "wrong-size"
    instance_labels = "instance-labels"


_DAMAGE_OF_FORM = {
    Form.colours: Damage.colours,
    Form.reordered_palette: Damage.reordered_palette,
    Form.wide: Damage.not_8_bit,
}
_DAMAGE_OF_ERROR = {
    UnknownColoursError: Damage.unknown_colours,
    InstancesError: Damage.instance_labels,
}


@dataclass(frozen=True)
class Fault:
    """Damage in one file."""

    damage: Damage
    file: Path
    detail: str = ""
    """What to tell the user if the file is left alone."""


@dataclass(frozen=True)
class Examined:
    """A label file that was read and checked."""

    file: Path
    label: Label | None
    """None if it could not be read."""
    counts: dict[int, int]
    """The number of pixels of each value."""
    fault: Fault | None
    """Why its classes cannot be known from this file. Without one, `indices` are right."""

    @property
    def indices(self) -> Pixels:
        """The class of each pixel, in a file that could be read."""
        assert self.label
        return self.label.indices

    @property
    def form(self) -> Form | None:
        """How the file stores its classes, if it could be read."""
        return self.label.form if self.label else None

    @property
    def form_fault(self) -> Fault | None:
        """Damage to the file's form, which reading has undone."""
        if self.form not in _DAMAGE_OF_FORM:
            return None
        return Fault(_DAMAGE_OF_FORM[self.form], self.file)

    @property
    def has_void(self) -> bool:
        """Whether any pixel is void."""
        return VOID in self.counts

    @property
    def object_values(self) -> set[int]:
        """Its values other than background and void."""
        return self.counts.keys() - {0, VOID}

    @property
    def highest_instance(self) -> int:
        """The number k if its objects are numbered 1 to k, as instances are. Otherwise 0."""
        values = self.object_values
        if values == set(range(1, len(values) + 1)):
            return len(values)
        return 0


def examine(file: Path, size: tuple[int, int] | None) -> Examined:
    """Read and check a label, given the width and height of its image where they are known."""
    try:
        label = read_label(file, VOC_LEGEND)
    except LabelError as error:
        damage = _DAMAGE_OF_ERROR.get(type(error), Damage.unreadable)
        detail = f"{error.cause}. {error.remedy}".strip()
        return Examined(file, label=None, counts={}, fault=Fault(damage, file, detail))
    counts = histogram(label.indices)
    fault = _value_fault(file, label, counts) or _size_fault(file, label, size)
    return Examined(file, label, counts, fault)


def holds_palette_labels(folder: Path, names: list[str]) -> bool:
    """Tell whether a sample of the named labels has palette ones, at least as many as grey ones."""
    forms = Counter(examined.form for examined in _sample(folder, names))
    return forms[Form.palette] > 0 and forms[Form.palette] >= forms[Form.grey]


def doubt_about(folder: Path, names: list[str]) -> Damage | None:
    """Sample the named labels for damage that makes even those wrong which look right."""
    highest_instances = []
    damage: Counter[Damage] = Counter()
    for examined in _sample(folder, names):
        if examined.object_values:
            highest_instances.append(examined.highest_instance)
        fault = examined.fault or examined.form_fault
        if fault:
            damage[fault.damage] += 1

    if folder.name == voc.INSTANCE_LABELS or _look_like_instances(highest_instances):
        return Damage.instance_labels
    # With red and blue swapped, most classes become unknown colours, and a few other classes.
    unknown = damage[Damage.unknown_colours]
    if unknown >= _MIN_UNKNOWN_COLOUR_LABELS and unknown >= damage[Damage.colours]:
        return Damage.unknown_colours
    return None


def _sample(folder: Path, names: list[str]) -> Iterator[Examined]:
    """Examine up to `_SAMPLE_SIZE` of the named labels, evenly spaced."""
    step = len(names) // _SAMPLE_SIZE + 1
    for name in names[::step]:
        yield examine(folder / name, None)


def _look_like_instances(highest_instances: list[int]) -> bool:
    """Tell from each label's `highest_instance` whether a set numbers objects, not classes."""
    if len(highest_instances) < _MIN_INSTANCE_LABELS:
        return False
    if 0 in highest_instances:  # Instances are numbered 1, 2, 3 in every image.
        return False
    if len(set(highest_instances)) == 1:  # These may be the same few classes in every image.
        return False
    return max(highest_instances) >= _MIN_HIGHEST_INSTANCE


def _value_fault(file: Path, label: Label, counts: dict[int, int]) -> Fault | None:
    """Return the fault of a label that holds values which VOC does not have."""
    unknown = counts.keys() - _VOC_VALUES
    if not unknown:
        return None
    values = first_few(map(str, unknown))
    if label.form is Form.colours:
        detail = f"its colours stand for {values}, and VOC's classes end at 20."
        return Fault(Damage.unknown_colours, file, detail)
    if counts.keys() <= _voc_luminances():
        detail = f"it holds {values}, the brightness of VOC's colours, which several classes share."
        return Fault(Damage.luminance, file, detail)
    return Fault(Damage.unknown_values, file, f"it holds {values}; VOC has 0 to 20, and 255.")


def _size_fault(file: Path, label: Label, size: tuple[int, int] | None) -> Fault | None:
    """Return the fault of a label whose size is not its image's."""
    height, width = label.indices.shape
    if not size or size == (width, height):
        return None
    image_width, image_height = size
    detail = f"it is {width} x {height} and its image is {image_width} x {image_height}."
    return Fault(Damage.wrong_size, file, detail)


@cache
def _voc_luminances() -> set[int]:
    """Return the values that VOC's colours can take when they are converted to grey."""
    luminances = set()
    for value in _VOC_VALUES:
        colour = list(VOC_PALETTE[3 * value : 3 * value + 3])
        rounded_down = int(np.dot(colour, _LUMINANCE_WEIGHTS))
        luminances |= {rounded_down, rounded_down + 1}  # Libraries round differently.
    return luminances
