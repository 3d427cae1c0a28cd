"""Annotation files in their data sets' own layouts, reshaped into plain rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.samples import Origin
from refeval.datasets.refcoco_rules import image_file
from refeval.formats.table import Table
from refeval.formats.vocabulary import Dialect, Row, renamed


class _Layout(NamedTuple):
    """A layout of a whole JSON document."""

    name: str
    marks: Mapping[str, set[str]]
    """What gives it away: for each of its lists, keys that the first item has."""
    read: Callable[[Any], list[Row]]
    origin: Origin = Origin()


def as_rows(document: Any, table: Table) -> Any:
    """Make plain rows of a document in a known layout. Any other document stays as it is."""
    for layout in _LAYOUTS:
        if not all(keys <= _first_keys(document, name) for name, keys in layout.marks.items()):
            continue
        table.origin = layout.origin
        try:
            return layout.read(document)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it starts like {layout.name}, but an entry does not fit ({error!r})"
            remedy = "Fetch the annotations again."
            raise RefevalError(cause, where=table.source, remedy=remedy) from error
    return document


def _first_keys(document: Any, list_name: str) -> set[str]:
    if not isinstance(document, Mapping):
        return set()
    items = document.get(list_name)
    if isinstance(items, list) and items and isinstance(items[0], Mapping):
        return set(items[0])
    return set()


def _coco_captions(document: Any) -> list[Row]:
    references: dict[Any, list[str]] = defaultdict(list)
    for annotation in document["annotations"]:
        references[annotation["image_id"]].append(annotation["caption"])
    names = {image["id"]: image.get("file_name") for image in document.get("images", ())}

    rows: list[Row] = []
    for image_id in names | references:
        image = names.get(image_id) or image_id
        rows.append({"id": image_id, "image": image, "references": references[image_id]})
    return rows


def _karpathy(document: Any) -> list[Row]:
    rows: list[Row] = []
    for image in document["images"]:
        row = {
            "id": image.get("cocoid", image.get("imgid")),
            "image": image["filename"],
            "split": image["split"],
            "references": [sentence["raw"] for sentence in image["sentences"]],
        }
        rows.append(row)
    return rows


def _mdetr(document: Any) -> list[Row]:
    """Read MDETR's layout, which is COCO's with one "image" for each expression."""
    boxes_by_image: dict[Any, list[Any]] = {}
    for annotation in document["annotations"]:
        boxes = boxes_by_image.setdefault(annotation["image_id"], [])
        # gRefCOCO gives an expression without a target a stand-in.
        if annotation.get("category_id") != -1 and not annotation.get("empty"):
            boxes.append(annotation["bbox"])
    has_sets = any(len(boxes) != 1 for boxes in boxes_by_image.values())

    rows: list[Row] = []
    for image in document["images"]:
        boxes = boxes_by_image[image["id"]]
        box = boxes if has_sets else boxes[0]
        row = {
            "id": image["id"],
            "image": image["file_name"],
            "width": image["width"],
            "height": image["height"],
            "sent": image["caption"],
            "bbox_xywh": box,
            "object_id": f"{image['file_name']}:{box}",
        }
        if has_sets:
            row["no_target"] = not boxes
        if "caption_quality" in image:  # Ref-L4's cleaned copies mark faulty annotations with 0.
            row["caption_quality"] = image["caption_quality"]
        rows.append(row)
    return rows


_LAYOUTS = [
    _Layout(
        "COCO's captions",
        marks={"annotations": {"image_id", "caption"}},
        read=_coco_captions,
        origin=Origin(ids_are_images=True),
    ),
    _Layout(
        "MDETR's annotations", marks={"images": {"caption"}, "annotations": {"bbox"}}, read=_mdetr
    ),
    _Layout(
        "Karpathy's splits",
        marks={"images": {"sentences", "filename"}},
        read=_karpathy,
        origin=Origin(ids_are_images=True, holds_all_splits=True),
    ),
]


# Copies of RefCOCO that have a row for each expression, in their makers' own words.


def _is_minigpt4(row: Row) -> bool:
    name = str(row.get("img_id"))
    return image_file(name) != name and "image" not in row


def _from_minigpt4(row: Row) -> Row:
    plain = renamed(row, img_id="object_id")
    # A script that adds columns to the annotations may also have converted their boxes.
    if row.keys() == {"img_id", "sents", "bbox", "height", "width"}:
        plain = renamed(plain, bbox="bbox_xywh")
    return plain | {"image": image_file(row["img_id"]) + ".jpg"}


def _is_qwen_vl(row: Row) -> bool:
    has_its_keys = row.keys() == {"image", "sent", "bbox", "width", "height"}
    return has_its_keys and isinstance(row["image"], str)


def _from_qwen_vl(row: Row) -> Row:
    file_name = row["image"].rpartition("/")[2]
    return {**row, "object_id": f"{file_name}:{row['bbox']}"}


QWEN_VL = Dialect("Qwen-VL", _is_qwen_vl, _from_qwen_vl)
ANNOTATION_DIALECTS = (Dialect("MiniGPT-4", _is_minigpt4, _from_minigpt4), QWEN_VL)
