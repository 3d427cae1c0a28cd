"""The caption task: BLEU, METEOR, ROUGE-L and CIDEr, each over the whole corpus."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from refeval.core.columns import Categories, Computed, Floats, Packed
from refeval.core.config import ANY_CASE, Positive, Settings, names_among
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.values import as_names
from refeval.stats.arrays import ratio
from refeval.tasks.caption import arranging, meteor, native, ngrams, ptb
from refeval.tasks.caption import checks as findings
from refeval.tasks.caption.ngrams import Layout
from refeval.tasks.caption.recognition import TOOL_RULES
from refeval.tasks.caption.texts import caption_in, references_in
from refeval.tasks.overlap import first_that_holds
from refeval.tasks.panels import Bar, Bars, Chart, Panel, Picture, Quote
from refeval.tasks.protocol import Batch, Metric, Scores, Task, Truth

BLEUS = tuple(f"Bleu_{order}" for order in ngrams.ORDERS)
METRICS = (*BLEUS, "METEOR", "ROUGE_L", "CIDEr")


class CaptionSettings(Settings):
    """How to score captions. docs/captions.md explains each setting."""

    metrics: Annotated[tuple[str, ...], names_among(*METRICS)] = METRICS
    engine: Annotated[Literal["refeval", "pycocoevalcap"], ANY_CASE] = "refeval"
    tokenizer: Annotated[Literal["ptb", "chars"], ANY_CASE] = "ptb"
    max_caption_chars: Positive = 50_000


class Measured(NamedTuple):
    words: native.Words
    statistics: dict[str, Floats]
    tokens: list[list[str]]
    """Each item's prediction and, for the reference engine, its references."""
    is_empty: list[bool]
    unspaced: list[bool]


class CaptionTask(Task):
    """One caption for each image or region, against its references."""

    name = "caption"
    settings_type = CaptionSettings
    settings: CaptionSettings
    unit = "objects"
    tool_rules = TOOL_RULES
    scores_whole_reply = True
    has_hits = False
    weighs_by_corpus = True

    def __init__(self, settings: CaptionSettings) -> None:
        self.settings = settings
        self.metrics = tuple(
            Metric(name, 10.0 if name == "CIDEr" else 1.0) for name in settings.metrics
        )
        self.uses_java = settings.engine == "pycocoevalcap"
        # A JVM takes ten seconds to read the paraphrases, so it gets all the items.
        self.batch_size = 10**9 if self.uses_java else 1250
        self.samples_per_worker = (
            10**9 if self.uses_java else 900 if "METEOR" in settings.metrics else 5000
        )

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        if annotations is None:
            return predictions, None
        annotations = arranging.one_row_per_item(annotations)
        return arranging.image_ids_as_ids(predictions, annotations), annotations

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        values = Packed(
            self._references(rows, row, value) for row, value in enumerate(rows.roles["truth"])
        )
        texts = (
            "\n".join(sorted(" ".join(text.split()) for text in each)).encode(errors="replace")
            for each in values
        )
        return Truth(
            values,
            np.array(
                [zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts], dtype=np.uint64
            ),
        )

    def _references(self, rows: Rows, row: int, value: Any) -> list[str]:
        if references := references_in(value):
            return references
        ids = rows.roles.get("id") or rows.tags.get("id")
        item = f"the item {quote(ids[row])}" if ids else "this item"
        wrong = f"the references of {item}, {quote(value)}, are not text"
        cause = wrong if references is None else f"{item} has no references"
        raise RefevalError(
            cause, where=rows.locate(row), remedy="Give it a list of captions, or remove it."
        )

    def prepare(self, samples: Samples) -> Self:
        for row, (reply, references) in enumerate(
            zip(samples.predictions, samples.truths, strict=True)
        ):
            if (
                longest := max(len(caption_in(reply)), *map(len, references))
            ) > self.settings.max_caption_chars:
                raise RefevalError(
                    f"a caption of {quote(samples.ids[row])} has {longest:,} characters, and the limit is "
                    f"{self.settings.max_caption_chars:,}",
                    where=samples.locate(row),
                    remedy="Is the model repeating itself? Shorten it, or raise --set max_caption_chars.",
                )
        if not self.uses_java and "METEOR" in self.settings.metrics:
            native.load_meteor()
        return self

    def measure(self, batch: Batch) -> Measured:
        by_character = self.settings.tokenizer == "chars"
        captions = [caption_in(reply) for reply in batch.predictions]
        groups = [
            [caption, *references]
            for caption, references in zip(captions, batch.truths, strict=True)
        ]
        texts = [ptb.cleaned(text, by_character=by_character) for group in groups for text in group]
        if self.uses_java:
            from refeval.tasks.caption import reference

            flat = iter(reference.tokenize(texts))
            tokens = [list(islice(flat, len(group))) for group in groups]
            reference.refuse_long_items(batch.ids, tokens)
            statistics = reference.item_statistics(tokens, self.settings.metrics)
        else:
            flat = map(ptb.tokenize, texts)
            tokens = [list(islice(flat, len(group))) for group in groups]
            statistics = native.item_statistics(tokens, self.settings.metrics)
        unspaced = [not by_character and any(map(_has_unspaced_run, group)) for group in groups]
        kept = tokens if self.uses_java else [group[:1] for group in tokens]
        return Measured(
            native.Words.of(tokens),
            statistics,
            kept,
            [not caption for caption in captions],
            unspaced,
        )

    def conclude(self, samples: Samples, measured: Sequence[Measured]) -> Scores:
        words = native.Words(
            *map(np.concatenate, zip(*(batch.words for batch in measured), strict=True))
        )
        tokens = [group for batch in measured for group in batch.tokens]
        is_empty = np.concatenate([batch.is_empty for batch in measured])
        unspaced = np.concatenate([batch.unspaced for batch in measured])
        splits = Categories.of(as_names(samples.tags.get("split", [None] * len(samples))))
        names = measured[0].statistics
        statistics = {
            name: np.concatenate([batch.statistics[name] for batch in measured]) for name in names
        }
        wanted = {
            "bleu": not set(BLEUS).isdisjoint(self.settings.metrics),
            "cider": "CIDEr" in self.settings.metrics,
        }
        statistics |= native.corpus_statistics(words, splits.codes, **wanted)
        if self.uses_java:
            from refeval.tasks.caption import reference

            statistics |= reference.corpus_statistics(tokens, splits.codes, **wanted)
        found = [
            *findings.unspaced_scripts(samples, unspaced),
            *findings.long_replies(Layout(words.lengths, words.group_sizes), statistics, ~is_empty),
            *findings.not_captions(samples),
            *findings.same_reply(samples, [group[0] for group in tokens]),
            *(findings.corpus_size(splits) if wanted["cider"] else ()),
        ]
        statistics.pop("unpenalised", None)
        statistics["samples"] = np.ones(len(samples))
        if wanted["cider"]:
            statistics["CIDEr-samples"] = (np.bincount(splits.codes)[splits.codes] > 1).astype(
                float
            )
        by_item = self.compute(Sums(statistics, np.array(list(statistics.values())).T))
        headline = self.settings.metrics[-1]
        return Scores(
            statuses=np.where(samples.answered & is_empty, Status.unparsed, samples.statuses),
            readings=_readings(tokens, by_item),
            item_scores=by_item[headline],
            tallies=Tallies.dense(statistics),
            causes=first_that_holds({"refused-or-empty": is_empty}),
            ideal=None,
            headline=headline,
            settings={"engine": self.settings.engine, "tokenizer": self.settings.tokenizer}
            | ({} if self.settings.metrics == METRICS else {"metrics": self.settings.metrics}),
            rules={"tokenizer": self.settings.tokenizer},
            findings=found,
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        matches, totals = (
            [sums[f"bleu:{name}-{order}"] for order in ngrams.ORDERS]
            for name in ("matched", "total")
        )
        values = dict(zip(BLEUS, ngrams.bleu(matches, totals, sums["bleu:reference"]), strict=True))
        values["METEOR"] = meteor.score([sums[f"meteor:{name}"] for name in meteor.STATISTICS])
        values["ROUGE_L"] = ratio(sums["ROUGE_L"], sums["samples"])
        values["CIDEr"] = ratio(sums["CIDEr"], sums["CIDEr-samples"])
        return {name: values[name] for name in self.settings.metrics}

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        pairs = zip(baseline.samples.truths, other.samples.truths, strict=True)
        return all(sorted(references) == sorted(others) for references, others in pairs)

    def charts(self, run: Run) -> list[Chart]:
        """Chart how the items' own scores are spread, in ten bins of which the last is open."""
        scores = run.outcomes.scores[~np.isnan(run.outcomes.scores)]
        if not len(scores):
            return []
        width = 0.25 if run.headline == "CIDEr" else 0.1
        counts = np.bincount(np.minimum(scores // width, 9).astype(int), minlength=10)
        bars = []
        for number, items in enumerate(counts.tolist()):
            name = f"{100 * width * number:.0f} to {100 * width * (number + 1):.0f}"
            if number == 9:
                name = f"{100 * width * number:.0f} and up"
            bars.append(Bar(name, items / len(scores), f"{items:,}"))
        return [Bars(f"Items by their own {run.headline}", bars)]

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        return [Picture(outcome.image), Quote(outcome.prediction, outcome.truth)]


def _has_unspaced_run(text: str) -> bool:
    """Text that was split into words beforehand has runs of one to three characters."""
    return not text.isascii() and any(len(ptb.UNSPACED.findall(word)) > 3 for word in text.split())


def _readings(tokens: list[list[str]], by_item: Mapping[str, Floats]) -> Sequence[Any]:
    def slice(start: int, stop: int) -> list[Any]:
        rows = zip(
            tokens[start:stop],
            *(values[start:stop].tolist() for values in by_item.values()),
            strict=True,
        )
        return [
            {"tokens": group[0]}
            | {name: None if np.isnan(v) else v for name, v in zip(by_item, values, strict=True)}
            for group, *values in rows
        ]

    return Computed(len(tokens), slice)
