"""The rubric: from verdicts to 0 to 4. The dimensions, the levels and the 10% line are Coze's."""

from collections.abc import Sequence
from itertools import pairwise

from refeval.tasks.judge.checks import DIMENSIONS, Check, with_inherited_failures

_LARGE_AREA = 0.1


def scores_of(checks: Sequence[Check]) -> dict[str, int | None]:
    """`overall` and each dimension; None where there is no check. Of several images, the lowest counts."""
    counted = [check for check in with_inherited_failures(checks) if check.verdict != "unverifiable"]
    scores = {}
    for dimension in DIMENSIONS:
        own = [check for check in counted if check.dimension == dimension]
        by_image = ([check for check in own if check.image == image] for image in {check.image for check in own})
        scores[dimension] = min((level(dimension, each) for each in by_image), default=None)
    return {"overall": min((score for score in scores.values() if score is not None), default=None), **scores}


def level(dimension: str, checks: Sequence[Check]) -> int:
    failing = [check for check in checks if check.verdict == "fail"]
    if len(failing) == len(checks):
        return 0
    if all(check.verdict == "pass" for check in checks):
        return 4
    if dimension == "subject":
        return 2
    if not failing:
        return 3
    is_large = dimension != "structure" and covered([c.box for c in failing if c.box]) > _LARGE_AREA + 1e-9
    return 1 if 2 * len(failing) > len(checks) or is_large else 2


def covered(boxes: Sequence[tuple[float, ...]]) -> float:
    """The area of their union, strip by strip."""
    area = 0.0
    for left, right in pairwise(sorted({x for box in boxes for x in box[::2]})):
        reach = 0.0
        for top, bottom in sorted(box[1::2] for box in boxes if box[0] <= left and right <= box[2]):
            area += (right - left) * max(bottom - max(top, reach), 0)
            reach = max(reach, bottom)
    return area
