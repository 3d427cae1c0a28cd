"""What can only be told from many labels, and must be known before the first is written."""

from collections.abc import Iterator
from pathlib import Path

from refeval.datasets import voc
from refeval.formats.labels.label import Form
from refeval.labels.damage import Examined, examine

_SAMPLE = 100


def holds_palette_labels(folder: Path, names: list[str]) -> bool:
    forms = [each.label.form for each in _sample(folder, names) if each.label]
    return forms.count(Form.palette) >= max(forms.count(Form.grey), 1)


def holds_instances(folder: Path, names: list[str]) -> bool:
    """Instances are numbered 1, 2, 3 in every image. Classes are so only in an image of aeroplanes."""
    if folder.name == voc.INSTANCE_LABELS:
        return True
    highest = [each.highest_instance for each in _sample(folder, names) if each.counts.keys() - {0, 255}]
    # A small set of one or two classes looks the same, so the numbers must also vary, and go past 2.
    return len(highest) >= 4 and all(highest) and len(set(highest)) > 1 and max(highest) > 2


def _sample(folder: Path, names: list[str]) -> Iterator[Examined]:
    return (examine(folder / name, None) for name in names[:: len(names) // _SAMPLE + 1])
