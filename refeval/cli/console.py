"""Standard output, standard error and the exit status."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

import typer

from refeval.core import progress
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.options import Options, build, gather, keys_of
from refeval.report.document import Document
from refeval.report.plain import printable
from refeval.report.terminal import Terminal

GATE_FAILED, BAD_INPUT, INCOMPLETE = 1, 2, 3
# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


@dataclass(frozen=True)
class _Display:
    format: Literal["table", "json"] = "table"
    debug: bool = False


class Console:
    def __init__(self, *, debug: bool) -> None:
        self.display = _Display(debug=debug)

    def options(self, config: Path | None, assignments: list[str] | None, **flags: Any) -> Options:
        """A command's options from all their sources, less those that only concern the console."""
        given = gather(config, assignments or (), **flags)
        self.display = build(_Display, given)
        return {key: value for key, value in given.items() if key not in keys_of(_Display)}

    def show(self, summary: Callable[[], Any], document: Callable[[], Document]) -> None:
        if self.display.format == "json":
            text = json.dumps(summary(), indent=2, allow_nan=False) + "\n"
        else:
            text = _terminal(sys.stdout).render(document())
        encoding = sys.stdout.encoding or "utf-8"
        with explaining_os_errors("write", "standard output"):
            sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
            sys.stdout.flush()


def finish(*, complete: bool = True, passed: bool = True) -> None:
    raise typer.Exit(INCOMPLETE if not complete else 0 if passed else GATE_FAILED)


@contextmanager
def command(debug: bool | None) -> Iterator[Console]:
    """Around every command: progress on a terminal, and errors as a message with their exit status."""
    console = Console(debug=bool(debug))
    token = progress.display.set(_progress_bar if sys.stderr.isatty() else None)
    try:
        yield console
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(_INTERRUPTED) from None
    except Exception as error:
        raise typer.Exit(_report(error, debug=console.display.debug)) from None
    finally:
        progress.display.reset(token)


def _report(error: Exception, *, debug: bool) -> int:
    if isinstance(error, RefevalError) and isinstance(error.__cause__, OSError) and "standard output" in str(error):
        # Python flushes once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error.__cause__, BrokenPipeError):
            return _PIPE_CLOSED
    if debug:
        import traceback

        traceback.print_exception(error)
    message = str(error)
    if not isinstance(error, RefevalError):
        message = f"refeval itself failed ({error!r}). Please report it, with the output of --debug."
    print(f"error: {printable(message)}", file=sys.stderr)
    return error.exit_status if isinstance(error, RefevalError) else BAD_INPUT


def _terminal(stream: TextIO) -> Terminal:
    if not stream.isatty():
        return Terminal()
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Terminal(max(40, min(shutil.get_terminal_size().columns, 120)), colour=colour)


@contextmanager
def _progress_bar(title: str, total: int | None, unit: str) -> Iterator[progress.Advance]:
    from tqdm import tqdm

    # Without its monitor thread, the process can still fork workers safely.
    tqdm.monitor_interval = 0
    # Short work shows no bar at all.
    with tqdm(desc=printable(title), total=total, unit=unit, unit_scale=unit == "B", leave=False, delay=0.3) as bar:
        yield bar.update
