"""A set of classes: built in, numbered, or from the user's YAML file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from refeval.core.conversion import convert
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.options import Given, build, keys_of, read_config, refuse_unknown
from refeval.datasets import class_names
from refeval.formats.labels.label import BLACK, VOC_LEGEND, VOID, Legend, guessed_legend, pack

WIDE_VOID = 65535
MOST_CLASSES = 4096


@dataclass(frozen=True)
class Classes:
    name: str
    """That of a built-in set, or else the number of classes."""
    names: tuple[str, ...]
    legend: Legend
    ignore: tuple[int, ...] = (VOID,)
    label_map: Mapping[int, int] = field(default_factory=dict)
    """Applied to the labels, once. Values that it lacks stay."""


def numbered(count: int) -> Classes:
    ignore = (VOID if count <= VOID else WIDE_VOID,)
    return Classes(str(count), tuple(map(str, range(count))), guessed_legend(count - 1), ignore)


_CITYSCAPES_COLOURS = {
    pack(*colour): index for index, (_, _, colour) in enumerate(class_names.CITYSCAPES)
}
TRAIN_ID_OF_LABEL_ID = dict.fromkeys(range(-1, 34), VOID) | {
    label_id: index for index, (_, label_id, _) in enumerate(class_names.CITYSCAPES)
}
BUILT_IN = {
    "voc": Classes("voc", class_names.VOC, VOC_LEGEND),
    # Its labels keep 0 for "unlabelled", and models predict 0 to 149.
    "ade20k": Classes(
        "ade20k",
        class_names.ADE20K,
        Legend({}, 150),
        label_map={0: VOID} | {n + 1: n for n in range(150)},
    ),
    "cityscapes": Classes(
        "cityscapes",
        tuple(name for name, _, _ in class_names.CITYSCAPES),
        Legend(_CITYSCAPES_COLOURS | {BLACK: VOID}, 33),
    ),
}


def ignore_values(value: Any) -> tuple[int, ...]:
    return () if str(value).lower() == "none" else tuple(convert(value, tuple[int, ...]))


def value_map(value: Any) -> dict[int, int]:
    return {convert(key, int): item for key, item in convert(value, dict[str, int]).items()}


def _by_index(value: Any) -> dict[int, Any]:
    if not isinstance(value, Mapping | list | tuple):
        raise ValueError(f"must be a list, or a mapping from each index, not {quote(value)}")
    return {
        convert(key, int): item
        for key, item in (value.items() if isinstance(value, Mapping) else enumerate(value))
    }


def _names(value: Any) -> tuple[str, ...]:
    names = _by_index(value)
    if not names or not 0 <= min(names) <= max(names) < MOST_CLASSES:
        raise ValueError(f"must have indices from 0 to at most {MOST_CLASSES - 1}")
    return tuple(convert(names.get(index, index), str) for index in range(max(names) + 1))


def _palette(value: Any) -> dict[int, int]:
    index_of_colour: dict[int, int] = {}
    for index, colour in _by_index(value).items():
        is_hex = isinstance(colour, str) and re.fullmatch("#?[0-9a-fA-F]{6}", colour)
        channels = bytes.fromhex(colour[-6:]) if is_hex else convert(colour, tuple[int, ...])
        if len(channels) != 3 or not all(0 <= channel <= 255 for channel in channels):
            raise ValueError(
                f'holds {quote(colour)}, which is neither [red, green, blue] nor "#rrggbb"'
            )
        if index_of_colour.setdefault(pack(*channels), index) != index:
            raise ValueError(f"holds {quote(colour)} twice")
    return index_of_colour


@dataclass(frozen=True)
class _Described:
    names: Annotated[tuple[str, ...], _names] = ()
    palette: Annotated[dict[int, int] | None, _palette] = None
    ignore: Annotated[tuple[int, ...] | None, ignore_values] = None
    label_map: Annotated[dict[int, int] | None, value_map] = None


def read_classes(value: Any, folder: Path) -> Classes:
    """From a built-in name, a number, a YAML file, what such a file holds, or a list of names."""
    if isinstance(value, Mapping | list | tuple):
        described = value if isinstance(value, Mapping) else {"names": value}
        return _from_description(
            {key: Given(item, "classes") for key, item in described.items()}, "classes"
        )
    text = convert(value, str)
    if text.lower() in BUILT_IN:
        return BUILT_IN[text.lower()]
    if re.fullmatch("[0-9]{1,4}", text) and 1 <= int(text) <= MOST_CLASSES:
        return numbered(int(text))
    if not (path := convert(value, Path, folder)).is_file():
        raise ValueError(
            f"must be {', '.join(BUILT_IN)}, a number up to {MOST_CLASSES} or a YAML file, not {quote(text)}"
        )
    return _from_description(read_config(path), path)


def _from_description(options: dict[str, Given], source: object) -> Classes:
    refuse_unknown(options, keys_of(_Described))
    described = build(_Described, options)
    if not described.names:
        raise RefevalError(
            "it has no names", where=source, remedy="List the classes in order: names: [road, car]."
        )
    plain = numbered(len(described.names))
    legend = (
        Legend(described.palette, len(described.names) - 1) if described.palette else plain.legend
    )
    ignore = plain.ignore if described.ignore is None else described.ignore
    return Classes(plain.name, described.names, legend, ignore, described.label_map or {})
