"""Lists of image ids, one a line."""

import re
from pathlib import Path

from refeval.formats.text import open_blocks, whole_lines

_PATH_TO_ID = re.compile(r".*[/\\]|\.(?:jpe?g|png|npy|mat|tiff?|bmp)\Z", re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    with open_blocks(path, None, []) as blocks:
        text = b"".join(block for _, block in whole_lines(blocks, str(path))).decode()
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if line.strip("\x1a") and not line.startswith("#")]


def read_ids(path: Path) -> list[str]:
    """Also from lines such as `JPEGImages/2007_000033.jpg SegmentationClassAug/2007_000033.png`."""
    return list(dict.fromkeys(id_in(line) for _, line in read_lines(path)))


def id_in(line: str) -> str:
    # A bare name may hold spaces; a line of paths holds several.
    first = re.match(r"(.+?\.(?:jpe?g|png))[\s,;]", line, re.IGNORECASE)
    return _PATH_TO_ID.sub("", (first[1] if first else line).strip("\"' "))
