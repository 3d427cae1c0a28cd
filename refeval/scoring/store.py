"""A Run on disk: `run.json`, the summary, beside `outcomes.jsonl`, a line for each sample."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from refeval.core.columns import Categories, Packed
from refeval.core.errors import RefevalError, explaining_os_errors, unknown_format
from refeval.core.messages import Finding, quote
from refeval.core.run import FORMAT, Estimate, Gate, Loss, Run, RunFiles, Slice, dumps, encode_lines
from refeval.core.samples import STATUS_NAMES, Outcomes, Samples
from refeval.core.tallies import Tallies
from refeval.formats.table import Table
from refeval.formats.values import loads
from refeval.runtime.files import (
    first_line_has,
    has_keys,
    replacing,
    require_free,
    require_writable,
)
from refeval.runtime.progress import progress
from refeval.scoring.average import averaged_anew, has_splits, why_no_average
from refeval.scoring.estimates import count_statuses
from refeval.scoring.run_files import load_files, save_files, with_checksums
from refeval.scoring.summary import RULES_VERSION, signature_parts
from refeval.tasks.registry import task_of_run

SUMMARY_FILE = "run.json"
OUTCOMES_FILE = "outcomes.jsonl"

_LINES_AT_A_TIME = 1024
_BYTES_AT_A_TIME = 1 << 19
# The same tallies, summed in another order, give a headline that is far closer than this.
_SAME_HEADLINE = 1e-6
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_SCORE_AGAIN = "Score the predictions again with --out."


# The stored format. It is spelled out apart from Run and Outcome, which may change while it cannot.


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
    average: dict[str, Estimate] = {}
    average_undefined: str | None = None


class _ClassRow(msgspec.Struct):
    id: int
    name: str
    IoU: float | None


class _Line(msgspec.Struct, gc=False, omit_defaults=True):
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
    row: Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)] | None = None
    truth_hash: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,16}\Z")] | None = None
    findings: list[int] = []


def refuse_to_overwrite(
    folder: Path, inputs: Iterable[Path], names: Sequence[str] = (SUMMARY_FILE, OUTCOMES_FILE)
) -> None:
    """Raise an error if writing these files into the folder would replace an input."""
    written = {(folder / name).resolve() for name in names}
    for path in inputs:
        if path.resolve() in written:
            cause = "--out would overwrite this input"
            raise RefevalError(cause, where=path, remedy="Choose another folder.")


def require_room_for_run(folder: Path) -> None:
    """Raise an error unless a run can be saved in the folder, in place of no file but our own."""
    require_writable(folder)
    require_free(folder / SUMMARY_FILE, _is_summary)
    require_free(folder / OUTCOMES_FILE, first_line_has("id", "truth", "status", "tally", "cause"))


def _is_summary(start: bytes) -> bool:
    return has_keys(start, "format", "name", "task", "dataset", "signature")


def save_run(run: Run, folder: Path) -> None:
    """Write a run into a folder. Both files are complete before either takes its place."""
    require_room_for_run(folder)  # A file may have come there while the run was scored.
    total = len(run.outcomes)
    files = with_checksums(run)
    findings = _findings_by_sample(run)
    with (
        replacing(folder / SUMMARY_FILE) as summary_file,
        replacing(folder / OUTCOMES_FILE) as outcomes_file,
        progress("Saving", total, "sample") as advance,
    ):
        summary_file.write(dumps(run.summary()).encode())
        summary_file.flush()
        for start in range(0, total, _LINES_AT_A_TIME):
            lines = _lines(run, start, min(start + _LINES_AT_A_TIME, total), findings)
            outcomes_file.write(encode_lines(lines))
            advance(len(lines))
    save_files(files, folder)


def _lines(run: Run, start: int, stop: int, findings: Mapping[int, list[int]]) -> list[_Line]:
    samples = run.outcomes.samples
    lines = list(map(_Line, *run.outcomes.fields(start, stop)))
    numbers = samples.numbers[start:stop].tolist()
    truth_hashes = samples.truth_hashes[start:stop].tolist()
    for line, number, truth_hash in zip(lines, numbers, truth_hashes, strict=True):
        line.row = number
        # As text, since many readers of JSON cannot hold a number of 64 bits.
        line.truth_hash = f"{truth_hash:x}"
        if number in findings:
            line.findings = findings[number]
    return lines


def _findings_by_sample(run: Run) -> dict[int, list[int]]:
    """List for each sample's number the places of the findings that are about it."""
    places = defaultdict(list)
    for place, finding in enumerate(run.findings):
        for number in np.asarray(finding.about).tolist():
            places[number].append(place)
    return places


def is_saved_run(path: Path) -> bool:
    """Tell whether a path is a saved run's folder, or its `run.json`."""
    return path.name == SUMMARY_FILE or (path / SUMMARY_FILE).is_file()


def load_run(path: str | PathLike[str]) -> Run:
    """Open a run that was saved with `--out`, given its folder or its `run.json`."""
    file = Path(path)
    if file.is_dir():
        file /= SUMMARY_FILE
    summary, details = _read_summary(file)

    outcomes_file = file.with_name(OUTCOMES_FILE)
    ids_within = tuple(summary.settings.get("ids_within", ()))
    outcomes, named = _read_outcomes(outcomes_file, ids_within)
    if count_statuses(outcomes.samples.statuses) != summary.counts:
        cause = f"its {len(outcomes):,} samples are not those that {SUMMARY_FILE} counts"
        raise RefevalError(cause, where=outcomes_file, remedy=_SCORE_AGAIN)

    for place, finding in enumerate(summary.findings):
        summary.findings[place] = replace(finding, about=named.get(place, ()))
    run = Run(**msgspec.structs.asdict(summary), outcomes=outcomes, details=details)
    # The first release stored no hashes, and would leave the files of an earlier run in place.
    if outcomes.samples.truth_hashes.any():
        run = replace(run, files=load_files(file.parent))
    else:
        run = replace(run, files=RunFiles(opened_in=str(file.parent)))
    _check_metrics(run, file)
    if has_splits(run) and run.average.keys() == run.metrics.keys():
        return run
    # The first release stored none.
    return averaged_anew(task_of_run(run), run, why_no_average(run))


def _check_metrics(run: Run, file: Path) -> None:
    """Refuse a summary beside another run's outcomes, or report and compare would disagree."""
    task = task_of_run(run)
    unknown = run.metrics.keys() - {metric.name for metric in task.metrics}
    if unknown:
        cause = f"the {run.task} task has no metric {quote(min(unknown))}"
        raise RefevalError(cause, where=file, remedy=_SCORE_AGAIN)

    stated = run.metrics[run.headline].value
    if stated is None or signature_parts(run.signature).get("v") != RULES_VERSION:
        return
    computed = task.compute(run.outcomes.tallies.totals()).get(run.headline, [math.nan])[0]
    if not abs(computed - stated) < _SAME_HEADLINE:
        cause = (
            f"it states {run.headline} {stated:.6g}, and the {OUTCOMES_FILE} beside it gives "
            f"{computed:.6g}: they are not of one run"
        )
        raise RefevalError(cause, where=file, remedy=_SCORE_AGAIN)


def _read_summary(file: Path) -> tuple[_Summary, dict[str, Any]]:
    """Read `run.json`: the keys that every run has, and the others."""
    with explaining_os_errors("read", file):
        content = file.read_bytes()
    try:
        document = loads(content)
        version = document.pop("format", None) if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise unknown_format(version, FORMAT, file)
        if version != FORMAT:
            raise ValueError("it has no format version")
        summary = msgspec.convert(document, _Summary)
        msgspec.convert(document.get("classes", []), list[_ClassRow])
        if summary.headline not in summary.metrics:
            raise ValueError("its headline is none of its metrics")
    except _UNREADABLE as error:
        cause = f"it is damaged or is no saved run ({error})"
        raise RefevalError(cause, where=file, remedy=_SCORE_AGAIN) from error

    for key in _Summary.__struct_fields__:
        document.pop(key, None)
    return summary, document


def _read_outcomes(
    file: Path, ids_within: tuple[str, ...]
) -> tuple[Outcomes, dict[int, list[int]]]:
    """Read `outcomes.jsonl` into columns, with only a few lines in memory at a time.

    Also give, for the place of each finding, the numbers of the samples that it is about.
    """
    names = ("image", "query", "prediction", "truth", "reading", "cause")
    packed = {name: Packed() for name in names}
    tags = Table(str(file))
    ids: list[str] = []
    sizes = array("d")
    scores = array("d")
    statuses = array("b")
    numbers = array("q")
    truth_hashes = array("Q")
    named = defaultdict(list)

    def tallies_while_keeping_the_rest() -> Iterator[dict[str, float]]:
        for lines in _read_lines(file):
            for name, column in packed.items():
                column.add(list(map(attrgetter(name), lines)))
            tags_by_line = [line.tags for line in lines]
            tags.add_columns(tags.names_with(tags_by_line), tags_by_line)
            for line in lines:
                ids.append(line.id)
                sizes.extend(line.size or (math.nan, math.nan))
                scores.append(math.nan if line.score is None else line.score)
                statuses.append(STATUS_NAMES.index(line.status))
                numbers.append(len(numbers) if line.row is None else line.row)
                truth_hashes.append(int(line.truth_hash or "0", 16))
                for place in line.findings:
                    named[place].append(numbers[-1])
                yield line.tally

    tallies = Tallies.sparse(tallies_while_keeping_the_rest())
    samples = Samples(
        ids=ids,
        images=packed["image"],
        sizes=np.asarray(sizes).reshape(-1, 2),
        queries=packed["query"],
        predictions=packed["prediction"],
        truths=packed["truth"],
        tags=tags.columns,
        statuses=np.asarray(statuses),
        truth_hashes=np.asarray(truth_hashes, dtype=np.uint64),
        numbers=np.asarray(numbers),
        locate=lambda row: f"{file}, line {row + 1}",
        ids_within=ids_within,
    )
    causes = Categories.of(packed["cause"])
    return Outcomes(samples, packed["reading"], np.asarray(scores), tallies, causes), named


def _read_lines(file: Path) -> Iterator[list[_Line]]:
    decode = msgspec.json.Decoder(_Line).decode
    first_number = 1
    with (
        explaining_os_errors("read", file),
        file.open("rb") as stream,
        progress(f"Reading {file.parent.name}", file.stat().st_size, "B") as advance,
    ):
        while texts := stream.readlines(_BYTES_AT_A_TIME):
            try:
                lines = list(map(decode, texts))
            except _UNREADABLE:
                # The slower parser takes lone surrogates, and says which line is at fault.
                numbered = enumerate(texts, first_number)
                lines = [_read_line(text, f"{file}, line {number}") for number, text in numbered]
            yield lines
            first_number += len(texts)
            advance(sum(map(len, texts)))


def _read_line(text: bytes, where: str) -> _Line:
    try:
        return msgspec.convert(loads(text), _Line)
    except _UNREADABLE as error:
        raise RefevalError(f"it is damaged ({error})", where=where, remedy=_SCORE_AGAIN) from error
