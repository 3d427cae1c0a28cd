"""A set of classes: built in, numbered, or from the user's YAML file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, ValidationInfo

from refeval.core.config import (
    COMMA_SEPARATED,
    Integer,
    Options,
    Settings,
    Source,
    as_path,
    as_text,
    convert,
    options_from,
    refuse_unknown,
    resolve,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.datasets import class_names
from refeval.formats.labels.label import BLACK, VOC_LEGEND, VOID, Legend, guessed_legend, pack

# The void of labels with 16 bits, in which 255 may be a class.
WIDE_VOID = 65535
MOST_CLASSES = 4096


@dataclass(frozen=True)
class Classes:
    """The classes of a semantic task, and how its labels spell them."""

    name: str
    """That of a built-in set, or else the number of classes."""
    names: tuple[str, ...]
    legend: Legend
    ignore: tuple[int, ...] = (VOID,)
    label_map: Mapping[int, int] = field(default_factory=dict)
    """Applied to the labels, once. Values that it lacks stay."""
    palette: Mapping[int, int] = field(default_factory=dict)
    """The index of each packed colour, if the user's file gives colours."""


def numbered(count: int) -> Classes:
    """Make a set of classes whose names are their numbers."""
    void = VOID if count <= VOID else WIDE_VOID
    names = tuple(map(str, range(count)))
    return Classes(str(count), names, guessed_legend(count - 1), ignore=(void,))


def _ade20k() -> Classes:
    # Its labels keep 0 for "unlabelled", and models predict 0 to 149.
    label_map = {0: VOID}
    for index in range(len(class_names.ADE20K)):
        label_map[index + 1] = index
    return Classes("ade20k", class_names.ADE20K, Legend({}, 150), label_map=label_map)


def _cityscapes() -> Classes:
    names = []
    colours = {BLACK: VOID}
    for index, (name, _, colour) in enumerate(class_names.CITYSCAPES):
        names.append(name)
        colours[pack(*colour)] = index
    return Classes("cityscapes", tuple(names), Legend(colours, 33))


def _train_ids() -> dict[int, int]:
    train_ids = dict.fromkeys(range(-1, 34), VOID)
    for index, (_, label_id, _) in enumerate(class_names.CITYSCAPES):
        train_ids[label_id] = index
    return train_ids


BUILT_IN = {
    "voc": Classes("voc", class_names.VOC, VOC_LEGEND),
    "ade20k": _ade20k(),
    "cityscapes": _cityscapes(),
}
TRAIN_ID_OF_LABEL_ID = _train_ids()


# As settings.


def _none_as_empty(value: Any) -> Any:
    if str(value).lower() == "none":
        return ()
    return value


_Integers = Annotated[tuple[Integer, ...], COMMA_SEPARATED]
IgnoredValues = Annotated[_Integers, BeforeValidator(_none_as_empty)]
LabelMap = dict[Integer, Integer]


def _by_index(value: Any) -> dict[int, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a list, or a mapping from each index, not {quote(value)}")
    return {convert(index, Integer): item for index, item in value.items()}


def _read_names(value: Any) -> tuple[str, ...]:
    names = _by_index(value)
    if not names or min(names) < 0 or max(names) >= MOST_CLASSES:
        raise ValueError(f"must have indices from 0 to at most {MOST_CLASSES - 1}")
    return tuple(as_text(names.get(index, index)) for index in range(max(names) + 1))


def _read_palette(value: Any) -> dict[int, int]:
    index_of_colour: dict[int, int] = {}
    for index, colour in _by_index(value).items():
        packed = _read_colour(colour)
        if index_of_colour.setdefault(packed, index) != index:
            raise ValueError(f"holds {quote(colour)} twice")
    return index_of_colour


def _read_colour(colour: Any) -> int:
    if isinstance(colour, str) and re.fullmatch("#?[0-9a-fA-F]{6}", colour):
        return pack(*bytes.fromhex(colour[-6:]))
    channels = convert(colour, _Integers)
    if len(channels) != 3 or min(channels) < 0 or max(channels) > 255:
        raise ValueError(
            f'holds {quote(colour)}, which is neither [red, green, blue] nor "#rrggbb"'
        )
    return pack(*channels)


class _ClassFile(Settings):
    """What a YAML file of classes holds."""

    names: Annotated[tuple[str, ...], PlainValidator(_read_names)] = ()
    palette: Annotated[dict[int, int], PlainValidator(_read_palette)] = {}
    ignore: IgnoredValues | None = None
    label_map: LabelMap = {}


def _read_classes(value: Any, info: ValidationInfo) -> Classes:
    """Take a built-in name, a number, a YAML file, what such a file holds, or a list of names."""
    if isinstance(value, list | tuple):
        value = {"names": value}
    if isinstance(value, Mapping):
        return _from_class_file(options_from(value, Source.config, "classes"), "classes")

    text = as_text(value)
    if text.lower() in BUILT_IN:
        return BUILT_IN[text.lower()]
    if re.fullmatch("[0-9]{1,4}", text) and 1 <= int(text) <= MOST_CLASSES:
        return numbered(int(text))
    path = as_path(value, info)
    if not path.is_file():
        choices = f"{', '.join(BUILT_IN)}, a number up to {MOST_CLASSES} or a YAML file"
        raise ValueError(f"must be {choices}, not {quote(text)}")

    from refeval.formats.yaml_files import read_config

    return _from_class_file(read_config(path), path)


def _from_class_file(options: Options, source: object) -> Classes:
    refuse_unknown(options, _ClassFile.known_keys())
    file = resolve(_ClassFile, options)
    if not file.names:
        remedy = "List the classes in order: names: [road, car]."
        raise RefevalError("it has no names", where=source, remedy=remedy)

    plain = numbered(len(file.names))
    legend = plain.legend
    if file.palette:
        legend = Legend(file.palette, len(file.names) - 1)
    ignore = plain.ignore if file.ignore is None else file.ignore
    return Classes(plain.name, file.names, legend, ignore, file.label_map, file.palette)


ClassSet = Annotated[Classes, PlainValidator(_read_classes)]
