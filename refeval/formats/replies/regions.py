"""The part of a reply that holds the answer."""

import re
from collections.abc import Iterator

_FINAL_ANSWER = re.compile(r"final[ _]answer|最终答案", re.IGNORECASE)


def answer_regions(reply: str) -> Iterator[str]:
    """Where to look, in turn. Closing tags are often absent, so none is required."""
    if (start := reply.rfind("<answer>")) >= 0:
        end = reply.find("</answer>", start)
        yield reply[start + len("<answer>") : end if end >= 0 else None]
    thought_ends = reply.rfind("</think>")
    # The plain test is ten times as fast as the pattern, and most replies fail it.
    if "nswer" in reply or "NSWER" in reply or "答案" in reply:
        markers = [match.end() for match in _FINAL_ANSWER.finditer(reply)]
        # Models repeat the words after their answer, so try the last few markers, each up to the next.
        for start, end in list(zip(markers, [*markers[1:], len(reply)], strict=False))[:-4:-1]:
            yield reply[start:end]
    if thought_ends >= 0:
        yield reply[thought_ends + len("</think>") :]
    yield reply
