"""Find the folders that a repair reads and writes, and plan its list of training ids."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, note, warning
from refeval.datasets import voc
from refeval.formats.labels.reader import label_files
from refeval.formats.text import id_in, read_ids, read_lines

_WHAT_TO_GIVE = "Give VOC2012, VOCdevkit, their parent, or a folder of labels."
_CHOOSE_ANOTHER = "Choose another with --out."
# Where loaders keep their lists. The other folders of ImageSets are for VOC's other tasks.
_PLACES_OF_LISTS = ("ImageSets/Segmentation*/*.txt", "ImageSets/*.txt", "list*/*.txt", "*.txt")


class Files(NamedTuple):
    """The name of one id's file in each folder of a `Layout`, or None where it has none."""

    id: str
    source: str | None
    mat: str | None
    """In SBD."""
    existing: str | None
    """In the output folder."""
    earlier: str | None


@dataclass(frozen=True)
class Layout:
    """The folders of one repair."""

    root: Path | None
    """The VOC root. None for a plain folder."""
    sources: Path | None
    """VOC's own labels, or the plain folder. Never written to."""
    sbd: Path | None
    """SBD's `cls` folder. Never written to."""
    out: Path

    @cached_property
    def earlier(self) -> Path | None:
        """VOC's SegmentationClassAug, or the folder inside it, unless that is the output.

        It may hold labels that exist nowhere else.
        """
        if not self.root:
            return None
        folder = self.root / voc.AUGMENTED_LABELS
        if folder.is_dir():
            folder = _unzipped_inside(folder) or folder
        if not folder.is_dir() or folder.resolve() == self.out.resolve():
            return None
        return folder

    @property
    def image_folders(self) -> list[Path]:
        """The folders of images that exist, VOC's before SBD's."""
        labels = self.sources or self.out
        parent = self.root or labels.parent
        folders = [parent / voc.IMAGES]
        if self.sbd:
            folders.append(self.sbd.parent / "img")
        return [folder for folder in folders if folder.is_dir()]

    def files(self) -> Iterator[Files]:
        """Yield the files of each id that has a label, in the order of the ids."""
        sources = label_files(self.sources) if self.sources else {}
        mats = label_files(self.sbd, (".mat",)) if self.sbd else {}
        existing = label_files(self.out, (".png",)) if self.out.is_dir() else {}
        earlier = label_files(self.earlier, (".png",)) if self.earlier else {}
        ids = {*sources, *mats, *earlier}
        # The output of a plain folder may also hold other labels, which are not for us to judge.
        if self.root:
            ids.update(existing)
        for label_id in sorted(ids):
            yield Files(
                id=label_id,
                source=sources.get(label_id),
                mat=mats.get(label_id),
                existing=existing.get(label_id),
                earlier=earlier.get(label_id),
            )


@dataclass(frozen=True)
class TrainList:
    """What `train_aug.txt` should hold, and what is wrong with the lists that are there."""

    path: Path
    size: int
    content: bytes | None
    """None where the file is right already."""
    leaked: bool
    """Whether the file holds val ids."""
    other_leaks: list[Path]
    """The other training lists that do. They are the user's to mend."""
    findings: list[Finding]


def find_layout(folder: Path, sbd: Path | None, out: Path | None) -> Layout:
    """Work out a repair's folders from those that the user named, and refuse a bad output."""
    if not folder.is_dir():
        raise RefevalError("there is no such folder", where=folder, remedy=_WHAT_TO_GIVE)
    root = voc.find_voc_root(folder)
    if folder.name in ("", ".."):  # `.` and `..` do not show their name or their parent.
        folder = folder.resolve()
    has_voc_name = folder.name in (voc.CLASS_LABELS, voc.AUGMENTED_LABELS)
    if has_voc_name and (folder.parent / voc.CLASS_LABELS).is_dir():
        root = folder.parent
    layout = _voc_layout(root, sbd, out) if root else _plain_layout(folder, sbd, out)
    _check_output(layout)
    return layout


def plan_train_list(layout: Layout, files: Sequence[Files]) -> TrainList | None:
    """Plan `train_aug.txt`, which is SBD and VOC's train less VOC's val. None without a val."""
    if not layout.root:
        return None
    val_list = voc.val_list(layout.root)
    if not val_list:
        return None
    path = val_list.with_name("train_aug.txt")
    val_ids = set(read_ids(val_list))
    listed = _ids_in(path)
    # The ids that are listed stay: SBD may be elsewhere today.
    wanted = (listed | _training_ids(layout, files, val_list.with_name("train.txt"))) - val_ids

    leaks = _leaks(layout.root, val_ids)
    findings = [_leak_warning(leaky, ids, path) for leaky, ids in leaks.items()]
    unlabelled = wanted - {entry.id for entry in files}
    if unlabelled:
        message = (
            f"{len(unlabelled):,} of the {count(len(wanted), 'id')} of {path.name} have no label: "
            f"{first_few(unlabelled, 3)}."
        )
        findings.append(note("labels-lacking", message))
    added = wanted - listed
    if listed and added:
        message = f"{path.name} lacked {count(len(added), 'id')}, which the repair adds."
        findings.append(note("list-extended", message))

    content = None
    if wanted != listed or not path.exists():
        content = _format_list(wanted, path)
    other_leaks = [leaky for leaky in leaks if leaky != path]
    return TrainList(path, len(wanted), content, path in leaks, other_leaks, findings)


def empty_folder_warnings(layout: Layout) -> dict[Path, Finding]:
    """Warn of each of VOC's folders of class labels that is there, and holds none itself."""
    warnings = {}
    for folder in voc.label_folders(layout.root, augmented=False) if layout.root else ():
        inner = _unzipped_inside(folder)
        if inner and label_files(inner).keys() - label_files(folder).keys():
            message = (
                f"The labels of {folder} lie one folder too deep, in {inner.name}, where no "
                "loader looks. They were audited there. "
            )
            message += "The repair writes them" if folder == layout.out else "Move them"
            message += " one folder up."
        elif not label_files(folder):
            message = f"{folder} holds no labels. Check that its archive was unpacked there."
        else:
            continue
        warnings[folder] = warning("no-labels", message)
    return warnings


def _unzipped_inside(folder: Path) -> Path | None:
    """Find the folder of labels that an archive has made inside the one where they belong."""
    same_name = folder / folder.name
    if same_name.is_dir() and label_files(same_name):
        return same_name
    if label_files(folder):
        return None
    # macOS adds `__MACOSX` to an archive, and the shared one also has a folder of pictures.
    inner = [path for path in sorted(folder.glob("[!._]*")) if path.is_dir() and label_files(path)]
    return inner[0] if len(inner) == 1 else None


def _voc_layout(root: Path, sbd: Path | None, out: Path | None) -> Layout:
    """Return the layout of a VOC root, with the SBD that was named or that lies near it."""
    sources = root / voc.CLASS_LABELS
    if sbd:
        sbd = voc.sbd_in(sbd)
    else:
        sbd = voc.find_sbd_near(root)
        if sbd and not root.is_absolute():  # Show it in the form that the user gave the root in.
            sbd = Path(os.path.relpath(sbd))
    return Layout(
        root=root,
        sources=(_unzipped_inside(sources) or sources) if sources.is_dir() else None,
        sbd=sbd,
        out=out or root / voc.AUGMENTED_LABELS,
    )


def _plain_layout(folder: Path, sbd: Path | None, out: Path | None) -> Layout:
    """Return the layout of a folder that is no VOC root: a folder of labels, or SBD alone."""
    labels = label_files(folder)
    default_out = _default_output(folder, labels)
    out = out or default_out
    if any(not name.lower().endswith(".mat") for name in labels.values()):
        if sbd:
            sbd = voc.sbd_in(sbd)
        return Layout(root=None, sources=folder, sbd=sbd, out=out)
    try:
        return Layout(root=None, sources=None, sbd=voc.sbd_in(folder), out=out)
    except RefevalError:
        cause = "it holds neither VOC nor labels"
        raise RefevalError(cause, where=folder, remedy=_WHAT_TO_GIVE) from None


def _default_output(folder: Path, labels: dict[str, str]) -> Path:
    """Choose the SegmentationClassAug beside a plain folder, or NAME_fixed if that is taken."""
    usual = folder.parent / voc.AUGMENTED_LABELS
    labels_there = label_files(usual) if usual.is_dir() else {}
    belongs_to_voc = (folder.parent / voc.CLASS_LABELS).is_dir()
    holds_other_ids = labels and labels_there and labels_there.keys().isdisjoint(labels)
    if usual == folder or belongs_to_voc or holds_other_ids:
        return folder.with_name(f"{folder.name}_fixed")
    return usual


def _check_output(layout: Layout) -> None:
    """Refuse an output that is a folder of originals, or no folder."""
    originals = [layout.sources, layout.sbd, *layout.image_folders]
    if layout.root:
        originals.append(layout.root / voc.INSTANCE_LABELS)
    for folder in originals:
        if folder and folder.resolve() == layout.out.resolve():
            cause = "this folder holds originals, which are never changed"
            raise RefevalError(cause, where=layout.out, remedy=_CHOOSE_ANOTHER)
    if layout.out.exists() and not layout.out.is_dir():
        raise RefevalError("it is not a folder", where=layout.out, remedy=_CHOOSE_ANOTHER)


def _training_ids(layout: Layout, files: Sequence[Files], voc_train_list: Path) -> set[str]:
    """Collect the ids of VOC's train and of all SBD, with the val ids still among them."""
    ids = _ids_in(voc_train_list)
    if not ids:
        ids = {entry.id for entry in files if entry.source}
    # A label that VOC does not have is taken to be SBD's.
    ids |= {entry.id for entry in files if entry.mat or not entry.source}
    if layout.sbd:
        ids |= _ids_in(layout.sbd.parent / "train.txt")
        ids |= _ids_in(layout.sbd.parent / "val.txt")
    return ids


def _leaks(root: Path, val_ids: set[str]) -> dict[Path, set[str]]:
    """Find the val ids in each training list of a VOC root that has some."""
    leaks = {}
    for pattern in _PLACES_OF_LISTS:
        for path in sorted(root.glob(pattern)):
            leaked = _ids_in(path) & val_ids if _is_for_training(path.name) else None
            if leaked:
                leaks[path] = leaked
    return leaks


def _leak_warning(path: Path, ids: set[str], train_aug: Path) -> Finding:
    remedy = "The repair takes them out"
    if path != train_aug:
        remedy = f"Take them out, or put the {train_aug.name} that the repair writes in its place"
    message = (
        f"{path} holds {count(len(ids), 'val id')}: {first_few(ids)}. "
        f"A model that trains on them scores too high on val. {remedy}."
    )
    return warning("val-leak", message)


def _is_for_training(name: str) -> bool:
    """Tell whether a list's name promises training ids alone, as `trainval.txt` does not."""
    name = name.lower()
    is_for_training = "train" in name or name.startswith("aug")
    return is_for_training and "val" not in re.sub("no[_-]?val", "", name)


def _format_list(ids: set[str], path: Path) -> bytes:
    """Format ids like the first line of the list at `path`, or one a line if there is none.

    Some loaders want an image's path and a label's on each line.
    """
    example = _first_line(path)
    example_id = id_in(example)
    lines = sorted(ids)
    if example_id:
        lines = [example.replace(example_id, label_id) for label_id in lines]
    return "".join(f"{line}\n" for line in lines).encode()


def _first_line(path: Path) -> str:
    """Return the first line of a file, or "" if it is empty or missing."""
    if path.is_file():
        for _, line in read_lines(path):
            return line
    return ""


def _ids_in(path: Path) -> set[str]:
    """Read the ids of a list. A missing list has none."""
    if not path.is_file():
        return set()
    return set(read_ids(path))
