"""A whole task in one module: how many objects does an image show? A model for a new task."""

import re

import numpy as np

from refeval.core.config import Integer, Settings
from refeval.core.samples import Status
from refeval.core.tallies import Tallies
from refeval.formats.values import as_numbers
from refeval.formats.vocabulary import Columns
from refeval.stats.arrays import hash_rows, ratio
from refeval.tasks.overlap import first_that_holds
from refeval.tasks.panels import Bar, Bars, Picture, Reply, Verdict
from refeval.tasks.protocol import (
    Chance,
    Fit,
    Metric,
    Recognition,
    Rival,
    Scores,
    Task,
    Truth,
    mostly,
)


def fit(predictions, truth):
    if mostly(truth, "truth", lambda value: str(value).isdecimal()):
        return Fit.both
    return Fit.none


RECOGNITION = Recognition(Columns(truths=("true_count",)), fit)


class CountingSettings(Settings):
    tolerance: Integer = 0
    counts_from: Integer = 1
    """What the model calls the first object."""


class CountingTask(Task):
    name = "counting"
    settings_type = CountingSettings
    metrics = (Metric("accuracy"),)
    chance = Chance(("accuracy",), factor=2.5)
    keys_after_join = ("counts_from",)

    def read_truth(self, rows, sizes):
        counts = as_numbers(rows.roles["truth"]).astype(np.int64)
        return Truth(counts.tolist(), hash_rows(counts[:, None]))

    def measure(self, batch):
        matches = [re.search(r"\d+", str(reply)) for reply in batch.predictions]
        return [float(match[0]) if match else np.nan for match in matches]

    def conclude(self, samples, measured):
        answers = np.concatenate(measured) + 1 - self.settings.counts_from
        errors = answers - np.array(list(samples.truths))
        hits = np.abs(errors) <= self.settings.tolerance
        unparsed = samples.answered & np.isnan(answers)
        ones = np.ones(len(samples))
        causes = {None: hits, "unreadable": unparsed, "too-many": errors > 0, "too-few": errors < 0}
        return Scores(
            statuses=np.where(unparsed, Status.unparsed, samples.statuses),
            readings=[None if np.isnan(count) else {"count": count} for count in answers.tolist()],
            item_scores=hits.astype(float),
            tallies=Tallies.dense({"samples": ones, "hits": hits}),
            causes=first_that_holds(causes),
            headline="accuracy",
            ideal=Tallies.dense({"samples": ones, "hits": ones}),
            settings=dict(self.settings),
            rules={"tolerance": self.settings.tolerance},
        )

    def compute(self, sums):
        return {"accuracy": ratio(sums["hits"], sums["samples"])}

    def rivals(self, samples):
        first = 0 if self.settings.counts_from else 1
        scores = CountingTask(self.settings.replace(counts_from=first)).score(samples)
        account = f"The model seems to count from {first}."
        yield Rival("off-by-one", {"counts_from": first}, account, scores.tallies)

    def charts(self, run):
        missed = run.outcomes.missed
        return [Bars("Wrong counts", [Bar("all", float(missed.mean()), str(missed.sum()))])]

    def panels(self, run, outcome):
        tone = "bad" if outcome.cause else "good"
        verdict = Verdict("true count", tone, str(outcome.truth))
        return [Picture(outcome.image), Reply(outcome.prediction), verdict]
