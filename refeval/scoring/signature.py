"""The signature: equal ones mean comparable numbers."""

from refeval.core.samples import Samples
from refeval.stats.arrays import digest
from refeval.tasks.protocol import Scores

# Raised when a correction changes what a signature's numbers mean.
RULES_VERSION = "1"


def sign(task: str, samples: Samples, scores: Scores, *, partial: bool) -> str:
    hashes = samples.truth_hashes if scores.truth_hashes is None else scores.truth_hashes
    parts = {**scores.rules, "n": len(samples), "truth": digest(hashes)} | (
        {"partial": "yes"} if partial else {}
    )
    return "|".join(
        [task, *(f"{key}:{value}" for key, value in parts.items()), f"v:{RULES_VERSION}"]
    )


def parts_of(signature: str) -> dict[str, str]:
    task, *parts = signature.split("|")
    return {"task": task} | dict(part.partition(":")[::2] for part in parts)
