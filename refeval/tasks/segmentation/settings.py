"""The settings of the semantic task, and the names of its metrics."""

from typing import Annotated, Literal

from refeval.core.config import ANY_CASE, Integer, Settings, UserPath, names_among
from refeval.datasets.class_names import Fold
from refeval.datasets.classes import ClassSet, IgnoredValues, LabelMap
from refeval.tasks.segmentation.loading import Resize
from refeval.tasks.segmentation.orientation import ImageLayout

_ALWAYS = ("mIoU", "mIoU_image")
_USUAL = (*_ALWAYS, "pixel_acc", "mean_acc", "fwIoU", "Dice")
_ALL = (*_USUAL, "mIoU_class", "mIoU_torchmetrics", "Boundary_IoU")
_OF_A_FOLD = ("mIoU_base", "mIoU_novel", "mIoU_harmonic")

Absent = Literal["skip", "label", "one"]


class SemanticSettings(Settings):
    """How to read and score label maps. docs/miou.md explains each setting."""

    classes: ClassSet | None = None
    ignore: IgnoredValues | None = None
    label_map: LabelMap | None = None
    prediction_map: LabelMap | None = None
    prediction_offset: Integer = 0
    prediction_layout: Annotated[ImageLayout, ANY_CASE] = "none"
    list: UserPath | None = None
    resize: Resize = "none"
    absent: Annotated[Absent, ANY_CASE] = "skip"
    metrics: Annotated[tuple[str, ...], names_among(*_ALL)] = _USUAL
    fold: Fold | None = None
    background_is_base: bool = True

    @property
    def reported(self) -> tuple[str, ...]:
        """The names of the metrics that a run reports, in their fixed order."""
        wanted = {*_ALWAYS, *self.metrics}
        names = tuple(name for name in _ALL if name in wanted)
        if self.fold is None:
            return names
        return names + _OF_A_FOLD
