"""`refeval fetch`: list the data sets, or download one and, for PASCAL-5i, repair its labels."""

from pathlib import Path
from typing import Any, NamedTuple

from refeval.commands.fix_labels import fix_labels_with
from refeval.commands.options import gather, resolve_all
from refeval.core.config import Options, Text, Texts, UserPaths, unused_settings
from refeval.core.document import Document, Grid, Line, labelled
from refeval.core.errors import IncompleteError, RefevalError
from refeval.core.messages import Finding, count, first_few, size_in_bytes
from refeval.datasets import voc
from refeval.datasets.catalogue import Catalogue, DataSettings, NameOrFile, checked_splits
from refeval.datasets.copies import cached_truth
from refeval.datasets.images import ImageFinder, ImageSource, Named
from refeval.datasets.storage import Storage
from refeval.datasets.tables import read_splits
from refeval.formats.sources import Reader
from refeval.labels.repair import LabelResult
from refeval.reports.labels import label_document
from refeval.scoring.data_sets import check_keys
from refeval.tasks.registry import vocabulary


class FetchSettings(DataSettings):
    """What to fetch. docs/config.md explains each key."""

    # `from` cannot be the name of a field.
    other_names = {"from": "from_", **DataSettings.other_names}

    name: NameOrFile | None = None
    split: Texts = ()
    dataset: Text | None = None
    """Whose images to fetch."""
    from_: UserPaths = ()
    annotations_only: bool = False


class Listing(NamedTuple):
    """The catalogue, with how much of each entry is in the cache."""

    cache: Path
    entries: list[dict[str, Any]]

    def summary(self) -> dict[str, Any]:
        """Give the listing as `--format json` prints it."""
        return {"cache": str(self.cache), "entries": self.entries}

    def document(self) -> Document:
        """Give the listing as a table, with each text of terms once below it."""
        terms = list(dict.fromkeys(entry["terms"] for entry in self.entries))
        rows = []
        for entry in self.entries:
            number = str(terms.index(entry["terms"]) + 1)
            rows.append([entry["name"], entry["about"], entry["size"], number, entry["cached"]])
        footnotes = []
        for place, text in enumerate(terms, 1):
            footnotes.append(labelled(f"terms {place}:", text or "not stated"))
        table = Grid(["name", "what it is", "size", "terms", "cached"], rows, text_columns=5)
        return [[table], footnotes, [labelled("cache:", str(self.cache))]]


class Fetched(NamedTuple):
    """Where a data set now lies, and the repair that it took, if any."""

    name: str
    paths: list[Path]
    notes: list[Finding]
    repair: LabelResult | None = None

    def summary(self) -> dict[str, Any]:
        """Give the result as `--format json` prints it."""
        repair = self.repair.summary() if self.repair else None
        return {"name": self.name, "paths": list(map(str, self.paths)), "repair": repair}

    def document(self) -> Document:
        """Give the repair's report, and the paths."""
        ready = [Line(f"{self.name} is ready:", "strong")]
        ready += [Line(str(path), verbatim=True) for path in self.paths]
        if self.repair:
            return [*label_document(self.repair), ready]
        return [ready]


def fetch_with(options: Options) -> Listing | Fetched:
    """Fetch the entry that the options name. Without a name, list the catalogue."""
    settings = resolve_all(FetchSettings, options)
    catalogue = Catalogue(settings, [settings.name or ""])
    if settings.name is None:
        return Listing(catalogue.root, [_describe(catalogue, name) for name in catalogue.entries])

    from refeval.datasets import fetching

    name = catalogue.name_of(settings.name)
    if settings.dataset_hub:
        name = catalogue.copy_of(name, "hub") or name
    entry = catalogue.entries[name]
    notes = _unused(catalogue, name, options)
    if entry.images:
        folder = fetching.fetch_images(catalogue, name, _image_names(catalogue, settings))
        return Fetched(name, [folder], notes)

    splits = []
    if entry.known_splits:
        splits = checked_splits(settings.split, entry.known_splits, name)
    owners = _entries_with_files(catalogue, name)
    adopted = [fetching.adopt(catalogue, owners, source) for source in settings.from_]
    storage = _storage_of(catalogue, name)
    if storage:
        return Fetched(name, adopted or _fetch_data_set(storage, settings), notes)
    if entry.repair:
        (voc_folder,) = fetching.fetch_files(catalogue, entry.repair["voc"], [])
        (sbd_folder,) = fetching.fetch_files(catalogue, entry.repair["sbd"], [])
        repair = fix_labels_with(gather(None, voc_dir=voc_folder, sbd=sbd_folder))
        return Fetched(name, [voc_folder, sbd_folder], notes, repair)
    if adopted:
        return Fetched(name, adopted, notes)
    if entry.hubs:
        return Fetched(name, fetching.fetch_shards(catalogue, name, splits), notes)
    return Fetched(name, fetching.fetch_files(catalogue, name, splits), notes)


def _storage_of(catalogue: Catalogue, name: str) -> Storage | None:
    """Give the storage of a data set that has a definition, and no further copies."""
    data_set = catalogue.data_sets.get(name)
    if data_set is None or data_set.copies:
        return None
    check_keys(data_set)
    return Storage(catalogue, data_set)


def _fetch_data_set(storage: Storage, settings: FetchSettings) -> list[Path]:
    """Fetch the tables of some splits and the images that they name, and list where they are."""
    splits = storage.chosen_splits(settings.split)
    paths = []
    for split in splits:
        storage.fetch_tables(split)
        paths += storage.tables(split)
    if settings.annotations_only or not (storage.can_fetch or storage.fetches_images):
        return list(dict.fromkeys(paths))

    images: list[ImageSource] = []
    for table, own_images, _ in read_splits(storage, splits, Reader(vocabulary())):
        # A file may hold other splits too, whose rows are left without one.
        own_splits = table.column("split") or [True] * table.size
        images += [image for image, split in zip(own_images, own_splits, strict=False) if split]
    missing = _names_of_missing(images, storage)
    if missing:
        storage.fetch_images(missing)
        missing = _names_of_missing(images, storage)
    if missing and storage.fetches_images:
        cause = f"its download lacks {count(len(missing), 'image')}: {first_few(missing)}"
        remedy = "Check `images` and `files`, or fetch with --annotations-only."
        raise IncompleteError(cause, where=storage.data_set.where("images"), remedy=remedy)
    if storage.fetches_images:
        paths += filter(Path.is_dir, storage.image_folders())
    return list(dict.fromkeys(paths))


def _names_of_missing(images: list[ImageSource], storage: Storage) -> list[str]:
    found = ImageFinder(storage.image_folders()).with_files(images)
    return list(dict.fromkeys(image.name for image in found if isinstance(image, Named)))


def _unused(catalogue: Catalogue, name: str, options: Options) -> list[Finding]:
    entry = catalogue.entries[name]
    notes = []
    if entry.images:
        notes += unused_settings(options, ["from", "from_"], f"{name} is fetched image by image")
    else:
        notes += unused_settings(options, ["dataset"], f"{name} is no set of images")
    if not (entry.images or entry.known_splits):
        notes += unused_settings(options, ["split"], f"{name} comes whole")
    if not _storage_of(catalogue, name):
        notes += unused_settings(options, ["annotations_only"], f"{name} comes as it is")
    if not entry.hubs:
        notes += unused_settings(options, ["dataset_hub"], f"no hub has {name}")
    return notes


def _entries_with_files(catalogue: Catalogue, name: str) -> list[str]:
    """List the entries that a file given with `--from` may belong to."""
    entry = catalogue.entries[name]
    if entry.repair:
        return list(entry.repair.values())
    originals = catalogue.copy_of(name, "annotations")
    return [name, originals] if originals else [name]


def _image_names(catalogue: Catalogue, settings: FetchSettings) -> list[str]:
    """List the images of some splits of a data set, whose annotations are fetched for that."""
    from refeval.datasets.fetching import fetch_files

    if not (settings.dataset and settings.split):
        remedy = "Name them, as in --dataset refcoco --split val."
        raise RefevalError("whose images?", remedy=remedy)
    name = catalogue.name_of(settings.dataset)
    known_splits = [file.split for file in catalogue.entries[name].files if file.split]
    splits = checked_splits(settings.split, known_splits, name)

    images: list[str] = []
    for table in Reader(vocabulary()).read(fetch_files(catalogue, name, splits)):
        images += map(str, table.column("image") or ())
    return images


def _describe(catalogue: Catalogue, name: str) -> dict[str, Any]:
    entry = catalogue.entries[name]
    total_bytes = sum(file.bytes or 0 for file in entry.files)
    size = size_in_bytes(total_bytes) if total_bytes else "unknown"
    return {
        "name": name,
        "about": entry.about,
        "size": entry.size or size,
        "terms": entry.terms,
        "cached": _how_much_is_cached(catalogue, name),
    }


def _how_much_is_cached(catalogue: Catalogue, name: str) -> str:
    entry = catalogue.entries[name]
    if entry.repair:
        for path in cached_truth(catalogue, name, []) or ():
            root = voc.find_voc_root(path)
            if root and (root / voc.AUGMENTED_LABELS).is_dir():
                return "yes"
        return "no"
    storage = _storage_of(catalogue, name)
    if storage:
        return _in_words(list(map(storage.has_tables, storage.data_set.splits)))
    if entry.images:  # Only those of some splits are ever fetched.
        return "partly" if any((catalogue.root / name).glob("*.jpg")) else "no"

    parts = [[split] for split in entry.known_splits] or [[]]
    return _in_words([bool(cached_truth(catalogue, name, splits)) for splits in parts])


def _in_words(are_cached: list[bool]) -> str:
    if all(are_cached):
        return "yes"
    return "partly" if any(are_cached) else "no"
