"""What can only be told from many labels, and must be known before the first is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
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


class Damage(StrEnum):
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
_VALID = {*range(VOC_LEGEND.highest + 1), VOID}
# What VOC's colours become in grey. Libraries round differently, hence the two neighbours.
_LUMINANCES = {
    int(np.dot(list(VOC_PALETTE[3 * index : 3 * index + 3]), [0.299, 0.587, 0.114])) + up
    for index in _VALID
    for up in (0, 1)
}


@dataclass(frozen=True)
class Fault:
    damage: Damage
    file: Path
    detail: str = ""


@dataclass(frozen=True)
class Examined:
    file: Path
    label: Label | None
    counts: dict[int, int]
    fault: Fault | None
    """Why its classes cannot be known from this file. Without one, `indices` are right."""

    @property
    def indices(self) -> Pixels:
        assert self.label
        return self.label.indices

    @property
    def form_fault(self) -> Fault | None:
        """Damage that reading has undone."""
        damage = _DAMAGE_OF_FORM.get(self.label.form) if self.label else None
        return Fault(damage, self.file) if damage else None

    @property
    def highest_instance(self) -> int:
        """k, if its objects are numbered 1 to k as instances are. Otherwise 0."""
        numbers = self.counts.keys() - {0, VOID}
        return len(numbers) if numbers == set(range(1, len(numbers) + 1)) else 0


def examine(file: Path, size: tuple[int, int] | None) -> Examined:
    """Read a label, given the width and height of its image where they are known."""
    try:
        label = read_label(file, VOC_LEGEND)
    except LabelError as error:
        kinds = {
            UnknownColoursError: Damage.unknown_colours,
            InstancesError: Damage.instance_labels,
        }
        detail = f"{error.cause}. {error.remedy}".strip()
        return Examined(
            file, None, {}, Fault(kinds.get(type(error), Damage.unreadable), file, detail)
        )
    counts = histogram(label.indices)
    return Examined(file, label, counts, _fault(file, label, counts, size))


def _fault(
    file: Path, label: Label, counts: dict[int, int], size: tuple[int, int] | None
) -> Fault | None:
    if unknown := counts.keys() - _VALID:
        values = first_few(map(str, unknown))
        if label.form is Form.colours:
            return Fault(
                Damage.unknown_colours,
                file,
                f"its colours stand for {values}, and VOC's classes end at 20.",
            )
        if counts.keys() <= _LUMINANCES:
            detail = (
                f"it holds {values}, the brightness of VOC's colours, which several classes share."
            )
            return Fault(Damage.luminance, file, detail)
        return Fault(Damage.unknown_values, file, f"it holds {values}; VOC has 0 to 20, and 255.")
    height, width = label.indices.shape
    if size and size != (width, height):
        return Fault(
            Damage.wrong_size,
            file,
            f"it is {width} x {height} and its image is {size[0]} x {size[1]}.",
        )
    return None


_SAMPLE = 100


def holds_palette_labels(folder: Path, names: list[str]) -> bool:
    forms = [each.label.form for each in _sample(folder, names) if each.label]
    return forms.count(Form.palette) >= max(forms.count(Form.grey), 1)


def doubt_about(folder: Path, names: list[str]) -> Damage | None:
    """Damage that makes even those labels of a set wrong which look right."""
    sample = [
        (each.highest_instance, bool(each.counts.keys() - {0, VOID}), each.fault, each.form_fault)
        for each in _sample(folder, names)
    ]
    # Instances are numbered 1, 2, 3 in every image. So is a set of one or two classes, so the numbers must also vary.
    highest = [number for number, has_objects, _, _ in sample if has_objects]
    numbered = len(highest) >= 4 and all(highest) and len(set(highest)) > 1 and max(highest) > 2
    if numbered or folder.name == voc.INSTANCE_LABELS:
        return Damage.instance_labels
    # With red and blue swapped, most classes become unknown colours, and a few become other classes.
    kinds = [
        fault.damage for _, _, *faults in sample if (fault := next(filter(None, faults), None))
    ]
    unknown = kinds.count(Damage.unknown_colours)
    return Damage.unknown_colours if unknown >= max(3, kinds.count(Damage.colours)) else None


def _sample(folder: Path, names: list[str]) -> Iterator[Examined]:
    return (examine(folder / name, None) for name in names[:: len(names) // _SAMPLE + 1])
