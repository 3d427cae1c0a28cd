"""Decide on each label, write what must change, and add it all up."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import msgspec

from refeval.core.config import ANY_CASE, Positive, Settings, UserPath
from refeval.core.messages import Finding, count, note, warning
from refeval.labels import backup
from refeval.labels import damage as survey
from refeval.labels.decision import Boundary, Decider, Decision
from refeval.labels.layout import Files, Layout, TrainList, plan_train_list
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count

FORMAT = 1


@dataclass(frozen=True)
class Folder:
    path: str
    labels: int


@dataclass(frozen=True)
class LeftAlone:
    file: str
    damage: str
    message: str


@dataclass(frozen=True)
class LabelResult:
    """With `check`, the counts and shares are those that a repair would give."""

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

    @property
    def complete(self) -> bool:
        """Whether a repair left no file that it could not mend."""
        return self.action != "repair" or not self.left_alone

    @property
    def passed(self) -> bool:
        """Whether a check found no damage."""
        return self.action != "check" or not self.damage

    def summary(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {"format": FORMAT, **msgspec.to_builtins(self)}


_BATCH = 32
_LABELS_PER_WORKER = 150
_PREVIEW_ROWS = 6
_OUTCOMES = ("created", "replaced", "unchanged", "left_alone")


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


def repair(layout: Layout, files: list[Files], options: RepairSettings) -> LabelResult:
    decider = _decider(layout, files, options)
    train_list = plan_train_list(layout, files)
    totals = _Totals()
    with backup.writer(layout.out) as writer:
        for decisions in _decide(decider, files, options.workers):
            if not options.check:
                outputs = (
                    (each.files.existing or f"{each.files.id}.png", each.content)
                    for each in decisions
                )
                writer.write({layout.out / name: content for name, content in outputs if content})
            totals.add(decisions)
        if train_list and train_list.content is not None and not options.check:
            train_list = _write_list(writer, train_list)
    if options.preview:
        from refeval.labels.preview import draw_preview

        changed = [each for each in totals.most_changed if each.changed or each.faults]
        draw_preview(options.preview, changed or totals.most_changed, layout.image_folders)

    no_void = totals.of_unknown_origin > 0 and not totals.own_void and options.boundary != "none"
    damage = totals.damage + Counter(
        {
            "no-void": totals.of_unknown_origin * no_void,
            "val-leak": int(bool(train_list and train_list.leaked)),
        }
    )
    return LabelResult(
        action="check" if options.check else "repair",
        found=_found(layout, files),
        counts={"labels": len(files)} | {name: totals.counts[name] for name in _OUTCOMES},
        backup=str(writer.folder) if writer.folder.exists() else None,
        form="palette" if decider.palette else "grey",
        damage=dict(damage.most_common()),
        left_alone=totals.left_alone,
        void_share={
            when: totals.void[when] / totals.pixels if totals.pixels else None
            for when in ("before", "after")
        },
        train_list={"path": str(train_list.path), "ids": train_list.size} if train_list else None,
        findings=[
            *_findings(totals, no_void, options.boundary),
            *(train_list.findings if train_list else []),
        ],
        preview=str(options.preview) if options.preview else None,
    )


def _decider(layout: Layout, files: list[Files], options: RepairSettings) -> Decider:
    palette = options.palette
    if palette is None:
        palette = survey.holds_palette_labels(
            layout.out, [each.existing for each in files if each.existing]
        )
    sources = [each.source for each in files if each.source]
    doubt = survey.doubt_about(layout.sources, sources) if layout.sources else None
    return Decider(
        layout, layout.image_folders, options.boundary, palette, doubt, bool(options.preview)
    )


def _decide(decider: Decider, files: list[Files], workers: int | None) -> Iterator[list[Decision]]:
    batches = (files[start : start + _BATCH] for start in range(0, len(files), _BATCH))
    with progress("Labels", len(files), "label") as advance:
        for decisions in parallel_map(
            decider.decide_all, batches, worker_count(workers, len(files), _LABELS_PER_WORKER)
        ):
            yield decisions
            advance(len(decisions))


def _write_list(writer: backup.Writer, train_list: TrainList) -> TrainList:
    """A shared copy of VOC is often read-only, and the labels in --out are of use without the list."""
    if not os.access(train_list.path.parent, os.W_OK):
        message = f"{train_list.path} was not written: its folder is read-only."
        return replace(
            train_list, findings=[*train_list.findings, warning("list-not-written", message)]
        )
    writer.write({train_list.path: train_list.content or b""})
    return train_list


class _Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.damage: Counter[str] = Counter()
        self.void: Counter[str] = Counter()
        self.pixels = self.of_unknown_origin = self.own_void = self.given_sbd_void = 0
        self.left_alone: list[LeftAlone] = []
        self.most_changed: list[Decision] = []

    def add(self, decisions: list[Decision]) -> None:
        for each in decisions:
            written = "replaced" if each.files.existing else "created"
            self.counts[
                "left_alone" if each.left_alone else written if each.content else "unchanged"
            ] += 1
            self.damage.update(fault.damage.value for fault in each.faults)
            self.void.update(before=each.void_before, after=each.void_after)
            self.pixels += each.pixels
            self.of_unknown_origin += each.origin != "sbd" and not each.left_alone
            self.own_void += each.void_after * (each.origin != "sbd")
            self.given_sbd_void += each.origin == "sbd" and each.void_after > each.void_before
            if each.left_alone:
                self.left_alone += [
                    LeftAlone(str(f.file), f.damage.value, f.detail) for f in each.faults
                ]
        drawable = [*self.most_changed, *(each for each in decisions if not each.left_alone)]
        self.most_changed = sorted(drawable, key=lambda each: (-each.changed, not each.faults))[
            :_PREVIEW_ROWS
        ]


def _findings(totals: _Totals, no_void: bool, boundary: Boundary) -> Iterator[Finding]:
    if no_void:
        yield warning(
            "no-void",
            "No label has void (255), SBD's aside, and no originals were given. VOC marks about 5% of its pixels "
            "so, and losing them costs 3 to 5 points of mIoU. Put the original SegmentationClass back, or draw "
            "a like band with --boundary band. If the labels are meant to have none, say so with --boundary none.",
        )
    if totals.given_sbd_void:
        what = "SBD's one-pixel boundary" if boundary == "sbd" else "a band around its objects"
        yield note(
            "sbd-boundary",
            f"Each of {count(totals.given_sbd_void, 'SBD-only label')} gets {what} as void. The widely shared "
            "SegmentationClassAug has none there; to match it, use --boundary none (after --undo, once written).",
        )


def _found(layout: Layout, files: list[Files]) -> dict[str, Folder]:
    folders = {
        "labels": (layout.sources, "source"),
        "sbd": (layout.sbd, "mat"),
        "out": (layout.out, "existing"),
    }
    return {
        role: Folder(str(folder), sum(getattr(each, name) is not None for each in files))
        for role, (folder, name) in folders.items()
        if folder
    }


def undo(layout: Layout) -> LabelResult:
    folder = backup.backup_folder(layout.out)
    findings = []
    if not (folder / backup.MANIFEST).exists():
        findings.append(
            note(
                "nothing-to-undo",
                f"{folder} does not exist. If the repair had --out, give it here too.",
            )
        )
    found = _found(layout, list(layout.files()))
    undone = backup.undo(layout.out)
    return LabelResult(
        action="undo",
        found=found,
        counts={
            "restored": undone.restored,
            "removed": undone.removed,
            "spared": len(undone.spared),
        },
        backup=str(folder) if folder.exists() else None,
        left_alone=[
            LeftAlone(file, "spared", f"{reason}.")
            for file, reason in sorted(undone.spared.items())
        ],
        findings=findings,
    )
