"""`refeval fetch`. It lives above `datasets`, since PASCAL-5i is a download followed by a repair."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import size_in_bytes
from refeval.core.options import Options, build_alone, gather
from refeval.datasets import voc
from refeval.datasets.catalogue import Catalogue, DataOptions, checked_splits
from refeval.datasets.expressions import PAPER_SIZES
from refeval.datasets.resolve import cached_truth
from refeval.labels.repair import LabelResult


@dataclass(frozen=True)
class FetchOptions(DataOptions):
    name: str | None = None
    split: tuple[str, ...] = ()
    dataset: str | None = None
    """Whose images to fetch."""
    from_: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Fetched:
    name: str
    paths: list[Path]
    repair: LabelResult | None = None

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "paths": list(map(str, self.paths)),
            "repair": self.repair and self.repair.summary(),
        }


def fetch_options(given: Options) -> FetchOptions:
    # `from` cannot be the name of a field.
    return build_alone(
        FetchOptions, {"from_" if key == "from" else key: value for key, value in given.items()}
    )


def list_entries(catalogue: Catalogue) -> list[dict[str, Any]]:
    def row(name: str) -> dict[str, Any]:
        entry = catalogue.entries[name]
        parts = [
            bool(cached_truth(catalogue, name, [split] if split else []))
            for split in entry.known_splits or [""]
        ]
        if entry.images:
            parts = [any((catalogue.root / name).glob("*.jpg")), False]
        if entry.repair:
            roots = [voc.find_voc_root(path) for path in cached_truth(catalogue, name, []) or ()]
            parts = [any(root and (root / voc.AUGMENTED_LABELS).is_dir() for root in roots)]
        total = sum(file.bytes or 0 for file in entry.files)
        size = entry.size or (size_in_bytes(total) if total else "unknown")
        cached = "yes" if all(parts) else "partly" if any(parts) else "no"
        return {
            "name": name,
            "about": entry.about,
            "size": size,
            "terms": entry.terms,
            "cached": cached,
        }

    return list(map(row, catalogue.entries))


def fetch(catalogue: Catalogue, options: FetchOptions) -> Fetched:
    from refeval.datasets import fetching

    name = catalogue.name_of(options.name or "")
    name = f"{name}-hub" if options.dataset_hub and name in PAPER_SIZES else name
    entry = catalogue.entries[name]
    if entry.images:
        return Fetched(
            name, [fetching.fetch_images(catalogue, name, _images_of(catalogue, options))]
        )
    splits = checked_splits(options.split, entry.known_splits, name) if entry.known_splits else []
    owners = [*entry.repair.values()] or [
        name,
        *([f"{name}-annotations"] if name in PAPER_SIZES else []),
    ]
    adopted = [fetching.adopt(catalogue, owners, source) for source in options.from_]
    if entry.repair:
        from refeval.labels.repair import fix_labels_with

        (voc_folder,) = fetching.fetch_files(catalogue, entry.repair["voc"], [])
        (sbd_folder,) = fetching.fetch_files(catalogue, entry.repair["sbd"], [])
        repair = fix_labels_with(gather(None, voc_dir=voc_folder, sbd=sbd_folder))
        return Fetched(name, [voc_folder, sbd_folder], repair)
    download = fetching.fetch_shards if entry.hubs else fetching.fetch_files
    return Fetched(name, adopted or download(catalogue, name, splits))


def _images_of(catalogue: Catalogue, options: FetchOptions) -> list[str]:
    from refeval.datasets.fetching import fetch_files
    from refeval.formats.sources import read_tables

    if not (options.dataset and options.split):
        raise RefevalError(
            "whose images?", remedy="Name them, as in --dataset refcoco --split val."
        )
    name = catalogue.name_of(options.dataset)
    splits = checked_splits(
        options.split, [file.split for file in catalogue.entries[name].files if file.split], name
    )
    return [
        str(image)
        for table in read_tables(fetch_files(catalogue, name, splits))
        for image in table.column("image") or ()
    ]
