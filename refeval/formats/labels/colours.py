"""From colours to class indices, and whether a palette image means its colours or its indices."""

from functools import lru_cache

import numpy as np

from refeval.core.phrases import count
from refeval.formats.labels.label import Form, Label, UnknownColoursError
from refeval.formats.labels.palettes import BLACK, VOID, Legend, pack, unpack
from refeval.metrics.pixels import Pixels, histogram, sum_by_value
from refeval.metrics.runs import runs

_VOID_AS_BGR = pack(192, 224, 224)


def from_colours(packed: Pixels, legend: Legend) -> Label:
    """From an image of packed colours."""
    flat = packed.ravel()
    starts, lengths = runs(flat)
    colours, counts = sum_by_value(flat[starts], lengths)
    used = dict(zip(colours.tolist(), counts.tolist(), strict=True))
    # Three equal channels are indices. VOC's car is grey too, but 128 is no class there.
    a_grey_class = all(colour in legend.index_of_colour for colour in used) and max(used) & 255 > legend.highest
    if all(map(_is_grey, used)) and not a_grey_class:
        return Label(packed.astype(np.uint8), Form.wide)
    table = _indices_of(used, legend)
    indices = np.repeat(table[np.searchsorted(colours, flat[starts])], lengths)
    return Label(indices.reshape(packed.shape), Form.colours)


@lru_cache(maxsize=8)
def _study(palette: bytes, legend: Legend) -> tuple[list[int], dict[int, int], bool]:
    """Its colours, those that say something, and whether each of these is at its own class's index."""
    entries = np.frombuffer(palette[: min(len(palette) // 3 * 3, 768)].ljust(768, b"\0"), dtype=np.uint8).reshape(-1, 3)
    colours: list[int] = (entries @ np.array([1, 1 << 8, 1 << 16])).tolist()
    known = legend.index_of_colour
    # Palettes are filled up with black or with a grey ramp, which say nothing.
    telling = {index: colour for index, colour in enumerate(colours) if colour not in (BLACK, index * 0x010101)}
    starts_alike = known.get(colours[0], 0) == 0 or colours[:2] == [BLACK, 0x010101]
    return colours, telling, starts_alike and all(known.get(colour) == index for index, colour in telling.items())


def from_palette(indices: Pixels, palette: bytes, legend: Legend) -> Label:
    colours, telling, in_order = _study(palette, legend)
    if in_order:
        return Label(indices, Form.palette)

    known = legend.index_of_colour
    counts = histogram(indices)
    used = {index: colours[index] for index in counts}
    moved = [index for index, colour in used.items() if known.get(colour, index) != index]
    moved = [index for index in moved if used[index] != BLACK or colours[0] != BLACK]
    is_the_data_sets = 2 * sum(colour in known for colour in telling.values()) >= len(telling) > 0
    pixels_known = sum(counts[index] for index in moved if used[index] != BLACK)
    pixels_unknown = sum(counts[index] for index, colour in used.items() if colour not in known)
    classes = [known[colour] for colour in used.values() if colour in known]
    plausible = all(index <= legend.highest or index == VOID for index in classes)
    if legend.is_a_guess:  # Re-saving puts black last, or keeps VOC's own colour for void.
        plausible = plausible and not pixels_unknown and (VOID in classes or (colours[0] != BLACK and 0 in classes))
    if moved and plausible and (is_the_data_sets or (len(moved) > 1 and pixels_known > pixels_unknown)):
        by_colour = {colour: sum(counts[i] for i in used if used[i] == colour) for colour in used.values()}
        index_of = dict(zip(by_colour, _indices_of(by_colour, legend).tolist(), strict=True))
        return Label(
            _looked_up(indices, {index: index_of[colour] for index, colour in used.items()}), Form.reordered_palette
        )

    # An optimiser turns a grey label into a palette of its grey levels. Black and white alone are a viewer's colours,
    # except in a mask.
    levels = {index: colour & 255 for index, colour in used.items()}
    are_classes = all(level <= legend.highest or level == VOID for level in levels.values())
    if all(map(_is_grey, colours)) and are_classes and (legend.is_mask or not {*levels.values()} <= {0, VOID}):
        return Label(_looked_up(indices, levels), Form.reordered_palette)
    return Label(indices, Form.palette)


def _is_grey(colour: int) -> bool:
    return colour == (colour & 255) * 0x010101


def _looked_up(indices: Pixels, mapping: dict[int, int]) -> Pixels:
    table = np.zeros(256, dtype=np.min_scalar_type(max(mapping.values())))
    table[list(mapping)] = list(mapping.values())
    return np.take(table, indices)


def _indices_of(used: dict[int, int], legend: Legend) -> Pixels:
    """The index of each colour, given with its number of pixels."""
    if unknown := sorted((colour for colour in used if colour not in legend.index_of_colour), key=used.__getitem__):
        cause = f"it has {count(len(unknown), 'colour')} of no class, such as {unpack(unknown[-1])}"
        remedy = "Was it resized with interpolation, saved as JPEG, or drawn in other colours?"
        if _VOID_AS_BGR in unknown:
            remedy = "That is VOC's void with red and blue swapped: it was saved as BGR."
        raise UnknownColoursError(cause, remedy=remedy)
    indices = [legend.index_of_colour[colour] for colour in used]
    return np.array(indices, dtype=np.min_scalar_type(max(indices)))
