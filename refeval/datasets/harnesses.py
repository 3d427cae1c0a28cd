"""The files that hold the samples, in the work folders of EvalScope and lmms-eval."""

from pathlib import Path

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import first_few

_PATTERNS = (
    *("predictions/*/refcoco*.jsonl", "*/predictions/*/refcoco*.jsonl", "reviews/*/refcoco*.jsonl"),
    *("*_samples_refcoco*.jsonl", "*/*_samples_refcoco*.jsonl"),
)


def harness_files(path: Path) -> list[Path]:
    """Empty for any other path."""
    if not path.is_dir():
        is_evalscopes = path.absolute().parent.parent.name == "predictions" and path.is_file()
        return (
            [_with_scores(path.absolute())]
            if is_evalscopes and _review_of(path.absolute()).is_file()
            else []
        )
    patterns = ("*/refcoco*.jsonl",) if path.name in ("predictions", "reviews") else _PATTERNS
    files = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
    if len(runs := {str(file.parent) for file in files}) > 1:
        raise RefevalError(
            f"it holds several runs: {first_few(runs)}",
            where=path,
            remedy="Name one of those folders.",
        )
    return list(map(_with_scores, files))


def _review_of(file: Path) -> Path:
    return file.parent.parent.parent / "reviews" / file.parent.name / file.name


def _with_scores(file: Path) -> Path:
    """EvalScope's review holds all that its prediction file does, and its scores, unless it stopped early."""
    review = _review_of(file)
    return review if review.is_file() and _line_count(review) >= _line_count(file) else file


def _line_count(file: Path) -> int:
    with explaining_os_errors("read", file), file.open("rb") as stream:
        return sum(1 for _ in stream)
