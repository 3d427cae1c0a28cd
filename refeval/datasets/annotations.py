"""JSON annotation files in their data sets' own layouts, reshaped into plain rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from refeval.core.errors import RefevalError


def _first(document: Any, key: str) -> Mapping[str, Any]:
    items = document.get(key) if isinstance(document, Mapping) else None
    return items[0] if isinstance(items, list) and items and isinstance(items[0], Mapping) else {}


def _coco_captions(document: Any) -> Any:
    references: dict[Any, list[str]] = defaultdict(list)
    for annotation in document["annotations"]:
        references[annotation["image_id"]].append(annotation["caption"])
    names = {image["id"]: image.get("file_name") for image in document.get("images", ())}
    rows = [
        {"id": key, "image": names.get(key) or key, "references": references[key]}
        for key in {**names, **references}
    ]
    return {"ids_are_images": True, "rows": rows}


def _karpathy(document: Any) -> Any:
    rows = [
        {
            "id": image.get("cocoid", image.get("imgid")),
            "image": image["filename"],
            "split": image["split"],
        }
        | {"references": [sentence["raw"] for sentence in image["sentences"]]}
        for image in document["images"]
    ]
    return {"ids_are_images": True, "holds_all_splits": True, "rows": rows}


def _mdetr(document: Any) -> Any:
    """COCO-like, with one "image" for each expression."""
    objects = {annotation["image_id"]: annotation for annotation in document["annotations"]}
    return [
        {
            "id": image["id"],
            "image": image["file_name"],
            "width": image["width"],
            "height": image["height"],
        }
        | {"sent": image["caption"], "bbox_xywh": (box := objects[image["id"]]["bbox"])}
        | {"object_id": f"{image['file_name']}:{box}"}
        for image in document["images"]
    ]


# Each layout's name, what gives it away, and its reader.
_LAYOUTS: list[tuple[str, Callable[[Any], bool], Callable[[Any], Any]]] = [
    (
        "COCO's captions",
        lambda document: {"image_id", "caption"} <= _first(document, "annotations").keys(),
        _coco_captions,
    ),
    (
        "MDETR's annotations",
        lambda document: (
            "caption" in _first(document, "images") and "bbox" in _first(document, "annotations")
        ),
        _mdetr,
    ),
    (
        "Karpathy's splits",
        lambda document: {"sentences", "filename"} <= _first(document, "images").keys(),
        _karpathy,
    ),
]


def as_rows(document: Any, source: str) -> Any:
    """Any other document stays as it is."""
    for name, recognises, read in _LAYOUTS:
        if recognises(document):
            try:
                return read(document)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"it starts like {name}, but an entry does not fit ({error!r})"
                raise RefevalError(
                    cause, where=source, remedy="Fetch the annotations again."
                ) from error
    return document
