"""Several files' rows as one set."""

from collections.abc import Mapping, Sequence
from typing import Any

from refeval.core.columns import ABSENT, concatenate, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.samples import Rows, locate_across
from refeval.formats.table import plain_name

# A score in one shard's header is not that of them all.
_SHARED_BY_SHARDS = (
    "labels",
    "model",
    "dialect",
    "box_rule",
    "caption_rule",
    "usual_coords",
    "usual_truth_format",
)


def merge(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    for part in parts:
        if (theirs := part.paths.get("truth", "")).lower() != (
            ours := first.paths.get("truth", "")
        ).lower():
            cause = f"its truth column is {quote(theirs or None)}, but that of {first.source} is {quote(ours or None)}"
            raise RefevalError(
                cause,
                where=part.source,
                remedy="Give only shards of one run, or rename the column.",
            )
    locate = locate_across([(part.locate, part.size) for part in parts])
    return Rows(
        source=f"{first.source} and {len(parts) - 1:,} more",
        size=sum(part.size for part in parts),
        locate=locate,
        roles=stack([(part.roles, part.size) for part in parts]),
        paths={role: path for part in reversed(parts) for role, path in part.paths.items()},
        tags=stack([(part.tags, part.size) for part in parts]),
        header={key: value for key, value in first.header.items() if key in _SHARED_BY_SHARDS},
        findings=[finding for part in parts for finding in part.findings],
    )


def stack(parts: Sequence[tuple[Mapping[str, Sequence[Any]], int]]) -> dict[str, Sequence[Any]]:
    """Sets of columns, each with its number of rows, one below the other."""
    spelling = {plain_name(name): name for columns, _ in reversed(parts) for name in columns}
    plain = [
        ({plain_name(name): column for name, column in columns.items()}, size)
        for columns, size in parts
    ]
    return {
        name: concatenate([columns.get(key, constant(ABSENT, size)) for columns, size in plain])
        for key, name in spelling.items()
    }
