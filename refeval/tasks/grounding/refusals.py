"""Tell why a reply has no answer, and whether a model took back the one that it had."""

import re

from refeval.formats.replies import after_thinking
from refeval.formats.values import is_nothing
from refeval.tasks.grounding.syntaxes import Syntax, compiled

# The characters at the end of a reply that may hold an unfinished box. Four floats at full
# precision about fill them, and more would slow the search.
_CUT_OFF_CONTEXT = 80
# Between `box` and the colon of a key that ends the reply: `_2d"` or `es"`, but not a longer word.
_MAX_BOX_KEY_SUFFIX = 5

_REFUSAL = re.compile(
    r"\b(?:cannot|can't|can not|unable|sorry|none|null|nan|false|n/a"
    r"|not (?:clearly )?(?:visible|present|possible|found|able|provided|defined|shown|available)"
    r"|no (?:such|bounding|box|object|match)|there (?:is|are) no|(?:does|do|could)(?: not|n't))\b"
    r"|\[\s*+\]|\{\s*+\}|无法|没有|抱歉|不存在|未找到",
    re.IGNORECASE,
)
_UNFINISHED_BOX = re.compile(
    r"(?:[\[(][\d\s.,]*+"  # [64, 48, 3
    r"|\(x=[\d\s.,y=]*+"  # (x=0.5, y=0.2
    r"|<point[^<>]*+|><\d{0,3}"  # <point x="6, or <64><4
    r"|<loc_?\d*+>?"  # <loc00
    r'|[xy][12]="?[\d.]*+'  # x1="6
    rf'|box[\w"]{{0,{_MAX_BOX_KEY_SUFFIX}}}:?\s*+'  # "bbox_2d":
    r")\Z"
)
# Narrower than a refusal, since "the cup that does not have a handle" denies nothing.
_ABSENCE = (
    r"(?i)\bthere(?: is|'s| are) (?:no|none)\b(?! (?:other|more|further|second|doubt|need))"
    r"|\bno such\b|\b(?:cannot|can't|can not|could not|unable to) (?:find|locate)\b"
    r"|\bnot (?:found|present|(?:visible |shown )?in th(?:e|is) (?:image|picture|photo))"
    r"|\bdo(?:es)?(?: not|n't) exist|不存在|未找到|没有找到|图中没有"
)
_EMPTY_ANSWER = (
    r"(?i)\A[\s`]*+(?:json\s*+)?(?:null|none|n/a|no|no (?:target|object|match|box)\w*+)\W*+\Z"
    r"""|["']\s*+:\s*+(?:null|none)\b|\[\s*+\]|\{\s*+\}"""
)
_REVERSAL = r"(?i)\b(?:no[,.!]|wait\b|however\b|but\b|actually\b|second thought)|但是|不对"
# "But there is no handle on it" and "but its tail is not in the image" are about what was found.
_OF_A_PART = r"(?i)\b(?:its|his|her|their|(?:on|near|behind|around|beside) (?:it|him|them))\b"


def why_no_answer(reply: str) -> Syntax:
    """Tell whether a reply without an answer was cut off, refuses, or is unreadable."""
    last_closing_tag = max(reply.rfind("</think>"), reply.rfind("</answer>"))
    if reply.rfind("<think>") > last_closing_tag:
        return Syntax.cut_off
    if _UNFINISHED_BOX.search(reply[-_CUT_OFF_CONTEXT:]):
        return Syntax.cut_off
    said = re.sub(r"</?answer>|```\w*", "", after_thinking(reply)).strip()
    if is_nothing(said) or _REFUSAL.search(said):
        return Syntax.refused
    if reply.rfind("<answer>") > reply.rfind("</answer>"):
        return Syntax.cut_off
    if said.count("{") > said.count("}"):
        return Syntax.cut_off
    return Syntax.unreadable


def denies(region: str) -> bool:
    """Tell whether a part of a reply, which has no box, says that there is none to give."""
    return bool(compiled(_EMPTY_ANSWER).search(region) or compiled(_ABSENCE).search(region))


def is_taken_back(region: str) -> bool:
    """Tell whether a text turns round after its last number: `[...]. No, there is no dog.`"""
    # The plain tests are far faster than the patterns, and most replies fail them.
    lowered = region.lower()
    if (
        "no" not in lowered
        and "n't" not in lowered
        and "unable" not in lowered
        and region.isascii()
    ):
        return False
    last_number = compiled(r"\d\D*+\Z").search(region)
    reversal = last_number and compiled(_REVERSAL).search(region, last_number.start())
    if not reversal:
        return False
    for sentence in re.split(r"[.!?]", region[reversal.start() :]):
        if compiled(_ABSENCE).search(sentence) and not compiled(_OF_A_PART).search(sentence):
            return True
    return False
