import pytest

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, refusal, row

ROWS = [
    row(TRUTH if n < 17 else ELSEWHERE, split="val" if n < 10 else "testA", kind="val")
    for n in range(20)
]


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        ("ACC@0.5>=0.85", True),
        ("ACC@0.5 >= 85%", True),
        ("ACC@0.5>0.85", False),
        ("ACC@0.5<=.85", True),
        ("ACC@0.5.low>=0.85", False),
        ("ACC@0.5.high>0.85", True),
        ("val:IoU>=1", True),
        ("split=testA:IoU>=71%", False),
    ],
)
def test_gates(gate, passed):
    run = score(ROWS, require=gate)
    assert (run.passed, run.gates[0].require) == (passed, gate)


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ("ACC@0.5>=85", ["between 0 and 1", "0.85 or 85%"]),
        ("ACC@0.5>1", ["between 0 and 1"]),
        ("ACC@.5>=0.8", ["Did you mean ACC@0.5?"]),
        ("ACC@0.5", ["quotes"]),
        ("IoU>=nan", ["number"]),
        ("testB:IoU>=0.5", ["unknown slice", "testA"]),
        ("val:IoU>=0.5", ["several", "split=val"]),
    ],
)
def test_gates_that_are_refused(gate, words):
    assert_says(refusal(ROWS, require=gate, by="kind"), *words)


def test_strict_fails_on_a_warning_alone():
    assert score(ROWS, strict=True).passed
    assert not score([row(None)], strict=True).passed
