"""The settings of the semantic task, and the names of its metrics."""

from typing import Annotated, Literal, Self

from refeval.core.config import (
    ANY_CASE,
    Integer,
    Settings,
    Source,
    Text,
    Texts,
    UserPath,
    names_among,
    options_from,
    resolve,
)
from refeval.core.messages import Advice
from refeval.datasets.classes import ClassSet, IgnoredValues, LabelMap
from refeval.datasets.folds import Fold
from refeval.tasks.segmentation.loading import Resize
from refeval.tasks.segmentation.orientation import ImageLayout
from refeval.tasks.segmentation.soft import Threshold

_ALWAYS = ("mIoU", "mIoU_image")
_USUAL = (*_ALWAYS, "pixel_acc", "mean_acc", "fwIoU", "Dice")
_OF_ANY_CLASSES = (*_USUAL, "mIoU_class", "mIoU_torchmetrics", "Boundary_IoU", "mIoU_detectron2")
OF_CATEGORIES = ("mIoU_category", "iIoU_category")
OF_INSTANCES = ("iIoU", "iIoU_category")
_ALL = (*_OF_ANY_CLASSES, "mIoU_category", *OF_INSTANCES)
_OF_A_FOLD = ("mIoU_base", "mIoU_novel", "mIoU_harmonic")

Absent = Literal["skip", "label", "one"]


class SemanticSettings(Settings):
    """How to read and score label maps. docs/miou.md and docs/classes.md explain the settings."""

    classes: ClassSet | None = None
    ignore: IgnoredValues | None = None
    label_numbering: Text | None = None
    reduce_zero_label: bool | None = None
    label_map: LabelMap | None = None
    prediction_numbering: Text | None = None
    prediction_map: LabelMap | None = None
    prediction_offset: Integer = 0
    prediction_layout: Annotated[ImageLayout, ANY_CASE] = "none"
    threshold: Threshold | None = None
    mean_over: Texts = ()
    list: UserPath | None = None
    resize: Resize = "none"
    absent: Annotated[Absent, ANY_CASE] = "skip"
    metrics: Annotated[tuple[str, ...], names_among(*_ALL)] = _USUAL
    fold: Fold | None = None
    background_is_base: bool = True

    def following(self, advice: Advice) -> Self:
        """Give these settings with those of some advice in their place."""
        advised = resolve(type(self), options_from(advice, Source.flag))
        return self.replace(**{key: getattr(advised, key) for key in advice})

    @property
    def renumbers_predictions(self) -> bool:
        """Whether the user has said how the predictions' values become classes."""
        return bool(self.prediction_map or self.prediction_offset)

    @property
    def wants_instances(self) -> bool:
        """Whether a metric is asked for that weighs instances."""
        return not set(OF_INSTANCES).isdisjoint(self.metrics)

    @property
    def names_metrics(self) -> bool:
        """Whether the metrics were named one by one, so that none may be left out."""
        return self.metrics != _ALL

    @property
    def reported(self) -> tuple[str, ...]:
        """The names of the metrics that a run reports, in their fixed order."""
        wanted = {*_ALWAYS, *self.metrics}
        names = tuple(name for name in _ALL if name in wanted)
        if self.fold is None:
            return names
        return names + _OF_A_FOLD
