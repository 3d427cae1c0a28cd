"""HTTP: the client, and when and how long to wait before trying again."""

import email.utils
import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress

import httpx2

from refeval.core.version import __version__

# The most seconds that a server can make us wait, so that a wrong header cannot stall a run.
LONGEST_WAIT = 120.0
# Where the server names no time, the wait starts at this many seconds and doubles up to a ceiling.
FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30
# Without a bound, the power of two would overflow after very many retries.
_MAX_DOUBLINGS = 10
# A reply may take minutes, but a host that is up accepts a connection in seconds.
_CONNECT_TIMEOUT = 10
# Request Timeout, Conflict and Too Many Requests.
_RETRYABLE_CLIENT_ERRORS = (408, 409, 429)
_FIRST_SERVER_ERROR = 500


def new_client(timeout: float, connections: int = 16) -> httpx2.Client:
    """Return a client that follows redirects and gives up after `timeout` seconds of silence."""
    return httpx2.Client(
        timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)),
        limits=httpx2.Limits(max_connections=connections, max_keepalive_connections=connections),
        headers={"User-Agent": f"refeval/{__version__}"},
        follow_redirects=True,
    )


def retryable(status: int) -> bool:
    """Return whether a request that got this status could succeed later."""
    return status in _RETRYABLE_CLIENT_ERRORS or status >= _FIRST_SERVER_ERROR


def wait_before(retry: int, headers: Mapping[str, str] | None = None) -> float:
    """Return the seconds to wait before retry number `retry`, which counts from 1.

    That is what the response's headers ask for, or else a backoff that doubles.
    """
    requested = _requested_wait(headers or {})
    if requested is not None and not math.isnan(requested):
        return min(max(requested, 0.0), LONGEST_WAIT)
    doublings = min(retry - 1, _MAX_DOUBLINGS)
    backoff = min(FIRST_WAIT * 2.0**doublings, _LONGEST_BACKOFF)
    # Jitter keeps requests that failed together from coming back together.
    return backoff * random.uniform(0.5, 1)


def describe(error: Exception) -> str:
    """Say in a few words why a request got no response."""
    if isinstance(error, httpx2.TimeoutException):
        return "timed out"
    if isinstance(error, httpx2.ConnectError):
        return f"cannot connect ({error})"
    return f"the connection failed ({error})"


def _requested_wait(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the headers ask for, in milliseconds, in seconds or as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) * 0.001
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        date = email.utils.parsedate_to_datetime(headers["retry-after"])
        return date.timestamp() - time.time()
    return None
