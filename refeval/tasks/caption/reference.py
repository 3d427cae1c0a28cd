"""The reference engine: caption statistics from pycocoevalcap's own scorers and jars.

We start the jars ourselves. Its wrappers write beside them, trust the locale, and can leave Java
running.
"""

import re
import shutil
import subprocess
from collections.abc import Collection, Sequence

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.tasks.caption import meteor
from refeval.tasks.caption.meteor_data import METEOR_JAR, installed_file
from refeval.tasks.caption.meteor_matches import EXACT
from refeval.tasks.caption.native import Groups, meteor_columns
from refeval.tasks.caption.ptb import PUNCTUATION

# On longer, repetitive text the METEOR jar runs for minutes and then out of memory.
MOST_WORDS = 2000

_TOKENIZER_JAR = "tokenizer/stanford-corenlp-3.4.1.jar"
_JAVA_OPTIONS = [
    "-Xmx2G",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
    "-Dstdout.encoding=UTF-8",
]
# Enough of Java's complaint to show its cause, without the whole stack trace.
_MOST_ERROR_CHARS = 300

# How far after a tag's first letter we look for a quoted attribute. The limit trades tags longer
# than any in real captions for a search that stays fast.
_MOST_TAG_CHARS = 500
_OPEN_TAG = re.compile(rf"""<[A-Za-z][^<]{{0,{_MOST_TAG_CHARS}}}= *['"]""")


def tokenize(captions: Sequence[str]) -> list[str]:
    """Tokenize cleaned captions with the jar, each as if it stood alone.

    The jar looks across line ends. A line between two captions stops that, except inside an open
    tag, so a caption that leaves one open is the last of its run of Java.
    """
    tokens = []
    pending = []
    for caption in captions:
        pending.append(caption)
        after_last_tag = caption.rpartition(">")[2]
        if _OPEN_TAG.search(after_last_tag):
            tokens += _tokenize_together(pending)
            pending = []
    if pending:
        tokens += _tokenize_together(pending)
    return tokens


def refuse_long_items(ids: Sequence[str], groups: Groups) -> None:
    """Raise an error that names the first item with a caption of more than `MOST_WORDS`."""
    for name, group in zip(ids, groups, strict=True):
        words = max(text.count(" ") + 1 for text in group)
        if words > MOST_WORDS:
            raise RefevalError(
                f"a caption of {name} has {words:,} words, "
                f"and this engine's limit is {MOST_WORDS:,}",
                remedy="Shorten it, or use the default engine.",
            )


def item_statistics(groups: Groups, metrics: Collection[str]) -> dict[str, Floats]:
    """Compute each item's statistics for ROUGE-L and METEOR, which need no other item."""
    from pycocoevalcap.rouge.rouge import Rouge

    statistics = {}
    if "ROUGE_L" in metrics:
        scores = [Rouge().calc_score(group[:1], group[1:]) for group in groups]
        statistics["ROUGE_L"] = np.array(scores, dtype=float)
    if "METEOR" in metrics:
        statistics |= meteor_columns(_meteor_statistics(groups))
    return statistics


def corpus_statistics(
    groups: Groups, corpora: Indices, *, bleu: bool, cider: bool
) -> dict[str, Floats]:
    """Compute each item's BLEU counts and its CIDEr.

    `corpora` gives each item the number of its split.
    """
    statistics: dict[str, Floats] = {}
    if bleu:
        statistics |= _bleu_statistics(groups)
    if cider:
        statistics["CIDEr"] = _cider_scores(groups, corpora)
    return statistics


def _tokenize_together(captions: Sequence[str]) -> list[str]:
    """Tokenize captions in one run of the jar, with a line after each to keep them apart."""
    lines = []
    for caption in captions:
        lines += [caption, "x"]
    program = ["-cp", str(installed_file(_TOKENIZER_JAR)), "edu.stanford.nlp.process.PTBTokenizer"]
    output = _run_java([*program, "-preserveLines", "-lowerCase"], lines)
    if output[1::2] != lines[1::2]:
        raise RefevalError(
            "the tokenizer split a caption over several lines", remedy="Use the default engine."
        )

    tokenized = []
    for line in output[::2]:
        tokens = line.rstrip().split(" ")
        tokenized.append(" ".join(token for token in tokens if token not in PUNCTUATION))
    return tokenized


def _meteor_statistics(groups: Groups) -> Floats:
    """Run the METEOR jar, and return a row of `meteor.STATISTICS` for each item."""
    lines = []
    for prediction, *references in groups:
        fields = [text.replace("|||", "") for text in (*references, prediction)]
        lines.append(" ||| ".join(["SCORE", *fields]))
    program = ["-jar", str(installed_file(METEOR_JAR))]
    output = _run_java([*program, "-", "-", "-stdio", "-l", "en", "-norm"], lines)

    # The jar gives most numbers for both sides: for the prediction, and then for the reference.
    rows = np.array([line.split() for line in output], dtype=float)
    lengths = rows[:, 0:2]
    function_words = rows[:, 2:4]
    # By item, kind of match, content or function word, and side.
    matches = rows[:, 4:20].reshape(-1, 4, 2, 2)
    chunks = rows[:, 20]
    matched_words = rows[:, 21] + rows[:, 22]

    weights = meteor.KIND_WEIGHTS[EXACT] * _weigh(lengths - function_words, function_words)
    weights_by_kind = _weigh(matches[:, :, 0], matches[:, :, 1])
    matched_weights = meteor.KIND_WEIGHTS[:4] @ weights_by_kind
    # Meteor does not penalise sentences that match whole and in order.
    is_whole = (matched_words == lengths.sum(axis=1)) & (chunks == 1)
    chunks = np.where(is_whole, 0, chunks)
    return np.column_stack([weights, matched_weights, matched_words, chunks])


def _weigh(content_words: Floats, function_words: Floats) -> Floats:
    return meteor.CONTENT_WEIGHT * content_words + meteor.FUNCTION_WEIGHT * function_words


def _bleu_statistics(groups: Groups) -> dict[str, Floats]:
    """Return each item's closest reference length, and its matched and predicted n-grams."""
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    items = [cook_test(group[0], cook_refs(group[1:]), eff="closest") for group in groups]
    statistics = {"bleu:reference": np.array([item["reflen"] for item in items], dtype=float)}
    for name, key in {"matched": "correct", "total": "guess"}.items():
        counts = np.array([item[key] for item in items], dtype=float)
        for order, column in enumerate(counts.T, 1):
            statistics[f"bleu:{name}-{order}"] = column
    return statistics


def _cider_scores(groups: Groups, corpora: Indices) -> Floats:
    """Return each item's CIDEr within its own corpus."""
    from pycocoevalcap.cider.cider import Cider

    scores = np.zeros(len(groups))
    for rows in Categories.of(corpora.tolist()).rows_by_name().values():
        predictions = {row: list(groups[row][:1]) for row in rows}
        references = {row: list(groups[row][1:]) for row in rows}
        # The scorer fails on a corpus whose references have no words at all.
        if any(any(texts) for texts in references.values()):
            _, item_scores = Cider().compute_score(references, predictions)
            scores[rows] = item_scores
    return scores


def _run_java(arguments: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Feed lines to a Java program, and return the line that it prints for each."""
    java = shutil.which("java")
    if not java:
        raise RefevalError(
            "engine=pycocoevalcap needs Java, and there is none on the PATH",
            remedy="Install it (apt install default-jre-headless, or conda install openjdk), "
            "or use the default engine.",
        )

    # Java is never left running: it ends when its input does, and `run` kills it on an exception.
    text = "".join(f"{line}\n" for line in lines)
    process = subprocess.run(
        [java, *_JAVA_OPTIONS, *arguments], input=text.encode(), capture_output=True, check=False
    )
    output = process.stdout.decode(errors="replace").split("\n")
    if process.returncode or len(output) < len(lines):
        complaint = process.stderr.decode(errors="replace").strip()[:_MOST_ERROR_CHARS]
        raise RefevalError(
            f"Java failed ({complaint})", remedy="Check `java -version`, or use the default engine."
        )
    return output[: len(lines)]
