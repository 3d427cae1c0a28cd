"""What the report of `fix-labels` says."""

from collections import Counter

from refeval.core.messages import count
from refeval.labels.repair import LabelResult
from refeval.report.document import Block, Document, Grid, Paragraph, Section, Text
from refeval.report.run_report import finding_section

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
    "val-leak": "val ids in train_aug.txt",
}


def label_document(result: LabelResult) -> Document:
    return [
        _found(result),
        _damage(result),
        _left_alone(result),
        finding_section(result.findings),
        _outcome(result),
    ]


def _line(label: str, text: str) -> Paragraph:
    return Paragraph(Text(label, "faint"), Text(text))


def _found(result: LabelResult) -> Section:
    names = {"labels": "labels:", "sbd": "SBD:", "out": "output:"}
    lines = {
        role: f"{folder.path} ({count(folder.labels, 'file')})"
        for role, folder in result.found.items()
    }
    absent = {"labels": "no originals found", "sbd": "not found (--sbd DIR names it)"}
    return [_line(label, lines.get(role) or absent[role]) for role, label in names.items()]


def _damage(result: LabelResult) -> Section:
    if result.action == "undo":
        return []
    if not result.damage:
        return [Text("No damage.", "good")]
    left = Counter(each.damage for each in result.left_alone)
    left["no-void"] = result.damage.get("no-void", 0)
    rows = [
        [kind, _MEANINGS[kind], f"{files:,}", f"{files - left[kind]:,}"]
        for kind, files in result.damage.items()
    ]
    return [
        Grid(
            ["damage", "", "files", "repairable" if result.action == "check" else "repaired"],
            rows,
            2,
        )
    ]


def _left_alone(result: LabelResult) -> Section:
    label = Text("spared:" if result.action == "undo" else "left alone:", "caution")
    listed = result.left_alone[:_MOST_LISTED]
    blocks: list[Block] = [
        Paragraph(label, Text(f"{each.file}: {each.message}")) for each in listed
    ]
    if len(result.left_alone) > len(listed):
        blocks.append(
            Text(
                f"and {len(result.left_alone) - len(listed):,} more, which --format json lists",
                "faint",
            )
        )
    return blocks


def _outcome(result: LabelResult) -> Section:
    done = ", ".join(
        f"{n:,} {name.replace('_', ' ')}"
        for name, n in result.counts.items()
        if n and name != "labels"
    )
    if result.action == "undo":
        return [Text(f"Undone: {done or 'nothing'}.", "strong")]
    lead = "No label was written. A repair would give" if result.action == "check" else "Done"
    blocks: list[Block] = [Text(f"{lead}: {done}, as {result.form} PNGs.", "strong")]
    before, after = result.void_share["before"], result.void_share["after"]
    if before is not None and after is not None:
        blocks.append(_line("void:", f"{before:.2%} of the pixels before, {after:.2%} after"))
    if result.train_list:
        blocks.append(
            _line("list:", f"{result.train_list['path']} ({count(result.train_list['ids'], 'id')})")
        )
    if result.preview:
        blocks.append(_line("preview:", result.preview))
    if result.backup:
        blocks.append(_line("backup:", f"{result.backup} (for --undo)"))
    return blocks
