"""The report of `fix-labels`."""

from collections import Counter

from refeval.core.document import Block, Document, Grid, Line, Paragraph, Section, labelled
from refeval.core.messages import count
from refeval.labels.repair import LabelResult
from refeval.reports.sections import finding_section, more_in_json

_MOST_LISTED = 20
_MEANINGS = {
    "void-lost": "void (255) became a class",
    "sbd-over-voc": "SBD's label where VOC has one",
    "differs-from-original": "other classes than its original",
    "colours": "colours where indices belong",
    "reordered-palette": "indices that are not the classes",
    "not-8-bit": "16 bits, or three channels",
    "luminance": "colours that were read as grey",
    "unknown-colours": "colours of no class",
    "unknown-values": "values of no class",
    "unreadable": "broken, or no label",
    "wrong-size": "another size than its image",
    "instance-labels": "object numbers, not classes",
    "no-void": "the whole set lacks void",
    "val-leak": "val ids in a training list",
    "no-labels": "a folder without its labels",
}


def label_document(result: LabelResult) -> Document:
    """Say what was found, what was damaged or left alone, and what was done."""
    return [
        _folders(result),
        _damage(result),
        _left_alone(result),
        finding_section(result.findings),
        _outcome(result),
    ]


def _folders(result: LabelResult) -> Section:
    texts = {"labels": "no originals found", "sbd": "not found (--sbd DIR names it)"}
    for role, folder in result.found.items():
        texts[role] = f"{folder.path} ({count(folder.labels, 'file')})"
    return [
        labelled("labels:", texts["labels"]),
        labelled("SBD:", texts["sbd"]),
        labelled("output:", texts["out"]),
    ]


def _damage(result: LabelResult) -> Section:
    if result.action == "undo":
        return []
    if not result.damage:
        return [Line("No damage.", "good")]

    unrepaired = Counter(file.damage for file in result.left_alone)
    unrepaired.update(result.beyond_repair)
    unrepaired["no-void"] = result.damage.get("no-void", 0)
    rows = []
    for kind, files in result.damage.items():
        rows.append([kind, _MEANINGS[kind], f"{files:,}", f"{files - unrepaired[kind]:,}"])
    repaired = "repairable" if result.action == "check" else "repaired"
    return [Grid(["damage", "", "files", repaired], rows, text_columns=2)]


def _left_alone(result: LabelResult) -> Section:
    label = Line("spared:" if result.action == "undo" else "left alone:", "caution")
    blocks: list[Block] = []
    for file in result.left_alone[:_MOST_LISTED]:
        blocks.append(Paragraph(label, Line(f"{file.file}: {file.message}")))
    return blocks + more_in_json(len(result.left_alone) - len(blocks))


def _outcome(result: LabelResult) -> Section:
    counts = []
    for name, files in result.counts.items():
        if files and name != "labels":
            counts.append(f"{files:,} {name.replace('_', ' ')}")
    done = ", ".join(counts)
    if result.action == "undo":
        return [Line(f"Undone: {done or 'nothing'}.", "strong")]

    lead = "No label was written. A repair would give" if result.action == "check" else "Done"
    blocks: list[Block] = [Line(f"{lead}: {done}, as {result.form} PNGs.", "strong")]
    before = result.void_share["before"]
    after = result.void_share["after"]
    if before is not None and after is not None:
        blocks.append(labelled("void:", f"{before:.2%} of the pixels before, {after:.2%} after"))
    if result.train_list:
        ids = count(result.train_list["ids"], "id")
        blocks.append(labelled("list:", f"{result.train_list['path']} ({ids})"))
    if result.preview:
        blocks.append(labelled("preview:", result.preview))
    if result.backup:
        blocks.append(labelled("backup:", f"{result.backup} (for --undo)"))
    return blocks
