"""What there is to say of a judge's verdicts, besides their scores."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from refeval.core.messages import Finding, count, first_few, note, percent, warning
from refeval.core.samples import Samples
from refeval.tasks.judge.checks import Check
from refeval.tasks.judge.soft import is_hard

# The best generators pass about 90% of the public sets' checks. A judge that says one thing more
# often than this has more likely stopped looking.
_NEARLY_ALL = 0.95
# Fewer images may well all be good.
_LEAST_IMAGES = 10
# Probabilities that are spread over less than this do not tell the images apart either.
_LEAST_SPREAD = 0.01


def findings_of(samples: Samples, checks: Sequence[Sequence[Check]]) -> Iterator[Finding]:
    """Examine the verdicts of each item, as the judge gave them."""
    yield from _unverifiable(samples, checks)
    yield from _alike(checks)
    yield from _without_probabilities(samples, checks)


def parents_dropped(prompts: Sequence[str]) -> Finding:
    """Note the prompts whose checks, as a model wrote them, had a parent that cannot be."""
    message = (
        f"In the checks that a model wrote for {count(len(prompts), 'prompt')}, a parent that is "
        f"unknown or closes a cycle was dropped: {first_few(prompts, 3)}. The checks all count."
    )
    return note("parents-dropped", message)


def unfit_judge(useless: int, asked: int, mode: str) -> Finding:
    """Warn of a model whose replies were of no use for most items."""
    other_mode = "--mode soft or " if mode == "json" else ""
    message = (
        f"For {useless:,} of {count(asked, 'item')}, the replies were of no use. This model cannot "
        f"do the job in {mode} mode, so trust no score of this run. Use {other_mode}a larger model."
    )
    return warning("unfit-judge", message)


def _unverifiable(samples: Samples, checks: Sequence[Sequence[Check]]) -> Iterator[Finding]:
    counts = np.array([sum(check.verdict == "unverifiable" for check in item) for item in checks])
    if counts.any():
        message = (
            f"Unverifiable, and so left out: {count(int(counts.sum()), 'check')} of "
            f"{samples.name_some(counts > 0)}. For an edit, give its source_imgs: without the "
            "comparison it counts only if it shows a fault, which pulls the mean down. If these "
            "are no edits, the model has misjudged them: give your own checks, or use --mode soft."
        )
        yield warning("unverifiable-checks", message, about=samples.numbers[counts > 0])


def _alike(checks: Sequence[Sequence[Check]]) -> Iterator[Finding]:
    images = sum(len({check.image for check in item}) for item in checks)
    if images < _LEAST_IMAGES:
        return
    every_check = [check for item in checks for check in item]
    [(verdict, times)] = Counter(check.verdict for check in every_check).most_common(1)
    share = times / len(every_check)
    if share < _NEARLY_ALL:
        return

    account = f"{percent(share)}% of the verdicts on {images:,} images are `{verdict}`"
    probabilities = [check.p_yes for check in every_check if not is_hard(check)]
    if probabilities and np.ptp(np.array(probabilities, dtype=float)) >= _LEAST_SPREAD:
        yield note("verdicts-alike", f"{account}, so go by soft_mean and not by the levels.")
        return
    message = (
        f"{account}. Unless the images are that alike, this model does not tell them apart and "
        "cannot do the job in this mode. Read its evidence, and try --mode soft or a larger model."
    )
    yield warning("verdicts-alike", message)


def _without_probabilities(
    samples: Samples, checks: Sequence[Sequence[Check]]
) -> Iterator[Finding]:
    hard = np.zeros(len(checks), dtype=int)
    total = 0
    for row, item in enumerate(checks):
        if any(check.p_yes is not None for check in item):
            hard[row] = sum(map(is_hard, item))
            total += sum(check.verdict != "unverifiable" for check in item)
    if hard.any():
        message = (
            f"For {int(hard.sum()):,} of {count(total, 'check')}, the model gave no probability "
            f"of yes or no, and its hard answer stood in as 1 or 0: {samples.name_some(hard > 0)}. "
            "Run with --fresh on a server that returns logprobs, or with --local."
        )
        yield warning("no-probabilities", message, about=samples.numbers[hard > 0])
