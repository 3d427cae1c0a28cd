"""An item's result as Coze's judge gives it, with the reasons in the query's language."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from refeval.tasks.judge.checks import DIMENSIONS, Check, with_inherited_failures

_LARGE_AREA = 0.1


def scores_of(checks: Sequence[Check]) -> dict[str, int | None]:
    """`overall` and each dimension; None where there is no check. Of several images, the lowest counts."""
    counted = [
        check for check in with_inherited_failures(checks) if check.verdict != "unverifiable"
    ]
    scores = {}
    for dimension in DIMENSIONS:
        own = [check for check in counted if check.dimension == dimension]
        by_image = (
            [check for check in own if check.image == image]
            for image in {check.image for check in own}
        )
        scores[dimension] = min((level(dimension, each) for each in by_image), default=None)
    return {
        "overall": min((score for score in scores.values() if score is not None), default=None),
        **scores,
    }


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
    is_large = (
        dimension != "structure" and covered([c.box for c in failing if c.box]) > _LARGE_AREA + 1e-9
    )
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


_KEYS = dict(zip(DIMENSIONS, ("782", "783", "784", "785"), strict=True))
_ENGLISH = {
    "all": "Every check passes.",
    "minor": "Minor fault: ",
    "fail": "Fails: ",
    **{d: d for d in DIMENSIONS},
}
_CHINESE = {"all": "全部检查通过。", "minor": "轻微问题：", "fail": "未满足："}
_CHINESE |= dict(zip(DIMENSIONS, ("主体", "属性", "结构", "约束"), strict=True))


def result_str(query: str, checks: Sequence[Check]) -> str | None:
    """None for an item that has no score. Coze does not publish the keys inside a dimension; these are ours."""
    scores = scores_of(checks)
    if scores["overall"] is None:
        return None
    words = _CHINESE if re.search("[\u4e00-\u9fff]", query) else _ENGLISH
    faulty = [
        check for check in with_inherited_failures(checks) if check.verdict in ("minor", "fail")
    ]
    reasons = {
        dimension: " ".join(
            f"{words[c.verdict]}{c.question} {c.evidence}".strip()
            for c in faulty
            if c.dimension == dimension
        )
        or words["all"]
        for dimension in DIMENSIONS
        if scores[dimension] is not None
    }
    grounds = "\n".join(
        f"{words[dimension]} {scores[dimension]}: {reason}" for dimension, reason in reasons.items()
    )
    result: dict[str, Any] = {"总体得分": str(scores["overall"]), "打分细节": grounds}
    result |= {
        key: {"score": scores[d], "reason": reasons[d]} if d in reasons else {}
        for d, key in _KEYS.items()
    }
    return json.dumps(result, ensure_ascii=False)
