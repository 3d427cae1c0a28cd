"""What a Run does by itself in Python: give its samples, save itself, and show itself."""

from os import PathLike
from pathlib import Path
from typing import Any

from refeval.commands.run_config import without_stale_config
from refeval.core.run import Run
from refeval.reports.export import flat_rows
from refeval.reports.markup import html_fragment
from refeval.reports.run import run_view
from refeval.scoring.store import save_run


def samples(run: Run) -> list[dict[str, Any]]:
    """Make a flat row of each sample."""
    return flat_rows(run)


def save(run: Run, folder: str | PathLike[str]) -> None:
    """Save a run, in place of no file but an earlier run's."""
    path = Path(folder).expanduser()
    with without_stale_config(path):
        save_run(run, path)


def as_html(run: Run) -> str:
    """Write a run's report for a notebook's cell."""
    return html_fragment(run_view(run).document())
