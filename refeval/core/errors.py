"""The exception that refeval raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class RefevalError(Exception):
    """Bad input or usage. The message gives the place, the cause and the remedy."""

    exit_status = 2

    def __init__(self, cause: str, *, where: object = None, remedy: str = "") -> None:
        message = f"{where}: {cause}" if where else cause
        super().__init__(f"{message}. {remedy}" if remedy else message)


@contextmanager
def explaining_os_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's refusal to `action` ("read", "write") a path into a RefevalError."""
    try:
        yield
    except OSError as error:
        remedy = "Check the path and its permissions" + (
            ", and the free space." if action == "write" else "."
        )
        cause = f"cannot {action} it ({error.strerror or error})"
        raise RefevalError(cause, where=path, remedy=remedy) from error


class IncompleteError(RefevalError):
    """The input was fine, but a download or an endpoint gave up."""

    exit_status = 3


def unknown_format(found: object, ours: int, where: object) -> RefevalError:
    cause = f"it is in format {found}, and this refeval reads up to format {ours}"
    return RefevalError(cause, where=where, remedy="Upgrade refeval.")
