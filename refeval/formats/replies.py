"""Split a model's reply into the regions that may hold its answer.

Closing tags are often absent, so none is required.
"""

import re

# Models repeat "final answer" after their answer, so the last marker alone is not enough. Going
# further back than this would reach drafts that they gave up.
_MAX_MARKERS = 3
# Room for the markup between the words and their colon, as in `**Final answer** :`. More would
# let the colon of a later clause count.
_MAX_MARKUP = 4

_FINAL_ANSWER = re.compile(
    rf"final[ _]answer(?P<announces>\W{{0,{_MAX_MARKUP}}}(?::|is\b))?|最终答案", re.IGNORECASE
)
_THINKING_TAG = r"(?i:think|thinking|thought|reasoning|seed:think)>"
_THINKING_START = re.compile(
    rf"<{_THINKING_TAG}|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis"
)
_THINKING_END = re.compile(
    rf"</{_THINKING_TAG}|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
)
# The end of the thinking, or of a prompt that was decoded along with the reply.
_PREAMBLE_END = re.compile(rf"{_THINKING_END.pattern}|ASSISTANT:|[>\n]assistant\n")
# Agents label their thinking. It runs up to the label of the answer or, without one, for a line.
_LABELLED_THINKING = re.compile(
    r"\s*+(?:Thought|Thinking|Reasoning):(?:(?s:.*)\b(?:Action|Answer):|.*)"
)


def answer_block(reply: str) -> str:
    """Return the text of a reply's last `<answer>` block, or "" if it has none."""
    _, tag, rest = reply.rpartition("<answer>")
    if not tag:
        _, tag, rest = reply.rpartition("<ANSWER>")
    if not tag:
        return ""
    block, _, _ = rest.partition("</answer>")
    if "</think>" in block:  # The thinking only mentioned the tag.
        return ""
    return block


def other_regions(reply: str) -> list[str]:
    """List where to look in a reply whose `answer_block` gave nothing, the best region first.

    They are what follows "final answer", what follows the thinking, what follows a mere mention
    of a final answer in the thinking, and the whole reply.
    """
    said = after_thinking(reply)
    thinking_end = len(reply) - len(said)
    announced: list[str] = []
    mentioned: list[str] = []
    # The plain tests are ten times as fast as the pattern, and most replies fail them.
    if "nswer" in reply or "NSWER" in reply or "答案" in reply:
        markers = list(_FINAL_ANSWER.finditer(reply))
        region_end = len(reply)
        for marker in reversed(markers[-_MAX_MARKERS:]):
            region = reply[marker.end() : region_end]
            region_end = marker.start()
            # "I must give the final answer in JSON" is a thought. "Final answer:" announces the
            # answer, even inside the thinking.
            if marker["announces"] or marker.end() > thinking_end:
                announced.append(region)
            else:
                mentioned.append(region)
    if thinking_end:
        return [*announced, said, *mentioned, reply]
    return [*announced, reply]


def answer_alone(reply: str) -> str:
    """Return a reply's answer block or else what follows its thinking, and never the thinking.

    Of thinking that never ends, only the opening tag is left, which shows that it was cut off.
    """
    said = _THINKING_END.split(reply)[-1]
    if _THINKING_START.search(said):
        # Models forget to close their thinking, but a block that it goes on after is a draft.
        block = answer_block(said) if said.rstrip().endswith("</answer>") else ""
        return block if block and not _THINKING_START.search(block) else "<think>"

    said = after_thinking(said)
    is_json = said.lstrip().startswith(("[", "{", "```"))
    is_in_a_label = is_json and '</answer>"' in said
    if not is_in_a_label and ("<answer>" in said or "<ANSWER>" in said):
        return answer_block(said)
    # Untagged reasoning may end where the answer is announced.
    markers = [marker for marker in _FINAL_ANSWER.finditer(said) if marker["announces"]]
    if markers and not is_json:
        return said[markers[-1].end() :]
    thinking = _LABELLED_THINKING.match(said)
    if thinking:
        return said[thinking.end() :]
    return said.rpartition("\nAction:")[2]


def after_thinking(reply: str) -> str:
    """Return what follows a reply's thinking or echoed prompt, or all of it if it has neither."""
    _, tag, rest = reply.rpartition("</think>")
    if tag:
        return rest
    return _PREAMBLE_END.split(reply)[-1]
