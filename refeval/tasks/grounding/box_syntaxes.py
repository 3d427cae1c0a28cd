"""A finder for each way in which a box is written. Each yields all its boxes in a text."""

import re
from collections.abc import Iterator

from refeval.tasks.grounding.syntaxes import (
    COMMA,
    COORDINATE_NAMES,
    DIGIT_RUN,
    DIGITS,
    FOUR_IN_BRACKETS,
    FOUR_NUMBERS,
    NUMBER,
    OPEN,
    PAD,
    PAIR,
    STANDS_ALONE,
    Answer,
    Found,
    Syntax,
    compiled,
    from_named,
    from_outline,
    rex_omni_groups,
    text_before,
    without_image_sizes,
)

_SYNTAX_OF_TAG = {
    "<|box_start|>": Syntax.qwen2_vl,
    "<|begin_of_box|>": Syntax.glm,
    "<|det|>": Syntax.deepseek,
    "<box>": Syntax.internvl,
}
# The cells along each side of a model's grid.
_PALIGEMMA_CELLS = 1024
_FLORENCE_CELLS = 1000
_KOSMOS_CELLS = 32

# How far apart, in characters, two things may be and still belong together. Each is a judgement:
# more reads wordier replies, and also joins more things that have nothing to do with each other.
_BOX_CONTEXT = 48  # From the start of a key, a tag or a list of names to its box.
_POINT_KEY_CONTEXT = 30  # From the start of `points` to its first pair, with JSON's indentation.
_BRACKET_CONTEXT = 3  # From an open bracket to its first number, with a space or a quote between.
_MAX_NAMES_GAP = 16  # Between `[x, y, w, h]` and its numbers: " format is: ".
_MAX_CORNER_GAP = 80  # Between two corners in prose, or before the first: a clause.
_MAX_COORDINATE_GAP = 40  # Between `x1=64` and `y1=48`: a remark in brackets.
# The length of `x_center`, the longest name of a coordinate but for the like of `top-left x`.
_MAX_NAME_LENGTH = 8

_PROSE = rf"(?:\D|(?<=[xy_])[12]){{0,{_MAX_CORNER_GAP}}}?"
_POINTS_BEFORE = r"""points?(?:_2d|_1)?["'>]?+\s*+[:=]?\s*+(?:\[\s*+)?\Z"""
_FOUR_CORNERS = _PROSE.join([PAIR] * 4)
# Two pairs in prose are a box only if the words before each make it a corner.
_FIRST_CORNER = (
    r"(?i)(?:top|upper|bottom|lower)[-_ ]?(?:left|right)|left[-_ ]?(?:top|upper)|corner|box|"
    r"rectangle|from|start|begin|between|x_?[01]|min|左上|从"
)
_SECOND_CORNER = (
    r"(?i)(?:top|upper|bottom|lower)[-_ ]?(?:left|right)|right[-_ ]?(?:bottom|lower)|corner|"
    r"x_?[12]|max|右下|[到至]|\b(?:end(?:s|ing)?(?: at| point)?|(?:extend|stretche)s to)\W*+\Z|"
    # In a new sentence these words lead to anything: "The box is at (5, 5). Move to (9, 9)."
    r"\A(?!(?s:.*)[.!?]\s)(?s:.*)\b(?:to|and|until)\W*+\Z"
)
_LONG_NAME = r"(?i:(?:top|bottom)[-_ ](?:left|right)[_ ][xy])"
_NAME = rf"{_LONG_NAME}|[A-Za-z][A-Za-z_]{{0,{_MAX_NAME_LENGTH - 1}}}+\d?+"
_NAMED_NUMBER = rf"""{STANDS_ALONE}({_NAME})["']?+ ?[:=：>]{PAD}{NUMBER}"""
_NAME_WITHOUT_UNDERSCORE = rf"([a-z]{{1,{_MAX_NAME_LENGTH - 1}}}\d?)"
_FOUR_NAMES = ", ?".join([_NAME_WITHOUT_UNDERSCORE] * 4)
_NAMES_BEFORE_BOX = rf"[\[(]{_FOUR_NAMES}[\])][^\d.]{{0,{_MAX_NAMES_GAP}}}\Z"


def box_in_context(match: re.Match[str], *, in_pairs: bool = False) -> Answer:
    """Make a box from a match of four numbers, in the syntax that the text before it shows."""
    a, b, c, d = map(float, match.groups())
    before = text_before(match, _BOX_CONTEXT)
    if "<" in before:
        for tag, syntax in _SYNTAX_OF_TAG.items():
            if tag in before:
                # Qwen-VL has InternVL's tag, but writes its corners as two pairs.
                if in_pairs and syntax is Syntax.internvl:
                    return Syntax.qwen_vl, a, b, c, d
                return syntax, a, b, c, d
    if "bbox_2d" in before:
        return Syntax.bbox_2d, a, b, c, d
    if "box_2d" in before:
        return Syntax.gemini, a, b, c, d
    if "," in before:
        # `[x, y, w, h] = [64, 48, 256, 192]` says what its numbers are.
        names = compiled(_NAMES_BEFORE_BOX).search(before.lower().replace("_", ""))
        if names:
            box = from_named(dict(zip(names.groups(), (a, b, c, d), strict=True)))
            if box:
                return box
    return Syntax.array, a, b, c, d


# Four numbers.


def in_brackets(text: str) -> Iterator[Found]:
    """Find `[64, 48, 320, 240]`, in any kind of brackets."""
    for match in FOUR_IN_BRACKETS.finditer(text):
        yield match.start(), box_in_context(match)


def cogvlm(text: str) -> Iterator[Found]:
    """Find `[[064,048,320,240;005,005,040,040]]`, and the lone `[[064,048,320,240]]` beside it."""
    if ";" in text:
        numbers = ", ?+".join([NUMBER] * 4)
        for match in compiled(rf"(?:\[\[|;) ?+{numbers}(?=;|\]\])").finditer(text):
            yield match.start(), box_in_context(match)


def with_score(text: str) -> Iterator[Found]:
    """Find `[64, 48, 320, 240, 0.9]`."""
    score = rf"0?\.{DIGIT_RUN}"
    for match in compiled(rf"\[{PAD}{FOUR_NUMBERS}{COMMA}{score}{PAD}\]").finditer(text):
        yield match.start(), box_in_context(match)


def bare(text: str) -> Iterator[Found]:
    """Find `64, 48, 320, 240`: a run of exactly four numbers."""
    if "coords=" in text and "<point" in text:  # Molmo 2 numbers its image and its points.
        return
    for run in compiled(f"{STANDS_ALONE}{DIGITS}(?:{COMMA}{DIGITS})*+").finditer(text):
        following = text[run.end() : run.end() + 2]
        ends_text = not following.strip(", ")
        if ends_text and re.search(OPEN, text_before(run, _BRACKET_CONTEXT)):
            continue  # The reply was cut off, so the last number may have lost digits.
        if re.match(r"[A-Za-z\d%]", following):
            continue  # The last number has a unit, or is too long.
        match = compiled(FOUR_NUMBERS).fullmatch(text, run.start(), run.end())
        if match:
            yield match.start(), box_in_context(match)


def one_a_line(text: str) -> Iterator[Found]:
    """Find lines such as `64, 48, 320, 240`, which together are a longer run than `bare` takes."""
    line = ",? *+".join([NUMBER + r"(?![\d.])"] * 4)
    for match in compiled(rf"(?m)(?:^|(?<=;)) *+{line} *+(?=;|\r?$)").finditer(text):
        yield match.start(), box_in_context(match)


def named(text: str) -> Iterator[Found]:
    """Find `x1=64, y1=48, x2=320, y2=240`, in any order and with any of the usual names."""
    if "<point" in text:  # Molmo numbers its points x1, y1, x2, y2.
        return
    values: dict[str, float] = {}
    start = 0
    previous_end = 0
    for match in compiled(_NAMED_NUMBER).finditer(text):
        name = re.sub("[-_ ]", "", match[1].lower())
        if name not in COORDINATE_NAMES:
            continue
        if name in values or match.start() - previous_end > _MAX_COORDINATE_GAP:
            values = {}  # Another box begins.
        if not values:
            start = match.start()
        values[name] = float(match[2])
        previous_end = match.end()
        box = from_named(values)
        if box:
            yield start, box
            values = {}


# Corners.


def adjacent_corners(text: str) -> Iterator[Found]:
    """Find `(64, 48), (320, 240)` or `(64, 48) to (320, 240)`."""
    return _corners(text, gap=r"\s*+(?:[,，;-]|to|and)?\s*+", in_prose=False)


def corners_in_prose(text: str) -> Iterator[Found]:
    """Find `It starts at (64, 48) and ends at (320, 240)`."""
    return _corners(text, gap=_PROSE, in_prose=True)


def _corners(text: str, gap: str, *, in_prose: bool) -> Iterator[Found]:
    """Find two opposite corners with the pattern `gap` between them, or all four corners."""
    text = without_image_sizes(text)
    pattern = compiled(f"{PAIR}{gap}{PAIR}")
    match = pattern.search(text)
    while match:
        if compiled(_POINTS_BEFORE).search(text_before(match, _POINT_KEY_CONTEXT)):
            return  # They are points.
        outline = compiled(_FOUR_CORNERS).match(text, match.start())
        box = outline and from_outline([float(number) for number in outline.groups()])
        if outline and box:
            yield match.start(), box
            end = outline.end()
        elif in_prose and not _are_called_corners(match):
            end = match.end(2)
        else:
            yield match.start(), box_in_context(match, in_pairs=True)
            end = match.end()
        match = pattern.search(text, end)


def _are_called_corners(pairs: re.Match[str]) -> bool:
    before = text_before(pairs, _MAX_CORNER_GAP)
    between = pairs.string[pairs.end(2) : pairs.start(3)]
    return bool(compiled(_FIRST_CORNER).search(before) and compiled(_SECOND_CORNER).search(between))


# Tokens.


def _token_runs(text: str, token: str, count: int) -> Iterator[tuple[int, list[int]]]:
    """Yield the start and the numbers of each run of `count` tokens that match this pattern."""
    if "<" in text:
        for match in compiled(r"\s*+".join([token] * count)).finditer(text):
            yield match.start(), list(map(int, match.groups()))


def paligemma(text: str) -> Iterator[Found]:
    """Find `<loc0102><loc0102><loc0512><loc0512>`: the edges of cells, y first."""
    for start, cells in _token_runs(text, r"<loc(\d{4})>", count=4):
        y1, x1, y2, x2 = [cell / _PALIGEMMA_CELLS for cell in cells]
        yield start, (Syntax.paligemma, x1, y1, x2, y2)


def florence(text: str) -> Iterator[Found]:
    """Find `<loc_100><loc_100><loc_500><loc_500>`: the centres of cells."""
    for start, cells in _token_runs(text, r"<loc_(\d{1,4})>", count=4):
        x1, y1, x2, y2 = [(cell + 0.5) / _FLORENCE_CELLS for cell in cells]
        yield start, (Syntax.florence, x1, y1, x2, y2)


def rex_omni(text: str) -> Iterator[Found]:
    """Find `<|box_start|><10><10><500><500><|box_end|>`."""
    for start, numbers in rex_omni_groups(text):
        if len(numbers) == 4:
            x1, y1, x2, y2 = numbers
            yield start, (Syntax.rex_omni, x1, y1, x2, y2)


def minigpt(text: str) -> Iterator[Found]:
    """Find `<10><10><50><50>`, outside Rex-Omni's tags."""
    if "<|box_start|>" not in text:
        for start, (x1, y1, x2, y2) in _token_runs(text, r"<(\d{1,3})>", count=4):
            yield start, (Syntax.minigpt, x1, y1, x2, y2)


def kosmos(text: str) -> Iterator[Found]:
    """Find `<patch_index_0099><patch_index_0495>`: two cells, numbered row by row."""
    for start, (first, last) in _token_runs(text, r"<patch_index_(\d{1,4})>", count=2):
        top, left = divmod(first, _KOSMOS_CELLS)
        bottom, right = divmod(last, _KOSMOS_CELLS)
        corners = [left + 0.5, top + 0.5, right + 0.5, bottom + 0.5]
        if left == right or top == bottom:
            # The centres of the cells would span no area, so take their outer edges.
            corners = [left, top, right + 1, bottom + 1]
        x1, y1, x2, y2 = [corner / _KOSMOS_CELLS for corner in corners]
        yield start, (Syntax.kosmos, x1, y1, x2, y2)
