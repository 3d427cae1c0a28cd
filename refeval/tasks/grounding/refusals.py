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
    r"|<point[^<>]*+"  # <point x="6
    r"|><\d{0,3}>?"  # <64><4
    r"|<loc_?\d*+>?"  # <loc00
    r'|[xy][12]="?[\d.]*+'  # x1="6
    rf'|box[\w"]{{0,{_MAX_BOX_KEY_SUFFIX}}}:?\s*+'  # "bbox_2d":
    r")\Z"
)
# Narrower than a refusal, since "the cup that does not have a handle" denies nothing.
_NOT_ANOTHER = r"(?! (?:any )?(?:other|another|more|further|second|doubt|need))"
_ABSENCE = (
    rf"(?i)\bthere(?: is|'s| are)(?: no| none|(?: not|n't) (?:an?|any))\b{_NOT_ANOTHER}"
    rf"|\b(?:do(?:es)?(?: not|n't)) (?:contain|show|see) (?:an?|any)\b{_NOT_ANOTHER}"
    rf"|\bno\b{_NOT_ANOTHER}(?: \w{{1,20}}+){{1,3}}? (?:is|are) (?:present|visible)"
    r"|\bnot (?:present|found|(?:visible |shown )?(?:in|on) th(?:e|is) "
    r"(?:image|picture|photo|screen))"
    r"|\bno such\b|\bdo(?:es)?(?: not|n't) exist|不存在|未找到|没有找到|图中没有"
    r"|\b(?:cannot|can't|can not|could not|unable to) (?:find|locate|tell\W*+\Z)"
    r"|\banswer(?: is)?:? (?:none|null)\b"
)
_EMPTY_ANSWER = (
    r"(?i)\A[\s`]*+(?:json\s*+)?(?:null|none|n/a|no|no (?:target|object|match|box)\w*+)\W*+\Z"
    r"""|["']\s*+:\s*+(?:null|none)\b|\[\s*+\]|\{\s*+\}"""
)
_REVERSAL = (
    r"(?i)\b(?:no[,.!]|(?:wait|however|but|actually|hmm+|sorry|unfortunately|so|answer)\b"
    r"|second thought|closer (?:look|inspection))|但是|不对"
)
# After a number and before the next: "[1, 2, 3, 4]. No, that is wrong. It is [5, 6, 7, 8]."
_CORRECTION = r"(?i)[\])>][.?!,]?+\s++(?:wait[,.!]? )?(?:no[,.!]|correction:|that(?: is|'s) wrong)"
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


def after_correction(region: str) -> str:
    """Give what follows the last answer that a text calls wrong, or nothing if it has none."""
    corrections = list(compiled(_CORRECTION).finditer(region))
    return region[corrections[-1].end() :] if corrections else ""


def may_turn_round(region: str) -> bool:
    """Rule out a denial or a correction by plain tests, which are far faster than the patterns."""
    lowered = region.lower()
    if "no" in lowered or "n't" in lowered or "unable" in lowered or "null" in lowered:
        return True
    return "wrong" in lowered or "correction" in lowered or not region.isascii()


def is_taken_back(region: str) -> bool:
    """Tell whether a text turns round after its last number: `[...]. No, there is no dog.`"""
    last_number = compiled(r"\d\D*+\Z").search(region)
    reversal = last_number and compiled(_REVERSAL).search(region, last_number.start())
    if not reversal:
        return False
    for sentence in re.split(r"[.!?]", region[reversal.start() :]):
        if compiled(_ABSENCE).search(sentence) and not compiled(_OF_A_PART).search(sentence):
            return True
    return False
