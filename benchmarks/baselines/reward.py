"""A training run's calls of a reward: `bare`, one regex and IoU, or `refeval`. Prints its mean."""

import json
import re
import sys
from pathlib import Path

BOX = re.compile(r"\[(\d+),\s*(\d+),\s*(\d+),\s*(\d+)\]")
BATCH = 64


def bare_reward(completions: list[str], solution: list[list[float]], **_: object) -> list[float]:
    rewards = []
    for completion, (left, top, right, bottom) in zip(completions, solution, strict=True):
        match = BOX.search(completion)
        if not match:
            rewards.append(0.0)
            continue
        x1, y1, x2, y2 = map(float, match.groups())
        shared = max(0, min(x2, right) - max(x1, left)) * max(0, min(y2, bottom) - max(y1, top))
        rewards.append(shared / ((x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared))
    return rewards


def main(kind: str, path: str, steps: int) -> None:
    reward = bare_reward
    if kind == "refeval":
        from refeval import Reward

        reward = Reward()
    rows = list(map(json.loads, Path(path).read_text().splitlines()))
    batches = []
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        names = ("prediction", "truth", "width", "height")
        batches.append([[row[name] for row in batch] for name in names])

    total = 0.0
    for step in range(steps):
        completions, truths, widths, heights = batches[step % len(batches)]
        total += sum(reward(completions, solution=truths, width=widths, height=heights))
    print(total / steps / BATCH)


main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
