"""`train_aug.txt`: SBD and VOC's train, less VOC's val."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from refeval.core.finding import Finding, note, warning
from refeval.core.phrases import count, first_few
from refeval.datasets import voc
from refeval.formats.id_lists import id_in, read_ids, read_lines
from refeval.labels.layout import Files, Layout


@dataclass(frozen=True)
class TrainList:
    path: Path
    size: int
    content: bytes | None
    """None where the file is right already."""
    leaked: bool
    findings: list[Finding]


def plan_train_list(layout: Layout, files: Sequence[Files]) -> TrainList | None:
    if not layout.root or not (val_list := voc.val_list(layout.root)):
        return None
    val, path = set(read_ids(val_list)), val_list.with_name("train_aug.txt")
    had = _ids_in(path)
    voc_train = _ids_in(val_list.with_name("train.txt")) or {each.id for each in files if each.source}
    sbd = {each.id for each in files if each.mat or not each.source}
    if layout.sbd:
        sbd |= _ids_in(layout.sbd.parent / "train.txt") | _ids_in(layout.sbd.parent / "val.txt")
    # The ids that it has stay: SBD may be elsewhere today.
    wanted = (voc_train | sbd | had) - val
    findings = [
        warning("val-leak", f"{other} holds {count(len(leak), 'val id')}: {first_few(leak)}. {_remedy(other, path)}")
        for other in sorted(val_list.parent.glob("*.txt"))
        if _is_for_training(other.name) and (leak := _ids_in(other) & val)
    ]
    if lacking := wanted - {each.id for each in files}:
        message = (
            f"{len(lacking):,} of the {count(len(wanted), 'id')} of {path.name} have no label: {first_few(lacking, 3)}."
        )
        findings.append(note("labels-lacking", message))
    if had and wanted - had:
        findings.append(
            note("list-extended", f"{path.name} lacked {count(len(wanted - had), 'id')}, which the repair adds.")
        )
    content = None if wanted == had and path.exists() else _as_lines(wanted, path)
    return TrainList(path, len(wanted), content, bool(had & val), findings)


def _as_lines(ids: set[str], path: Path) -> bytes:
    """In the form that the list has: some loaders want an image's path and a label's on each line."""
    example = next((line for _, line in read_lines(path)), "") if path.is_file() else ""
    parts = example.split(id_in(example)) if id_in(example) else ["", ""]
    return "".join(f"{name.join(parts)}\n" for name in sorted(ids)).encode()


def _ids_in(path: Path) -> set[str]:
    return set(read_ids(path)) if path.is_file() else set()


def _is_for_training(name: str) -> bool:
    name = name.lower()
    return name.startswith(("train", "aug")) and "val" not in name.replace("noval", "")


def _remedy(leaking: Path, ours: Path) -> str:
    action = "The repair takes them out" if leaking == ours else f"Train on {ours.name}"
    return f"A model that trains on them scores too high on val. {action}."
