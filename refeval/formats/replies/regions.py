"""The parts of a reply that may hold the answer. Closing tags are often absent, so none is required."""

import re

_FINAL_ANSWER = re.compile(r"final[ _]answer|最终答案", re.IGNORECASE)


def answer_block(reply: str) -> str:
    """The last `<answer>` block, where to look first. Empty if there is none."""
    _, tag, block = reply.rpartition("<answer>")
    return block.partition("</answer>")[0] if tag else ""


def other_regions(reply: str) -> list[str]:
    """Where to look next, in turn: after "final answer", after the thinking, and everywhere."""
    regions = []
    # The plain tests are ten times as fast as the pattern, and most replies fail them.
    if "nswer" in reply or "NSWER" in reply or "答案" in reply:
        starts = [match.end() for match in _FINAL_ANSWER.finditer(reply)][-3:]
        # Models repeat the words after their answer, so try the last few, each up to the next.
        regions = [reply[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)][::-1]
    _, tag, after_thinking = reply.rpartition("</think>")
    return [*regions, after_thinking, reply] if tag else [*regions, reply]
