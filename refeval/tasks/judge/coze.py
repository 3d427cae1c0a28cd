"""An item's result as Coze's judge gives it, with the reasons in the query's language."""

import json
import re
from collections.abc import Sequence
from typing import Any

from refeval.tasks.judge.checks import DIMENSIONS, Check, with_inherited_failures
from refeval.tasks.judge.rubric import scores_of

_KEYS = dict(zip(DIMENSIONS, ("782", "783", "784", "785"), strict=True))
_ENGLISH = {"all": "Every check passes.", "minor": "Minor fault: ", "fail": "Fails: ", **{d: d for d in DIMENSIONS}}
_CHINESE = {"all": "全部检查通过。", "minor": "轻微问题：", "fail": "未满足："}
_CHINESE |= dict(zip(DIMENSIONS, ("主体", "属性", "结构", "约束"), strict=True))


def result_str(query: str, checks: Sequence[Check]) -> str | None:
    """None for an item that has no score. Coze does not publish the keys inside a dimension; these are ours."""
    scores = scores_of(checks)
    if scores["overall"] is None:
        return None
    words = _CHINESE if re.search("[\u4e00-\u9fff]", query) else _ENGLISH
    faulty = [check for check in with_inherited_failures(checks) if check.verdict in ("minor", "fail")]
    reasons = {
        dimension: " ".join(
            f"{words[c.verdict]}{c.question} {c.evidence}".strip() for c in faulty if c.dimension == dimension
        )
        or words["all"]
        for dimension in DIMENSIONS
        if scores[dimension] is not None
    }
    grounds = "\n".join(f"{words[dimension]} {scores[dimension]}: {reason}" for dimension, reason in reasons.items())
    result: dict[str, Any] = {"总体得分": str(scores["overall"]), "打分细节": grounds}
    result |= {key: {"score": scores[d], "reason": reasons[d]} if d in reasons else {} for d, key in _KEYS.items()}
    return json.dumps(result, ensure_ascii=False)
