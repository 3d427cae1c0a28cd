"""What can only be told from many labels, and must be known before the first is written."""

from collections.abc import Iterator
from pathlib import Path

from refeval.datasets import voc
from refeval.formats.labels.label import Form
from refeval.formats.labels.palettes import VOID
from refeval.labels.damage import Damage, Examined, examine

_SAMPLE = 100


def holds_palette_labels(folder: Path, names: list[str]) -> bool:
    forms = [each.label.form for each in _sample(folder, names) if each.label]
    return forms.count(Form.palette) >= max(forms.count(Form.grey), 1)


def doubt_about(folder: Path, names: list[str]) -> Damage | None:
    """Damage that makes even those labels of a set wrong which look right."""
    sample = [
        (each.highest_instance, bool(each.counts.keys() - {0, VOID}), each.fault, each.form_fault)
        for each in _sample(folder, names)
    ]
    # Instances are numbered 1, 2, 3 in every image. So is a set of one or two classes, so the numbers must also vary.
    highest = [number for number, has_objects, _, _ in sample if has_objects]
    numbered = len(highest) >= 4 and all(highest) and len(set(highest)) > 1 and max(highest) > 2
    if numbered or folder.name == voc.INSTANCE_LABELS:
        return Damage.instance_labels
    # With red and blue swapped, most classes become unknown colours, and a few become other classes.
    kinds = [fault.damage for _, _, *faults in sample if (fault := next(filter(None, faults), None))]
    unknown = kinds.count(Damage.unknown_colours)
    return Damage.unknown_colours if unknown >= max(3, kinds.count(Damage.colours)) else None


def _sample(folder: Path, names: list[str]) -> Iterator[Examined]:
    return (examine(folder / name, None) for name in names[:: len(names) // _SAMPLE + 1])
