"""`--dataset NAME`: which of the fetched copies to score against. Nothing is downloaded here."""

from collections.abc import Collection, Sequence
from pathlib import Path

from refeval.core.errors import RefevalError
from refeval.datasets.catalogue import Catalogue, checked_splits
from refeval.datasets.refcoco_rules import PAPER_SIZES


def cached_truth(catalogue: Catalogue, name: str, splits: Sequence[str]) -> list[Path] | None:
    entry = catalogue.entries[name]
    if entry.repair:
        return cached_truth(catalogue, entry.repair["voc"], splits)
    if entry.hubs:
        from refeval.datasets.hubs import HubCopy

        return HubCopy(catalogue, name).cached(splits or entry.splits)
    paths = [catalogue.path(name, file) / entry.truth for file in catalogue.files(name, splits)]
    return paths if paths and all(path.exists() for path in paths) else None


def copies_for(
    name: str, columns: Collection[str], *, boxes_suffice: bool, hub_asked: bool
) -> list[str]:
    """The entries that would do, the smallest first. `columns` are the predictions' own."""
    if name not in PAPER_SIZES:
        return [name]
    has_content = {"image", "query"} <= set(columns)
    has_own_ids = not {"sent_id", "ref_id", "ann_id"}.isdisjoint(columns)
    if hub_asked or ("question_id" in columns and not has_content and not has_own_ids):
        return [f"{name}-hub"]
    originals = f"{name}-annotations"
    return (
        [name, originals]
        if boxes_suffice and (has_content or "object_id" in columns)
        else [originals]
    )


def find_truth(
    catalogue: Catalogue, copies: Sequence[str], asked: Sequence[str]
) -> tuple[list[Path], list[str]]:
    """The files, and the splits in their usual spelling."""
    family = copies[0].removesuffix("-annotations")
    known = catalogue.entries[family].known_splits
    originals = [name for name in copies if name.endswith("-annotations")]
    splits = (
        checked_splits(asked, [*known, *(["train"] if originals else [])], family) if known else []
    )
    copies = originals if "train" in splits else copies
    if not splits and len(known) > 1:
        raise RefevalError(
            f"{family} has several splits", remedy=f"Name yours with --split: {', '.join(known)}."
        )
    for name in copies:
        if paths := cached_truth(catalogue, name, splits):
            return paths, splits
    raise RefevalError(
        f"{copies[0]} has not been fetched",
        remedy=f"Run: {catalogue.fetch_command(copies[0], splits)}",
    )
