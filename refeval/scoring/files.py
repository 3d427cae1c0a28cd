"""What the inputs' files show as a whole: a shard that is missing, or one file on both sides."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from refeval.core.messages import Finding, count, first_few, warning
from refeval.core.samples import Rows

# `preds-00001-of-00004`, `preds_rank1` and, as LLaVA's scripts number their chunks, `4_1`.
_ONE_OF = re.compile(r"(?<!\d)(?P<number>\d{1,6})[-_.]?of[-_.]?(?P<total>\d{1,6})(?!\d)")
_NUMBERED = re.compile(
    r"(?i)(?<![a-z])(?P<word>rank|gpu|shard|part|chunk)[-_.]?(?P<number>\d{1,4})"
)
_CHUNK = re.compile(r"\A(?P<total>\d{1,2})_(?P<number>\d{1,2})(?=\.jsonl?\Z)")
# Devices and processes are counted from 0. Parts may as well be counted from 1.
_COUNTED_FROM_ZERO = ("rank", "gpu")


def missing_shards(sources: Sequence[str]) -> list[Finding]:
    """Warn of the gaps in each series of numbered files."""
    series: dict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for source in sources:
        name = Path(source).name
        match = _ONE_OF.search(name) or _NUMBERED.search(name) or _CHUNK.search(name)
        if match:
            series[name[: match.start("number")], name[match.end("number") :]].append(match)

    findings = []
    for (start, end), matches in series.items():
        digits = min(len(match["number"]) for match in matches)
        names = [f"{start}{number:0{digits}}{end}" for number in _gaps(matches)]
        if names:
            message = (
                f"By the files' names, {count(len(names), 'shard is', 'shards are')} missing: "
                f"{first_few(names, 3)}. The score is that of the others alone."
            )
            findings.append(warning("shard-missing", message))
    return findings


def _gaps(matches: list[re.Match[str]]) -> list[int]:
    """List the numbers that a series lacks: up to its stated total, or else up to its highest."""
    numbers = {int(match["number"]) for match in matches}
    parts = matches[0].groupdict()
    if "total" in parts:
        total = int(parts["total"])
        first = 1 if total in numbers else 0
        return sorted(set(range(first, first + total)) - numbers)
    if len(numbers) < 2:
        return []
    first = 0 if parts["word"].lower() in _COUNTED_FROM_ZERO else min(1, *numbers)
    return sorted(set(range(first, max(numbers))) - numbers)


def same_file(predictions: Rows, annotations: Rows | None) -> list[Finding]:
    """Warn if the predictions are the very column or folder that they are scored against."""
    if annotations is None or "truth" in predictions.roles:
        return []
    is_same_column = predictions.paths["prediction"] == annotations.paths["truth"]
    if not (is_same_column or predictions.origin.label_folder):
        return []
    path = Path(predictions.source)
    true_path = Path(annotations.source)
    if not (path.exists() and true_path.exists() and path.samefile(true_path)):
        return []
    message = (
        f"{predictions.source} is both the predictions and the truth, so it is scored against "
        "itself. Give the model's file first, and the annotations after --truth."
    )
    return [warning("same-file", message)]
