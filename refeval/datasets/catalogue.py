"""The data sets that can be fetched, and where each is kept. `catalogue.yaml` lists them."""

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

_ARCHIVE = re.compile(r"(?P<stem>.+)\.(?:zip|tar|tgz|tar\.gz)")
_ALIASES = {"voc": "voc2012", "pascal-5i": "pascal5i"}
# Names become parts of paths, so they hold no slash and do not start with a dot.
_PlainName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+()-]*$")]


class File(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One file of a data set, with its size and checksum where they are known."""

    name: _PlainName
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None
    split: str | None = None
    """None for a file that every split needs."""

    @property
    def stored_name(self) -> str:
        """The name that the file is kept under. An archive becomes a folder of its stem."""
        archive = _ARCHIVE.fullmatch(self.name)
        if archive:
            return archive["stem"]
        return self.name


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One data set of the catalogue: what it holds, and where it comes from."""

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
    """Its repository on each hub."""
    splits: tuple[str, ...] = ()
    """The splits that its files do not name."""
    images: bool = False
    """Whether it is single images, and not a fixed list of files."""
    repair: dict[Literal["voc", "sbd"], str] = {}
    """The entries that its labels are made from."""

    @property
    def known_splits(self) -> list[str]:
        """The splits that the entry names, and then those of its files."""
        splits_of_files = [file.split for file in self.files if file.split]
        return [*self.splits, *splits_of_files]


def _read_entries(value: Any) -> dict[str, Entry]:
    try:
        return msgspec.convert(value, dict[_PlainName, Entry], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"holds a wrong entry: {error}") from error


class DataSettings(Settings):
    """The settings of every command that uses the catalogue."""

    data_dir: UserPath | None = None
    dataset_hub: Annotated[Literal[Hub, "local"], ANY_CASE] | None = None
    catalogue: Annotated[dict[str, Entry], PlainValidator(_read_entries)] = {}
    mirrors: dict[Text, Texts] = {}


class Catalogue:
    """The built-in data sets, with the entries and the mirrors that the settings add."""

    def __init__(self, settings: DataSettings) -> None:
        """Load the entries. The user's replace built-in ones, and their mirrors are tried first."""
        from refeval.formats.yaml_files import read_mapping

        self.settings = settings
        self.root = settings.data_dir or cache_folder()
        built_in = read_mapping(Path(__file__).with_suffix(".yaml"))["entries"].value
        self.entries = _read_entries(built_in) | settings.catalogue
        for written, own_mirrors in settings.mirrors.items():
            name = self.name_of(written)
            entry = self.entries[name]
            mirrors = (*own_mirrors, *entry.mirrors)
            self.entries[name] = msgspec.structs.replace(entry, mirrors=mirrors)

    def name_of(self, written: str) -> str:
        """Find the entry that a user means: `RefCOCOplus` and `refcoco_plus` are `refcoco+`."""
        name = written
        if name not in self.entries:
            name = re.sub("[-_]?plus", "+", name.lower())
        name = _ALIASES.get(name, name)
        if name not in self.entries:
            remedy = f"Choose from: {', '.join(self.entries)}."
            raise RefevalError(f"unknown data set {quote(written)}", remedy=remedy)
        return name

    def path(self, name: str, file: File) -> Path:
        """Return where a data set's file is kept once it has been fetched."""
        return self.root / name / file.stored_name

    def files(self, name: str, splits: Sequence[str]) -> list[File]:
        """List the files that these splits of a data set need. No splits means all of them."""
        files = self.entries[name].files
        if not splits:
            return list(files)
        return [file for file in files if not file.split or file.split in splits]

    def fetch_command(self, name: str, splits: Sequence[str]) -> str:
        """Write the command that fetches these splits to where the settings look for them."""
        entry = self.entries[name]
        words = ["refeval fetch", name]
        if splits and entry.known_splits:
            words += ["--split", ",".join(splits)]
        if entry.hubs and self.settings.dataset_hub:
            words += ["--dataset-hub", self.settings.dataset_hub]
        if self.settings.data_dir:
            words += ["--data-dir", shlex.quote(str(self.settings.data_dir))]
        if name in self.settings.catalogue:
            words += ["-c", "THIS_CONFIG"]
        return " ".join(words)


def checked_splits(asked: Sequence[str], known: Sequence[str], dataset: str) -> list[str]:
    """Spell the splits that were asked for as the data set does, and refuse an unknown one."""
    by_lower_case = {name.lower(): name for name in known}
    splits = []
    for name in asked:
        if name.lower() not in by_lower_case:
            remedy = f"Its splits are: {', '.join(known) or 'none'}."
            raise RefevalError(f"{dataset} has no split {quote(name)}", remedy=remedy)
        splits.append(by_lower_case[name.lower()])
    return splits
