"""The exceptions that refeval raises on purpose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from refeval.core.messages import Advice


class RefevalError(Exception):
    """Bad input or usage. The message gives the place, the cause and the remedy."""

    exit_status = 2

    def __init__(
        self,
        cause: str,
        *,
        where: object = None,
        remedy: str = "",
        worth_trying: Sequence[Advice] = (),
    ) -> None:
        """Put the message together. `score` tries each of `worth_trying`, and adds what works."""
        self.worth_trying = worth_trying
        self.options: Advice = {}
        """The settings that got past this error and scored best, if any did."""
        message = cause
        if where:
            message = f"{where}: {message}"
        if remedy:
            message = f"{message}. {remedy}"
        super().__init__(message)


class IncompleteError(RefevalError):
    """The input was fine, but a download, an endpoint or a cluster gave up."""

    exit_status = 3


@contextmanager
def explaining_os_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's refusal to `action` ("read", "write") a path into a RefevalError."""
    try:
        yield
    except OSError as error:
        cause = f"cannot {action} it ({error.strerror or error})"
        if action == "write":
            remedy = "Check the path and its permissions, and the free space."
        else:
            remedy = "Check the path and its permissions."
        raise RefevalError(cause, where=path, remedy=remedy) from error


def unknown_format(found: object, supported: int, where: object) -> RefevalError:
    """Build the error for a stored file whose format version this refeval cannot read."""
    cause = f"it is in format {found}, and this refeval reads up to format {supported}"
    return RefevalError(cause, where=where, remedy="Upgrade refeval.")
