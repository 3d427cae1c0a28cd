"""The data sets that can be fetched, and where each lies once it has been."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import PlainValidator

from refeval.core.config import ANY_CASE, Settings, Text, Texts, UserPath
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.runtime.files import cache_folder

Hub = Literal["huggingface", "modelscope"]

_ARCHIVE = re.compile(r"(.+)\.(?:zip|tar|tgz|tar\.gz)")
_PlainName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+()-]*$")]


class File(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: _PlainName
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None
    split: str | None = None

    @property
    def stored_name(self) -> str:
        """An archive is kept unpacked, in a folder of its name."""
        return match[1] if (match := _ARCHIVE.fullmatch(self.name)) else self.name


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    about: str = ""
    terms: str = ""
    size: str | None = None
    """In words, where the files do not say."""
    mirrors: tuple[str, ...] = ()
    """Addresses of folders that hold the files."""
    files: tuple[File, ...] = ()
    truth: str = ""
    """The annotations' path inside the archive."""
    hubs: dict[Hub, str] = {}
    splits: tuple[str, ...] = ()
    images: bool = False
    repair: dict[Literal["voc", "sbd"], str] = {}

    @property
    def known_splits(self) -> list[str]:
        return [*self.splits, *(file.split for file in self.files if file.split)]


def _entries(value: Any) -> dict[str, Entry]:
    try:
        return msgspec.convert(value, dict[_PlainName, Entry], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"holds a wrong entry: {error}") from error


class DataSettings(Settings):
    """The settings of every command that uses the catalogue."""

    data_dir: UserPath | None = None
    dataset_hub: Annotated[Literal[Hub, "local"], ANY_CASE] | None = None
    catalogue: Annotated[dict[str, Entry], PlainValidator(_entries)] = {}
    mirrors: dict[Text, Texts] = {}


class Catalogue:
    def __init__(self, options: DataSettings) -> None:
        from refeval.formats.yaml_files import read_mapping

        self.options = options
        self.root = options.data_dir or cache_folder()
        self.entries = (
            _entries(read_mapping(Path(__file__).with_suffix(".yaml"))["entries"].value)
            | options.catalogue
        )
        for name, mirrors in options.mirrors.items():
            entry = self.entries[self.name_of(name)]
            self.entries[self.name_of(name)] = msgspec.structs.replace(
                entry, mirrors=(*mirrors, *entry.mirrors)
            )

    def name_of(self, written: str) -> str:
        """`RefCOCOplus` and `refcoco_plus` are `refcoco+`."""
        usual = written if written in self.entries else re.sub("[-_]?plus", "+", written.lower())
        if (
            name := {"voc": "voc2012", "pascal-5i": "pascal5i"}.get(usual, usual)
        ) not in self.entries:
            raise RefevalError(
                f"unknown data set {quote(written)}",
                remedy=f"Choose from: {', '.join(self.entries)}.",
            )
        return name

    def path(self, name: str, file: File) -> Path:
        return self.root / name / file.stored_name

    def files(self, name: str, splits: Sequence[str]) -> list[File]:
        return [
            file
            for file in self.entries[name].files
            if not (splits and file.split) or file.split in splits
        ]

    def fetch_command(self, name: str, splits: Sequence[str]) -> str:
        entry, words = self.entries[name], ["refeval fetch", name]
        if splits and entry.known_splits:
            words += ["--split", ",".join(splits)]
        if entry.hubs and self.options.dataset_hub:
            words += ["--dataset-hub", self.options.dataset_hub]
        if self.options.data_dir:
            words += ["--data-dir", shlex.quote(str(self.options.data_dir))]
        if name in self.options.catalogue:
            words += ["-c", "THIS_CONFIG"]
        return " ".join(words)


def checked_splits(asked: Sequence[str], known: Sequence[str], dataset: str) -> list[str]:
    """In their usual spelling."""
    by_lower_case = {name.lower(): name for name in known}
    for name in asked:
        if name.lower() not in by_lower_case:
            raise RefevalError(
                f"{dataset} has no split {quote(name)}",
                remedy=f"Its splits are: {', '.join(known) or 'none'}.",
            )
    return [by_lower_case[name.lower()] for name in asked]
