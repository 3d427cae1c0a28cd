"""The parts of a reply that may hold the answer. Closing tags are often absent, so none is required."""

import re

_FINAL_ANSWER = re.compile(r"final[ _]answer(\W{0,4}(?::|is\b))?|最终答案", re.IGNORECASE)
# The end of the thinking, or of a prompt that was decoded along with the reply.
_PREAMBLE_END = re.compile(
    r"</(?i:think|thinking|thought|reasoning)>|◁/think▷|ASSISTANT:|[>\n]assistant\n"
)


def answer_block(reply: str) -> str:
    """The last `<answer>` block, where to look first. Empty if there is none, or the thinking only mentions it."""
    _, tag, block = reply.rpartition("<answer>")
    if not tag:
        _, tag, block = reply.rpartition("<ANSWER>")
    block = block.partition("</answer>")[0] if tag else ""
    return "" if "</think>" in block else block


def other_regions(reply: str) -> list[str]:
    """Where to look next, in turn: after "final answer", after the thinking, and everywhere."""
    spoken = after_thinking(reply)
    marked: list[str] = []
    mentioned: list[str] = []
    # The plain tests are ten times as fast as the pattern, and most replies fail them.
    if "nswer" in reply or "NSWER" in reply or "答案" in reply:
        # Models repeat the words after their answer, so try the last few, each up to the next.
        markers = list(_FINAL_ANSWER.finditer(reply))[-3:]
        for marker, following in list(zip(markers, [*markers[1:], None], strict=False))[::-1]:
            # "I must give the final answer in JSON" is a thought. "Final answer:" is the answer, even there.
            is_thought = marker.end() <= len(reply) - len(spoken) and not marker[1]
            (mentioned if is_thought else marked).append(
                reply[marker.end() : following and following.start()]
            )
    return [*marked, *([spoken] if len(spoken) < len(reply) else []), *mentioned, reply]


def after_thinking(reply: str) -> str:
    _, tag, rest = reply.rpartition("</think>")
    return rest if tag else _PREAMBLE_END.split(reply)[-1]
