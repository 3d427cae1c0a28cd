"""From the colours of an RGB or palette image to class indices."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from refeval.core.messages import count
from refeval.formats.labels.label import (
    BLACK,
    PALETTE_SIZE,
    VOID,
    Form,
    Label,
    Legend,
    UnknownColoursError,
    pack,
    swap_red_and_blue,
    unpack,
)
from refeval.formats.pixels import Pixels, histogram, sum_by_value
from refeval.stats.arrays import runs

# A grey level times this is its packed colour.
_GREY_STEP = pack(1, 1, 1)
_VOID_AS_BGR = pack(192, 224, 224)

# A palette is the data set's if at least this share of its colours are classes'. A higher share
# would miss palettes with additions, and a lower one would take in those that share a few colours.
_KNOWN_SHARE = 0.5
# In any other palette, one class's colour at another index may be chance, but two are not.
_FEWEST_MOVED = 2


# Colours


def from_colours(packed: Pixels, legend: Legend) -> Label:
    """Make a label from an image of packed colours."""
    flat = packed.ravel()
    starts, lengths = runs(flat)
    run_colours = flat[starts]
    colours, counts = sum_by_value(run_colours, lengths)
    pixel_counts = dict(zip(colours.tolist(), counts.tolist(), strict=True))
    if _are_grey_indices(list(pixel_counts), legend):
        return Label(packed.astype(np.uint8), Form.wide)
    classes = _classes_of_colours(pixel_counts, legend)
    run_classes = classes[np.searchsorted(colours, run_colours)]
    return Label(np.repeat(run_classes, lengths).reshape(packed.shape), Form.colours)


def _are_grey_indices(colours: list[int], legend: Legend) -> bool:
    """Tell whether an image's colours are indices, stored in three equal channels."""
    if not all(map(_is_grey, colours)):
        return False
    are_known = all(colour in legend.index_of_colour for colour in colours)
    if _grey_level(max(colours)) > legend.highest:
        return not are_known  # VOC's car is grey too, but its level, 128, is no class there.
    # Black may be any class's colour, and a tile may be all black.
    return not are_known or legend.index_of_colour.get(BLACK, 0) == 0


def _classes_of_colours(pixel_counts: dict[int, int], legend: Legend) -> Pixels:
    """Return the class of each colour in `pixel_counts`, or raise UnknownColoursError."""
    unknown = [colour for colour in pixel_counts if colour not in legend.index_of_colour]
    if unknown:
        unknown.sort(key=lambda colour: pixel_counts[colour])
        commonest = unpack(unknown[-1])
        cause = f"it has {count(len(unknown), 'colour')} of no class, such as {commonest}"
        remedy = "Was it resized with interpolation, saved as JPEG, or drawn in other colours?"
        swapped = map(swap_red_and_blue, pixel_counts)
        if not legend.is_a_guess and all(colour in legend.index_of_colour for colour in swapped):
            remedy = "With red and blue swapped they are classes': it was saved as BGR."
        if _VOID_AS_BGR in unknown:
            remedy = "That is VOC's void with red and blue swapped: it was saved as BGR."
        error = UnknownColoursError(cause, remedy=remedy)
        error.colours = frozenset(pixel_counts)
        raise error
    classes = [legend.index_of_colour[colour] for colour in pixel_counts]
    return np.array(classes, dtype=np.min_scalar_type(max(classes)))


def _is_grey(colour: int) -> bool:
    return colour == _grey_level(colour) * _GREY_STEP


def _grey_level(colour: int) -> int:
    return colour & 255


def _is_class_or_void(index: int, legend: Legend) -> bool:
    return index <= legend.highest or index == VOID


# Palettes


class _Palette(NamedTuple):
    """A palette's packed colours, and how they compare with a legend's."""

    colours: list[int]
    is_in_order: bool
    """Each colour but the filler is at its own class's index."""
    is_mostly_known: bool
    """Enough of the colours are classes' for the palette to be the data set's."""


def from_palette(indices: Pixels, palette_bytes: bytes, legend: Legend) -> Label:
    """Make a label from a palette image, whose indices are its classes unless it was reordered."""
    palette = _read_palette(palette_bytes, legend)
    if palette.is_in_order:
        return Label(indices, Form.palette)

    index_counts = histogram(indices)
    if _is_reordered(palette, index_counts, legend):
        class_of_index = _classes_by_colour(palette, index_counts, legend)
        return Label(_renumber(indices, class_of_index), Form.reordered_palette)

    level_of_index = {index: _grey_level(palette.colours[index]) for index in index_counts}
    if _is_optimised_grey(palette, set(level_of_index.values()), legend):
        return Label(_renumber(indices, level_of_index), Form.reordered_palette)
    return Label(indices, Form.palette)


@lru_cache(maxsize=8)  # A folder's labels nearly always share one palette.
def _read_palette(content: bytes, legend: Legend) -> _Palette:
    """Read a palette's bytes, fill it up with black, and compare it with the legend."""
    entry_count = min(len(content) // 3, PALETTE_SIZE)
    filled = content[: 3 * entry_count].ljust(3 * PALETTE_SIZE, b"\0")
    entries = np.frombuffer(filled, dtype=np.uint8).reshape(PALETTE_SIZE, 3)
    colours: list[int] = (entries @ np.array([1, 1 << 8, 1 << 16])).tolist()

    class_of = legend.index_of_colour
    starts_as_grey_ramp = colours[:2] == [BLACK, _GREY_STEP]
    is_in_order = class_of.get(colours[0], 0) == 0 or starts_as_grey_ramp
    chosen_count = 0
    known_count = 0
    for index, colour in enumerate(colours):
        # Palettes are filled up with black or with a grey ramp, which say nothing.
        if colour in (BLACK, index * _GREY_STEP):
            continue
        chosen_count += 1
        if colour in class_of:
            known_count += 1
        if class_of.get(colour) != index:
            is_in_order = False
    is_mostly_known = chosen_count > 0 and known_count >= _KNOWN_SHARE * chosen_count
    return _Palette(colours, is_in_order, is_mostly_known)


def _is_reordered(palette: _Palette, index_counts: dict[int, int], legend: Legend) -> bool:
    """Tell whether an image's palette holds the classes' colours at other indices.

    `index_counts` is the number of pixels of each index that the image uses.
    """
    starts_with_black = palette.colours[0] == BLACK
    classes = []
    moved_colours = 0
    moved_pixels = 0
    unknown_pixels = 0
    for index, pixel_count in index_counts.items():
        colour = palette.colours[index]
        class_index = legend.index_of_colour.get(colour)
        if class_index is None:
            unknown_pixels += pixel_count
            continue
        classes.append(class_index)
        if class_index == index:
            continue
        if colour != BLACK:
            moved_colours += 1
            moved_pixels += pixel_count
        elif not starts_with_black:  # After a first black, any other is filler.
            moved_colours += 1

    if not moved_colours:
        return False
    if not all(_is_class_or_void(index, legend) for index in classes):
        return False
    if legend.is_a_guess:
        # Re-saving puts black last, or keeps VOC's own colour for void.
        looks_resaved = VOID in classes or (0 in classes and not starts_with_black)
        if unknown_pixels or not looks_resaved:
            return False
    if palette.is_mostly_known:
        return True
    return moved_colours >= _FEWEST_MOVED and moved_pixels > unknown_pixels


def _classes_by_colour(
    palette: _Palette, index_counts: dict[int, int], legend: Legend
) -> dict[int, int]:
    """Return the class that each used index has by its colour, or raise UnknownColoursError."""
    pixel_counts: Counter[int] = Counter()
    for index, pixel_count in index_counts.items():
        pixel_counts[palette.colours[index]] += pixel_count
    classes = _classes_of_colours(pixel_counts, legend).tolist()
    class_of_colour = dict(zip(pixel_counts, classes, strict=True))
    return {index: class_of_colour[palette.colours[index]] for index in index_counts}


def _is_optimised_grey(palette: _Palette, levels: set[int], legend: Legend) -> bool:
    """Tell whether an optimiser has turned a grey label into a palette of the `levels` it uses."""
    if not all(map(_is_grey, palette.colours)):
        return False
    if not all(_is_class_or_void(level, legend) for level in levels):
        return False
    # Black and white alone are a viewer's colours, except in a mask.
    is_black_and_white = levels <= {0, 255}
    return legend.is_mask or not is_black_and_white


def _renumber(indices: Pixels, class_of_index: dict[int, int]) -> Pixels:
    """Replace each of a palette image's indices by its class."""
    classes = list(class_of_index.values())
    table = np.zeros(PALETTE_SIZE, dtype=np.min_scalar_type(max(classes)))
    table[list(class_of_index)] = classes
    return np.take(table, indices)
