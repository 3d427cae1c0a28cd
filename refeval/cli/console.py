"""Run a command: its results on standard output, its progress and errors on standard error."""

import errno
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.cli import keys
from refeval.commands.options import Display, gather, split_assignment, within_limits
from refeval.core.config import Options, only, resolve, unused_setting
from refeval.core.document import printable
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import Finding
from refeval.runtime import progress

if TYPE_CHECKING:
    from refeval.core.run import Run
    from refeval.reports.view import View

DONE = 0
GATE_FAILED = 1
INCOMPLETE = 3
# What a shell reports for a process that SIGINT or SIGPIPE has ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141

_NARROWEST = 40
_WIDEST = 120
# Work that ends sooner gets no progress bar.
_SECONDS_BEFORE_A_BAR = 0.3


class _OutputClosed(Exception):  # noqa: N818 (it is no error: `| head` has seen enough)
    pass


class Console:
    """Shows a command's result in the format that was asked for. Its methods give exit statuses."""

    def __init__(self, display: Display) -> None:
        self.display = display

    def show(self, view: "View", *, passed: bool = True) -> int:
        """Print a view, and give the exit status of a result that has or has not passed."""
        from refeval.reports.view import render

        width = 80
        colour = False
        if sys.stdout.isatty():
            width = max(_NARROWEST, min(shutil.get_terminal_size().columns, _WIDEST))
            colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        text = render(view, self.display.format, width=width, colour=colour)
        self.write(text, encoding="utf-8" if view.export else None)

        for message in view.asides(self.display.format):
            say(message)
        if not view.complete:
            return INCOMPLETE
        return DONE if passed else GATE_FAILED

    def show_run(self, run: "Run") -> int:
        """Print a run."""
        from refeval.reports.run import run_view

        return self.show(run_view(run, page_mb=self.display.page_mb), passed=run.passed)

    def note_unused_images(self) -> None:
        """Say so if `--images` is given, to a command that has no use for it but the page's."""
        if self.display.images and self.display.format != "html":
            self.say_findings([unused_setting("images", "only --format html has pictures")])

    def say_findings(self, findings: Iterable[Finding]) -> None:
        """Print findings on standard error."""
        for finding in findings:
            say(f"{finding.level} {finding.code}: {finding.message}")

    def write(self, text: str, encoding: str | None = None) -> None:
        """Print text on standard output, with escapes for what its encoding lacks."""
        if encoding and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding)
        encoding = sys.stdout.encoding or "utf-8"
        with explaining_os_errors("write", "standard output"):
            try:
                sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
                sys.stdout.flush()
            except OSError as error:
                # Python flushes once more at exit, and would complain again.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                if isinstance(error, BrokenPipeError):
                    raise _OutputClosed from None
                raise


def say(message: str) -> None:
    """Print a line on standard error, for what is no part of the result."""
    print(printable(message), file=sys.stderr)


def _require_images(images: Path | None, options: Options) -> None:
    # Beside a prompt set, a file may list the images.
    if images is None or images.is_dir() or (images.is_file() and only(options, ["checks"])):
        return
    raise RefevalError("there is no such folder", where=images, remedy="Correct --images.")


def run_command(body: Callable[[Options, Console], int], flags: dict[str, Any]) -> int:
    """Call a command with its options from all sources, and turn any error into a message."""
    display = Display(debug=bool(flags["debug"]))
    displaying = progress.display.set(_progress_bar if sys.stderr.isatty() else None)
    listening = progress.listener.set(say)
    try:
        with within_limits(_gather(flags)) as options:
            display = resolve(Display, options)
            _require_images(display.images, options)
            return body(options, Console(display))
    except _OutputClosed:
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        say("Interrupted.")
        return _INTERRUPTED
    except Exception as error:
        return _report_error(error, debug=display.debug)
    finally:
        progress.display.reset(displaying)
        progress.listener.reset(listening)


def _gather(flags: dict[str, Any]) -> Options:
    given = {key: value for key, value in flags.items() if value not in (None, [])}
    config = given.pop("config", None)
    assignments = given.pop("set", [])
    if "field" in given:
        given["field"] = dict(split_assignment(text, "--field") for text in given["field"])
    # EvalScope's `--datasets a b` takes several names. Here all but the first arrive as arguments.
    if "more_datasets" in given:
        given["datasets"] = given.get("datasets", []) + given.pop("more_datasets")
    return gather(config, assignments, **given)


def _report_error(error: Exception, *, debug: bool) -> int:
    if debug:
        import traceback

        print(keys.hide("".join(traceback.format_exception(error))), file=sys.stderr, end="")
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        remedy = "Use fewer --workers, or give the rows as JSON Lines."
        error = RefevalError("out of memory", remedy=remedy)
    elif not isinstance(error, RefevalError):
        remedy = "Please report it, with --debug's output."
        error = RefevalError(f"refeval itself failed ({error!r})", remedy=remedy)
    say(keys.hide(f"error: {error}"))
    return error.exit_status


@contextmanager
def _progress_bar(title: str, total: int | None, unit: str) -> Iterator[progress.Advance]:
    from tqdm import tqdm

    # Without its monitor thread, the process can still fork workers safely.
    tqdm.monitor_interval = 0
    with tqdm(
        desc=printable(title),
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        leave=False,
        delay=_SECONDS_BEFORE_A_BAR,
    ) as bar:
        yield bar.update
