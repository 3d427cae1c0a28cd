"""A Run on disk: `run.json`, the summary, beside `outcomes.jsonl`, a line for each sample."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from refeval.core.columns import Categories, Packed
from refeval.core.errors import RefevalError, explaining_os_errors, unknown_format
from refeval.core.json_output import dumps, encode_lines
from refeval.core.messages import Finding, quote
from refeval.core.run import FORMAT, Estimate, Gate, Loss, Run, Slice
from refeval.core.samples import STATUS_NAMES, Outcomes, Samples
from refeval.core.tallies import Tallies
from refeval.formats.table import Table
from refeval.formats.values import loads
from refeval.runtime.files import replacing
from refeval.runtime.progress import progress
from refeval.scoring.signature import RULES_VERSION, parts_of
from refeval.scoring.summary import count_statuses
from refeval.tasks.registry import task_of_run

SUMMARY_FILE = "run.json"
OUTCOMES_FILE = "outcomes.jsonl"

_CHUNK = 1024
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_DAMAGED = "Score the predictions again with --out."


class _Summary(msgspec.Struct):
    name: str
    task: str
    dataset: str | None
    signature: str
    settings: dict[str, Any]
    counts: dict[str, int]
    headline: str
    metrics: dict[str, Estimate]
    slices: dict[str, dict[str, Slice]]
    causes: list[Loss]
    findings: list[Finding]
    gates: list[Gate]


class _ClassRow(msgspec.Struct):
    id: int
    name: str
    IoU: float | None


class _Line(msgspec.Struct, gc=False):
    id: str
    image: str | None
    size: tuple[float, float] | None
    query: str | None
    prediction: Any
    truth: Any
    tags: dict[str, Any]
    status: Literal["scored", "unparsed", "missing", "failed"]
    reading: Any
    score: float | None
    tally: dict[str, float]
    cause: str | None


def refuse_to_overwrite(
    folder: Path, inputs: Iterable[Path], names: Sequence[str] = (SUMMARY_FILE, OUTCOMES_FILE)
) -> None:
    written = {(folder / name).resolve() for name in names}
    for path in inputs:
        if path.resolve() in written:
            raise RefevalError(
                "--out would overwrite this input", where=path, remedy="Choose another folder."
            )


def save_run(run: Run, folder: Path) -> None:
    # Both files are complete before either takes its place.
    with replacing(folder / SUMMARY_FILE) as summary, replacing(folder / OUTCOMES_FILE) as outcomes:
        summary.write(dumps(run.summary()).encode())
        summary.flush()
        with progress("Saving", len(run.outcomes), "sample") as advance:
            for start in range(0, len(run.outcomes), _CHUNK):
                chunk = list(
                    map(_Line, *run.outcomes.fields(start, min(start + _CHUNK, len(run.outcomes))))
                )
                outcomes.write(encode_lines(chunk))
                advance(len(chunk))


def load_run(path: str | PathLike[str]) -> Run:
    """Open a run that was saved with `--out`, given its folder or its `run.json`."""
    file = Path(path) / SUMMARY_FILE if Path(path).is_dir() else Path(path)
    summary, details = _read_summary(file)
    outcomes = _read_outcomes(file.with_name(OUTCOMES_FILE))
    if count_statuses(outcomes.samples.statuses) != summary.counts:
        cause = f"its {len(outcomes):,} samples are not those that {SUMMARY_FILE} counts"
        raise RefevalError(cause, where=file.with_name(OUTCOMES_FILE), remedy=_DAMAGED)
    run = Run(**msgspec.structs.asdict(summary), outcomes=outcomes, details=details)
    _check_metrics(run, file)
    return run


def _check_metrics(run: Run, file: Path) -> None:
    """A `run.json` beside another run's outcomes would make `report` and `compare` disagree."""
    task = task_of_run(run)
    if unknown := run.metrics.keys() - {metric.name for metric in task.metrics}:
        raise RefevalError(
            f"the {run.task} task has no metric {quote(min(unknown))}", where=file, remedy=_DAMAGED
        )
    stated = run.metrics[run.headline].value
    if stated is not None and parts_of(run.signature).get("v") == RULES_VERSION:
        found = task.compute(run.outcomes.tallies.totals()).get(run.headline, [math.nan])[0]
        if not abs(found - stated) < 1e-6:
            cause = f"it states {run.headline} {stated:.6g}, and the {OUTCOMES_FILE} beside it gives {found:.6g}"
            raise RefevalError(f"{cause}: they are not of one run", where=file, remedy=_DAMAGED)


def _read_summary(file: Path) -> tuple[_Summary, dict[str, Any]]:
    with explaining_os_errors("read", file):
        content = file.read_bytes()
    try:
        summary = loads(content)
        version = summary.get("format") if isinstance(summary, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise unknown_format(version, FORMAT, file)
        if version != FORMAT:
            raise ValueError("it has no format version")
        known = ("format", *_Summary.__struct_fields__)
        parsed = msgspec.convert(summary, _Summary)
        msgspec.convert(summary.get("classes", []), list[_ClassRow])
        if parsed.headline not in parsed.metrics:
            raise ValueError("its headline is none of its metrics")
        return parsed, {key: value for key, value in summary.items() if key not in known}
    except _UNREADABLE as error:
        raise RefevalError(
            f"it is damaged or is no saved run ({error})", where=file, remedy=_DAMAGED
        ) from error


def _read_outcomes(file: Path) -> Outcomes:
    packed = {
        name: Packed() for name in ("image", "query", "prediction", "truth", "reading", "cause")
    }
    tags, ids = Table(str(file)), list[str]()
    sizes, scores, statuses = array("d"), array("d"), array("b")

    def keep_all_but_tallies(lines: list[_Line]) -> list[dict[str, float]]:
        for name, column in packed.items():
            column.add(list(map(attrgetter(name), lines)))
        tagged = [line.tags for line in lines]
        tags.add_columns(tags.names_with(tagged), tagged)
        ids.extend(line.id for line in lines)
        sizes.extend(side for line in lines for side in line.size or (math.nan, math.nan))
        scores.extend(math.nan if line.score is None else line.score for line in lines)
        statuses.extend(STATUS_NAMES.index(line.status) for line in lines)
        return [line.tally for line in lines]

    tallies = Tallies.sparse(chain.from_iterable(map(keep_all_but_tallies, _read_lines(file))))
    samples = Samples(
        ids=ids,
        images=packed["image"],
        sizes=np.asarray(sizes).reshape(-1, 2),
        queries=packed["query"],
        predictions=packed["prediction"],
        truths=packed["truth"],
        tags=tags.columns,
        statuses=np.asarray(statuses),
        truth_hashes=np.zeros(tags.size, dtype=np.uint64),
        locate=lambda row: f"{file}, line {row + 1}",
    )
    return Outcomes(
        samples, packed["reading"], np.asarray(scores), tallies, Categories.of(packed["cause"])
    )


def _read_lines(file: Path) -> Iterator[list[_Line]]:
    decode, first = msgspec.json.Decoder(_Line).decode, 1
    with (
        explaining_os_errors("read", file),
        file.open("rb") as stream,
        progress(f"Reading {file.parent.name}", file.stat().st_size, "B") as advance,
    ):
        while texts := stream.readlines(1 << 19):
            try:
                lines = list(map(decode, texts))
            except _UNREADABLE:
                lines = [
                    _read_line(text, f"{file}, line {number}")
                    for number, text in enumerate(texts, first)
                ]
            yield lines
            first += len(texts)
            advance(sum(map(len, texts)))


def _read_line(text: bytes, where: str) -> _Line:
    try:
        return msgspec.convert(loads(text), _Line)
    except _UNREADABLE as error:
        raise RefevalError(f"it is damaged ({error})", where=where, remedy=_DAMAGED) from error
