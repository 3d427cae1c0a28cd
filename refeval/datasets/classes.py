"""A set of classes: numbered, or from a YAML file. Ours are in `class_sets`, and like a user's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, ValidationInfo

from refeval.core.config import (
    COMMA_SEPARATED,
    Integer,
    Options,
    Settings,
    Source,
    Text,
    Texts,
    as_list,
    as_path,
    as_text,
    convert,
    options_from,
    refuse_unknown,
    resolve,
    split_at_commas,
    strongest,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.formats.labels.label import VOC_LEGEND, VOID, Legend, guessed_legend, pack
from refeval.formats.values import composed

# The void of labels with 16 bits, in which 255 may be a class.
WIDE_VOID = 65535
MOST_CLASSES = 4096

_FOLDER = Path(__file__).with_name("class_sets")
BUILT_IN = tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))
# The keys of a class file that decide how a label's values become classes.
_KEYS_OF_READING = ("palette", "void_colours", "label_map", "reduce_zero_label", "numberings")
_RANGE = re.compile(r"(-?[0-9]{1,9})(?: ?- ?([0-9]{1,9}))?")


@dataclass(frozen=True)
class Numbering:
    """One way in which files store a set's classes."""

    name: str
    ids: tuple[int, ...]
    """The value of each class."""
    void: tuple[int, ...]
    suffix: str = ""
    """How the names of such labels end, if that tells."""
    void_in_category: Mapping[int, int] = field(default_factory=dict)
    """Void values that `iIoU_category` takes for a category, where they are predicted."""

    @property
    def is_plain(self) -> bool:
        """Whether each class is stored as its own index."""
        return self.ids == tuple(range(len(self.ids)))

    @property
    def has_gaps(self) -> bool:
        """Whether it does more than count the classes from some number on."""
        return self.ids != tuple(range(self.ids[0], self.ids[0] + len(self.ids)))


@dataclass(frozen=True)
class Classes:
    """The classes of a semantic task, and how its labels spell them."""

    name: str
    """That of a built-in set, or else the number of classes."""
    names: tuple[str, ...]
    legend: Legend
    """It gives each colour a value of the first numbering, if there is one."""
    ignore: tuple[int, ...] = (VOID,)
    label_map: Mapping[int, int] = field(default_factory=dict)
    """Applied to the labels, once. Values that it lacks stay."""
    numberings: tuple[Numbering, ...] = ()
    """The first is the usual one. Without any, each class is stored as its index."""
    mean_over: tuple[int, ...] = ()
    """The classes that means are taken over, unless that is all of them."""
    papers_mean_over: tuple[int, ...] = ()
    categories: tuple[tuple[int, ...], ...] = ()
    """The classes of each category."""
    instance_sizes: Mapping[int, float] = field(default_factory=dict)
    """The average pixels of an instance, for the classes that have instances."""
    without_background: str = ""
    """The built-in set that has the same classes but the first."""
    as_written: Mapping[str, Any] = field(default_factory=dict)
    """What its file says about reading labels, which a saved run keeps."""


def numbered(count: int) -> Classes:
    """Make a set of classes whose names are their numbers."""
    void = VOID if count <= VOID else WIDE_VOID
    names = tuple(map(str, range(count)))
    return Classes(str(count), names, guessed_legend(count - 1), ignore=(void,))


@cache
def built_in(name: str) -> Classes:
    """Read one of the sets in `BUILT_IN`."""
    return _from_path(_FOLDER / f"{name}.yaml", name)


def class_indices(items: Sequence[str], names: Sequence[str] | None) -> tuple[int, ...]:
    """Give the classes that numbers, ranges such as `1-20`, and names stand for.

    `names` is None if the classes are not yet known. A wrong item raises a ValueError.
    """
    index_of_name = {composed(name).lower(): index for index, name in enumerate(names or ())}
    class_count = len(names) if names else MOST_CLASSES
    indices: set[int] = set()
    for item in items:
        if _RANGE.fullmatch(item):
            indices.update(_read_ranges(item))
        elif composed(item).lower() in index_of_name:
            indices.add(index_of_name[composed(item).lower()])
        else:
            remedy = suggest(item, names) if names else "Give numbers, or names with --classes."
            raise ValueError(f"holds {quote(item)}, which is no class. {remedy}")
    for index in indices:
        if not 0 <= index < class_count:
            raise ValueError(f"holds {index}, and the classes are 0 to {class_count - 1}")
    return tuple(sorted(indices))


def as_ranges(indices: Sequence[int]) -> str:
    """Write rising numbers briefly: `0-4,6`."""
    present = set(indices)
    firsts = [index for index in indices if index - 1 not in present]
    lasts = [index for index in indices if index + 1 not in present]
    parts = []
    for first, last in zip(firsts, lasts, strict=True):
        parts.append(str(first) if first == last else f"{first}-{last}")
    return ",".join(parts)


# The values in a class file.


def _none_as_empty(value: Any) -> Any:
    if str(value).lower() == "none":
        return ()
    return value


_Integers = Annotated[tuple[Integer, ...], COMMA_SEPARATED]
IgnoredValues = Annotated[_Integers, BeforeValidator(_none_as_empty)]
LabelMap = dict[Integer, Integer]


def _read_ranges(value: Any) -> tuple[int, ...]:
    """Read numbers, and ranges such as `1-20` that include their ends."""
    numbers: list[int] = []
    for part in split_at_commas(value):
        match = _RANGE.fullmatch(part)
        if not match:
            raise ValueError(f"holds {quote(part)}, which is neither a number nor a range")
        first = int(match[1])
        last = int(match[2] or first)
        if not 0 <= last - first < MOST_CLASSES - len(numbers):
            raise ValueError(f"holds {quote(part)}, which runs backwards or is too long")
        numbers += range(first, last + 1)
    return tuple(numbers)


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


def _read_palette(value: Any) -> Mapping[int, int]:
    if value == "voc":
        return VOC_LEGEND.index_of_colour
    index_of_colour: dict[int, int] = {}
    for index, colour in _by_index(value).items():
        packed = _read_colour(colour)
        if index_of_colour.setdefault(packed, index) != index:
            raise ValueError(f"holds {quote(colour)} twice")
    return index_of_colour


def _read_colours(value: Any) -> tuple[int, ...]:
    return tuple(map(_read_colour, as_list(value)))


def _read_colour(colour: Any) -> int:
    if isinstance(colour, str) and re.fullmatch("#?[0-9a-fA-F]{6}", colour):
        return pack(*bytes.fromhex(colour[-6:]))
    channels = split_at_commas(colour)
    are_bytes = all(re.fullmatch(r"[0-9]{1,3}(\.0*)?", each) for each in channels)
    if len(channels) != 3 or not are_bytes or max(map(float, channels)) > 255:
        raise ValueError(
            f'holds {quote(colour)}, which is neither [red, green, blue] nor "#rrggbb"'
        )
    return pack(*(int(float(each)) for each in channels))


class _ClassFile(Settings):
    """What a YAML file of classes holds. docs/classes.md explains each key."""

    names: Annotated[tuple[str, ...], PlainValidator(_read_names)] = ()
    palette: Annotated[Mapping[int, int], PlainValidator(_read_palette)] = {}
    void_colours: Annotated[tuple[int, ...], PlainValidator(_read_colours)] = ()
    ignore: IgnoredValues | None = None
    label_map: LabelMap = {}
    reduce_zero_label: bool = False
    numberings: dict[str, dict[str, Any]] = {}
    mean_over: Texts = ()
    papers_mean_over: Texts = ()
    categories: dict[str, Texts] = {}
    instance_sizes: dict[Text, float] = {}
    without_background: Text = ""


# From a class file to its classes.


def _read_classes(value: Any, info: ValidationInfo) -> Classes:
    """Take a built-in name, a number, a YAML file, what such a file holds, or a list of names."""
    if isinstance(value, list | tuple):
        value = {"names": value}
    if isinstance(value, Mapping):
        return _from_options(options_from(value, Source.config, "classes"), "classes")

    text = as_text(value)
    if text.lower() in BUILT_IN:
        return built_in(text.lower())
    if re.fullmatch("[0-9]{1,4}", text) and 1 <= int(text) <= MOST_CLASSES:
        return numbered(int(text))
    path = as_path(value, info)
    if not path.is_file():
        choices = f"{', '.join(BUILT_IN)}, a number up to {MOST_CLASSES} or a YAML file"
        raise ValueError(f"must be {choices}, not {quote(text)}")
    return _from_path(path)


def _from_path(path: Path, name: str | None = None) -> Classes:
    from refeval.formats.yaml_files import read_config

    return _from_options(read_config(path), path, name)


def _from_options(options: Options, source: object, name: str | None = None) -> Classes:
    refuse_unknown(options, _ClassFile.known_keys())
    file = resolve(_ClassFile, options)
    if not file.names:
        remedy = "List the classes in order: names: [road, car]."
        raise RefevalError("it has no names", where=source, remedy=remedy)
    given = strongest(options)

    def read(key: str, reader: Any) -> Any:
        """Read a key whose meaning depends on the others."""
        try:
            return reader(getattr(file, key), file)
        except ValueError as error:
            raise RefevalError(f"{key} {error}", where=given[key].where) from None

    plain = numbered(len(file.names))
    ignore = plain.ignore if file.ignore is None else file.ignore
    numberings = read("numberings", _read_numberings)
    if file.reduce_zero_label and not numberings:
        numberings = (Numbering("raw", tuple(range(1, len(file.names) + 1)), (0, *ignore)),)
    categories = read("categories", _read_categories)

    as_written = {key: given[key].value for key in _KEYS_OF_READING if key in given}
    if categories:  # A numbering may name them, and a saved run has no names to list them by.
        as_written["categories"] = dict(zip(file.categories, categories, strict=True))
    return Classes(
        name=name or plain.name,
        names=file.names,
        legend=_legend(file, numberings, ignore),
        ignore=ignore,
        label_map=file.label_map,
        numberings=numberings,
        mean_over=read("mean_over", _read_chosen),
        papers_mean_over=read("papers_mean_over", _read_chosen),
        categories=categories,
        instance_sizes=read("instance_sizes", _read_instance_sizes),
        without_background=read("without_background", _read_built_in_name),
        as_written=as_written,
    )


def _legend(file: _ClassFile, numberings: Sequence[Numbering], ignore: Sequence[int]) -> Legend:
    highest = len(file.names) - 1
    for numbering in numberings:
        highest = max(highest, *numbering.ids)
    if not file.palette:
        return guessed_legend(highest)
    if file.palette is VOC_LEGEND.index_of_colour:  # It has a colour for every value.
        return Legend(file.palette, highest)

    value_of_class = dict(enumerate(numberings[0].ids)) if numberings else {}
    voids = [*numberings[0].void, *ignore] if numberings else ignore
    value_of_colour = dict.fromkeys(file.void_colours, next(iter(voids), VOID))
    for colour, index in file.palette.items():
        value_of_colour[colour] = value_of_class.get(index, index)
    return Legend(value_of_colour, highest)


def _read_numberings(written: Mapping[str, Any], file: _ClassFile) -> tuple[Numbering, ...]:
    keys = ("ids", "void", "suffix", "void_in_category")
    numberings = []
    for name, entry in written.items():
        unknown = [key for key in entry if key not in keys]
        if unknown:
            raise ValueError(
                f"has the unknown key {quote(unknown[0])}. {suggest(unknown[0], keys)}"
            )
        ids = _read_ranges(entry.get("ids", ()))
        void = _read_ranges(entry.get("void", ()))
        if len(set(ids) - set(void)) != len(ids) or len(ids) != len(file.names):
            cause = f"needs {len(file.names)} different ids in {quote(name)}, none of them void"
            raise ValueError(cause)
        in_category = _read_void_in_category(entry.get("void_in_category"), file)
        numberings.append(Numbering(name, ids, void, str(entry.get("suffix") or ""), in_category))
    return tuple(numberings)


def _read_void_in_category(written: Any, file: _ClassFile) -> dict[int, int]:
    if not written:
        return {}
    categories = list(file.categories)
    index_of_value = {}
    for value, category in _by_index(written).items():
        if category not in categories:
            raise ValueError(f"holds {quote(category)}, which is no category")
        index_of_value[value] = categories.index(category)
    return index_of_value


def _read_chosen(items: Sequence[str], file: _ClassFile) -> tuple[int, ...]:
    return class_indices(items, file.names)


def _read_categories(written: Mapping[str, Any], file: _ClassFile) -> tuple[tuple[int, ...], ...]:
    categories = tuple(class_indices(items, file.names) for items in written.values())
    members = sorted(index for category in categories for index in category)
    if categories and members != list(range(len(file.names))):
        raise ValueError("must hold each class once")
    return categories


def _read_instance_sizes(written: Mapping[str, float], file: _ClassFile) -> dict[int, float]:
    sizes: dict[int, float] = {}
    for name, size in written.items():
        if size <= 0:
            raise ValueError(f"must be above 0, not {size:g}")
        sizes |= dict.fromkeys(class_indices([name], file.names), size)
    return sizes


def _read_built_in_name(name: str, _file: _ClassFile) -> str:
    if name and name not in BUILT_IN:
        raise ValueError(f"cannot be {quote(name)}. {suggest(name, BUILT_IN)}")
    return name


ClassSet = Annotated[Classes, PlainValidator(_read_classes)]
