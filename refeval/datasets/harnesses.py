"""How EvalScope and lmms-eval store a run: which files hold the samples, and what all rows have.

What a row holds for one task is in that task's dialects.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import first_few
from refeval.datasets.refcoco_rules import image_file
from refeval.formats.vocabulary import Row

EVALSCOPE = "EvalScope"
LMMS_EVAL = "lmms-eval"
RECORDED = "recorded:"
"""Starts the name of a column that holds a harness's own value of a metric."""

# From the top of a work folder, in order of preference.
_FILES_IN_A_WORK_FOLDER = (
    "predictions/*/refcoco*.jsonl",
    "*/predictions/*/refcoco*.jsonl",
    "reviews/*/refcoco*.jsonl",
    "*_samples_refcoco*.jsonl",
    "*/*_samples_refcoco*.jsonl",
)


def harness_files(path: Path) -> list[Path]:
    """List the files with the samples of a harness's run. For any other path, none."""
    if not path.is_dir():
        file = path.absolute()
        in_predictions = file.parent.parent.name == "predictions"
        if in_predictions and file.is_file() and _review_of(file).is_file():
            return [_with_scores(file)]
        return []

    files = _sample_files(path)
    runs = {str(file.parent) for file in files}
    if len(runs) > 1:
        cause = f"it holds several runs: {first_few(runs)}"
        raise RefevalError(cause, where=path, remedy="Name one of those folders.")
    return list(map(_with_scores, files))


def _sample_files(folder: Path) -> list[Path]:
    if folder.name in ("predictions", "reviews"):
        return sorted(folder.glob("*/refcoco*.jsonl"))
    for pattern in _FILES_IN_A_WORK_FOLDER:
        files = sorted(folder.glob(pattern))
        if files:
            return files
    return []


def _review_of(file: Path) -> Path:
    return file.parent.parent.parent / "reviews" / file.parent.name / file.name


def _with_scores(file: Path) -> Path:
    """Prefer EvalScope's review, which adds its scores to the predictions, if it is whole."""
    review = _review_of(file)
    if review.is_file() and _line_count(review) >= _line_count(file):
        return review
    return file


def _line_count(file: Path) -> int:
    with explaining_os_errors("read", file), file.open("rb") as stream:
        return sum(1 for _ in stream)


def evalscope_metadata(row: Row) -> Row:
    """Give what a row of EvalScope's says of its sample. For any other row, nothing."""
    metadata = row.get("metadata")
    if isinstance(row.get("sample_score"), Mapping):
        metadata = row["sample_score"].get("sample_metadata")
    if "messages" in row and isinstance(metadata, Mapping):
        return metadata
    return {}


def evalscope_message(row: Row, role: str) -> Row:
    """Find the last message of the `user` or the `assistant`. Empty if there is none."""
    output = row.get("model_output") or {}
    messages = list(row["messages"])
    if output.get("choices"):
        messages.append(output["choices"][0]["message"])
    for message in reversed(messages):
        if message["role"] == role:
            return dict(message)
    return {}


def evalscope_text(message: Row) -> Any:
    """Give a message's text. EvalScope splits one with think tags into parts."""
    content = message.get("content")
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        if part["type"] == "reasoning":
            texts.append(f"<think>{part['reasoning']}</think>")
        else:
            texts.append(part.get("text", ""))
    return "".join(texts)


def from_evalscope(row: Row, own_columns: Row) -> Row:
    """Make a plain row of one of EvalScope's, given the columns that the task has read from it."""
    metadata = evalscope_metadata(row)
    reply = evalscope_message(row, "assistant")
    plain = {
        "id": row["index"],
        "image": image_file(metadata["file_name"]),
        "ann_id": metadata["question_id"],
        "prediction": evalscope_text(reply),
        "error": (row.get("model_output") or {}).get("error"),
        "model": reply.get("model"),
        **own_columns,
    }
    if "sample_score" in row:
        for metric, value in row["sample_score"]["score"]["value"].items():
            plain[RECORDED + metric] = float(value)
    return plain


def lmms_eval_entry(row: Row) -> Row:
    """Give the entry in which a row of lmms-eval's keeps its answer. For any other row, nothing."""
    if "doc_id" in row and "filtered_resps" in row:
        for value in row.values():
            if isinstance(value, Mapping) and "answer" in value and "pred" in value:
                return value
    return {}


def from_lmms_eval(row: Row, own_columns: Row) -> Row:
    """Make a plain row of one of lmms-eval's, given the columns that the task has read from it."""
    reply = row["filtered_resps"]
    while isinstance(reply, list):
        reply = next(iter(reply), None)
    ann_id = lmms_eval_entry(row).get("ann_id")
    return {"id": row["doc_id"], "prediction": reply, "ann_id": ann_id, **own_columns}
