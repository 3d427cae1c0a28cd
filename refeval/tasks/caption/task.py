"""The caption task: BLEU, METEOR, ROUGE-L and CIDEr, each over the whole corpus."""

import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from importlib import import_module
from itertools import chain, islice
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from refeval.core.columns import Categories, Computed, Flags, Floats, Packed
from refeval.core.config import ANY_CASE, Positive, Settings, Text, names_among
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.values import as_names, composed
from refeval.stats.arrays import ratio
from refeval.tasks.caption import checks, grouping, meteor, native, ngrams, ptb
from refeval.tasks.caption.ngrams import Layout
from refeval.tasks.caption.recognition import RECORDED_TOTALS, TOOL_RULES
from refeval.tasks.caption.references import joined_references, split_references, with_row_per_item
from refeval.tasks.caption.texts import caption_in, letters_of, listed_words, references_in
from refeval.tasks.caption.wrappers import without_markers, without_wrappers
from refeval.tasks.overlap import first_that_holds
from refeval.tasks.panels import Bar, Bars, Chart, Numbers, Panel, Picture, Quote
from refeval.tasks.protocol import Batch, Chance, Metric, Scores, Task, Truth

BLEUS = tuple(f"Bleu_{order}" for order in ngrams.ORDERS)
METRICS = (*BLEUS, "METEOR", "ROUGE_L", "CIDEr")
# A perfect caption's CIDEr, by pycocoevalcap's scaling. The other metrics end at 1.
_HIGHEST_CIDER = 10.0

# Far beyond any caption: long answers in Markdown stay under 3,000 characters. A longer text is
# likely a model that repeats itself, and is slow to score.
_MAX_CAPTION_CHARS = 50_000

# These decide the speed, and no score. METEOR costs the most, so it pays for a worker sooner.
_BATCH_SIZE = 1250
_SAMPLES_PER_WORKER = 5000
_SAMPLES_PER_METEOR_WORKER = 900
# A JVM takes ten seconds to read the paraphrases, so one gets all the items.
_ALL_SAMPLES = 10**9

# The chart of the items' scores. CIDEr often passes 1, so its bins are wider.
_BINS = 10
_BIN_WIDTH = 0.1
_CIDER_BIN_WIDTH = 0.25


class CaptionSettings(Settings):
    """How to score captions. docs/captions.md explains each setting."""

    metrics: Annotated[tuple[str, ...], names_among(*METRICS)] = METRICS
    engine: Annotated[Literal["refeval", "pycocoevalcap"], ANY_CASE] = "refeval"
    tokenizer: Annotated[Literal["ptb", "chars"], ANY_CASE] = "ptb"
    max_caption_chars: Positive = _MAX_CAPTION_CHARS
    reference_separator: Text | None = None
    reference_rows: bool = False
    strip_markers: bool = False
    unwrap: bool = False


class Measured(NamedTuple):
    """What can be measured of each item without seeing the others."""

    words: native.Words
    statistics: dict[str, Floats]
    tokens: list[list[str]]
    """Each item's tokenized prediction and, for the reference engine, its references."""
    is_empty: Flags
    is_unspaced: Flags
    """Whether the item has text that the tokenizer cannot split, such as Chinese."""
    is_copy: Flags
    """Whether the prediction has the same tokens as one of its references."""


class CaptionTask(Task):
    """Scores one caption for each image or region against its references."""

    name = "caption"
    settings_type = CaptionSettings
    settings: CaptionSettings
    unit = "objects"
    keys_of_truth = ("reference_separator", "reference_rows")
    tool_rules = TOOL_RULES
    scores_whole_reply = True
    has_hits = False
    weighs_by_corpus = True

    # The other metrics give any English sentence a fair score. By CIDEr, real captions score over
    # ten times their shuffled ones.
    chance = Chance(("CIDEr",), factor=2.5)
    explanations = ("replies-too-long", "unsplit-script", "same-reply", "not-a-caption")
    keys_after_join = ("tokenizer",)
    recorded_totals = RECORDED_TOTALS

    def __init__(self, settings: CaptionSettings) -> None:
        """Choose the metrics, and how to share out the work, from the settings."""
        self.settings = settings
        self.metrics = tuple(map(_metric, settings.metrics))
        self.uses_java = settings.engine == "pycocoevalcap"
        self._ids_count_rows = False

        self.batch_size = _BATCH_SIZE
        self.samples_per_worker = _SAMPLES_PER_WORKER
        if self.uses_java:
            self.batch_size = _ALL_SAMPLES
            self.samples_per_worker = _ALL_SAMPLES
        elif "METEOR" in settings.metrics:
            self.samples_per_worker = _SAMPLES_PER_METEOR_WORKER

    def default_prompt(self, question: str, truth: Rows | None) -> str:
        """Ask a row's own question if it has one, and else for a caption of COCO's length."""
        if truth and "query" in truth.roles:
            return "{query}\nAnswer with one short sentence."
        return "Describe this image in one short sentence."

    def arrange_truth(self, rows: Rows, asked: Sequence[Hashable]) -> Rows:
        """Merge the rows that ask the same of an image, and each hold one of its references."""
        return grouping.one_row_per_item(rows, asked)

    def load(self) -> None:
        """Load METEOR's data, if it is needed."""
        if not self.uses_java and "METEOR" in self.settings.metrics:
            native.load_meteor()

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Bring the annotations to a row for each item, and give the predictions matching ids."""
        predictions = with_row_per_item(predictions, merge=self.settings.reference_rows)
        if annotations is None:
            return predictions, None
        annotations = grouping.one_row_per_item(annotations)
        predictions = grouping.image_ids_as_ids(predictions, annotations)
        return predictions, annotations

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Read each row's references, and raise an error for a row that has none."""
        references = Packed(_read_references(rows, self.settings))
        hashes = np.fromiter(map(_hash_references, references), dtype=np.uint64)
        return Truth(references, hashes)

    def prepare(self, samples: Samples) -> Self:
        """Refuse captions that are too long, and load METEOR's data for the workers to share."""
        _refuse_long_captions(samples, self.settings.max_caption_chars)
        self.load()
        if len(samples) > self.samples_per_worker:  # Or each worker would compile the rules.
            import_module("refeval.tasks.caption.ptb_rules")
        return self

    def measure(self, batch: Batch) -> Measured:
        """Tokenize a batch's captions, and compute the statistics that need no other item."""
        groups = []
        for reply, references in zip(batch.predictions, batch.truths, strict=True):
            groups.append([_caption(reply, self.settings), *references])
        is_empty = np.array([not group[0] for group in groups])

        by_character = self.settings.tokenizer == "chars"
        is_unspaced = np.zeros(len(groups), dtype=bool)
        if not by_character:
            is_unspaced = np.array([any(map(checks.has_unspaced_run, group)) for group in groups])

        texts = [ptb.cleaned(text, by_character=by_character) for text in chain(*groups)]
        if self.uses_java:
            from refeval.tasks.caption import reference

            tokens = _regroup(reference.tokenize(texts), like=groups)
            reference.refuse_long_items(batch.ids, tokens)
            statistics = reference.item_statistics(tokens, self.settings.metrics)
            kept_tokens = tokens
        else:
            tokens = _regroup(map(ptb.tokenize, texts), like=groups)
            statistics = native.item_statistics(tokens, self.settings.metrics)
            kept_tokens = [group[:1] for group in tokens]
        is_copy = np.array([bool(group[0]) and group[0] in group[1:] for group in tokens])
        words = native.Words.of(tokens)
        return Measured(words, statistics, kept_tokens, is_empty, is_unspaced, is_copy)

    def conclude(self, samples: Samples, measured: Sequence[Measured]) -> Scores:
        """Add the statistics that need the whole corpus, and give each item's scores."""
        corpus = _concatenate(measured)
        splits = _corpora(samples)
        statistics = corpus.statistics | self._corpus_statistics(corpus, splits)
        findings = list(_findings(samples, corpus, statistics, splits, self.settings))

        # Only a finding needs CIDEr without its length penalty.
        statistics.pop("unpenalised", None)
        statistics["samples"] = np.ones(len(samples))
        if "CIDEr" in self.settings.metrics:
            split_sizes = np.bincount(splits.codes)[splits.codes]
            has_cider = split_sizes >= checks.MIN_ITEMS_FOR_CIDER
            statistics["CIDEr-samples"] = has_cider.astype(float)

        row_per_item = np.array(list(statistics.values())).T
        item_scores = self.compute(Sums(statistics, row_per_item))
        headline = self.settings.metrics[-1]
        is_unparsed = samples.answered & corpus.is_empty
        return Scores(
            statuses=np.where(is_unparsed, Status.unparsed, samples.statuses),
            readings=_readings(corpus.tokens, item_scores),
            item_scores=item_scores[headline],
            tallies=Tallies.dense(statistics),
            causes=first_that_holds({"refused-or-empty": corpus.is_empty}),
            headline=headline,
            settings=self._applied_settings(),
            rules={"tokenizer": self.settings.tokenizer},
            findings=findings,
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute the chosen metrics from summed statistics."""
        matches = [sums[f"bleu:matched-{order}"] for order in ngrams.ORDERS]
        totals = [sums[f"bleu:total-{order}"] for order in ngrams.ORDERS]
        bleus = ngrams.bleu(matches, totals, sums["bleu:reference"])
        values = dict(zip(BLEUS, bleus, strict=True))
        values["METEOR"] = meteor.score([sums[f"meteor:{name}"] for name in meteor.STATISTICS])
        values["ROUGE_L"] = ratio(sums["ROUGE_L"], sums["samples"])
        values["CIDEr"] = ratio(sums["CIDEr"], sums["CIDEr-samples"])
        return {name: values[name] for name in self.settings.metrics}

    def for_checks(self) -> Self:
        """Give the task without METEOR and Java, which take long to start."""
        metrics = ("Bleu_1", "ROUGE_L", "CIDEr")
        return type(self)(self.settings.replace(engine="refeval", metrics=metrics))

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of predictions that hold several captions."""
        return list(checks.several_captions(samples))

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Tell which items have other references, whatever their case and punctuation."""
        pairs = zip(own.truths, annotated.truths, strict=True)
        return np.array([_letters(ours) != _letters(others) for ours, others in pairs])

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether each item has the same references in both runs, in any order."""
        pairs = zip(baseline.samples.truths, other.samples.truths, strict=True)
        return all(_hash_references(own) == _hash_references(other) for own, other in pairs)

    def charts(self, run: Run) -> list[Chart]:
        """Chart how the items' own scores are spread, in bins of which the last is open."""
        scores = run.outcomes.scores[~np.isnan(run.outcomes.scores)]
        if not len(scores):
            return []
        width = _CIDER_BIN_WIDTH if run.headline == "CIDEr" else _BIN_WIDTH
        last_bin = _BINS - 1
        bins = np.minimum(scores // width, last_bin).astype(int)

        bars = []
        for number, items in enumerate(np.bincount(bins, minlength=_BINS).tolist()):
            start = 100 * width * number
            label = f"{start:.0f} to {start + 100 * width:.0f}"
            if number == last_bin:
                label = f"{start:.0f} and up"
            bars.append(Bar(label, items / len(scores), f"{items:,}"))
        return [Bars(f"Items by their own {run.headline}", bars)]

    def for_pictures(self, samples: Samples) -> Self:
        """Give the task that knows whether the ids only count the rows."""
        task = copy(self)
        numbers = [int(name) for name in samples.ids if name.isdecimal() and len(name) < 20]
        task._ids_count_rows = bool(numbers) and max(numbers) <= 2 * len(numbers)
        return task

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Show the image, the item's own metrics, and the caption above its references."""
        values = {}
        for metric in self.metrics:
            value = (outcome.reading or {}).get(metric.name)
            if value is not None:
                values[metric.name] = f"{value * metric.scale:.1f}"
        # Without a column of images, the id is often the file's name or COCO's number.
        picture = Picture(
            outcome.image or outcome.id, is_exact=self._ids_count_rows and not outcome.image
        )
        return [picture, Quote(outcome.prediction, outcome.truth), Numbers(values)]

    def _corpus_statistics(self, corpus: Measured, splits: Categories) -> dict[str, Floats]:
        """Compute each item's BLEU counts and CIDEr, with each split as a corpus of its own."""
        bleu = any(name in BLEUS for name in self.settings.metrics)
        cider = "CIDEr" in self.settings.metrics
        # This runs for either engine, since only it gives CIDEr without the length penalty.
        statistics = native.corpus_statistics(corpus.words, splits.codes, bleu=bleu, cider=cider)
        if self.uses_java:
            from refeval.tasks.caption import reference

            statistics |= reference.corpus_statistics(
                corpus.tokens, splits.codes, bleu=bleu, cider=cider
            )
        return statistics

    def _applied_settings(self) -> dict[str, Any]:
        applied: dict[str, Any] = {
            "engine": self.settings.engine,
            "tokenizer": self.settings.tokenizer,
        }
        if self.settings.metrics != METRICS:
            applied["metrics"] = self.settings.metrics
        for key in ("reference_separator", "reference_rows", "strip_markers", "unwrap"):
            if getattr(self.settings, key):
                applied[key] = getattr(self.settings, key)
        return applied


def _metric(name: str) -> Metric:
    if name == "CIDEr":
        return Metric(name, highest=_HIGHEST_CIDER)
    return Metric(name)


def _corpora(samples: Samples) -> Categories:
    """Name each item's corpus: its split and, in a file of several systems, its system."""
    names = [name for name in ("split", *samples.ids_within) if name in samples.tags]
    if not names:
        return Categories.of([None] * len(samples))
    parts = zip(*(as_names(samples.tags[name]) for name in names), strict=True)
    return Categories.of("/".join(filter(None, part)) for part in parts)


def _letters(references: Sequence[str]) -> set[str]:
    return set(map(letters_of, references))


def _caption(reply: Any, settings: CaptionSettings) -> str:
    words = listed_words(reply) if settings.unwrap else []
    return _cleaned(" ".join(words) or caption_in(reply), settings)


def _cleaned(text: str, settings: CaptionSettings) -> str:
    """Take off the markers and the wrappers, if the settings ask for it."""
    if settings.strip_markers:
        text = without_markers(text)
    if settings.unwrap:
        text = without_wrappers(text)
    return text


def _read_references(rows: Rows, settings: CaptionSettings) -> Iterator[list[str]]:
    for row, truth in enumerate(rows.roles["truth"]):
        references = references_in(truth)
        if references:
            references = split_references(references, settings.reference_separator)
        if references:
            yield [_cleaned(text, settings) for text in references]
            continue

        ids = rows.roles.get("id") or rows.tags.get("id")
        item = f"the item {quote(ids[row])}" if ids else "this item"
        if references is None:
            cause = f"the references of {item}, {quote(truth)}, are not text"
        else:
            cause = f"{item} has no references"
        remedy = "Give it a list of captions, or remove it."
        raise RefevalError(cause, where=rows.locate(row), remedy=remedy)


def _hash_references(references: Sequence[str]) -> int:
    """Hash an item's references to 64 bits, whatever their order, spacing and form of accents."""
    lines = sorted(" ".join(composed(text).split()) for text in references)
    content = "\n".join(lines).encode(errors="replace")
    return zlib.crc32(content) << 32 | zlib.adler32(content)


def _refuse_long_captions(samples: Samples, limit: int) -> None:
    pairs = zip(samples.predictions, samples.truths, strict=True)
    for row, (reply, references) in enumerate(pairs):
        longest = max(map(len, [caption_in(reply), *references]))
        if longest <= limit:
            continue
        cause = (
            f"a caption of {quote(samples.ids[row])} has {longest:,} characters, "
            f"and the limit is {limit:,}"
        )
        remedy = "Is the model repeating itself? Shorten it, or raise --set max_caption_chars."
        raise RefevalError(cause, where=samples.locate(row), remedy=remedy)


def _regroup(texts: Iterable[str], *, like: Sequence[Sequence[str]]) -> list[list[str]]:
    """Cut a flat series of texts into groups of the same sizes as those in `like`."""
    remaining = iter(texts)
    return [list(islice(remaining, len(group))) for group in like]


def _concatenate(batches: Sequence[Measured]) -> Measured:
    words = native.Words(
        hashes=np.concatenate([batch.words.hashes for batch in batches]),
        lengths=np.concatenate([batch.words.lengths for batch in batches]),
        group_sizes=np.concatenate([batch.words.group_sizes for batch in batches]),
    )
    statistics = {}
    for name in batches[0].statistics:
        statistics[name] = np.concatenate([batch.statistics[name] for batch in batches])
    return Measured(
        words=words,
        statistics=statistics,
        tokens=list(chain.from_iterable(batch.tokens for batch in batches)),
        is_empty=np.concatenate([batch.is_empty for batch in batches]),
        is_unspaced=np.concatenate([batch.is_unspaced for batch in batches]),
        is_copy=np.concatenate([batch.is_copy for batch in batches]),
    )


def _findings(
    samples: Samples,
    corpus: Measured,
    statistics: Mapping[str, Floats],
    splits: Categories,
    settings: CaptionSettings,
) -> Iterator[Finding]:
    layout = Layout(corpus.words.lengths, corpus.words.group_sizes)
    yield from checks.unspaced_scripts(samples, corpus.is_unspaced)
    yield from checks.long_replies(layout, statistics, ~corpus.is_empty)
    yield from checks.not_captions(samples, words_are_joined=settings.unwrap)

    joined = None if settings.reference_separator else joined_references(samples)
    sides = {"predictions": [_caption(reply, settings) for reply in samples.predictions]}
    # `[SEP]` between references is no marker to take out. They are checked once they are split.
    if not (joined and joined.level == "warning" and joined.options):
        sides["references"] = [references[0] for references in samples.truths]
    if not settings.strip_markers:
        yield from checks.markers(samples, sides)
    if not settings.unwrap:
        yield from checks.wrappers(samples, sides)
    if joined:
        yield joined

    tokenized = [group[0] for group in corpus.tokens]
    yield from checks.same_reply(samples, tokenized)
    yield from checks.copied_references(samples, tokenized, corpus.is_copy)
    if "CIDEr" in statistics:
        yield from checks.corpus_size(splits)


def _readings(tokens: list[list[str]], item_scores: Mapping[str, Floats]) -> Sequence[Any]:
    """Give each item's tokenized prediction and own scores, in a column that is made on demand."""

    def make_slice(start: int, stop: int) -> list[Any]:
        readings: list[dict[str, Any]] = [{"tokens": group[0]} for group in tokens[start:stop]]
        for name, scores in item_scores.items():
            for reading, score in zip(readings, scores[start:stop].tolist(), strict=True):
                reading[name] = None if np.isnan(score) else score
        return readings

    return Computed(len(tokens), make_slice)
