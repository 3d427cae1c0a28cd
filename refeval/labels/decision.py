"""Decide what one id's label should be, and what is wrong with the one that is there.

Nothing is written here.
"""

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
"""The void to give a label that has none: SBD's thin line, a band like VOC's, or nothing."""
Origin = Literal["source", "sbd", "existing"]
"""The file that a label's classes are taken from."""

# The fewest objects that tell an instance label from a class label. A single aeroplane is 1 both
# as a class and as an instance.
_MIN_INSTANCES = 2


@dataclass(frozen=True)
class Decision:
    """What to write for one id, what was wrong, and the counts of pixels for the report."""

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
    """The settings of one repair, and the rules that turn an id's files into a `Decision`."""

    layout: Layout
    image_folders: list[Path]
    boundary: Boundary
    palette: bool
    """Whether to write labels with VOC's palette, rather than in grey."""
    doubt: Damage | None
    """What `doubt_about` found in the sources as a set."""
    keep_before: bool
    """Whether to fill `Decision.before`."""

    def decide_all(self, batch: list[Files]) -> list[Decision]:
        """Decide on each id of a batch."""
        return [self.decide(files) for files in batch]

    def decide(self, files: Files) -> Decision:
        """Decide on one id's label from its source, or else from SBD, or else from itself."""
        size = self._image_size(files)
        existing = self._examine_existing(files, size)
        source = self._examine_source(files, size)
        if source:
            return self._from_source(files, source, existing)
        mat = self._examine_mat(files, size)
        if mat:
            return self._from_sbd(files, mat, existing)
        assert existing
        return self._from_existing(files, existing)

    # Reading an id's files

    def _image_size(self, files: Files) -> tuple[int, int] | None:
        """Return the width and height of the id's image, if it has one."""
        for folder in self.image_folders:
            size = image_size(folder / f"{files.id}.jpg")
            if size:
                return size
        return None

    def _examine_existing(self, files: Files, size: tuple[int, int] | None) -> Examined | None:
        """Examine the id's label in the output, or else in an earlier output, if it has one."""
        if files.existing:
            return examine(self.layout.out / files.existing, size)
        if files.earlier and self.layout.earlier:
            return examine(self.layout.earlier / files.earlier, size)
        return None

    def _examine_mat(self, files: Files, size: tuple[int, int] | None = None) -> Examined | None:
        """Examine the id's label in SBD, if it has one."""
        if files.mat and self.layout.sbd:
            return examine(self.layout.sbd / files.mat, size)
        return None

    def _examine_source(self, files: Files, size: tuple[int, int] | None) -> Examined | None:
        """Examine the id's source, if it has one, in the light of the doubt about its folder."""
        if not files.source or not self.layout.sources:
            return None
        source = examine(self.layout.sources / files.source, size)
        has_several_objects = source.highest_instance >= _MIN_INSTANCES
        is_instance_label = has_several_objects and self._equals_instance_label(files, source)
        if is_instance_label or self.doubt is Damage.instance_labels:
            detail = (
                "it numbers its objects 1, 2, 3, as SegmentationObject does. Give the class labels."
            )
            return replace(source, fault=Fault(Damage.instance_labels, source.file, detail))
        if self.doubt and not source.fault and source.form is Form.colours:
            detail = (
                "most labels here have unknown colours, so its own cannot be trusted. "
                "Were they saved as BGR?"
            )
            return replace(source, fault=Fault(self.doubt, source.file, detail))
        return source

    def _equals_instance_label(self, files: Files, examined: Examined) -> bool:
        """Tell whether a label equals the id's SegmentationObject, apart from the latter's void."""
        if not self.layout.root or not examined.label:
            return False
        instances = examine(self.layout.root / voc.INSTANCE_LABELS / f"{files.id}.png", None)
        if not instances.label:
            return False
        return _equal_where(examined.indices, instances.indices, instances.indices != VOID)

    # Deciding, by where the classes come from

    def _from_source(self, files: Files, source: Examined, existing: Examined | None) -> Decision:
        """Decide on an id that has a label in VOC, or in the plain folder."""
        if source.fault:
            return _leave_alone(files, "source", source.fault, existing or source)
        target = self._target_of_source(files, source)
        if not existing:
            return self._accept(files, "source", target, before=source)
        if _is_as_good(existing, source, target):
            return self._accept(files, "source", existing.indices, before=existing)

        fault = existing.fault or self._explain_difference(files, existing, source, target)
        # Only VOC's own labels are trusted over an output that differs for no known reason.
        if fault and fault.damage is Damage.differs_from_original and not self.layout.root:
            return _leave_alone(files, "source", fault, existing)
        return self._accept(files, "source", target, before=existing, fault=fault)

    def _from_sbd(self, files: Files, mat: Examined, existing: Examined | None) -> Decision:
        """Decide on an id that has a label in SBD and no source."""
        if mat.fault:
            return _leave_alone(files, "sbd", mat.fault, existing or mat)
        if not existing:
            target = self._with_sbd_boundary(mat.indices, mat)
            return self._accept(files, "sbd", target, before=mat)
        if existing.fault:
            return _leave_alone(files, "sbd", existing.fault, existing)
        if not _is_from_sbd(existing, mat):
            return _leave_alone(files, "sbd", _difference_fault(existing, mat), existing)
        target = self._with_sbd_boundary(existing.indices, mat)
        return self._accept(files, "sbd", target, before=existing)

    def _from_existing(self, files: Files, existing: Examined) -> Decision:
        """Decide on an id that has no original to be compared with."""
        if existing.fault:
            return _leave_alone(files, "existing", existing.fault, existing)
        return self._accept(files, "existing", self._with_band(existing), before=existing)

    def _explain_difference(
        self, files: Files, existing: Examined, source: Examined, target: Pixels
    ) -> Fault | None:
        """Name the damage that made an existing label differ from what its source gives."""
        if np.array_equal(existing.indices, source.indices):
            return None  # It only lacks the boundary that was asked for.
        void = target == VOID
        differs_only_in_void = _equal_where(existing.indices, target, ~void)
        if differs_only_in_void and np.isin(existing.indices[void], (0, VOID)).all():
            return Fault(Damage.void_lost, existing.file)
        # Classes in place of the void may mean that it is SBD's label, so that is tried first.
        mat = self._examine_mat(files)
        if mat and _is_from_sbd(existing, mat):
            return Fault(Damage.sbd_over_voc, existing.file)
        if differs_only_in_void:
            return Fault(Damage.void_lost, existing.file)
        if existing.highest_instance and self._equals_instance_label(files, existing):
            return Fault(Damage.instance_labels, existing.file)
        return _difference_fault(existing, source)

    # Making the label

    def _target_of_source(self, files: Files, source: Examined) -> Pixels:
        """Return the pixels that the output should have, given a sound source."""
        # A plain folder's label may be SBD's, and then gets its boundary.
        if not self.layout.root and not source.has_void:
            mat = self._examine_mat(files)
            if mat and _is_from_sbd(source, mat):
                return self._with_sbd_boundary(source.indices, mat)
        return self._with_band(source)

    def _with_sbd_boundary(self, indices: Pixels, mat: Examined) -> Pixels:
        """Return pixels with the boundary that was asked for around an SBD label's objects."""
        if self.boundary == "band":
            return _with_void(indices, void_band(mat.indices))
        if self.boundary == "sbd" and mat.label and mat.label.boundaries is not None:
            return _with_void(indices, mat.label.boundaries)
        return indices

    def _with_band(self, examined: Examined) -> Pixels:
        """Return a label's pixels, with a band of void if one was asked for and it has no void."""
        if self.boundary == "band" and not examined.has_void:
            return _with_void(examined.indices, void_band(examined.indices))
        return examined.indices

    def _accept(
        self,
        files: Files,
        origin: Origin,
        target: Pixels,
        *,
        before: Examined,
        fault: Fault | None = None,
    ) -> Decision:
        """Decide that the output shall hold `target`, and count how that differs from `before`.

        `before` is the existing label where there is one, and otherwise the original.
        """
        if before.label and before.indices.shape == target.shape:
            changed = _count_changes(before.indices, target)
            void_before = before.counts.get(VOID, 0)
        else:
            changed = target.size
            void_before = 0
        void_after = void_before
        if changed:
            void_after = int(np.count_nonzero(target == VOID))

        form = Form.palette if self.palette else Form.grey
        is_right_already = files.existing and before.form is form and not changed
        content = None
        if not is_right_already:
            content = png.encode(target, VOC_PALETTE if self.palette else b"")
        before_png = None
        if self.keep_before and before.label:
            before_png = png.encode(before.indices)

        return Decision(
            files,
            origin,
            faults=[found for found in (fault, before.form_fault) if found],
            content=content,
            pixels=target.size,
            void_before=void_before,
            void_after=void_after,
            changed=changed,
            before=before_png,
        )


def _leave_alone(files: Files, origin: Origin, fault: Fault, examined: Examined) -> Decision:
    """Decide to write nothing because of a fault, and count the pixels of `examined`."""
    void = examined.counts.get(VOID, 0)
    return Decision(
        files,
        origin,
        faults=[fault],
        left_alone=True,
        pixels=sum(examined.counts.values()),
        void_before=void,
        void_after=void,
    )


def _difference_fault(existing: Examined, original: Examined) -> Fault:
    """Return the fault of a label that differs from its original for no known reason."""
    detail = (
        f"it differs from {original.file} in more than void. To have it written anew, delete it."
    )
    return Fault(Damage.differs_from_original, existing.file, detail)


def _is_as_good(existing: Examined, source: Examined, target: Pixels) -> bool:
    """Tell whether an existing label equals the target, or only adds void that its source lacks."""
    if existing.fault:
        return False
    # A source without void must not take away the void that the output has.
    if existing.has_void and not source.has_void:
        return _equal_where(existing.indices, target, existing.indices != VOID)
    return np.array_equal(existing.indices, target)


def _is_from_sbd(examined: Examined, mat: Examined) -> bool:
    """Tell whether a label equals SBD's, apart from void."""
    if not examined.label or not mat.label or examined.indices.shape != mat.indices.shape:
        return False
    compared = examined.indices != VOID
    if mat.label.boundaries is not None:
        # A converter may have made the boundary void, and another turned that into background.
        compared &= ~(mat.label.boundaries & (examined.indices == 0))
    return _equal_where(examined.indices, mat.indices, compared)


def _equal_where(first: Pixels, second: Pixels, compared: Flags) -> bool:
    """Tell whether two labels have one shape, and agree on the pixels that are `compared`."""
    if not first.shape == second.shape == compared.shape:
        return False
    return not ((first != second) & compared).any()


def _count_changes(before: Pixels, after: Pixels) -> int:
    """Count the pixels in which two labels of one shape differ."""
    if before is after:  # Most labels are kept as they are.
        return 0
    return int((before != after).sum())


def _with_void(indices: Pixels, where: Flags) -> Pixels:
    """Return a copy of a label in 8 bits, with void at the flagged pixels."""
    return np.where(where, np.uint8(VOID), indices.astype(np.uint8, copy=False))
