"""`train_aug.txt`: SBD and VOC's train, less VOC's val."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, note, warning
from refeval.datasets import voc
from refeval.formats.labels.reader import label_files
from refeval.formats.text import id_in, read_ids, read_lines

_WHAT_TO_GIVE = "Give VOC2012, VOCdevkit, their parent, or a folder of labels."


class Files(NamedTuple):
    """The names of one id's files in each folder."""

    id: str
    source: str | None
    mat: str | None
    existing: str | None
    earlier: str | None


@dataclass(frozen=True)
class Layout:
    root: Path | None
    """The VOC root. None for a plain folder."""
    sources: Path | None
    """VOC's own labels, or the plain folder. Never written to."""
    sbd: Path | None
    out: Path

    @property
    def earlier(self) -> Path | None:
        """VOC's SegmentationClassAug, when the output goes elsewhere. It may hold labels that exist nowhere else."""
        folder = self.root / voc.AUGMENTED_LABELS if self.root else None
        return (
            folder
            if folder and folder.is_dir() and folder.resolve() != self.out.resolve()
            else None
        )

    @property
    def image_folders(self) -> list[Path]:
        beside = self.root or (self.sources or self.out).parent
        folders = [beside / voc.IMAGES, *([self.sbd.parent / "img"] if self.sbd else [])]
        return [folder for folder in folders if folder.is_dir()]

    def files(self) -> Iterator[Files]:
        sources = label_files(self.sources) if self.sources else {}
        mats = label_files(self.sbd, (".mat",)) if self.sbd else {}
        existing = label_files(self.out, (".png",)) if self.out.is_dir() else {}
        earlier = label_files(self.earlier, (".png",)) if self.earlier else {}
        # What else lies in the folder beside a plain one is not ours to judge.
        for name in sorted({*sources, *mats, *earlier, *(existing if self.root else ())}):
            yield Files(
                name, sources.get(name), mats.get(name), existing.get(name), earlier.get(name)
            )


def find_layout(folder: Path, sbd: Path | None, out: Path | None) -> Layout:
    if not folder.is_dir():
        raise RefevalError("there is no such folder", where=folder, remedy=_WHAT_TO_GIVE)
    named = folder if folder.name not in ("", "..") else folder.resolve()
    root = voc.find_voc_root(folder)
    if (
        named.name in (voc.CLASS_LABELS, voc.AUGMENTED_LABELS)
        and (named.parent / voc.CLASS_LABELS).is_dir()
    ):
        root = named.parent
    layout = _voc_layout(root, sbd, out) if root else _plain_layout(named, sbd, out)
    _refuse_writing_to_originals(layout)
    return layout


def _voc_layout(root: Path, sbd: Path | None, out: Path | None) -> Layout:
    sources = root / voc.CLASS_LABELS if (root / voc.CLASS_LABELS).is_dir() else None
    found = voc.sbd_in(sbd) if sbd else voc.find_sbd_near(root)
    if found and not sbd and not root.is_absolute():
        found = Path(os.path.relpath(found))
    return Layout(root, sources, found, out or root / voc.AUGMENTED_LABELS)


def _plain_layout(folder: Path, sbd: Path | None, out: Path | None) -> Layout:
    labels, usual = label_files(folder), folder.parent / voc.AUGMENTED_LABELS
    others = label_files(usual) if usual.is_dir() else {}
    # The usual name is taken if it is this folder's own, a VOC's, or the output of a folder of other images.
    taken = (
        usual == folder
        or (folder.parent / voc.CLASS_LABELS).is_dir()
        or (others and labels and others.keys().isdisjoint(labels))
    )
    out = out or (folder.with_name(f"{folder.name}_fixed") if taken else usual)
    names = labels.values()
    if any(not name.lower().endswith(".mat") for name in names):
        return Layout(None, folder, voc.sbd_in(sbd) if sbd else None, out)
    try:
        return Layout(None, None, voc.sbd_in(folder), out)
    except RefevalError:
        raise RefevalError(
            "it holds neither VOC nor labels", where=folder, remedy=_WHAT_TO_GIVE
        ) from None


def _refuse_writing_to_originals(layout: Layout) -> None:
    originals = [
        layout.sources,
        layout.sbd,
        layout.root and layout.root / voc.INSTANCE_LABELS,
        *layout.image_folders,
    ]
    if layout.out.resolve() in [folder.resolve() for folder in originals if folder]:
        cause = "this folder holds originals, which are never changed"
        raise RefevalError(cause, where=layout.out, remedy="Choose another with --out.")
    if layout.out.exists() and not layout.out.is_dir():
        raise RefevalError(
            "it is not a folder", where=layout.out, remedy="Choose another with --out."
        )


@dataclass(frozen=True)
class TrainList:
    path: Path
    size: int
    content: bytes | None
    """None where the file is right already."""
    leaked: bool
    findings: list[Finding]


def plan_train_list(layout: Layout, files: Sequence[Files]) -> TrainList | None:
    if not layout.root or not (val_list := voc.val_list(layout.root)):
        return None
    val, path = set(read_ids(val_list)), val_list.with_name("train_aug.txt")
    had = _ids_in(path)
    voc_train = _ids_in(val_list.with_name("train.txt")) or {
        each.id for each in files if each.source
    }
    sbd = {each.id for each in files if each.mat or not each.source}
    if layout.sbd:
        sbd |= _ids_in(layout.sbd.parent / "train.txt") | _ids_in(layout.sbd.parent / "val.txt")
    # The ids that it has stay: SBD may be elsewhere today.
    wanted = (voc_train | sbd | had) - val
    findings = [
        warning(
            "val-leak",
            f"{other} holds {count(len(leak), 'val id')}: {first_few(leak)}. {_remedy(other, path)}",
        )
        for other in sorted(val_list.parent.glob("*.txt"))
        if _is_for_training(other.name) and (leak := _ids_in(other) & val)
    ]
    if lacking := wanted - {each.id for each in files}:
        message = f"{len(lacking):,} of the {count(len(wanted), 'id')} of {path.name} have no label: {first_few(lacking, 3)}."
        findings.append(note("labels-lacking", message))
    if had and wanted - had:
        findings.append(
            note(
                "list-extended",
                f"{path.name} lacked {count(len(wanted - had), 'id')}, which the repair adds.",
            )
        )
    content = None if wanted == had and path.exists() else _as_lines(wanted, path)
    return TrainList(path, len(wanted), content, bool(had & val), findings)


def _as_lines(ids: set[str], path: Path) -> bytes:
    """In the form that the list has: some loaders want an image's path and a label's on each line."""
    example = next((line for _, line in read_lines(path)), "") if path.is_file() else ""
    parts = example.split(id_in(example)) if id_in(example) else ["", ""]
    return "".join(f"{name.join(parts)}\n" for name in sorted(ids)).encode()


def _ids_in(path: Path) -> set[str]:
    return set(read_ids(path)) if path.is_file() else set()


def _is_for_training(name: str) -> bool:
    name = name.lower()
    return name.startswith(("train", "aug")) and "val" not in name.replace("noval", "")


def _remedy(leaking: Path, ours: Path) -> str:
    action = "The repair takes them out" if leaking == ours else f"Train on {ours.name}"
    return f"A model that trains on them scores too high on val. {action}."
