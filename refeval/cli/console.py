"""Results on standard output, progress on standard error."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.core.errors import explaining_os_errors
from refeval.core.messages import Finding
from refeval.core.options import Display
from refeval.report.plain import printable
from refeval.report.terminal import Terminal
from refeval.runtime.progress import Advance

if TYPE_CHECKING:
    from refeval.core.run import Run
    from refeval.report.view import View


DONE, GATE_FAILED, BAD_INPUT, INCOMPLETE = range(4)


def exit_status(*, complete: bool = True, passed: bool = True) -> int:
    return INCOMPLETE if not complete else DONE if passed else GATE_FAILED


class OutputClosed(Exception):  # noqa: N818 (no error: `| head` has seen enough)
    pass


class Console:
    def __init__(self, display: Display) -> None:
        self.display = display
        self.image_folders = [display.images] if display.images else []

    def show(self, view: "View") -> None:
        from refeval.report.view import render

        self.write(render(view, self.display.format, _terminal()))
        if self.display.format in ("csv", "junit"):
            self.say_findings(finding for finding in view.findings if finding.level == "warning")

    def show_run(self, run: "Run", beside: Path = Path()) -> int:
        """`beside` is where the rows' own paths to pictures start from."""
        from refeval.report.run_views import run_view

        self.show(run_view(run, [*self.image_folders, beside]))
        return exit_status(complete=run.complete, passed=run.passed)

    def say(self, message: str) -> None:
        """A line on standard error, for what is no part of the result."""
        print(printable(message), file=sys.stderr)

    def say_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.say(f"{finding.level} {finding.code}: {finding.message}")

    def write(self, text: str) -> None:
        encoding = sys.stdout.encoding or "utf-8"
        with explaining_os_errors("write", "standard output"):
            try:
                sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
                sys.stdout.flush()
            except OSError as error:
                # Python flushes once more at exit, and would complain again.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise OutputClosed if isinstance(error, BrokenPipeError) else error from None


def _terminal() -> Terminal:
    if not sys.stdout.isatty():
        return Terminal()
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Terminal(max(40, min(shutil.get_terminal_size().columns, 120)), colour=colour)


@contextmanager
def progress_bar(title: str, total: int | None, unit: str) -> Iterator[Advance]:
    from tqdm import tqdm

    # Without its monitor thread, the process can still fork workers safely.
    tqdm.monitor_interval = 0
    # The delay spares short work a bar.
    with tqdm(
        desc=printable(title),
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        leave=False,
        delay=0.3,
    ) as bar:
        yield bar.update
