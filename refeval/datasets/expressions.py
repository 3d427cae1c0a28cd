"""The sizes of RefCOCO's splits in the papers."""

from collections.abc import Iterator, Mapping
from typing import Literal, get_args

from refeval.core.messages import Finding, warning

Unit = Literal["objects", "expressions"]

# In each unit. RefCOCOg's are umd's splits.
PAPER_SIZES = {
    "refcoco": {"val": (3811, 10834), "testA": (1975, 5657), "testB": (1810, 5095)},
    "refcoco+": {"val": (3805, 10758), "testA": (1975, 5726), "testB": (1798, 4889)},
    "refcocog": {"val": (2573, 4896), "test": (5023, 9602)},
}
# These fit the papers' val with Google's appended.
_HUB_VAL_SIZES = {8811: "refcoco", 25080: "refcoco", 7573: "refcocog", 14432: "refcocog"}


def split_findings(dataset: str | None, sizes: Mapping[str, int], unit: Unit) -> Iterator[Finding]:
    """Without a named data set, only the hub's oversized val is recognised."""
    for split, size in sizes.items():
        is_hubs_val = split == "val" and size in _HUB_VAL_SIZES
        name = dataset or (_HUB_VAL_SIZES[size] if is_hubs_val else None)
        if name not in PAPER_SIZES:
            continue
        usual = PAPER_SIZES[name].get(split, (None, None))[get_args(Unit).index(unit)]
        if size != usual:
            theirs = (
                f"that of the {name} papers {usual:,}"
                if usual
                else f"the {name} papers have no such split"
            )
            reason = ": the hub's copy adds another split to it" if is_hubs_val else ""
            message = f"This {split} has {size:,} {unit}, and {theirs}{reason}."
            yield warning(
                "nonstandard-split", f"{message} Its scores are not comparable with theirs."
            )
