"""HTTP: the client, and when and how long to wait before trying again."""

import email.utils
import math
import random
import time
from collections.abc import Mapping

import httpx2

from refeval.core.version import __version__

LONGEST_WAIT = 120.0
FIRST_WAIT = 0.5


def new_client(timeout: float, connections: int = 16) -> httpx2.Client:
    return httpx2.Client(
        timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
        limits=httpx2.Limits(max_connections=connections, max_keepalive_connections=connections),
        headers={"User-Agent": f"refeval/{__version__}"},
        follow_redirects=True,
    )


def retryable(status: int) -> bool:
    """Whether the same request could succeed later."""
    return status in (408, 409, 429) or status >= 500


def wait_before(retry: int, headers: Mapping[str, str] | None = None) -> float:
    """Seconds: what the server asks for, or else a back-off that doubles, with jitter. `retry` counts from 1."""
    asked = _asked_wait(headers or {})
    if asked is not None and not math.isnan(asked):
        return min(max(asked, 0.0), LONGEST_WAIT)
    return min(FIRST_WAIT * 2.0 ** min(retry - 1, 10), 30) * random.uniform(0.5, 1)


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            return float(headers[name]) * unit
        except (KeyError, ValueError):
            continue
    try:
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    except (KeyError, ValueError):
        return None


def describe(error: Exception) -> str:
    if isinstance(error, httpx2.TimeoutException):
        return "timed out"
    return f"{'cannot connect' if isinstance(error, httpx2.ConnectError) else 'the connection failed'} ({error})"
