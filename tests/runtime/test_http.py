"""Which requests are tried again, and after how long."""

import pytest

from refeval.runtime import http


def test_the_statuses_that_are_retried():
    retried = [status for status in range(200, 502) if http.retryable(status)]
    assert retried == [408, 409, 429, 500, 501]


@pytest.mark.parametrize(("asked", "seconds"), [(119, 119), (120, 120), (121, 120)])
def test_a_server_can_ask_for_two_minutes_at_most(asked, seconds):
    assert http.wait_before(1, {"retry-after": str(asked)}) == seconds


@pytest.mark.parametrize(("retry", "longest"), [(1, 0.5), (2, 1), (6, 16), (7, 30), (5000, 30)])
def test_the_backoff_doubles_up_to_30_seconds_less_jitter(retry, longest, monkeypatch):
    monkeypatch.setattr("random.uniform", max)
    assert http.wait_before(retry) == longest
    monkeypatch.setattr("random.uniform", min)
    assert http.wait_before(retry) == longest / 2
