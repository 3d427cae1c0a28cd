"""Long work reports its progress here. Nothing is shown unless the command line installs a display."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
Display = Callable[[str, int | None, str], AbstractContextManager[Advance]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


def progress(title: str, total: int | None, unit: str) -> AbstractContextManager[Advance]:
    """A context that gives a function to call with each amount of work done."""
    show = display.get()
    return show(title, total, unit) if show else nullcontext(lambda _done: None)


listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def announce(message: str) -> None:
    """What a user should know before long work starts, such as the size of a download."""
    if hear := listener.get():
        hear(message)
