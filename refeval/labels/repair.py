"""Repair a folder of labels: decide on each one, write what must change, and add up the result."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from refeval.core.config import ANY_CASE, Positive, Settings, UserPath
from refeval.core.messages import Finding, count, note, warning
from refeval.core.run import as_json
from refeval.labels import backup
from refeval.labels.damage import doubt_about, holds_palette_labels
from refeval.labels.decision import Boundary, Decider, Decision
from refeval.labels.layout import Files, Layout, TrainList, empty_folder_warnings, plan_train_list
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count

FORMAT = 1
"""The version of the result's JSON form."""

# These two only affect speed: labels go to a worker in batches, and a worker takes time to start.
_LABELS_PER_BATCH = 32
_LABELS_PER_WORKER = 150
# Enough to judge a repair by eye, on a sheet about 2,000 pixels high.
_PREVIEW_ROWS = 6


class RepairSettings(Settings):
    """Which labels to repair, and how. docs/config.md explains each key."""

    voc_dir: UserPath | None = None
    sbd: UserPath | None = None
    out: UserPath | None = None
    boundary: Annotated[Boundary, ANY_CASE] = "sbd"
    palette: bool | None = None
    check: bool = False
    undo: bool = False
    preview: UserPath | None = None
    workers: Positive | None = None


@dataclass(frozen=True)
class Folder:
    """A folder of a repair, and the number of labels in it."""

    path: str
    labels: int


@dataclass(frozen=True)
class LeftAlone:
    """A file that could not be repaired or restored, and why."""

    file: str
    damage: str
    message: str


@dataclass(frozen=True)
class LabelResult:
    """What a repair, a check or an undo found and did.

    After a check, the counts and shares are those that a repair would give.
    """

    action: Literal["repair", "check", "undo"]
    found: dict[str, Folder]
    """The folders `labels`, `sbd` and `out`, with the labels that each held at the start."""
    counts: dict[str, int]
    backup: str | None
    form: str | None = None
    damage: dict[str, int] = field(default_factory=dict)
    left_alone: list[LeftAlone] = field(default_factory=list)
    void_share: dict[str, float | None] = field(default_factory=dict)
    train_list: dict[str, Any] | None = None
    findings: list[Finding] = field(default_factory=list)
    preview: str | None = None
    beyond_repair: dict[str, int] = field(default_factory=dict)
    """How many of the lists and folders in `damage` only the user can mend."""

    @property
    def complete(self) -> bool:
        """False if this was a repair, and it left a file that it could not mend."""
        return self.action != "repair" or not self.left_alone

    @property
    def passed(self) -> bool:
        """False if this was a check, and it found damage."""
        return self.action != "check" or not self.damage

    def summary(self) -> dict[str, Any]:
        """Return the result as plain data, as `--format json` prints it."""
        return {"format": FORMAT, **as_json(self)}


def repair(layout: Layout, files: list[Files], options: RepairSettings) -> LabelResult:
    """Repair each id's label and the training list, with a backup. A check writes neither."""
    decider = _make_decider(layout, files, options)
    train_list = plan_train_list(layout, files)
    empty_folders = empty_folder_warnings(layout)
    totals = _Totals()
    list_findings = []
    if train_list:
        list_findings += train_list.findings

    with backup.writer(layout.out) as writer:
        for decisions in _decide_in_batches(decider, files, options.workers):
            if not options.check:
                _write_labels(writer, layout.out, decisions)
            totals.add(decisions)
        if train_list and not options.check:
            list_findings += _write_train_list(writer, train_list)
    if options.preview:
        _draw_preview(options.preview, totals.most_changed, layout)

    damage = _count_damage(totals, options.boundary, train_list)
    if empty_folders:
        damage["no-labels"] = len(empty_folders)
    return LabelResult(
        action="check" if options.check else "repair",
        found=_count_labels(layout, files),
        counts={"labels": len(files), **totals.outcomes},
        backup=_path_if_exists(writer.folder),
        form="palette" if decider.palette else "grey",
        damage=damage,
        left_alone=totals.left_alone,
        void_share=totals.void_shares(),
        train_list=_describe_train_list(train_list),
        findings=[
            *empty_folders.values(),
            *_void_findings(totals, options.boundary),
            *list_findings,
        ],
        beyond_repair=_beyond_repair(layout, empty_folders, train_list),
        preview=str(options.preview) if options.preview else None,
    )


def undo(layout: Layout) -> LabelResult:
    """Put back what repairs replaced, and remove what they created, as the backup records it."""
    folder = backup.backup_folder(layout.out)
    findings = []
    if not (folder / backup.MANIFEST).exists():
        message = f"{folder} does not exist. If the repair had --out, give it here too."
        findings.append(note("nothing-to-undo", message))

    labels_at_start = _count_labels(layout, list(layout.files()))
    undone = backup.undo(layout.out)
    spared = []
    for file, reason in sorted(undone.spared.items()):
        spared.append(LeftAlone(file, "spared", f"{reason}."))
    return LabelResult(
        action="undo",
        found=labels_at_start,
        counts={"restored": undone.restored, "removed": undone.removed, "spared": len(spared)},
        backup=_path_if_exists(folder),
        left_alone=spared,
        findings=findings,
    )


# Deciding and writing


def _make_decider(layout: Layout, files: list[Files], options: RepairSettings) -> Decider:
    """Survey the folders for what no single label shows: their form, and damage to the set."""
    palette = options.palette
    if palette is None:
        existing = [label.existing for label in files if label.existing]
        palette = holds_palette_labels(layout.out, existing)
    doubt = None
    if layout.sources:
        sources = [label.source for label in files if label.source]
        doubt = doubt_about(layout.sources, sources)
    keep_before = bool(options.preview)
    return Decider(layout, layout.image_folders, options.boundary, palette, doubt, keep_before)


def _decide_in_batches(
    decider: Decider, files: list[Files], asked_workers: int | None
) -> Iterator[list[Decision]]:
    starts = range(0, len(files), _LABELS_PER_BATCH)
    batches = [files[start : start + _LABELS_PER_BATCH] for start in starts]
    workers = worker_count(asked_workers, len(files), _LABELS_PER_WORKER)
    with progress("Labels", len(files), "label") as advance:
        for decisions in parallel_map(decider.decide_all, batches, workers):
            yield decisions
            advance(len(decisions))


def _write_labels(writer: backup.Writer, folder: Path, decisions: list[Decision]) -> None:
    contents = {}
    for decision in decisions:
        if decision.content:
            name = decision.files.existing or f"{decision.files.id}.png"
            contents[folder / name] = decision.content
    writer.write(contents)


def _write_train_list(writer: backup.Writer, train_list: TrainList) -> list[Finding]:
    """Write the list if it must change. Return a warning instead if its folder is read-only."""
    if train_list.content is None:
        return []
    # A shared copy of VOC is often read-only, and the labels in --out are of use without the list.
    if not os.access(train_list.path.parent, os.W_OK):
        message = f"{train_list.path} was not written: its folder is read-only."
        return [warning("list-not-written", message)]
    writer.write({train_list.path: train_list.content})
    return []


def _draw_preview(path: Path, decisions: list[Decision], layout: Layout) -> None:
    """Draw the labels that changed or had faults. If there are none, draw sound ones."""
    from refeval.labels.preview import draw_preview

    changed = [decision for decision in decisions if decision.changed or decision.faults]
    draw_preview(path, changed or decisions, layout.image_folders)


# Adding up


class _Totals:
    """Sums over the decisions, which hold whole labels and so are not all kept."""

    def __init__(self) -> None:
        self.outcomes = {"created": 0, "replaced": 0, "unchanged": 0, "left_alone": 0}
        self.damage: Counter[str] = Counter()
        self.left_alone: list[LeftAlone] = []
        self.most_changed: list[Decision] = []
        self.pixels = 0
        self.void_before = 0
        self.void_after = 0
        self.labels_not_from_sbd = 0
        self.void_not_from_sbd = 0
        self.sbd_labels_given_void = 0

    def add(self, decisions: list[Decision]) -> None:
        """Count a batch of decisions, and keep those that the preview would show."""
        for decision in decisions:
            self._count_outcome(decision)
            self._count_void(decision)
        drawable = [decision for decision in decisions if not decision.left_alone]
        ranked = sorted([*self.most_changed, *drawable], key=_preview_rank, reverse=True)
        self.most_changed = ranked[:_PREVIEW_ROWS]

    def void_shares(self) -> dict[str, float | None]:
        """Return the share of all pixels that is void, before and after."""
        if not self.pixels:
            return {"before": None, "after": None}
        return {"before": self.void_before / self.pixels, "after": self.void_after / self.pixels}

    def _count_outcome(self, decision: Decision) -> None:
        self.outcomes[_outcome_of(decision)] += 1
        for fault in decision.faults:
            self.damage[fault.damage.value] += 1
            if decision.left_alone:
                self.left_alone.append(LeftAlone(str(fault.file), fault.damage.value, fault.detail))

    def _count_void(self, decision: Decision) -> None:
        self.pixels += decision.pixels
        self.void_before += decision.void_before
        self.void_after += decision.void_after
        if decision.origin == "sbd":
            if decision.void_after > decision.void_before:
                self.sbd_labels_given_void += 1
            return
        self.void_not_from_sbd += decision.void_after
        if not decision.left_alone:
            self.labels_not_from_sbd += 1


def _outcome_of(decision: Decision) -> str:
    if decision.left_alone:
        return "left_alone"
    if not decision.content:
        return "unchanged"
    if decision.files.existing:
        return "replaced"
    return "created"


def _preview_rank(decision: Decision) -> tuple[int, bool]:
    """Rank by the changed pixels. Among equals, a label with a fault ranks higher."""
    return decision.changed, bool(decision.faults)


def _has_lost_void(totals: _Totals, boundary: Boundary) -> bool:
    """Tell whether the labels that should have void of their own have none at all."""
    if boundary == "none":
        return False
    return totals.labels_not_from_sbd > 0 and totals.void_not_from_sbd == 0


def _count_damage(
    totals: _Totals, boundary: Boundary, train_list: TrainList | None
) -> dict[str, int]:
    """Count each kind of damage, to single labels and to the whole set, the commonest first."""
    damage = totals.damage.copy()
    if _has_lost_void(totals, boundary):
        damage["no-void"] += totals.labels_not_from_sbd
    if train_list and (train_list.leaked or train_list.other_leaks):
        damage["val-leak"] = train_list.leaked + len(train_list.other_leaks)
    return dict(damage.most_common())


def _beyond_repair(
    layout: Layout, empty_folders: Iterable[Path], train_list: TrainList | None
) -> dict[str, int]:
    counts = {
        "no-labels": sum(folder != layout.out for folder in empty_folders),
        "val-leak": len(train_list.other_leaks) if train_list else 0,
    }
    return {kind: number for kind, number in counts.items() if number}


def _void_findings(totals: _Totals, boundary: Boundary) -> Iterator[Finding]:
    if _has_lost_void(totals, boundary):
        message = (
            "No label has void (255), SBD's aside, and no originals were given. "
            "VOC marks about 5% of its pixels so, and losing them costs 3 to 5 points of mIoU. "
            "Put the original SegmentationClass back, or draw a like band with --boundary band. "
            "If the labels are meant to have none, say so with --boundary none."
        )
        yield warning("no-void", message)
    if totals.sbd_labels_given_void:
        labels = count(totals.sbd_labels_given_void, "SBD-only label")
        void = "SBD's one-pixel boundary" if boundary == "sbd" else "a band around its objects"
        message = (
            f"Each of {labels} gets {void} as void. "
            "The widely shared SegmentationClassAug has none there; "
            "to match it, use --boundary none (after --undo, once written)."
        )
        yield note("sbd-boundary", message)


def _count_labels(layout: Layout, files: list[Files]) -> dict[str, Folder]:
    """Count the labels in each folder that the layout has."""
    folders = {}
    if layout.sources:
        sources = sum(label.source is not None for label in files)
        folders["labels"] = Folder(str(layout.sources), sources)
    if layout.sbd:
        mats = sum(label.mat is not None for label in files)
        folders["sbd"] = Folder(str(layout.sbd), mats)
    existing = sum(label.existing is not None for label in files)
    folders["out"] = Folder(str(layout.out), existing)
    return folders


def _describe_train_list(train_list: TrainList | None) -> dict[str, Any] | None:
    if not train_list:
        return None
    return {"path": str(train_list.path), "ids": train_list.size}


def _path_if_exists(path: Path) -> str | None:
    return str(path) if path.exists() else None
