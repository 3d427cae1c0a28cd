"""Annotations that have a row for each reference, brought to a row for each item."""

from dataclasses import replace

import numpy as np

from refeval.core.columns import Categories, take
from refeval.core.samples import Rows
from refeval.formats.table import find_column
from refeval.formats.values import as_names
from refeval.formats.vocabulary import IDS, OBJECT_IDS, plain_name
from refeval.tasks.caption.texts import references_in


def one_row_per_item(annotations: Rows) -> Rows:
    """An item is an object where the rows name objects, and otherwise an image."""
    name = next((name for name in OBJECT_IDS if find_column(annotations.tags, name)), None)
    column = find_column(annotations.tags, name) if name else annotations.roles.get("image")
    truths = annotations.roles["truth"]
    if column is None or not isinstance(truths[0], str) or references_in(truths[0]) != [truths[0]]:
        return annotations
    splits = as_names(annotations.roles.get("split", [None] * annotations.size))
    items = Categories.of(zip(as_names(column), splits, strict=True)).rows_by_name()
    if len(items) == annotations.size:
        return annotations
    texts, kept = list(truths), annotations.take(np.array([rows[0] for rows in items.values()]))
    # What differs between an item's rows, such as the id of each reference, means nothing for the item.
    firsts = np.empty(annotations.size, dtype=int)
    for rows in items.values():
        firsts[rows] = rows[0]
    alike = [
        key
        for key, each in annotations.tags.items()
        if plain_name(key) not in IDS or list(each) == list(take(each, firsts))
    ]
    tags = {key: kept.tags[key] for key in alike}
    roles = {role: each for role, each in kept.roles.items() if role != "query"}
    references = [[texts[row] for row in rows] for rows in items.values()]
    return replace(
        kept,
        roles=roles | {"truth": references},
        tags=tags if name else tags | {"id": kept.roles["image"]},
    )


def image_ids_as_ids(predictions: Rows, annotations: Rows) -> Rows:
    """In COCO's result lists, `image_id` is the item's id, even where the file's name does not hold that number."""
    theirs = find_column(annotations.tags, "id")
    if (
        plain_name(predictions.paths.get("image", "")) != "image_id"
        or "id" in predictions.paths
        or theirs is None
    ):
        return predictions
    ids = predictions.roles["image"]
    if not annotations.origin.ids_are_images or set(as_names(ids)).isdisjoint(as_names(theirs)):
        return predictions
    tags = {key: each for key, each in predictions.tags.items() if plain_name(key) not in IDS}
    roles = {role: each for role, each in predictions.roles.items() if role != "image"}
    return replace(predictions, roles=roles, tags=tags | {"id": ids})
