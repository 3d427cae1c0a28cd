"""The reference engine: pycocoevalcap's own scorers and jars.

We start the jars ourselves. Its wrappers write beside them, trust the locale, and can leave Java running.
"""

import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.tasks.caption import meteor
from refeval.tasks.caption.meteor_data import METEOR_JAR, installed_file
from refeval.tasks.caption.native import Groups, meteor_columns
from refeval.tasks.caption.ptb import PUNCTUATION

# On longer, repetitive text the METEOR jar runs for minutes and then out of memory.
MOST_WORDS = 2000

_OPEN_TAG = re.compile(r"""<[A-Za-z][^<]{0,500}= *['"]""")
_JAVA_OPTIONS = [
    "-Xmx2G",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
    "-Dstdout.encoding=UTF-8",
]


def find_java() -> str:
    if java := shutil.which("java"):
        return java
    remedy = "Install it (apt install default-jre-headless, or conda install openjdk), or use the default engine."
    raise RefevalError(
        "engine=pycocoevalcap needs Java, and there is none on the PATH", remedy=remedy
    )


def _run_jar(arguments: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Java ends when its input does, and `run` kills it on any exception here."""
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(
        [find_java(), *_JAVA_OPTIONS, *arguments],
        input=text.encode(),
        capture_output=True,
        check=False,
    )
    output = done.stdout.decode(errors="replace").split("\n")[: len(lines) + 1]
    if done.returncode or len(output) < len(lines):
        said = done.stderr.decode(errors="replace").strip()[:300]
        raise RefevalError(
            f"Java failed ({said})", remedy="Check `java -version`, or use the default engine."
        )
    return output[: len(lines)]


def tokenize(captions: Sequence[str]) -> list[str]:
    """The tokenizer looks across line ends. A line between two captions stops that, except inside an open tag."""
    ends = [
        end
        for end, caption in enumerate(captions, 1)
        if end == len(captions) or _OPEN_TAG.search(caption.rpartition(">")[2])
    ]
    return [
        tokens
        for start, end in pairwise([0, *ends])
        for tokens in _tokenize_together(captions[start:end])
    ]


def _tokenize_together(captions: Sequence[str]) -> list[str]:
    jar = str(installed_file("tokenizer/stanford-corenlp-3.4.1.jar"))
    lines = [line for caption in captions for line in (caption, "x")]
    output = _run_jar(
        ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"], lines
    )
    if output[1::2] != lines[1::2]:
        raise RefevalError(
            "the tokenizer split a caption over several lines", remedy="Use the default engine."
        )
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in PUNCTUATION)
        for line in output[::2]
    ]


def refuse_long_items(ids: Sequence[str], groups: Groups) -> None:
    for name, group in zip(ids, groups, strict=True):
        if (words := max(text.count(" ") + 1 for text in group)) > MOST_WORDS:
            cause = f"a caption of {name} has {words:,} words, and this engine's limit is {MOST_WORDS:,}"
            raise RefevalError(cause, remedy="Shorten it, or use the default engine.")


def item_statistics(groups: Groups, metrics: Collection[str]) -> dict[str, Floats]:
    from pycocoevalcap.rouge.rouge import Rouge

    statistics = {}
    if "ROUGE_L" in metrics:
        statistics["ROUGE_L"] = np.array(
            [Rouge().calc_score(group[:1], group[1:]) for group in groups], dtype=float
        )
    if "METEOR" in metrics:
        statistics |= meteor_columns(_meteor_statistics(groups))
    return statistics


def _meteor_statistics(groups: Groups) -> Floats:
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", "") for text in (*group[1:], group[0]))])
        for group in groups
    ]
    output = _run_jar(
        ["-jar", str(installed_file(METEOR_JAR)), "-", "-", "-stdio", "-l", "en", "-norm"], lines
    )
    # Both lengths, their function words; for each kind of match, content and function words; chunks; matched words.
    rows = np.array([line.split() for line in output], dtype=float)
    lengths, function_words, matches = rows[:, :2], rows[:, 2:4], rows[:, 4:20].reshape(-1, 4, 2, 2)
    weights = np.array([meteor.CONTENT_WEIGHT, meteor.FUNCTION_WEIGHT])
    full = meteor.KIND_WEIGHTS[0] * (
        weights[0] * (lengths - function_words) + weights[1] * function_words
    )
    matched = np.einsum("ikws,k,w->is", matches, meteor.KIND_WEIGHTS[:4], weights)
    words, chunks = rows[:, 21] + rows[:, 22], rows[:, 20]
    return np.column_stack(
        [full, matched, words, np.where((words == lengths.sum(axis=1)) & (chunks == 1), 0, chunks)]
    )


def corpus_statistics(
    groups: Groups, corpora: Indices, *, bleu: bool, cider: bool
) -> dict[str, Floats]:
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
    from pycocoevalcap.cider.cider import Cider

    statistics: dict[str, Floats] = {}
    if bleu:
        cooked = [cook_test(group[0], cook_refs(group[1:]), eff="closest") for group in groups]
        statistics["bleu:reference"] = np.array([each["reflen"] for each in cooked], dtype=float)
        for ours, theirs in (("matched", "correct"), ("total", "guess")):
            for order, column in enumerate(
                np.array([each[theirs] for each in cooked], dtype=float).T, 1
            ):
                statistics[f"bleu:{ours}-{order}"] = column
    if cider:
        statistics["CIDEr"] = np.zeros(len(groups))
        for rows in Categories.of(corpora.tolist()).rows_by_name().values():
            references, predictions = (
                {row: list(groups[row][part]) for row in rows}
                for part in (slice(1, None), slice(1))
            )
            if any(map(any, references.values())):
                statistics["CIDEr"][rows] = Cider().compute_score(references, predictions)[1]
    return statistics
