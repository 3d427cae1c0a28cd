"""The settings of the semantic task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from refeval.core.conversion import WITH_FOLDER, names_among
from refeval.datasets.classes import Classes, ignore_values, read_classes, value_map
from refeval.datasets.folds import fold_number
from refeval.tasks.segmentation.loading import Resize

ALWAYS = ("mIoU", "mIoU_image")
USUAL = (*ALWAYS, "pixel_acc", "mean_acc", "fwIoU", "Dice")
ON_REQUEST = ("mIoU_class", "mIoU_torchmetrics", "Boundary_IoU")
OF_A_FOLD = ("mIoU_base", "mIoU_novel", "mIoU_harmonic")

Absent = Literal["skip", "label", "one"]
_metrics = names_among(*USUAL, *ON_REQUEST)


@dataclass(frozen=True)
class SemanticSettings:
    classes: Annotated[Classes | None, read_classes, WITH_FOLDER] = None
    ignore: Annotated[tuple[int, ...] | None, ignore_values] = None
    label_map: Annotated[dict[int, int] | None, value_map] = None
    prediction_offset: int = 0
    list: Path | None = None
    resize: Resize = "none"
    absent: Absent = "skip"
    metrics: Annotated[tuple[str, ...], _metrics] = USUAL
    fold: Annotated[int | None, fold_number] = None
    background_is_base: bool = True

    @property
    def reported(self) -> tuple[str, ...]:
        asked = tuple(name for name in (*USUAL, *ON_REQUEST) if name in (*ALWAYS, *self.metrics))
        return asked if self.fold is None else asked + OF_A_FOLD
