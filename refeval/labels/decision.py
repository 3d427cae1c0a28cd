"""What one id's label should be, and what is wrong with what is there. Nothing is written here."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from refeval.core.columns import Flags
from refeval.datasets import voc
from refeval.formats.images import image_size
from refeval.formats.labels import png
from refeval.formats.labels.label import VOC_PALETTE, VOID, Form
from refeval.formats.pixels import Pixels, void_band
from refeval.labels.damage import Damage, Examined, Fault, examine
from refeval.labels.layout import Files, Layout

Boundary = Literal["sbd", "band", "none"]
Origin = Literal["source", "sbd", "existing"]


@dataclass(frozen=True)
class Decision:
    files: Files
    origin: Origin
    faults: list[Fault] = field(default_factory=list)
    left_alone: bool = False
    content: bytes | None = None
    """The PNG to write. None where the output is right already, or must stay as it is."""
    pixels: int = 0
    void_before: int = 0
    void_after: int = 0
    changed: int = 0
    before: bytes | None = None
    """The label as it was, for the preview."""


@dataclass(frozen=True)
class Decider:
    layout: Layout
    image_folders: list[Path]
    boundary: Boundary
    palette: bool
    doubt: Damage | None
    """What the survey found in the sources as a set."""
    keep_before: bool

    def decide_all(self, batch: list[Files]) -> list[Decision]:
        return [self.decide(files) for files in batch]

    def decide(self, files: Files) -> Decision:
        size = next(
            filter(None, (image_size(folder / f"{files.id}.jpg") for folder in self.image_folders)),
            None,
        )
        existing = examine(self.layout.out / files.existing, size) if files.existing else None
        if not existing and files.earlier and (earlier := self.layout.earlier):
            existing = examine(earlier / files.earlier, size)
        if files.source and self.layout.sources:
            source = self._examine_source(files, self.layout.sources / files.source, size)
            return self._from_source(files, source, existing)
        if mat := self._mat(files, size):
            return self._from_sbd(files, mat, existing)
        assert existing
        if existing.fault:
            return _leave(files, "existing", existing.fault, existing)
        return self._settle(
            files, "existing", self._banded(existing), existing, existing, existing.form_fault
        )

    def _mat(self, files: Files, size: tuple[int, int] | None) -> Examined | None:
        return examine(self.layout.sbd / files.mat, size) if files.mat and self.layout.sbd else None

    def _examine_source(self, files: Files, file: Path, size: tuple[int, int] | None) -> Examined:
        source = examine(file, size)
        # A single aeroplane is 1 both as a class and as an instance.
        has_instances = source.highest_instance > 1 and self._equals_instances(files, source)
        if has_instances or self.doubt is Damage.instance_labels:
            detail = (
                "it numbers its objects 1, 2, 3, as SegmentationObject does. Give the class labels."
            )
            return replace(source, fault=Fault(Damage.instance_labels, file, detail))
        if self.doubt and not source.fault and source.label and source.label.form is Form.colours:
            detail = "most labels here have unknown colours, so its own cannot be trusted. Were they saved as BGR?"
            return replace(source, fault=Fault(self.doubt, file, detail))
        return source

    def _equals_instances(self, files: Files, label: Examined) -> bool:
        if not (self.layout.root and label.label):
            return False
        instances = examine(self.layout.root / voc.INSTANCE_LABELS / f"{files.id}.png", None)
        return bool(instances.label) and _equal_where(
            label.indices, instances.indices, instances.indices != VOID
        )

    def _from_source(self, files: Files, source: Examined, existing: Examined | None) -> Decision:
        if source.fault:
            return _leave(files, "source", source.fault, existing or source)
        is_vocs_own = self.layout.root is not None
        # A plain folder's label may be SBD's, and then gets its boundary.
        mat = None if is_vocs_own or VOID in source.counts else self._mat(files, None)
        right = (
            self._with_boundary(source.indices, mat)
            if mat and _is_from(source, mat)
            else self._banded(source)
        )
        if not existing:
            return self._settle(files, "source", right, source, None, source.form_fault)
        if not existing.fault and _equal_where(existing.indices, right, existing.indices != VOID):
            # A source without void must not take away the void that the output has.
            has_more_void = VOID not in source.counts and VOID in existing.counts
            if has_more_void or np.array_equal(existing.indices, right):
                return self._settle(
                    files, "source", existing.indices, existing, existing, existing.form_fault
                )
        fault = existing.fault or self._difference(files, existing, source, right)
        if fault and fault.damage is Damage.differs_from_original and not is_vocs_own:
            return _leave(files, "source", fault, existing)
        return self._settle(files, "source", right, existing, existing, fault, existing.form_fault)

    def _difference(
        self, files: Files, existing: Examined, source: Examined, right: Pixels
    ) -> Fault | None:
        if np.array_equal(existing.indices, source.indices):
            return None  # It only lacks the boundary that was asked for.
        void = right == VOID
        if (
            _equal_where(existing.indices, right, ~void)
            and np.isin(existing.indices[void], (0, VOID)).all()
        ):
            return Fault(Damage.void_lost, existing.file)
        if (mat := self._mat(files, None)) and _is_from(existing, mat):
            return Fault(Damage.sbd_over_voc, existing.file)
        if _equal_where(existing.indices, right, ~void):
            return Fault(Damage.void_lost, existing.file)
        if existing.highest_instance and self._equals_instances(files, existing):
            return Fault(Damage.instance_labels, existing.file)
        return _differs(existing, source)

    def _from_sbd(self, files: Files, mat: Examined, existing: Examined | None) -> Decision:
        if mat.fault:
            return _leave(files, "sbd", mat.fault, existing or mat)
        if not existing:
            return self._settle(files, "sbd", self._with_boundary(mat.indices, mat), mat, None)
        if existing.fault or not _is_from(existing, mat):
            return _leave(files, "sbd", existing.fault or _differs(existing, mat), existing)
        right = self._with_boundary(existing.indices, mat)
        return self._settle(files, "sbd", right, existing, existing, existing.form_fault)

    def _with_boundary(self, indices: Pixels, mat: Examined) -> Pixels:
        if self.boundary == "band":
            return _voided(indices, void_band(mat.indices))
        line = mat.label.boundaries if mat.label and self.boundary == "sbd" else None
        return indices if line is None else _voided(indices, line)

    def _banded(self, label: Examined) -> Pixels:
        wanted = self.boundary == "band" and VOID not in label.counts
        return _voided(label.indices, void_band(label.indices)) if wanted else label.indices

    def _settle(
        self,
        files: Files,
        origin: Origin,
        right: Pixels,
        before: Examined,
        existing: Examined | None,
        *faults: Fault | None,
    ) -> Decision:
        """Have `right` written, unless the existing file holds it, in the folder's form."""
        comparable = before.label is not None and before.indices.shape == right.shape
        changed = (
            right.size
            if not comparable
            else 0
            if before.indices is right
            else int((before.indices != right).sum())
        )
        form = Form.palette if self.palette else Form.grey
        in_place = (
            files.existing
            and existing
            and existing.label
            and existing.label.form is form
            and not changed
        )
        void_before = before.counts.get(VOID, 0) if comparable else 0
        return Decision(
            files,
            origin,
            [fault for fault in faults if fault],
            content=None if in_place else png.encode(right, VOC_PALETTE if self.palette else b""),
            pixels=right.size,
            void_before=void_before,
            void_after=int(np.count_nonzero(right == VOID)) if changed else void_before,
            changed=changed,
            before=png.encode(before.indices) if self.keep_before and before.label else None,
        )


def _leave(files: Files, origin: Origin, fault: Fault, label: Examined) -> Decision:
    void = label.counts.get(VOID, 0)
    return Decision(
        files,
        origin,
        [fault],
        True,
        pixels=sum(label.counts.values()),
        void_before=void,
        void_after=void,
    )


def _differs(existing: Examined, original: Examined) -> Fault:
    detail = (
        f"it differs from {original.file} in more than void. To have it written anew, delete it."
    )
    return Fault(Damage.differs_from_original, existing.file, detail)


def _voided(indices: Pixels, where: Flags) -> Pixels:
    return np.where(where, np.uint8(VOID), indices.astype(np.uint8, copy=False))


def _equal_where(first: Pixels, second: Pixels, counted: Flags) -> bool:
    return first.shape == second.shape == counted.shape and not ((first != second) & counted).any()


def _is_from(label: Examined, mat: Examined) -> bool:
    """Whether it equals SBD's apart from void, which a converter may have turned into background since."""
    if not (label.label and mat.label) or label.indices.shape != mat.indices.shape:
        return False
    counted = label.indices != VOID
    if mat.label.boundaries is not None:
        counted &= ~(mat.label.boundaries & (label.indices == 0))
    return _equal_where(label.indices, mat.indices, counted)
