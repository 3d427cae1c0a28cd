"""A Run on disk: `run.json`, the summary, beside `outcomes.jsonl`, a line for each sample."""

import json
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from refeval.core.atomic import replacing
from refeval.core.column import Categories, Packed
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.finding import Finding
from refeval.core.json_output import dumps
from refeval.core.outcome import STATUS_NAMES, Outcomes
from refeval.core.phrases import quote
from refeval.core.progress import progress
from refeval.core.run import FORMAT, Estimate, Gate, Loss, Run, Slice
from refeval.core.sample import Samples
from refeval.core.tally import Tallies
from refeval.formats.table import Table
from refeval.formats.values import loads
from refeval.scoring.summary import count_statuses

SUMMARY_FILE = "run.json"
OUTCOMES_FILE = "outcomes.jsonl"

_CHUNK = 4096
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


class _Line(msgspec.Struct):
    id: str
    image: str | None
    size: tuple[float, float] | None
    query: str | None
    prediction: Any
    truth: Any
    tags: dict[str, Any]
    status: str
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
            raise RefevalError("--out would overwrite this input", where=path, remedy="Choose another folder.")


def save_run(run: Run, folder: Path) -> None:
    # Both files are complete before either takes its place.
    with replacing(folder / SUMMARY_FILE) as summary, replacing(folder / OUTCOMES_FILE) as outcomes:
        summary.write(dumps(run.summary()).encode())
        summary.flush()
        with progress("Saving", len(run.outcomes), "sample") as advance:
            for start in range(0, len(run.outcomes), _CHUNK):
                chunk = run.outcomes[start : start + _CHUNK]
                outcomes.write(encode_lines(chunk))
                advance(len(chunk))


def encode_lines(values: Sequence[Any]) -> bytes:
    try:
        return msgspec.json.Encoder(enc_hook=_plain).encode_lines(values)
    except (UnicodeError, TypeError, OverflowError):
        # A lone surrogate, which only an escape can spell.
        lines = (json.dumps(msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)) for value in values)
        return "".join(f"{line}\n" for line in lines).encode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_run(path: str | PathLike[str]) -> Run:
    """Open a run that was saved with `--out`, given its folder or its `run.json`."""
    file = Path(path) / SUMMARY_FILE if Path(path).is_dir() else Path(path)
    summary, details = _read_summary(file)
    outcomes = _read_outcomes(file.with_name(OUTCOMES_FILE))
    if count_statuses(outcomes.samples.statuses) != summary.counts:
        cause = f"its {len(outcomes):,} samples are not those that {SUMMARY_FILE} counts"
        raise RefevalError(cause, where=file.with_name(OUTCOMES_FILE), remedy=_DAMAGED)
    return Run(**msgspec.structs.asdict(summary), outcomes=outcomes, details=details)


def _read_summary(file: Path) -> tuple[_Summary, dict[str, Any]]:
    with explaining_os_errors("read", file):
        content = file.read_bytes()
    try:
        summary = loads(content)
        version = summary.get("format") if isinstance(summary, dict) else None
        if isinstance(version, int) and version > FORMAT:
            cause = f"it is in format {version}, and this refeval reads up to format {FORMAT}"
            raise RefevalError(cause, where=file, remedy="Upgrade refeval.")
        if version != FORMAT:
            raise ValueError("it has no format version")
        known = ("format", *_Summary.__struct_fields__)
        parsed = msgspec.convert(summary, _Summary)
        if parsed.headline not in parsed.metrics:
            raise ValueError("its headline is none of its metrics")
        return parsed, {key: value for key, value in summary.items() if key not in known}
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise RefevalError(f"it is damaged or is no saved run ({error})", where=file, remedy=_DAMAGED) from error


def _read_outcomes(file: Path) -> Outcomes:
    columns = {name: Packed() for name in _Line.__struct_fields__ if name != "tags"}
    tags = Table(str(file))
    for chunk in _read_lines(file):
        for name, column in columns.items():
            column.add([getattr(line, name) for line in chunk])
        tags.add_rows([line.tags for line in chunk])
    unknown = (np.nan, np.nan)
    samples = Samples(
        ids=list(columns["id"]),
        images=columns["image"],
        sizes=np.fromiter((size or unknown for size in columns["size"]), dtype=(float, 2)),
        queries=columns["query"],
        predictions=columns["prediction"],
        truths=columns["truth"],
        tags=tags.columns,
        statuses=np.fromiter(map(STATUS_NAMES.index, columns["status"]), dtype=np.int8),
        truth_hashes=np.zeros(tags.size, dtype=np.uint64),
        locate=lambda row: f"{file}, line {row + 1}",
    )
    scores = np.array(list(columns["score"]), dtype=float)
    return Outcomes(
        samples, columns["reading"], scores, Tallies.sparse(columns["tally"]), Categories.of(columns["cause"])
    )


def _read_lines(file: Path) -> Iterator[list[_Line]]:
    number = 0
    with explaining_os_errors("read", file), file.open("rb") as stream:
        while texts := stream.readlines(1 << 21):
            chunk = []
            for number, text in enumerate(texts, number + 1):  # noqa: B020
                try:
                    chunk.append(line := msgspec.convert(loads(text), _Line))
                    if line.status not in STATUS_NAMES:
                        raise ValueError(f"unknown status {quote(line.status)}")
                except (ValueError, RecursionError, msgspec.ValidationError) as error:
                    where = f"{file}, line {number}"
                    raise RefevalError(f"it is damaged ({error})", where=where, remedy=_DAMAGED) from error
            yield chunk
