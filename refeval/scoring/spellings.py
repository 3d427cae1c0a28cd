"""Tell when two files' ids differ only by a prefix, a suffix or leading zeros.

This only words an error. Such ids are never joined, since `val_7` need not be `7`.
"""

import re
from collections.abc import Iterator, Sequence

from refeval.core.messages import quote

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
# A prefix ends, and a suffix starts, where a word or a number does.
_PIECES = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
# An id with more pieces is a text, whose ends are not worth trying.
_MOST_PIECES = 40


def other_spelling(ids: Sequence[str], true_ids: Sequence[str]) -> str | None:
    """Say how the ids differ from the truth's, if one change to all of them would pair them."""
    by_plain = {_unpadded(name): name for name in ids}
    true_by_plain = {_unpadded(name): name for name in true_ids}
    if not true_by_plain or len(by_plain) < len(set(ids)):
        return None
    first = next(iter(by_plain))

    for prefix, suffix in _ends(first):
        cores = (_core(name, prefix, suffix) for name in by_plain)
        if all(core in true_by_plain for core in cores):
            true_id = true_by_plain[_core(first, prefix, suffix)]
            return _account(by_plain[first], true_id, prefix, suffix)
    for prefix, suffix in _ends(next(iter(true_by_plain))):
        if all(prefix + name + suffix in true_by_plain for name in by_plain):
            true_id = true_by_plain[prefix + first + suffix]
            return _account(by_plain[first], true_id, prefix, suffix)
    return None


def _unpadded(name: str) -> str:
    return _LEADING_ZEROS.sub("", name)


def _ends(name: str) -> Iterator[tuple[str, str]]:
    """List each prefix and suffix that leave something of a name. The first two are empty."""
    pieces = _PIECES.findall(name)
    if len(pieces) > _MOST_PIECES:
        return
    for start in range(len(pieces)):
        for stop in range(len(pieces), start, -1):
            yield "".join(pieces[:start]), "".join(pieces[stop:])


def _core(name: str, prefix: str, suffix: str) -> str:
    """Take both ends off a name. It is empty if the name lacks one."""
    if name.startswith(prefix) and name.endswith(suffix):
        return name.removeprefix(prefix).removesuffix(suffix)
    return ""


def _account(name: str, true_name: str, prefix: str, suffix: str) -> str:
    differences = []
    if prefix:
        differences.append(f"the prefix {quote(prefix)}")
    if suffix:
        differences.append(f"the suffix {quote(suffix)}")
    return (
        f"The names differ only by {' and '.join(differences) or 'leading zeros'}: {quote(name)} "
        f"here is {quote(true_name)} there. If they are the same samples, name them alike."
    )
